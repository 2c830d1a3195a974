"""A definition that has been read and has passed its schema."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage.definition.document import Document
from dunnage.definition.models import Component, Package
from dunnage.errors import Location, Problem


@dataclass(frozen=True)
class Definition:
    package: Package
    document: Document
    blocks: Mapping[str, Mapping[str, Any]]
    """Each component's validated kind settings: by component name, then by kind."""
    folder: Path = Path()
    """What relative paths start from. It means nothing for a built package."""
    warnings: tuple[Problem, ...] = ()
    """The warnings from reading it."""
    imported_schemas: tuple[tuple[str, Location], ...] = ()
    """The path of each imported file's `values.schema`, and where it is named."""
    as_v1beta1: dict[str, Any] | None = None
    """A source file in zarf.dev/v1beta1, with its imports resolved. `document` is converted."""

    def locate(self, *path: str | int) -> Location:
        return self.document.locate(*path)

    def locate_in(self, component: Component | str, *path: str | int) -> Location:
        name = component if isinstance(component, str) else component.name
        index = [each.name for each in self.package.components].index(name)
        return self.document.locate("components", index, *path)
