"""The `files` kind: files and folders placed on the deploying machine."""
