"""Running a step in this process."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from dunnage.archive.content_store import ContentStore
from dunnage.definition.resolve import NotKnownYet
from dunnage.errors import DunnageError, Interrupted, Problem, from_os_error
from dunnage.events import (
    ChildOutput,
    Emit,
    Event,
    Note,
    ResourceProgress,
    StepFinished,
    StepStarted,
    Warned,
)
from dunnage.process.redaction import Redactor
from dunnage.process.stop import Stop
from dunnage.protocol.capabilities import (
    Explains,
    HasNativeForm,
    HasState,
    PlansFix,
    RunsActions,
    Surveys,
    VersionsState,
)
from dunnage.protocol.changes import count_actions
from dunnage.protocol.explain import Explained, Setting, SettingSource
from dunnage.protocol.registry import built_in_has, kind_named, plugin_behind
from dunnage.protocol.steps import Planned, Run, Step, StepResult
from dunnage.runners.masking import NameMasker
from dunnage.runners.plan_encryption import check_unsealed
from dunnage.state.records import NodeRecord, secret_texts
from dunnage.state.stores.base import Store
from dunnage.state.stores.open import open_store


@dataclass(frozen=True)
class LocalRunner:
    store: Store | None = None
    """A store to use in place of the one that the step names."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables to add to this process's own."""
    records: dict[str, NodeRecord] | None = None
    gate: Callable[[Planned], None] | None = None
    """Checks a plan that an apply makes anew against the policies. A step's pod has none."""

    def run(self, step: Step, emit: Emit, stop: Stop) -> StepResult:
        def work(run: Run) -> StepResult:
            run = replace(run, ambient={**self.environment, **run.ambient}, records=self.records)
            if step.native:
                run = replace(run, check_replan=partial(self._check_replan, run))
            return NameMasker(run.named_secrets).result(_guarded(run))

        return run_step(step, emit, stop, work, self.store)

    def _check_replan(self, run: Run, planned: Planned) -> None:
        if self.gate:
            result = StepResult(planned=_with_native_form(run, planned))
            self.gate(NameMasker(run.named_secrets).result(result).planned or planned)
        elif planned.effect != run.planned.effect:
            raise DunnageError(
                "it was planned again and not applied, because a pod cannot check the policies",
                remedy="Run the same command again to check and approve the new plan.",
            )


def run_step(
    step: Step,
    emit: Emit,
    stop: Stop,
    work: Callable[[Run], StepResult],
    store: Store | None = None,
) -> StepResult:
    """Call `work` between the step's start and end events. Its errors become masked problems."""
    emit(_started(step))
    started, run = time.monotonic(), start_run(step, emit, stop, store)
    try:
        result = work(run)
    except (DunnageError, OSError) as error:
        result = failed(error)
    problems = tuple(safe_problem(run, problem) for problem in result.problems)
    seconds = time.monotonic() - started
    emit(StepFinished(node=step.node, verb=step.verb, ok=not problems, seconds=seconds))
    return result.model_copy(update={"problems": problems})


def failed(error: DunnageError | OSError) -> StepResult:
    cause = error if isinstance(error, DunnageError) else from_os_error(error)
    return StepResult(problems=cause.problems, interrupted=isinstance(error, Interrupted))


def _started(step: Step) -> StepStarted:
    plan = step.planned.plan if step.planned else None
    total = sum(count_actions(plan.changes).values()) if plan else 0
    empty = step.verb in ("apply", "destroy") and not (plan and (plan.changes or plan.outputs))
    if built_in_has(step.kind, RunsActions):
        empty = not cast(RunsActions, kind_named(step.kind)).has_actions(step)
    return StepStarted(node=step.node, verb=step.verb, total=total, empty=empty)


def start_run(step: Step, emit: Emit, stop: Stop, store: Store | None = None) -> Run:
    by_name = Redactor()
    redactor = Redactor(step.desired.secrets).followed_by(by_name)
    if step.previous:
        # A plan shows old values too, and a secret that was rotated is still a secret.
        redactor.add(*step.previous.desired.secrets)
        redactor.add(*secret_texts(step.previous.outputs))
    for desired in (step.desired, *([step.previous.desired] if step.previous else ())):
        variables = {name: each.value for name, each in desired.variables.items()}
        by_name.add_named([desired.inputs, desired.values, variables])
        by_name.add_named({"secrets": desired.named_secrets})

    def emit_safely(event: Event) -> None:
        if isinstance(event, Note | ChildOutput):
            event = event.model_copy(update={"text": by_name.text(redactor.text(event.text))})
        elif isinstance(event, ResourceProgress):
            event = event.model_copy(update={"address": redactor.text(event.address)})
        elif isinstance(event, Warned):
            event = Warned(problem=safe_problem(run, event.problem))
        emit(event)

    store, content = store or open_store(step.places.store), ContentStore(step.places.content)
    run = Run(step, store, content, dict(os.environ), emit_safely, stop, redactor, None, by_name)
    return run


def safe_problem(run: Run, problem: Problem) -> Problem:
    masked = run.named_secrets.problem(run.redactor.problem(problem))
    return replace(masked, node=run.step.node)


def _guarded(run: Run) -> StepResult:
    """Turn a value that is not known yet into a deferred plan, and a plugin's bug into an error."""
    try:
        return _carry_out(run)
    except NotKnownYet as reason:
        return StepResult(planned=Planned(plan=run.node_plan(deferred=str(reason))))
    except Exception as error:
        plugin = plugin_behind(run.step.kind)
        if not plugin or isinstance(error, DunnageError | OSError):
            raise
        raise DunnageError(
            f"the plugin {plugin} failed to {run.step.verb}",
            detail=f"{type(error).__name__}: {error}",
            remedy="Tell its author.",
        ) from error


def _carry_out(run: Run) -> StepResult:
    kind, verb = kind_named(run.step.kind), run.step.verb
    if verb == "state-version":
        version = kind.state_version(run) if isinstance(kind, VersionsState) else ""
        return StepResult(state_version=version)
    if verb == "read-outputs":
        if not isinstance(kind, HasState):
            raise DunnageError(f"{run.step.node} has no state to read outputs from")
        return StepResult(applied=kind.read_outputs(run))
    if verb in ("failed-apply", "failed-destroy"):
        if isinstance(kind, RunsActions):
            kind.on_failure(run)
        return StepResult()
    if verb == "explain":
        found = kind.explain(run) if isinstance(kind, Explains) else _variables_as_inputs(run.step)
        return StepResult(explained=found)
    if run.step.survey and isinstance(kind, Surveys):
        return StepResult(survey=kind.survey(run, run.step.survey))
    if verb == "observe":
        return StepResult(observed=kind.observe(run))
    if verb == "plan-fix" and isinstance(kind, PlansFix):
        return StepResult(planned=_with_native_form(run, kind.plan_fix(run)))
    if verb in ("plan", "plan-destroy", "plan-fix"):
        return StepResult(planned=_with_native_form(run, kind.plan(run)))
    check_unsealed(run.step.planned)
    if verb == "native":
        return StepResult(native=kind.native_form(run) if isinstance(kind, HasNativeForm) else None)
    applied = kind.apply(run) if verb == "apply" else kind.destroy(run)
    return StepResult(
        applied=applied.model_copy(update={"problems": ()}),
        problems=applied.problems,
        interrupted=bool(applied.problems) and run.stop.requested,
    )


def _with_native_form(run: Run, planned: Planned) -> Planned:
    """Add the form if the step asks for it, and the kind did not have it at hand."""
    kind = kind_named(run.step.kind)
    is_final = not (planned.plan.deferred or planned.obstacles or planned.left_out)
    if planned.native or not (run.step.native and is_final and isinstance(kind, HasNativeForm)):
        return planned
    step = run.step.model_copy(update={"planned": planned})
    return planned.model_copy(update={"native": kind.native_form(replace(run, step=step))})


def _variables_as_inputs(step: Step) -> Explained:
    names = sorted({*step.desired.variables, *step.unknown})
    inputs = (Setting.of(name, [SettingSource(origin="variable", variable=name)]) for name in names)
    return Explained(inputs=tuple(inputs))
