"""The proxy that serves bundled downloads to the engine, under their original addresses."""
