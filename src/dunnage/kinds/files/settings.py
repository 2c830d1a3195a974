"""One entry of a component's `files`."""

from __future__ import annotations

import posixpath
from typing import Annotated, Literal

from dunnage.definition.models import Settings, Sha256, Text, matching

FilePath = Annotated[Text, matching(r"[^\x00]+", "write a path")]


class File(Settings):
    source: FilePath
    """A file, a directory, or an HTTP or HTTPS URL, which may end in `@SHA256`."""
    target: FilePath
    """Where it goes, from where the deploy was started. `~` is the home directory. Each file is
    written atomically, unless it is a mount or its directory is not writable. A new directory gets
    mode 0700."""
    shasum: Sha256 | Literal[""] = ""
    """The file's SHA-256. With `extractPath`, that of the extracted file."""
    executable: bool = False
    """Give it mode 0700 in place of 0600."""
    symlinks: tuple[FilePath, ...] = ()
    """Links to make to the target."""
    extract_path: Text = ""
    """Take this file or directory out of the source, which is an archive."""
    template: bool = False
    """Render its text files as Go templates."""

    @property
    def is_url(self) -> bool:
        return "://" in self.source

    def packed_at(self, index: int) -> str:
        """Its place in the component's tar."""
        return posixpath.normpath(f"files/{index}/{posixpath.basename(self.target.rstrip('/'))}")
