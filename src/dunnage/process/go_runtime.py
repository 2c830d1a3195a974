"""Settings of Go's garbage collector, which trade memory that is spare for processor time."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from dunnage.host import Capacity, measure_capacity
from dunnage.process.environment import in_pod

_NAMES = ("GOGC", "GOMEMLIMIT")
_LEAST_SHARE = 2 << 30
_capacity = cache(measure_capacity)


def go_settings(users: Mapping[str, str], capacity: Capacity | None = None) -> dict[str, str]:
    """Return the variables for a Go program. Any that the user has set replace ours.

    A pod keeps Go's defaults, since it is evicted for using more memory than it asked for.
    """
    if chosen := {name: users[name] for name in _NAMES if name in users}:
        return chosen
    capacity = capacity or _capacity()
    share = capacity.memory // capacity.engines
    if in_pod() or share < _LEAST_SHARE:
        return {}
    # An engine and its provider divide the share. Near the limit, Go collects sooner.
    return {"GOGC": "400", "GOMEMLIMIT": str(share // 2)}
