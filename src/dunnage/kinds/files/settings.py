"""One entry of a component's `files`."""

from __future__ import annotations

import posixpath
from typing import Annotated, Literal

from dunnage.definition.models import Settings, Sha256, Text, matching

FilePath = Annotated[Text, matching(r"[^\x00]+", "write a path")]


class File(Settings):
    source: FilePath
    target: FilePath
    shasum: Sha256 | Literal[""] = ""
    executable: bool = False
    symlinks: tuple[FilePath, ...] = ()
    extract_path: Text = ""
    template: bool = False

    @property
    def is_url(self) -> bool:
        return "://" in self.source

    def packed_at(self, index: int) -> str:
        """Its place in the component's tar."""
        return posixpath.normpath(f"files/{index}/{posixpath.basename(self.target.rstrip('/'))}")
