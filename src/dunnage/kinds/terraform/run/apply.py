"""Applying a root module's plan, and running the engine for `dunnage exec`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from dunnage.errors import DunnageError, Problem
from dunnage.kinds.terraform.check_results import checks_fact, warn_of_failed_checks
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.plan import make_plan
from dunnage.kinds.terraform.run.plan_time_files import check_large_products, restore_products
from dunnage.kinds.terraform.run.working_dir import WorkingDir, open_root
from dunnage.kinds.terraform.tfstate.bucket_objects import leftover_facts
from dunnage.kinds.terraform.tfstate.differences import changes_between
from dunnage.kinds.terraform.tfstate.errored import ERRORED, keep_errored_state, mend_errored_state
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.journal import reserve_journal, store_journal, write_log
from dunnage.kinds.terraform.tfstate.managed import save_kept_files
from dunnage.kinds.terraform.tfstate.migrate import check_same_workspace, state_to_move
from dunnage.kinds.terraform.tfstate.untracked import identities, to_be_created
from dunnage.process.environment import in_pod
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import needing_permission
from dunnage.protocol.steps import Applied, Planned, Run
from dunnage.state.stores.retry import without_waiting

_HAVE_SUBCOMMANDS = ("state", "workspace", "providers")


def apply_root(run: Run, opener: type[WorkingDir] = WorkingDir, *, replan: bool = False) -> Applied:
    """Apply the plan. `replan` is for a state that has changed since the plan was made."""
    planned, destroy = run.step.planned, run.step.verb == "destroy"
    assert planned is not None
    if not planned.artifact:
        return Applied(outputs={}, resources=(), facts=planned.facts)  # nothing to destroy
    with open_root(run, opener) as opened:
        opened.guard_targets()
        opened.initialise()
        if opened.root.kept_path is None:
            opened.kept.discard()
        finished: set[tuple[str, str]] = set()
        problems: Sequence[Problem] = ()

        def plan_again() -> Planned:
            replaced = [address for address, action in finished if action == "create"]
            return make_plan(opened, opened.read_state(), destroy=destroy, replaced=replaced)

        def apply_once(again: bool) -> EngineReport:
            first = planned
            if again:
                first = plan_again()
                _check_within(first, planned, run, "it was planned again and not applied")
            report, attempt = _apply(opened, first, finished), 1
            while (
                report.code != 0 and not report.cut_short and opened.wait_to_retry(report, attempt)
            ):
                later = plan_again()
                _check_within(later, planned, run, "it was not retried")
                report, attempt = _apply(opened, later, finished), attempt + 1
            return report

        try:
            report = opened.run_apply(apply_once, replan)
        except DunnageError as error:
            problems = error.problems
        applied = _current_result(opened, problems)
        if not problems and report.code != 0:
            applied = applied.model_copy(
                update={"problems": (*_why_it_failed(opened, report), *applied.problems)}
            )
        elif not problems:
            write_log(run, opened.engine.reports)
        whole = not problems and report.code == 0
        done = [each for each in planned.plan.changes if whole or _is_done(each, finished)]
        return applied.model_copy(update={"done": tuple(done)})


def execute_in_root(
    run: Run, arguments: Sequence[str], opener: type[WorkingDir] = WorkingDir
) -> tuple[int, Applied]:
    with open_root(run, opener) as opened:
        opened.guard_targets()
        opened.initialise()
        command, rest = _split_command(arguments)
        before = _state_if_readable(opened)
        _check_state_stays(opened, before)
        is_saved = command == ["apply"] and any((opened.engine.folder / a).is_file() for a in rest)
        try:
            with (
                opened.variables_for_saved_plan()
                if is_saved
                else nullcontext(opened.variable_flags(" ".join(command)))
            ) as flags:
                code = opened.engine.attach([*command, *flags, *rest], _saving(opened.kept.follow))
        finally:
            _save_state(opened)
        applied, after = _current_result(opened, ()), _state_if_readable(opened)
        done = changes_between(before, after, command, run.redactor) if after else ()
        return code, applied.model_copy(update={"done": done})


def _state_if_readable(opened: WorkingDir) -> TerraformState | None:
    """The command may be the very one that repairs the state, or that was interrupted."""
    with suppress(DunnageError):
        return None if opened.run.stop.abandoned else opened.read_state()
    return None


def _check_state_stays(opened: WorkingDir, state: TerraformState | None) -> None:
    """Refuse code that is not deployed yet, if it looks for the state in another place."""
    step = opened.run.step
    if step.previous and step.previous.desired.fingerprint() != step.desired.fingerprint():
        check_same_workspace(opened)
        if state_to_move(opened, state):
            raise DunnageError(
                f"this package moves its state to {opened.root.state_home_name}",
                remedy="Deploy that change first, or leave out --package.",
            )


def _split_command(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The command's words, such as `state list`, and what follows them."""
    words = 1
    if arguments[0] in _HAVE_SUBCOMMANDS and arguments[1:] and not arguments[1].startswith("-"):
        words = 2
    return list(arguments[:words]), list(arguments[words:])


def _apply(opened: WorkingDir, planned: Planned, finished: set[tuple[str, str]]) -> EngineReport:
    opened.restore_plan(planned.artifact)
    check_large_products(planned.large_products, opened.workspace)
    restore_products(planned.products, opened.workspace)
    run, creations = opened.run, opened.creations
    flags = ["-input=false", "-json"]
    if run.step.verb == "destroy" and opened.engine.takes("apply", "-suppress-forget-errors"):
        flags.append("-suppress-forget-errors")  # the approved plan listed what is forgotten
    new = to_be_created(planned.plan.changes)
    there = identities(run, opened.read_state()) if new else {}
    recorded = run.step.previous.resources if run.step.previous else ()
    reserve_journal(opened.journal, len(recorded) + len(planned.plan.changes))
    run.stop.check()
    creations.begin({address: there[address] for address in new.keys() & there.keys()}, new)
    on_tick = _saving(creations.follow, opened.kept.follow)
    try:
        with opened.variables_for_saved_plan() as variables:
            flags += [*variables, str(opened.plan_file)]
            report = opened.engine.stream("apply", *flags, journal=opened.journal, on_tick=on_tick)
        finished |= {(run.redactor.text(address), action) for address, action in report.finished()}
    finally:
        _save_state(opened)
    report.cut_short = creations.end(report.code)
    return report


def _saving(*saves: Callable[[], None]) -> Callable[[], None]:
    """Save the state while the engine runs. A failed save neither stops it nor delays Ctrl-C."""
    not_before = 0.0

    def tick() -> None:
        nonlocal not_before
        for save in saves if time.monotonic() >= not_before else ():
            try:
                with without_waiting():
                    save()
            except (OSError, DunnageError):
                not_before = time.monotonic() + 1

    return tick


def _save_state(opened: WorkingDir) -> None:
    errored = opened.engine.folder / ERRORED
    if not opened.run.stop.abandoned:  # or else the engine may still be writing
        opened.rescue_state()
        mend_errored_state(errored, opened.workspace.private)
        opened.kept.take_over(errored)
    opened.kept.save()
    keep_errored_state(opened.run, errored)


def _current_result(opened: WorkingDir, problems: Sequence[Problem]) -> Applied:
    run = opened.run
    problems = list(dict.fromkeys([*opened.engine.downloads.take_problems(), *problems]))
    if run.stop.abandoned:
        return Applied(problems=tuple(problems))
    applied = Applied(problems=tuple(problems))
    try:
        save_kept_files(run, opened.workspace, opened.root.settings.keep)
        if not (opened.engine.folder / ERRORED).exists() and (state := opened.read_state()):
            outputs, resources = opened.outputs(state.outputs()), state.resources(run.redactor)
            facts = opened.facts(state) | leftover_facts(opened, state)
            # A provider's error may repeat a password that this very run made.
            run.redactor.add(*state.sensitive_texts())
            failed = state.failed_checks(run.redactor)
            facts |= checks_fact(run, failed)
            applied = Applied(
                outputs=outputs, resources=resources, facts=facts, problems=applied.problems
            )
            if run.step.verb == "apply" and run.step.planned:
                warn_of_failed_checks(run, failed)
        if not opened.creations.is_behind:
            store_journal(run, opened.journal)
    except DunnageError as error:
        return applied.model_copy(update={"problems": (*problems, *error.problems)})
    return applied


def _why_it_failed(opened: WorkingDir, report: EngineReport) -> list[Problem]:
    problems = opened.problems(report)
    if (errored := opened.engine.folder / ERRORED).exists():
        place = f"in the store {opened.run.store.label}" if in_pod() else f"at {errored}"
        remedy = f"The complete state is {place}. Running the command again saves it first."
        return [*problems[:-1], replace(problems[-1], remedy=remedy)]
    if report.cut_short:
        remedy = (
            "The engine had no time to save its state. Run the same command again, which first "
            "lists the resources that may exist and are not in the state."
        )
        return [*problems[:-1], replace(problems[-1], remedy=remedy)]
    if opened.run.stop.requested:
        summary = "interrupted; the engine stopped and its state is saved"
        remedy = "Run the same command again to resume."
        return [Problem(summary, remedy=remedy, log=problems[-1].log)]
    return problems


def _check_within(again: Planned, shown: Planned, run: Run, outcome: str) -> None:
    """Refuse a retry's new plan if it does anything that the approved plan did not."""
    listed = {change.address for change in shown.plan.changes}
    changes = [change for change in again.plan.changes if change.action != "read"]
    new = [change for change in changes if change.address not in listed]
    if not run.step.allow_destroy:
        new += needing_permission(changes, shown.plan.changes)
    if new:
        raise DunnageError(
            f"{outcome}, because that would do what the shown plan did not list",
            detail="\n".join(dict.fromkeys(f"{each.action} {each.address}" for each in new)),
            remedy="Run the same command again to see and approve the new plan.",
        )
    run.check_replan(again)


def _is_done(change: Change, finished: set[tuple[str, str]]) -> bool:
    needed = ("delete", "create") if change.action == "replace" else (change.action,)
    return all((change.address, action) in finished for action in needed)
