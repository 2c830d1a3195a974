"""What a plan says, in terms that fit every kind, and the diff that produces its attributes."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import Field

from dunnage.definition.document import KeyPath
from dunnage.definition.resolve import has_unknown
from dunnage.frozen import Frozen
from dunnage.process.redaction import MASK, Redactor
from dunnage.protocol.native import Native
from dunnage.secret_names import is_secret_setting
from dunnage.state.drift import FailedCheck, Untracked
from dunnage.state.records import Target

Action = Literal[
    "create", "update", "replace", "delete", "import", "move", "forget", "read", "push", "run",
    "refresh", "unknown",
]  # fmt: skip
"""`unknown` is one that a tool plans and dunnage does not know. Its `reason` names it. `refresh`
changes only the state."""


class AttributeChange(Frozen):
    path: str
    before: Any = None
    after: Any = None
    unknown: bool = False
    """The new value is known only after applying."""
    sensitive: bool = False
    """`before` and `after` are masked."""
    forces_replacement: bool = False


class Change(Frozen):
    address: str
    type: str
    action: Action
    attributes: tuple[AttributeChange, ...] = ()
    reason: str = ""
    disposable: bool = False
    """It stands for nothing real, so destroying it needs no permission."""
    holds_data: bool = False
    """Destroying it loses data, so it needs extra approval even when the plan lists it."""
    stateless: bool = False
    """It can be made again from a package, so approving the deploy covers destroying it."""
    contains: tuple[str, ...] = ()
    """Addresses of what is deleted with it, such as the objects in a namespace."""

    @property
    def destroys(self) -> bool:
        removes = self.action in ("delete", "replace") and not self.disposable
        return removes or self.action == "unknown"


class NodePlan(Frozen):
    node: str
    kind: str
    layer: str = ""
    needs: tuple[str, ...] = ()
    """The parts that it comes after."""
    destroy: bool = False
    """The part is being removed."""
    deferred: str | None = None
    """Why it cannot be planned until its turn comes."""
    changes: tuple[Change, ...] = ()
    outputs: tuple[AttributeChange, ...] = ()
    moved_from: str | None = None
    targets: tuple[Target, ...] = ()
    withheld: tuple[str, ...] = ()
    """Cloud variables that are set in the shell, and that this part does not get."""
    notes: tuple[str, ...] = ()
    untracked: tuple[Untracked, ...] = ()
    """Resources that may exist outside the state. They need approval, or `ignore_untracked`."""
    failed_checks: tuple[FailedCheck, ...] = ()
    native: Native | None = Field(None, exclude_if=lambda native: native is None)
    """The plan as its own tool would give it, if that was asked for."""

    @property
    def by_address(self) -> dict[str, Change]:
        return {change.address: change for change in self.changes}

    @property
    def has_changes(self) -> bool:
        others = (self.deferred, self.destroy, self.moved_from, self.untracked)
        return bool(self.changes or self.outputs or any(others))


def count_actions(changes: Iterable[Change]) -> dict[str, int]:
    return dict(Counter(change.action for change in changes if change.action != "read"))


@dataclass(frozen=True)
class Versions:
    """A value before and after. A mask is True, or a like structure with True at some parts."""

    before: Any = None
    after: Any = None
    unknown: Any = False
    sensitive_before: Any = None
    """With neither mask, the values are compared in the clear."""
    sensitive_after: Any = None

    def at(self, part: str | int) -> Versions:
        return Versions(*(_part(each, part) for each in vars(self).values()))

    @property
    def has_masks(self) -> bool:
        return self.sensitive_before is not None or self.sensitive_after is not None

    def secrets(self) -> Iterator[Any]:
        yield from _masked(self.before, self.sensitive_before)
        yield from _masked(self.after, self.sensitive_after)


def attribute_changes(
    versions: Versions, redactor: Redactor, forcing: Collection[KeyPath] = ()
) -> tuple[AttributeChange, ...]:
    changes = []
    for path, leaf in _differences(versions, (), mask_pairs=versions.has_masks):
        masked = has_unknown(leaf.sensitive_before) or has_unknown(leaf.sensitive_after)
        before, after = (
            MASK if masked and value is not None else redactor.data(value)
            for value in (leaf.before, leaf.after)
        )
        changes.append(
            AttributeChange(
                path=redactor.text(spell(path)),
                before=before,
                after=after,
                unknown=has_unknown(leaf.unknown),
                sensitive=masked or (before, after) != (leaf.before, leaf.after),
                forces_replacement=any(
                    path[: len(other)] == other[: len(path)] for other in forcing
                ),
            )
        )
    return tuple(changes)


def _differences(
    versions: Versions, path: KeyPath, *, mask_pairs: bool
) -> Iterator[tuple[KeyPath, Versions]]:
    """`mask_pairs` masks the value of a pair such as `{name: DB_PASSWORD, value: …}`."""
    before, after, unknown = versions.before, versions.after, versions.unknown
    if not has_unknown(unknown) and _same(before, after):
        return
    whole = any(m is True for m in (unknown, versions.sensitive_before, versions.sensitive_after))
    shapes = [each for each in (before, after) if each is not None] + [unknown] * bool(unknown)
    parts: Collection[str | int] = ()
    if not whole and all(isinstance(each, dict) for each in shapes):
        parts = sorted({key for each in shapes for key in each})
    elif not whole and all(isinstance(each, list) for each in shapes):
        nested = any(isinstance(item, dict | list) for each in shapes for item in each)
        # A plain list reads better whole.
        parts = range(max(map(len, shapes))) if nested or has_unknown(unknown) else ()
    if not parts and path:
        yield path, versions
    names = (each.get("name") for each in (before, after) if isinstance(each, dict))
    is_secret_pair = any(isinstance(name, str) and is_secret_setting(name) for name in names)
    for part in parts:
        inner = versions.at(part)
        if part == "value" and is_secret_pair and mask_pairs:
            inner = replace(inner, sensitive_before=True, sensitive_after=True)
        yield from _differences(inner, (*path, part), mask_pairs=mask_pairs)


def _same(one: Any, other: Any) -> bool:
    # To Python, 1 and True are equal.
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _part(value: Any, part: str | int) -> Any:
    if isinstance(value, dict):
        return value.get(part)
    if isinstance(value, list) and isinstance(part, int) and part < len(value):
        return value[part]
    return None


def _masked(value: Any, mask: Any) -> Iterator[Any]:
    if mask is True:
        yield value
    elif isinstance(mask, dict | list):
        for part in mask if isinstance(mask, dict) else range(len(mask)):
            yield from _masked(_part(value, part), mask[part])


def spell(path: KeyPath) -> str:
    def step(part: str | int) -> str:
        plain = isinstance(part, str) and re.fullmatch(r"[A-Za-z_][\w-]*", part)
        return f".{part}" if plain else f"[{json.dumps(part, ensure_ascii=False)}]"

    return "".join(map(step, path)).removeprefix(".")
