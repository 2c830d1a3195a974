"""Reading an existing tree for `new`. Nothing here runs a program or uses a network."""
