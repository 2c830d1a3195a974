"""A component's `actions` block, and the lists that each of its parts runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from dunnage.actions.settings import Action, Defaults
from dunnage.definition.models import Settings
from dunnage.frozen import Frozen

LISTS = ("before", "after", "onSuccess", "onFailure")


class ActionSet(Settings):
    defaults: Defaults = Defaults()
    """Settings for each action of these lists that has none of its own."""
    before: tuple[Action, ...] = ()
    """Run before the rest of the component."""
    after: tuple[Action, ...] = ()
    """Run after it."""
    on_success: tuple[Action, ...] = ()
    """Run last, if all went well."""
    on_failure: tuple[Action, ...] = ()
    """Run if any of it failed. A failure in this list is only a warning."""


class LocatedAction(Frozen):
    """An action with its place in the component, such as `actions, onDeploy, before, 0`."""

    path: tuple[str | int, ...]
    action: Action
    defaults: Defaults = Defaults()
    ssh: dict[str, Any] | None = None
    """In a part's settings, the action's `ssh` with its references resolved."""

    @property
    def address(self) -> str:
        *names, index = self.path
        return f"{'.'.join(map(str, names[-2:]))}[{index}]"


class Actions(Settings):
    on_create: ActionSet = ActionSet()
    """Run while the component is packed."""
    on_deploy: ActionSet = ActionSet()
    """Run while it is deployed."""
    on_remove: ActionSet = ActionSet()
    """Run while it is removed."""

    def listed(
        self, phase: Literal["onCreate", "onDeploy", "onRemove"], *names: str
    ) -> list[LocatedAction]:
        """The actions of those lists, or of all four."""
        sets = {"onCreate": self.on_create, "onDeploy": self.on_deploy, "onRemove": self.on_remove}
        of = sets[phase]
        lists = dict(zip(LISTS, (of.before, of.after, of.on_success, of.on_failure), strict=True))
        return [
            LocatedAction(path=("actions", phase, name, index), action=action, defaults=of.defaults)
            for name in names or LISTS
            for index, action in enumerate(lists[name])
        ]


class ActionLists(Frozen):
    """A part's settings: what it runs under each verb."""

    apply: tuple[LocatedAction, ...] = ()
    destroy: tuple[LocatedAction, ...] = ()
    failed_apply: tuple[LocatedAction, ...] = ()
    failed_destroy: tuple[LocatedAction, ...] = ()


def in_preflight(actions: Iterable[Action]) -> Iterator[LocatedAction]:
    return (LocatedAction(path=("preflight", i), action=action) for i, action in enumerate(actions))
