"""The verbs on a deployment: one module for each command, under the command's name."""
