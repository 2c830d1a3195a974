"""What a kind is given to check and to pack its block."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage.definition.definition import Definition
from dunnage.definition.models import Component
from dunnage.errors import Location, Problem

if TYPE_CHECKING:
    from dunnage.sources.fetcher import Fetcher


@dataclass(frozen=True)
class LintContext:
    definition: Definition
    component: Component

    def locate(self, *path: str | int) -> Location:
        """Where a key of this component stands, such as `locate("terraform", "source")`."""
        return self.definition.locate_in(self.component, *path)


@dataclass(frozen=True)
class Linted:
    problems: tuple[Problem, ...] = ()
    outputs: tuple[str, ...] | None = None
    """The outputs that others may refer to, or None when that takes a network to learn."""


@dataclass(frozen=True)
class PackContext(LintContext):
    folder: Path
    """Becomes the component's tar."""
    scratch: Path
    """Empty, and deleted afterwards."""
    fetcher: Fetcher
    platforms: tuple[str, ...]
    provider_mirrors: tuple[str, ...]
    """From the command line and then the definition. Folders are absolute."""
