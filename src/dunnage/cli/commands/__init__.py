"""The commands: each parses its flags, calls one verb and shows the result."""
