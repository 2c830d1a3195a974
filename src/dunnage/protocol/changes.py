"""What a plan says, in words that fit every kind. Nothing here holds a secret."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from dunnage.frozen import Frozen
from dunnage.state.drift import Untracked
from dunnage.state.records import Target

Action = Literal[
    "create", "update", "replace", "delete", "import", "move", "forget", "read", "push", "run"
]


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
        return self.action in ("delete", "replace") and not self.disposable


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

    @property
    def by_address(self) -> dict[str, Change]:
        return {change.address: change for change in self.changes}

    @property
    def has_changes(self) -> bool:
        others = (self.deferred, self.destroy, self.moved_from, self.untracked)
        return bool(self.changes or self.outputs or any(others))


def count_actions(changes: Iterable[Change]) -> dict[str, int]:
    return dict(Counter(change.action for change in changes if change.action != "read"))
