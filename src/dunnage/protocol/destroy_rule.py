"""The one rule for which deletions and replacements need extra approval, or `--allow-destroy`.

A kind only says what each change is. A deploy, a rollback, a fix, a retry and the controller all
ask here.

| The change destroys                              | It needs permission                   |
|--------------------------------------------------|---------------------------------------|
| What `holds_data`, such as a volume claim        | Always, even when the plan lists it   |
| What is `stateless` or `disposable`              | Never                                 |
| Anything else, such as a Terraform resource      | Unless a reviewed plan listed it      |

An `unknown` action counts as destroying. `remove` is itself the request to destroy, so it
needs no more than approval of its plan.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dunnage.protocol.changes import Change

_MOST_NAMED = 3


def needing_permission(changes: Iterable[Change], approved: Iterable[Change] = ()) -> list[Change]:
    """Return the changes that need permission, given those of a plan that was approved earlier.

    An earlier approval covers a loss of data only as far as that plan described it.
    """
    earlier = {each.address: each for each in approved if each.destroys}

    def is_covered(change: Change) -> bool:
        listed = earlier.get(change.address)
        if not change.holds_data:
            return change.stateless or listed is not None
        return bool(listed and listed.holds_data and set(change.contains) <= set(listed.contains))

    return [each for each in changes if each.destroys and not is_covered(each)]


def data_losses(changes: Iterable[Change], approved: Iterable[Change] = ()) -> list[Change]:
    """Return the changes that need permission even when a person reviews the plan."""
    return [each for each in needing_permission(changes, approved) if each.holds_data]


def describe(changes: Iterable[Change]) -> str:
    """List changes for a refusal, one on each line."""
    lines = (f"{c.action} {c.address}" + (f": {c.reason}" if c.reason else "") for c in changes)
    return "\n".join(dict.fromkeys(lines))


def some_of(addresses: Sequence[str]) -> str:
    """Name the first few addresses, and count the rest."""
    more = f" and {len(addresses) - _MOST_NAMED} more" if addresses[_MOST_NAMED:] else ""
    return ", ".join(addresses[:_MOST_NAMED]) + more
