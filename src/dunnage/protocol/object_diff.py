"""The fields in which two versions of an object differ, and reading and writing them by path."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dunnage.cluster.documents import unshared
from dunnage.cluster.objects import dig
from dunnage.protocol.changes import spell


@dataclass(frozen=True)
class Item:
    """A list's item. One with a key is found by it, wherever others have pushed it."""

    index: int
    key: Any = field(default=None, hash=False)
    """The fields that tell it from the others, such as its name. In a set, it is the value."""

    def place_in(self, items: list[Any]) -> int | None:
        if self.key is None:
            return self.index if self.index < len(items) else None
        return next((i for i, each in enumerate(items) if has_key(each, self.key)), None)


def key_of(item: Any, names: Iterable[str]) -> dict[str, Any]:
    """These fields of a list's item. A port that names no protocol has TCP in its key."""
    values = {name: dig(item, name) for name in names}
    if "protocol" in values:
        values["protocol"] = values["protocol"] or "TCP"
    return {name: value for name, value in values.items() if value is not None}


def has_key(item: Any, key: Any) -> bool:
    if isinstance(key, dict):
        return key_of(item, key) == key
    return bool(item == key)


FieldPath = tuple[str | Item, ...]


@dataclass(frozen=True)
class Field:
    path: FieldPath
    wanted: Any
    found: Any

    def __str__(self) -> str:
        return spelled(self.path)


def spelled(path: FieldPath) -> str:
    """The path as users and the API server write it, such as `spec.ports[0].name`."""
    return spell(tuple(each.index if isinstance(each, Item) else each for each in path))


def differing(wanted: Any, found: Any, path: FieldPath = ()) -> Iterator[Field]:
    if wanted == found:
        return
    present = [each for each in (wanted, found) if each is not None]
    is_whole_item = len(present) == 1 and isinstance(path[-1], Item)
    steps: list[str | Item] = []
    if all(isinstance(each, dict) for each in present) and not is_whole_item:
        steps += sorted({key for each in present for key in each})
    elif isinstance(wanted, list) and isinstance(found, list):
        steps += _items(wanted, found)
    fields = [f for s in steps for f in differing(_at(wanted, s), _at(found, s), (*path, s))]
    # With no field to blame, it is the order that differs.
    yield from fields or ([Field(path, wanted, found)] if path else [])


def _items(wanted: list[Any], found: list[Any]) -> list[Item]:
    ours, theirs = ([dig(item, "name") for item in each] for each in (wanted, found))
    named = all(isinstance(name, str) for name in ours + theirs)
    if named and all(len(set(names)) == len(names) for names in (ours, theirs)):
        extra = [Item(i, {"name": name}) for i, name in enumerate(theirs) if name not in ours]
        return [Item(i, {"name": name}) for i, name in enumerate(ours)] + extra
    alike = len(wanted) == len(found) and all(isinstance(each, dict) for each in wanted + found)
    return [Item(i) for i in range(len(wanted))] if alike else []


def _at(value: Any, step: str | Item) -> Any:
    if isinstance(step, str):
        return dig(value, step)
    place = step.place_in(value) if isinstance(value, list) else None
    return None if place is None else value[place]


def leaves(value: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Yield the path of each single value below `path`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, (*path, key))
    elif isinstance(value, list):
        names = [dig(item, "name") for item in value]
        named = all(isinstance(each, str) for each in names) and len(set(names)) == len(names)
        for index, inner in enumerate(value):
            key = {"name": names[index]} if named else None
            yield from leaves(inner, (*path, Item(index, key)))
    elif value is not None:
        yield path


def value_at(value: Any, path: FieldPath) -> Any:
    for step in path:
        value = _at(value, step)
    return value


def with_value(holder: Any, path: FieldPath, value: Any) -> Any:
    """A copy in which the field has that value, or for None is absent."""
    if not path:
        return unshared(value)
    step, old = path[0], _at(holder, path[0])
    if old is None and value is None:
        return holder
    new = with_value(old, path[1:], value)
    if isinstance(step, str):
        changed = (holder or {}) | {step: new}
        return {k: v for k, v in changed.items() if k != step or v is not None}
    items = list(holder or ())
    place = step.place_in(items)
    span = slice(step.index, step.index) if place is None else slice(place, place + 1)
    items[span] = [] if new is None else [new]
    return items
