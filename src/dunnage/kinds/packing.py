"""What a kind is given to check and to pack its block."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage.archive.ingredients import Ingredient
from dunnage.archive.manifest import Carried
from dunnage.archive.package import Contents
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
class Fetching:
    """How `create` may reach registries and repositories."""

    plain_http: bool = False
    insecure_skip_tls_verify: bool = False
    registry_overrides: Mapping[str, str] = field(default_factory=dict)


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
    architecture: str = "amd64"
    """The cluster's, which chooses images."""
    fetching: Fetching = field(default_factory=Fetching)
    tools: tuple[Carried, ...] = ()
    """The package's own, fetched already."""
    nest: Callable[[Path], Contents] | None = None
    """Builds another definition with this build's settings."""
    downloaded: list[Ingredient] = field(default_factory=list)
    """Add to it, for the SBOM, what `Kind.ingredients` could not tell from the packed files."""
