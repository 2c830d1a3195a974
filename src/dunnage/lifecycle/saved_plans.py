"""A plan in a file, bound to the package, inputs and state that it was made from."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from dunnage import disk, limits, versioning
from dunnage.definition.placeholders import holds_placeholder
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.kinds.steps import Planned
from dunnage.lifecycle.ephemeral.steps import made_by
from dunnage.lifecycle.planning import Proposal, gather, plan_node, ready_for_removal
from dunnage.lifecycle.request import Request, leaves_of
from dunnage.lifecycle.rollout import Rollout
from dunnage.state.leaves import only_leaves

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
    has_placeholders: bool = False
    """Its fingerprints are of inputs that leave out ephemeral values and other layers' secrets."""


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
        has_placeholders=True,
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
        is_ephemeral = holds_placeholder((planned.settled or {}).get(name))
        if planned.variables.get(name) != value and not is_ephemeral:
            raise _stale(f"it was made with another value of {name}")
    ephemeral = [path for path, value in leaves_of(planned.values) if holds_placeholder(value)]
    if ephemeral:  # they may differ, and may be the only ones that are repeated
        given, planned = (
            each.model_copy(
                update={"values": only_leaves(each.values, lambda path: path not in ephemeral)}
            )
            for each in (given, planned)
        )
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
    again = {name for name, planned in proposal.nodes.items() if made_by(planned)}
    for name, fingerprint in proposal.fingerprints.items():
        node = rollout.nodes[name]
        desired = rollout.resolve(node).desired
        if desired.fingerprint() == fingerprint:
            continue
        is_concealed = (
            node.part.ephemeral or holds_placeholder(desired) or rollout.secrets.are_apart
        )
        if saved.has_placeholders or not is_concealed:
            raise _stale(f"the inputs of {name} have changed since")
        again.add(name)
    _plan_again(rollout, proposal, again)
    for name, version in state_versions(rollout, proposal).items():
        if saved.states.get(name) != version:
            raise _stale(f"the state of {name} has changed since")


def _plan_again(rollout: Rollout, proposal: Proposal, names: Collection[str]) -> None:
    """Make the engines' plans that could not be saved. Each must do what the saved plan lists."""
    session = rollout.session

    def check(fresh: Planned | None, planned: Planned) -> None:
        if not fresh or fresh.effect != planned.effect:
            raise _stale(f"{planned.plan.node} would now do something else")

    def plan_one(name: str) -> None:
        node, follows = rollout.nodes[name], bool(rollout.graph[name])
        fresh = plan_node(rollout, node, rollout.resolve(node), follows_others=follows)
        check(fresh, proposal.nodes[name])

    if names:
        sources = {n: rollout.layout.sources_of(node) for n, node in rollout.nodes.items()}
        gather(session, {name: sources[name] for name in sources if name in names}, plan_one)
    for slot, planned in proposal.removals.items():
        if made_by(planned):
            step = session.recorded_step("plan-destroy", session.ledger.nodes[slot])
            check(session.run_or_raise(step).planned, planned)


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
