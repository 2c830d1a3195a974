"""The kinds `actions` and `preflight`: the user's own commands, around everything else."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from dunnage.actions.settings import Action
from dunnage.archive.manifest import Packed
from dunnage.kinds.actions.lint import helpers_used, lint_actions
from dunnage.kinds.actions.settings import Actions, Duties, Listed, in_preflight
from dunnage.kinds.kind import ExpandContext, Kind, Part, Stage
from dunnage.kinds.packing import LintContext, Linted, PackContext
from dunnage.kinds.steps import Applied, Planned, Run


class _RunsActions(Kind):
    templated = True

    def pack(self, settings: Any, context: PackContext) -> Packed:
        return Packed()

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.actions.planning import plan_actions

        duties = _duties(run)
        return plan_actions(run, duties.apply if run.step.verb == "plan" else duties.destroy)

    def apply(self, run: Run) -> Applied:
        from dunnage.kinds.actions.running import run_actions

        return run_actions(run, _duties(run).apply)

    def destroy(self, run: Run) -> Applied:
        from dunnage.kinds.actions.running import run_actions

        return run_actions(run, _duties(run).destroy)

    def on_failure(self, run: Run) -> None:
        from dunnage.kinds.actions.running import run_after_failure

        duties, removing = _duties(run), run.step.verb == "failed-destroy"
        run_after_failure(run, duties.failed_destroy if removing else duties.failed_apply)


class ActionsKind(_RunsActions):
    key = "actions"
    settings = Actions
    zarf_knows = True

    def tools(self, settings: Actions) -> Collection[str]:
        return helpers_used(_after_create(settings))

    def prepares(self, settings: Actions) -> bool:
        return bool(settings.listed("onCreate"))

    def lint(self, settings: Actions, context: LintContext) -> Linted:
        return lint_actions([*settings.listed("onCreate"), *_after_create(settings)], context)

    def before_pack(self, settings: Actions, context: PackContext) -> None:
        from dunnage.kinds.actions.creating import run_at_create

        run_at_create(settings, context, "before")

    def after_pack(self, settings: Actions, context: PackContext) -> None:
        from dunnage.kinds.actions.creating import run_at_create

        run_at_create(settings, context, "after", "onSuccess")

    def expand(self, settings: Actions, context: ExpandContext) -> Sequence[Part]:
        if not _after_create(settings):
            return []
        # Nodes are removed in reverse, so the first to deploy runs the last of onRemove.
        first = Duties(
            apply=tuple(settings.listed("onDeploy", "before")),
            destroy=tuple(settings.listed("onRemove", "after", "onSuccess")),
            failed_apply=tuple(settings.listed("onDeploy", "onFailure")),
            failed_destroy=tuple(settings.listed("onRemove", "onFailure")),
        )
        after = Duties(
            apply=tuple(settings.listed("onDeploy", "after")),
            destroy=tuple(settings.listed("onRemove", "before")),
        )
        success = Duties(apply=tuple(settings.listed("onDeploy", "onSuccess")))
        parts = [_part("actions:before", Stage.BEFORE, first, handles_failure=True)]
        if after.apply or after.destroy:
            parts.append(_part("actions:after", Stage.AFTER, after, anchored=True))
        if success.apply:
            parts.append(_part("actions:success", Stage.SUCCESS, success))
        return parts


class PreflightKind(_RunsActions):
    key = "preflight"
    settings = tuple[Action, ...]

    def tools(self, settings: tuple[Action, ...]) -> Collection[str]:
        return helpers_used(in_preflight(settings))

    def lint(self, settings: tuple[Action, ...], context: LintContext) -> Linted:
        return lint_actions(in_preflight(settings), context)

    def expand(self, settings: tuple[Action, ...], context: ExpandContext) -> Sequence[Part]:
        duties = Duties(apply=tuple(in_preflight(settings)))
        # Nothing runs before a preflight, so the cluster that it waits on has to be there.
        waits = any(action.wait and action.wait.cluster for action in settings)
        return (
            [_part("preflight", Stage.PREFLIGHT, duties, needs_cluster=waits)] if settings else []
        )

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.actions.planning import plan_preflight

        return plan_preflight(run, _duties(run).apply if run.step.verb == "plan" else ())


def _after_create(settings: Actions) -> list[Listed]:
    return [*settings.listed("onDeploy"), *settings.listed("onRemove")]


def _duties(run: Run) -> Duties:
    return Duties.model_validate(run.step.desired.settings)


def _part(name: str, stage: Stage, duties: Duties, **traits: Any) -> Part:
    actions = [each.action for each in duties.apply]
    return Part(
        duties.model_dump(mode="json", exclude_defaults=True, by_alias=True),
        Packed(),
        stage,
        name=name,
        sets=tuple({each.name: None for action in actions for each in action.set_variables}),
        sets_values=any(action.set_values for action in actions),
        fleeting=True,
        **traits,
    )
