"""One entry of a component's `dataInjections`."""

from __future__ import annotations

import posixpath
from typing import Annotated

from dunnage.definition.models import Settings, Text, matching

_Given = Annotated[Text, matching(r"[^\x00]+", "it must not be empty")]


class InjectionTarget(Settings):
    namespace: _Given
    """Where the pods are."""
    selector: _Given
    """A label selector for them."""
    container: _Given
    """The container to copy into."""
    path: _Given
    """The directory in that container."""


class DataInjection(Settings):
    source: _Given
    """A directory, a file or a URL. A URL may end in `@SHA256`."""
    target: InjectionTarget
    """Where it goes."""
    compress: bool = False
    """Use gzip on the way."""

    @property
    def is_url(self) -> bool:
        return "://" in self.source

    def packed_at(self, index: int) -> str:
        """Its place in the component's tar."""
        name = posixpath.basename(self.target.path.rstrip("/"))
        return posixpath.normpath(f"data/{index}/{name}")
