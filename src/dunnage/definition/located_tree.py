"""A document in a form that can be rearranged without losing the line of each part."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dunnage.definition.document import Document, KeyPath
from dunnage.errors import Location


@dataclass
class LocatedTree:
    """A value with its location. A child of the wrong type reads as absent, for the schema."""

    value: Any
    """A scalar, or a list or dict of trees."""
    location: Location

    @classmethod
    def of(cls, document: Document) -> LocatedTree:
        def grow(data: Any, path: KeyPath) -> LocatedTree:
            if isinstance(data, dict):
                data = {key: grow(each, (*path, key)) for key, each in data.items()}
            elif isinstance(data, list):
                data = [grow(each, (*path, index)) for index, each in enumerate(data)]
            return cls(data, document.locate(*path))

        return grow(document.data, ())

    def document(self) -> Document:
        locations: dict[KeyPath, Location] = {}

        def plain(tree: LocatedTree, path: KeyPath) -> Any:
            if path:
                locations[path] = tree.location
            if isinstance(tree.value, dict):
                return {key: plain(each, (*path, key)) for key, each in tree.value.items()}
            if isinstance(tree.value, list):
                return [plain(each, (*path, index)) for index, each in enumerate(tree.value)]
            return tree.value

        return Document(self.location.file, plain(self, ()), locations)

    @property
    def entries(self) -> dict[str, LocatedTree]:
        return self.value if isinstance(self.value, dict) else {}

    def get(self, *path: str) -> LocatedTree | None:
        found = self.entries.get(path[0])
        if found is None or found.value is None:
            return None
        return found.get(*path[1:]) if path[1:] else found

    def text(self, *path: str) -> str:
        found = self.get(*path) if path else self
        if found is None or isinstance(found.value, dict | list | None):
            return ""
        return str(found.value).lower() if isinstance(found.value, bool) else str(found.value)

    def items(self, *path: str) -> list[LocatedTree]:
        found = self.get(*path)
        return found.value if found and isinstance(found.value, list) else []

    def find(self, pattern: str) -> list[LocatedTree]:
        """All parts at a path such as `charts.*.valuesFiles.*`."""
        found = [self]
        for part in pattern.split("."):
            if part == "*":
                found = [item for each in found if type(each.value) is list for item in each.value]
            else:
                found = [child for each in found if (child := each.get(part))]
        return found

    def put(self, path: tuple[str, ...], tree: LocatedTree | None) -> None:
        """Make the mappings on the way. None removes the key."""
        if tree is None:
            holder = self.get(*path[:-1]) if path[:-1] else self
            if holder:
                holder.entries.pop(path[-1], None)
        elif not path[1:]:
            self.entries[path[0]] = tree
        else:
            holder = self.get(path[0]) or LocatedTree({}, tree.location)
            self.entries[path[0]] = holder
            holder.put(path[1:], tree)

    def extend(self, path: tuple[str, ...], more: LocatedTree) -> None:
        own = self.get(*path)
        if own is None or not isinstance(more.value, list):
            self.put(path, more)
        elif isinstance(own.value, list):
            own.value += more.value
