"""Deciding whether the `terragrunt-read-config` hooks of a unit's plan also serve its apply.

Terragrunt runs them once, just before the unit. Such a hook may select an account or a cluster for
the whole machine, so it runs again if that of a unit which Terragrunt would not run alongside has
come between.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from dunnage.process.stop import Stop
from dunnage.protocol.steps import Step


@dataclass
class ReadConfigHooks:
    """The workspaces in which one command's plans have run them."""

    _at_its_turn: set[Path] = field(default_factory=set)
    _in_advance: set[Path] = field(default_factory=set)
    """Those of the units that follow no other."""
    _out_of_order: set[Path] = field(default_factory=set)

    def ran_for(self, step: Step) -> None:
        if not step.verb.startswith("plan"):
            return
        workspace = step.places.workspace
        if step.its_turn:
            self._at_its_turn.add(workspace)
            return
        if not step.follows_others:
            self._in_advance.add(workspace)
        if step.follows_others or step.verb == "plan-destroy":  # which is not told the order
            self._out_of_order.add(workspace)

    def still_hold_for(self, step: Step) -> bool:
        workspace = step.places.workspace
        is_undisturbed = workspace in self._in_advance and self._out_of_order <= {workspace}
        has_run = is_undisturbed or workspace in self._at_its_turn
        return has_run and step.verb in ("apply", "destroy")


_BY_COMMAND: WeakKeyDictionary[Stop, ReadConfigHooks] = WeakKeyDictionary()


def read_config_hooks(stop: Stop) -> ReadConfigHooks:
    """A command's steps share one `Stop`."""
    return _BY_COMMAND.setdefault(stop, ReadConfigHooks())
