"""What a command that was run by hand changed in a state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import Action, Change

_ONLY_THE_STATE = ("state", "import", "refresh")


def changes_between(
    before: TerraformState | None,
    after: TerraformState | None,
    command: Sequence[str],
    redactor: Redactor,
) -> tuple[Change, ...]:
    """The resources that differ. If none does, as after `taint`, the state itself is listed."""
    digests = {each.digest if each and not each.empty else None for each in (before, after)}
    if len(digests) == 1:
        return ()
    changes = tuple(_resources(before, after, command[0] in _ONLY_THE_STATE, redactor))
    return changes or (Change(address="(its state)", type="state", action="update"),)


def _resources(
    before: TerraformState | None,
    after: TerraformState | None,
    in_state_only: bool,
    redactor: Redactor,
) -> Iterator[Change]:
    old, new = (each.attributes(redactor) if each else {} for each in (before, after))
    types = {
        r.address: r.type for each in (before, after) if each for r in each.resources(redactor)
    }
    gone = [address for address in old if address not in new]
    action: Action
    for address, attributes in new.items():
        if address in old and old[address] == attributes:
            continue
        if address in old:
            is_same = old[address].get("id") == attributes.get("id")
            action = "refresh" if in_state_only else "update" if is_same else "replace"
        elif moved := next((each for each in gone if old[each] == attributes), None):
            gone.remove(moved)
            action = "move"
        else:
            action = "import" if in_state_only else "create"
        yield Change(address=address, type=types[address], action=action)
    action = "forget" if in_state_only else "delete"
    yield from (Change(address=each, type=types[each], action=action) for each in gone)
