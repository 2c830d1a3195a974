"""Planning a root module."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from dunnage import disk
from dunnage.errors import DunnageError, raise_errors
from dunnage.events import Warned
from dunnage.kinds.terraform.check_results import checks_fact
from dunnage.kinds.terraform.run.aim import aim_flags, as_refreshed, missed
from dunnage.kinds.terraform.run.ambient_inputs import ambient_facts, check_none_omitted
from dunnage.kinds.terraform.run.diagnostics import concerns_a_variable
from dunnage.kinds.terraform.run.drift_findings import OUTPUT, findings_in
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.native import native_form
from dunnage.kinds.terraform.run.plan_json import PlanFile
from dunnage.kinds.terraform.run.plan_time_files import (
    check_large_products,
    collect_products,
    stamps_in,
    written_since,
)
from dunnage.kinds.terraform.run.working_dir import EngineFailed, WorkingDir, open_root
from dunnage.kinds.terraform.tfstate.bucket_objects import leftover_facts
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.migrate import (
    check_not_lost,
    check_same_workspace,
    move_state,
    state_to_move,
)
from dunnage.kinds.terraform.tfstate.untracked import untracked_in
from dunnage.process.redaction import MASK, Redactor
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.native import NativeForm
from dunnage.protocol.steps import Planned, Run
from dunnage.state.drift import FailedCheck, ignores
from dunnage.state.records import digest_of

_HAS_CHANGES = 2


def plan_root(run: Run, opener: type[WorkingDir] = WorkingDir) -> Planned:
    step = run.step
    with open_root(run, opener) as opened:
        check_same_workspace(opened)
        opened.guard_targets()
        try:
            opened.initialise()
            state = opened.read_state()
            earlier = state_to_move(opened, state)
            opened.untracked = untracked_in(opened, earlier or state)
            if earlier:
                if not step.its_turn:
                    home = opened.root.state_home_name
                    return _bare(opened, state, deferred=f"its state moves to {home} first")
                move_state(opened, earlier)
                state = opened.read_state()
            check_not_lost(opened, state)
            if step.verb == "plan-destroy" and not (state and opened.needs_destroy(state)):
                clear_killed_lock(opened, destroy=True)
                facts = opened.facts(state) | leftover_facts(opened, state)
                return _bare(opened, state).model_copy(update={"facts": facts})
            planned = make_plan(opened, state, destroy=step.verb == "plan-destroy")
            if step.aim:
                existing = [each.address for each in state.resources(run.redactor)] if state else []
                raise_errors(missed(step.aim, existing, planned.plan.changes, run.redactor))
            return planned
        except EngineFailed as failure:
            if not step.follows_others or concerns_a_variable(failure.report):
                raise
            if not _is_valid(opened):
                raise
            # Its cluster or bucket may be what an earlier node is about to create.
            obstacles = tuple(map(run.redactor.problem, failure.problems))
            planned = _bare(opened, None, deferred="it cannot be planned yet")
            return planned.model_copy(update={"obstacles": obstacles})


def state_version(run: Run, opener: type[WorkingDir] = WorkingDir) -> str:
    with open_root(run, opener) as opened:
        opened.guard_targets()
        opened.initialise()
        state = opened.read_state()
        if run.step.planned:
            check_large_products(run.step.planned.large_products, opened.workspace)
    return version_of_state(state)


def version_of_state(state: TerraformState | None) -> str:
    return f"{state.lineage}/{state.serial}/{state.digest}" if state else ""


def clear_killed_lock(opened: WorkingDir, *, destroy: bool) -> None:
    """Release a killed engine's lock. Only a plan finds a backend's lock without changing it."""
    if opened.may_have_left_a_lock() and opened.root.backend_type != "local":
        with suppress(EngineFailed):
            run_plan(opened, destroy=destroy)


class EnginePlan(NamedTuple):
    report: EngineReport
    shown: PlanFile | None
    """None stands for a plan with no changes."""
    failed_checks: tuple[FailedCheck, ...] = ()
    native: NativeForm | None = None


def run_plan(opened: WorkingDir, *, destroy: bool, replaced: Collection[str] = ()) -> EnginePlan:
    """Have the engine write its plan file."""
    file = opened.plan_file
    disk.write_private(file, b"", durable=False)  # the engine keeps the mode that it finds
    flags = ["-input=false", "-json", "-detailed-exitcode", f"-out={file}", *["-destroy"] * destroy]
    # After a kill even a plan that is only shown takes the lock, to find one that was left.
    flags += () if opened.may_have_left_a_lock() else opened.plan_flags
    flags += aim_flags(opened.run.step.aim, replaced)
    flags += opened.variable_flags("plan")
    report = opened.run_with_retry(
        lambda: opened.engine.stream("plan", *flags), also_fine=_HAS_CHANGES
    )
    if not report.diagnostics("error"):  # one that it could not release does not fail the plan
        opened.engine.suspects.clear()
    if not file.stat().st_size:  # the engine overlooks that, and no plan stands for nothing to do
        raise DunnageError(
            f"the engine could not write its plan to {file}",
            remedy="Free some space on that disk, and run the same command again.",
        )
    has_changes = report.code == _HAS_CHANGES
    if not (has_changes or report.warns_of_a_check() or opened.run.step.native):
        return EnginePlan(report, None)  # `show` would load every provider again, for nothing
    text = opened.engine.read(*opened.command("show"), "-json", str(file))
    shown = PlanFile(data := json.loads(text))
    opened.run.redactor.add(*_secrets_in(shown, opened))
    failed = () if destroy else shown.failed_checks(opened.run.redactor)
    native = native_form(opened.run, data) if opened.run.step.native else None
    return EnginePlan(report, shown if has_changes else None, failed, native)


def _secrets_in(shown: PlanFile, opened: WorkingDir) -> tuple[Any, ...]:
    """The plan's secrets, except those from a Secret, which each step masks for itself."""
    root = opened.root
    names = (name for name, each in root.packed.variables.items() if each.sensitive)
    read = Redactor(root.from_secrets.values())
    values = (shown.variables.get(name) for name in names)
    return tuple(each for each in values if read.data(each) != MASK)


def make_plan(
    opened: WorkingDir,
    state: TerraformState | None,
    *,
    destroy: bool,
    replaced: Collection[str] = (),
) -> Planned:
    """`replaced` are the addresses that an earlier attempt of the same apply has made anew."""
    run, before = opened.run, stamps_in(opened.workspace)
    report, shown, failed_checks, native = run_plan(opened, destroy=destroy, replaced=replaced)
    if not opened.untracked and run.step.verb not in ("apply", "destroy"):
        opened.creations.clear()  # all is in the state, and the lock was free
    for warning in opened.diagnoser.warnings(report):
        run.emit(Warned(problem=warning))
    archives = (
        [(opened.engine.folder / p).resolve() for p in shown.archive_paths()] if shown else []
    )
    products, large = collect_products(
        dict.fromkeys([*written_since(before, opened.workspace), *archives]), opened.workspace
    )
    planned = _bare(opened, state)
    planned = planned.model_copy(
        update={
            "plan": planned.plan.model_copy(update={"failed_checks": failed_checks}),
            "facts": planned.facts | checks_fact(run, failed_checks),
            "artifact": opened.saved_plan(),
            "native": native,
            "products": products,
            "large_products": large,
            "reads_world": report.read_data() or bool(state and state.reads_data),
        }
    )
    if shown is None:
        return planned
    check_none_omitted(opened)
    if run.step.fixing:
        check_ignored_stays(opened, shown)
    aim, found = run.step.aim, shown.outputs()
    if aim and aim.targets:  # the plan leaves out the outputs that it does not update
        found = planned.outputs | found
    outputs = {} if destroy else opened.outputs(found)
    changes, effect = shown.changes(run.redactor), shown.effect()
    if aim and aim.refresh_only:
        changes = (*changes, *map(as_refreshed, shown.refreshed(run.redactor)))
        effect = digest_of([effect, [each.model_dump(mode="json") for each in changes]])
    plan = planned.plan.model_copy(
        update={
            "changes": changes,
            "outputs": () if destroy else shown.output_changes(outputs, run.redactor),
        }
    )
    return planned.model_copy(
        update={
            "plan": plan,
            "outputs": outputs,
            "unknown_outputs": shown.unknown_outputs(),
            "effect": effect,
            "facts": planned.facts | ({} if destroy else ambient_facts(opened, shown)),
            "secrets": _secrets_in(shown, opened),
        }
    )


def _bare(
    opened: WorkingDir, state: TerraformState | None, *, deferred: str | None = None
) -> Planned:
    """A plan that changes nothing."""
    step = opened.run.step
    plan = NodePlan(
        node=step.node,
        kind=step.kind,
        deferred=deferred,
        withheld=opened.engine.withheld,
        targets=opened.targets,
        untracked=opened.untracked,
    )
    outputs = opened.outputs(state.outputs() if state else {})
    return Planned(plan=plan, outputs=outputs, facts=opened.facts(state))


def _is_valid(opened: WorkingDir) -> bool:
    try:
        opened.run_with_retry(lambda: opened.init("-backend=false"))
        opened.engine.read(*opened.command("validate"))
    except DunnageError:
        opened.run.stop.check()
        return False
    return True


def check_ignored_stays(opened: WorkingDir, shown: PlanFile) -> None:
    if opened.root.desired.ignore_drift and (reset := list(_reset_by(opened, shown))):
        raise DunnageError(
            "the fix would also reset what ignoreDrift covers, so it was not applied",
            detail="\n".join(reset),
            remedy="To keep these as they are, put them in the resource's `lifecycle { "
            "ignore_changes }`. To reset them with the rest, deploy the package again.",
        )


def _reset_by(opened: WorkingDir, shown: PlanFile) -> Iterator[str]:
    rules = opened.root.desired.ignore_drift
    refreshed = {change.address for change in shown.refreshed(opened.run.redactor)}
    for finding in findings_in(opened, shown):
        # A redeploy has new inputs, which may rightly change an ignored resource.
        has_drifted = opened.run.step.verb == "plan-fix" or finding.address in refreshed
        if finding.type == OUTPUT or not has_drifted:
            continue
        paths = [e.path for e in finding.differences if ignores(rules, finding.address, e.path)]
        yield from (f"{finding.address}: {path}" for path in paths)
        if not paths and ignores(rules, finding.address):
            yield f"{finding.address} ({finding.state})"
