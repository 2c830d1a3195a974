"""The kinds `images` and `imageArchives`."""
