"""Saved plans, which are bound to the package, inputs and state that they were made from."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal

from dunnage import disk, formats, limits
from dunnage.definition.placeholders import holds_placeholder
from dunnage.deployment.ephemeral.steps import made_by
from dunnage.deployment.plan import (
    ExecutablePlan,
    plan_node,
    prepare_destroys,
    restore_graph,
    run_for_each,
)
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.settings import RunSettings, StoreFlags
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.request import DeployRequest
from dunnage.protocol.steps import Planned
from dunnage.state.leaves import leaves_of, only_leaves

_KIND = "DunnagePlan"


class SavedPlan(Frozen):
    kind: str = _KIND
    format: int = formats.PLAN
    request: DeployRequest
    workspaces: Path
    """An engine's plan may hold absolute paths below this."""
    records: dict[str, str]
    states: dict[str, str]
    proposal: ExecutablePlan
    retarget: bool = False
    layer_stores: dict[str, str] = {}
    move_in: bool = True
    runner: Literal["pod", "local"] | None = None
    has_placeholders: bool = False
    """Its fingerprints are of inputs that leave out ephemeral values and other layers' secrets."""


def save_plan(path: Path, resolver: Resolver, executable: ExecutablePlan) -> None:
    saved = SavedPlan(
        request=resolver.request,
        workspaces=resolver.session.workspaces,
        records=_record_versions(resolver),
        states=state_versions(resolver, executable),
        proposal=executable,
        retarget=resolver.session.settings.cluster.retarget,
        layer_stores=resolver.session.ledger.placement.chosen,
        move_in=resolver.session.ledger.placement.move_in,
        runner=resolver.session.settings.steps.runner,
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
        return formats.parse(SavedPlan, raw, f"the plan {path}")
    except (ValueError, KeyError, TypeError) as error:
        raise DunnageError(f"{path} is not a saved plan, or is damaged", remedy=remedy) from error


def with_saved_flags(settings: RunSettings, saved: SavedPlan) -> RunSettings:
    """Add the flags that the plan was made with, where this command does not give them."""
    stores, steps, cluster = settings.stores, settings.steps, settings.cluster
    move_in = saved.move_in if stores.move_in is None else stores.move_in
    return replace(
        settings,
        stores=StoreFlags(stores.store, {**saved.layer_stores, **stores.layer_stores}, move_in),
        steps=replace(steps, runner=steps.runner or saved.runner),
        cluster=replace(cluster, retarget=cluster.retarget or saved.retarget),
    )


def check_request(saved: SavedPlan, given: DeployRequest) -> None:
    """Refuse flags that disagree with those that the plan was saved with."""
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
    if given.var_files and not given.has_var_files_of(planned):
        raise _stale("it was made with another --var-file")
    for field in sorted(
        DeployRequest.model_fields.keys()
        - {"variables", "pass_env", "value_files", "from_config", "var_files"}
    ):
        flag = "--layer" if field == "layers" else f"--{field.replace('_', '-')}"
        if getattr(given, field) and getattr(given, field) != getattr(planned, field):
            raise _stale(f"it was made with another {flag}")


def check_package(saved: SavedPlan, digest: str) -> None:
    planned = saved.proposal.plan.package
    if planned.digest != digest:
        raise _stale(
            "it was made for another package", f"Planned: {planned.digest}\nGiven:   {digest}"
        )


def check_fresh(saved: SavedPlan, resolver: Resolver) -> None:
    executable = saved.proposal
    if saved.workspaces != resolver.session.workspaces:
        raise _stale("it was made with another DUNNAGE_HOME or store")
    if saved.records != _record_versions(resolver):
        raise _stale(f"{resolver.session.name} has been deployed or changed since")
    prepare_destroys(
        resolver.session, [resolver.session.ledger.nodes[s] for s in executable.removals]
    )
    for name, planned in executable.nodes.items():
        resolver.outputs.planned(name, planned)
        resolver.destinations.saved(resolver.nodes[name], planned)
    restore_graph(resolver, executable)
    for name, planned in executable.nodes.items():
        reason = resolver.surveys.left_out.get(name, "")
        if reason != planned.left_out and (reason or name not in executable.fingerprints):
            raise _stale(f"{name} would {'no longer' if reason else 'now'} run")
    again = {name for name, planned in executable.nodes.items() if made_by(planned)}
    for name, fingerprint in executable.fingerprints.items():
        node = resolver.nodes[name]
        desired = resolver.resolve(node).desired
        if desired.fingerprint() == fingerprint:
            continue
        is_concealed = (
            node.part.ephemeral or holds_placeholder(desired) or resolver.secrets.are_apart
        )
        if saved.has_placeholders or not is_concealed:
            raise _stale(f"the inputs of {name} have changed since")
        again.add(name)
    _plan_again(resolver, executable, again)
    for name, version in state_versions(resolver, executable).items():
        if saved.states.get(name) != version:
            raise _stale(f"the state of {name} has changed since")


def _plan_again(resolver: Resolver, executable: ExecutablePlan, names: Collection[str]) -> None:
    """Make the engines' plans that could not be saved. Each must do what the saved plan lists."""
    session = resolver.session

    def check(fresh: Planned, planned: Planned) -> None:
        if fresh.effect != planned.effect:
            raise _stale(f"{planned.plan.node} would now do something else")

    def plan_one(name: str) -> None:
        node, follows = resolver.nodes[name], bool(resolver.needs[name])
        fresh = plan_node(resolver, node, resolver.resolve(node), follows_others=follows)
        check(fresh, executable.nodes[name])

    if names:
        sources = {n: resolver.graph.sources_of(node) for n, node in resolver.nodes.items()}
        run_for_each(session, {name: sources[name] for name in sources if name in names}, plan_one)
    for slot, planned in executable.removals.items():
        if made_by(planned):
            step = session.steps.recorded("plan-destroy", session.ledger.nodes[slot])
            check(session.steps.plan(step), planned)


def _record_versions(resolver: Resolver) -> dict[str, str]:
    ledger = resolver.session.ledger
    return {slot: ledger.version_of(slot) for slot in ledger.nodes}


def state_versions(resolver: Resolver, executable: ExecutablePlan) -> dict[str, str]:
    session = resolver.session
    steps = [
        resolver.step("state-version", node, resolver.resolve(node), planned=executable.nodes[name])
        for name, node in resolver.nodes.items()
        if not (executable.nodes[name].plan.deferred or executable.nodes[name].left_out)
    ]
    for slot, planned in executable.removals.items():
        record = session.ledger.nodes[slot]
        steps.append(session.steps.recorded("state-version", record, planned=planned))
    by_name = {step.node: step for step in steps}
    return run_for_each(
        session,
        dict.fromkeys(by_name, ()),
        lambda name: session.steps.run_or_raise(by_name[name]).state_version or "",
    )


def _stale(reason: str, detail: str = "") -> DunnageError:
    return DunnageError(
        f"the saved plan is stale: {reason}",
        detail=detail,
        remedy="Nothing was changed. Make a new one with `dunnage plan PKG --out FILE`.",
    )
