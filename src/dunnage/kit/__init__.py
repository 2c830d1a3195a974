"""dunnage itself, made portable: an archive or an image with its own Python and tools."""
