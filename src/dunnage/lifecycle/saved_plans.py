"""A plan in a file, bound to the package, inputs and state that it was made from."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from dunnage import disk, limits, versioning
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.lifecycle.planning import Proposal, gather, ready_for_removal
from dunnage.lifecycle.request import Request
from dunnage.lifecycle.rollout import Rollout

_KIND = "DunnagePlan"


class SavedPlan(Frozen):
    kind: str = _KIND
    format: int = versioning.PLAN
    request: Request
    workspaces: Path
    """An engine's plan may hold absolute paths below this."""
    records: dict[str, str]
    states: dict[str, str]
    proposal: Proposal
    retarget: bool = False
    layer_stores: dict[str, str] = {}
    move_in: bool = True
    runner: Literal["pod", "local"] | None = None


def save_plan(path: Path, rollout: Rollout, proposal: Proposal) -> None:
    saved = SavedPlan(
        request=rollout.request,
        workspaces=rollout.session.workspaces,
        records=_record_versions(rollout),
        states=state_versions(rollout, proposal),
        proposal=proposal,
        retarget=rollout.session.options.get("retarget", False),
        layer_stores=rollout.session.ledger.placement.chosen,
        move_in=rollout.session.ledger.placement.move_in,
        runner=rollout.session.options.get("runner"),
    )
    disk.write_private(path, saved.model_dump_json().encode())


def read_plan(path: Path) -> SavedPlan:
    remedy = "Make one with `dunnage plan PKG --out FILE`."
    if not path.is_file():
        raise DunnageError(f"the plan {path} does not exist", remedy=remedy)
    raw = limits.read_file(path, limits.MAX_STATE)
    try:
        if limits.load_json(raw, str(path))["kind"] != _KIND:  # a record has a format too
            raise ValueError("it is of another kind")
        return versioning.parse(SavedPlan, raw, f"the plan {path}")
    except (ValueError, KeyError, TypeError) as error:
        raise DunnageError(f"{path} is not a saved plan, or is damaged", remedy=remedy) from error


def check_request(saved: SavedPlan, given: Request) -> None:
    """The plan has its own flags. Any that are repeated must agree with it."""
    planned = saved.request
    for name, value in given.variables.items():
        if planned.variables.get(name) != value:
            raise _stale(f"it was made with another value of {name}")
    for field in sorted(Request.model_fields.keys() - {"variables", "pass_env", "value_files"}):
        flag = "--layer" if field == "layers" else f"--{field.replace('_', '-')}"
        if getattr(given, field) and getattr(given, field) != getattr(planned, field):
            raise _stale(f"it was made with another {flag}")


def check_package(saved: SavedPlan, digest: str) -> None:
    planned = saved.proposal.plan.package
    if planned.digest != digest:
        raise _stale(
            "it was made for another package", f"Planned: {planned.digest}\nGiven:   {digest}"
        )


def check_fresh(saved: SavedPlan, rollout: Rollout) -> None:
    proposal = saved.proposal
    if saved.workspaces != rollout.session.workspaces:
        raise _stale("it was made with another DUNNAGE_HOME or store")
    if saved.records != _record_versions(rollout):
        raise _stale(f"{rollout.session.name} has been deployed or changed since")
    ready_for_removal(rollout.session, [rollout.session.ledger.nodes[s] for s in proposal.removals])
    for name, planned in proposal.nodes.items():
        rollout.outputs.planned(name, planned)
        rollout.destinations.saved(rollout.nodes[name], planned)
    for name, fingerprint in proposal.fingerprints.items():
        if rollout.resolve(rollout.nodes[name]).desired.fingerprint() != fingerprint:
            raise _stale(f"the inputs of {name} have changed since")
    for name, version in state_versions(rollout, proposal).items():
        if saved.states.get(name) != version:
            raise _stale(f"the state of {name} has changed since")


def _record_versions(rollout: Rollout) -> dict[str, str]:
    ledger = rollout.session.ledger
    return {slot: ledger.version_of(slot) for slot in ledger.nodes}


def state_versions(rollout: Rollout, proposal: Proposal) -> dict[str, str]:
    session = rollout.session
    steps = [
        rollout.step("state-version", node, rollout.resolve(node), planned=proposal.nodes[name])
        for name, node in rollout.nodes.items()
        if not proposal.nodes[name].plan.deferred
    ]
    for slot, planned in proposal.removals.items():
        record = session.ledger.nodes[slot]
        steps.append(session.recorded_step("state-version", record, planned=planned))
    by_name = {step.node: step for step in steps}
    return gather(
        session,
        dict.fromkeys(by_name, ()),
        lambda name: session.run_or_raise(by_name[name]).state_version or "",
    )


def _stale(reason: str, detail: str = "") -> DunnageError:
    return DunnageError(
        f"the saved plan is stale: {reason}",
        detail=detail,
        remedy="Nothing was changed. Make a new one with `dunnage plan PKG --out FILE`.",
    )
