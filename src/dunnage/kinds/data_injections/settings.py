"""One entry of a component's `dataInjections`."""

from __future__ import annotations

import posixpath
from typing import Annotated

from dunnage.definition.models import Settings, Text, matching

_Given = Annotated[Text, matching(r"[^\x00]+", "it must not be empty")]


class Target(Settings):
    namespace: _Given
    selector: _Given
    container: _Given
    path: _Given


class DataInjection(Settings):
    source: _Given
    target: Target
    compress: bool = False

    @property
    def is_url(self) -> bool:
        return "://" in self.source

    def packed_at(self, index: int) -> str:
        """Its place in the component's tar."""
        name = posixpath.basename(self.target.path.rstrip("/"))
        return posixpath.normpath(f"data/{index}/{name}")
