"""The fields in which two versions of an object differ, and who set them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dunnage.cluster.documents import Object, unshared
from dunnage.cluster.objects import dig
from dunnage.protocol.changes import spell


@dataclass(frozen=True)
class Item:
    """A list's item. One with a name is found by it, wherever others have pushed it."""

    index: int
    name: str | None = None

    def place_in(self, items: list[Any]) -> int | None:
        if self.name is None:
            return self.index if self.index < len(items) else None
        return next((i for i, each in enumerate(items) if dig(each, "name") == self.name), None)


FieldPath = tuple[str | Item, ...]


@dataclass(frozen=True)
class Field:
    path: FieldPath
    wanted: Any
    found: Any

    def __str__(self) -> str:
        return spell(tuple(each.index if isinstance(each, Item) else each for each in self.path))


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
        extra = [Item(i, name) for i, name in enumerate(theirs) if name not in ours]
        return [Item(i, name) for i, name in enumerate(ours)] + extra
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
            yield from leaves(inner, (*path, Item(index, names[index] if named else None)))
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
        return {k: v for k, v in ((holder or {}) | {step: new}).items() if v is not None}
    items = list(holder or ())
    place = step.place_in(items)
    span = slice(step.index, step.index) if place is None else slice(place, place + 1)
    items[span] = [] if new is None else [new]
    return items


def changed_by(live: Object, field: Field, ours: str) -> str | None:
    """The last field manager but `ours` to set the field. Nothing records who removed one."""
    entries = dig(live, "metadata", "managedFields") or ()
    owners = [
        each
        for each in entries
        if field.found is not None and _owns(each.get("fieldsV1") or {}, live, field.path)
    ]
    # Writing a Secret's `stringData` gives a claim on that, and none on the `data` it becomes.
    if field.found is not None and live["kind"] == "Secret" and field.path[0] == "data":
        key = f"f:{field.path[-1]}"
        owners += (e for e in entries if dig(e, "fieldsV1", "f:stringData", key) is not None)
    others = [each for each in owners if each.get("manager") != ours]
    latest = max(others, key=lambda each: each.get("time") or "", default=None)
    return latest.get("manager") if latest else None


def _owns(owned: Object, value: Any, path: FieldPath) -> bool:
    """`owned` is in Kubernetes' FieldsV1 form, where an empty set stands for a whole value."""
    if not path:
        return True
    step, inner = path[0], _at(value, path[0])
    for key, below in owned.items():
        if isinstance(step, str):
            hit = key == f"f:{step}"
        else:
            keys = json.loads(key[2:]) if key.startswith("k:") else {}
            hit = bool(keys) and all(dig(inner, k) == v for k, v in keys.items())
        if hit:
            return not below or _owns(below, inner, path[1:])
    return False
