"""Converting a UDS bundle into a definition of nested packages, for `new`."""
