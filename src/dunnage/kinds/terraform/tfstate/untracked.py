"""Finding the resources that a killed engine began to create, and that are not in the state."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from dunnage.kinds.terraform.run.plan_json import DISPOSABLE
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.in_flight import Creation, Creations
from dunnage.process.redaction import MASK
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Run
from dunnage.state.drift import Untracked
from dunnage.state.records import digest_of


def to_be_created(changes: Iterable[Change]) -> dict[str, str]:
    """The type at each address."""
    return {
        _plain(each.address): each.type for each in changes if each.action in ("create", "replace")
    }


def identities(run: Run, state: TerraformState | None) -> dict[str, str]:
    """By address, what tells the object there from another."""
    found = state.attributes(run.redactor) if state else {}
    return {_plain(address): digest_of(each.get("id") or each) for address, each in found.items()}


def untracked_in(opened: WorkingDir, state: TerraformState | None) -> tuple[Untracked, ...]:
    elsewhere = state_left_elsewhere(opened.creations) if opened.root.kept_path else ()
    return (*elsewhere, *find_untracked(opened.run, opened.creations, state))


def find_untracked(
    run: Run, creations: Creations, state: TerraformState | None
) -> tuple[Untracked, ...]:
    lost = {_plain(address): kind for address, kind in creations.lost_with_a_pod().items()}
    if creations.head is None and not lost:
        return ()
    now, found = identities(run, state), []
    known = {_plain(run.redactor.text(each.address)): each for each in creations.stored()}
    planned = lost | (creations.unseen.planned if creations.unseen else {})
    earlier = creations.head.earlier if creations.head else {}
    unseen = {a: Creation(address=a, type=kind, finished=False) for a, kind in planned.items()}
    for address, each in (unseen | known).items():
        # A replacement can get the id of what it replaces, and then the state leads to it.
        same_id = bool(each.id) and now.get(address) == digest_of(each.id)
        if address not in now or (now[address] == earlier.get(address) and not same_id):
            described = _describe(run, each, replaces=address in now)
            note = "" if address in known else "was in the plan of that apply, and may exist"
            found.append(described.model_copy(update={"note": note}))
    return tuple(sorted(found, key=lambda each: each.address))


def state_left_elsewhere(creations: Creations) -> tuple[Untracked, ...]:
    """For a state that dunnage keeps. An engine that outlives dunnage saves it only on its disk."""
    head = creations.unseen
    if head is None or head.engine.holder.pod or creations.is_from_here(head):
        return ()
    holder = head.engine.holder
    note = (
        f"may be newer in {head.workspace or 'the workspace'}: nobody saw the end of the apply "
        f"that {holder.who} started at {holder.since:%Y-%m-%d %H:%M} UTC. Run `dunnage plan` or "
        "`dunnage deploy` on that machine first, which saves it to the store"
    )
    return (Untracked(address="(its state)", type="state", stage="started", note=note),)


def _describe(run: Run, creation: Creation, *, replaces: bool) -> Untracked:
    mask, step = run.redactor.text, run.step
    address, identifier = mask(creation.address), creation.id and mask(creation.id)
    command = None
    # null_resource has no import, and a command with a mask in it would import the wrong thing.
    if identifier and MASK not in address + identifier and creation.type != "null_resource":
        words = ("dunnage", "exec", step.deployment, step.node, "--", "import", address, identifier)
        command = shlex.join(words)
    return Untracked(
        address=address,
        type=creation.type,
        stage="finished" if creation.finished else "started",
        id=identifier,
        import_command=command,
        replaces=replaces,
        disposable=creation.type in DISPOSABLE,
    )


def _plain(address: str) -> str:
    """Events escape a key as HCL does, and the state does not."""
    return address.replace("$${", "${").replace("%%{", "%{")
