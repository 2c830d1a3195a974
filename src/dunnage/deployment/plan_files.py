"""Saved plans, which are bound to the package, inputs and state that they were made from."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from dunnage import disk, formats, limits
from dunnage.definition.placeholders import holds_placeholder
from dunnage.definition.policies import Policy
from dunnage.deployment.checked_plans import for_storing
from dunnage.deployment.ephemeral.steps import made_by
from dunnage.deployment.plan import (
    ExecutablePlan,
    plan_node,
    prepare_destroys,
    restore_graph,
    run_for_each,
)
from dunnage.deployment.plan_paths import holds_path, places_with_path
from dunnage.deployment.policy_gate import with_forms
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.settings import RunSettings, StoreFlags
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.request import DeployRequest
from dunnage.protocol.steps import Planned
from dunnage.state.encryption.files import decrypt_file, encrypt_file
from dunnage.state.leaves import leaves_of, only_leaves
from dunnage.state.records import Desired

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
    store: str = ""
    """The store's identity. Without it, the plan fits only the same `workspaces`."""
    policies: tuple[Policy, ...] = ()
    """The operator's, which it has passed. They hold for its deferred parts too."""

    @property
    def home(self) -> Path:
        return self.workspaces.parent.parent


def save_plan(path: Path, resolver: Resolver, executable: ExecutablePlan) -> None:
    saved = SavedPlan(
        request=resolver.request,
        workspaces=resolver.session.workspaces,
        records=_record_versions(resolver),
        states=state_versions(resolver, executable),
        proposal=for_storing(executable),
        retarget=resolver.session.settings.cluster.retarget,
        layer_stores=resolver.session.ledger.placement.chosen,
        move_in=resolver.session.ledger.placement.move_in,
        runner=resolver.session.settings.steps.runner,
        has_placeholders=True,
        store=resolver.session.ledger.store.identity,
        policies=tuple(each for each in resolver.session.policies.in_force if each.scope is None),
    )
    stores = resolver.session.ledger.stores.in_use()
    disk.write_private(path, encrypt_file(saved.model_dump_json().encode(), stores, kind=_KIND))


def read_plan(path: Path) -> SavedPlan:
    remedy = "Make one with `dunnage plan PKG --out FILE`."
    if not path.is_file():
        raise DunnageError(f"the plan {path} does not exist", remedy=remedy)
    raw = decrypt_file(limits.read_file(path, limits.MAX_STATE), f"the plan {path}")
    try:
        if limits.load_json(raw, str(path))["kind"] != _KIND:  # a record has a format too
            raise ValueError("it is of another kind")
        saved = formats.parse(SavedPlan, raw, f"the plan {path}")
    except (ValueError, KeyError, TypeError) as error:
        raise DunnageError(f"{path} is not a saved plan, or is damaged", remedy=remedy) from error
    # Its native forms are for its readers. They may be unmasked, and a deploy would print them.
    shown = {"plan": with_forms(saved.proposal.plan, {})}
    return saved.model_copy(
        update={"proposal": for_storing(saved.proposal).model_copy(update=shown)}
    )


def request_of(saved: SavedPlan, given: DeployRequest) -> DeployRequest:
    """The saved request. Where its working directory is not at hand, this one stands for it."""
    request = saved.request
    pass_env = tuple(dict.fromkeys([*request.pass_env, *given.pass_env]))
    folder = request.folder if os.access(request.folder, os.X_OK) else str(Path.cwd())
    return request.model_copy(update={"pass_env": pass_env, "folder": folder})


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
    """Refuse a plan that no longer fits, and bring the parts of one that does to this machine."""
    executable, session = saved.proposal, resolver.session
    if saved.workspaces != session.workspaces and saved.store != session.ledger.store.identity:
        if not saved.store:
            raise _stale("it was made with another DUNNAGE_HOME or store")
        stores = f"Planned: {saved.store}\nGiven:   {session.ledger.store.identity}"
        raise _stale("it was made for another store", stores)
    session.policies.add_saved(saved.policies)
    session.policies.use_package(resolver)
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
        if _started_in(desired, saved.request.folder).fingerprint() == fingerprint:
            executable.fingerprints[name] = desired.fingerprint()
            if not (node.part.needs_cluster or executable.nodes[name].plan.deferred):
                again.add(name)  # relative targets lead elsewhere now
            continue
        is_concealed = (
            node.part.ephemeral or holds_placeholder(desired) or resolver.secrets.are_apart
        )
        if saved.has_placeholders or not is_concealed:
            raise _stale(f"the inputs of {name} have changed since")
        again.add(name)
    _plan_again(resolver, executable, again, _paths_left_behind(saved, resolver))
    for name, version in state_versions(resolver, executable).items():
        if saved.states.get(name) != version:
            raise _stale(f"the state of {name} has changed since")


def _started_in(desired: Desired, folder: str) -> Desired:
    context = desired.context and desired.context.model_copy(update={"folder": folder})
    return desired.model_copy(update={"context": context})


def _paths_left_behind(saved: SavedPlan, resolver: Resolver) -> list[str]:
    """The directories that the plan was made with, and that this run does not use."""
    pairs = (
        (saved.workspaces, resolver.session.workspaces),
        (saved.home, resolver.session.workspaces.parent.parent),
        (saved.request.folder, resolver.request.folder),
    )
    return [str(then) for then, now in pairs if then != now]


def _plan_again(
    resolver: Resolver, executable: ExecutablePlan, names: Collection[str], paths: Sequence[str]
) -> None:
    """Make the plans that could not be saved, or that hold `paths`. Each must do the same again."""
    session = resolver.session

    def is_bound(planned: Planned) -> bool:
        if not paths or planned.plan.deferred or planned.left_out:
            return False
        return bool(planned.large_products) or holds_path(planned, paths)

    def in_place_of(planned: Planned, fresh: Planned) -> Planned:
        if fresh.effect == planned.effect and not fresh.obstacles:
            return fresh.model_copy(update={"plan": planned.plan})
        if places := places_with_path(planned, paths) or places_with_path(fresh, paths):
            raise DunnageError(
                f"the saved plan cannot be applied here: {planned.plan.node} has absolute paths of "
                "the machine that made it",
                detail="\n".join([*places, f"It was made with {' and '.join(paths[-2:])}."]),
                remedy="Nothing was changed. Apply it with the same DUNNAGE_HOME and working "
                "directory, or plan here. In Terraform, path.module fits any machine, and "
                "abspath() and path.cwd do not.",
            )
        raise _stale(f"{planned.plan.node} would now do something else")

    def plan_one(name: str) -> Planned:
        node, planned = resolver.nodes[name], executable.nodes[name]
        fields = {"follows_others": bool(resolver.needs[name]), "passes": planned.passes}
        return in_place_of(planned, plan_node(resolver, node, resolver.resolve(node), **fields))

    due = {*names, *(name for name, planned in executable.nodes.items() if is_bound(planned))}
    sources = {n: resolver.graph.sources_of(node) for n, node in resolver.nodes.items() if n in due}
    executable.nodes.update(run_for_each(session, sources, plan_one))
    for slot, planned in executable.removals.items():
        if made_by(planned) or is_bound(planned):
            step = session.steps.recorded("plan-destroy", session.ledger.nodes[slot])
            executable.removals[slot] = in_place_of(planned, session.steps.plan(step))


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
