"""The `files` kind: files and directories placed on the deploying machine."""
