"""The kinds `actions` and `preflight`: the user's own commands, around everything else."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from dunnage.actions.settings import Action
from dunnage.archive.component_tar import ComponentTar
from dunnage.archive.manifest import Packed
from dunnage.definition.document import KeyPath
from dunnage.definition.references import places_at
from dunnage.errors import Problem
from dunnage.kinds.actions.apply import run_actions, run_after_failure
from dunnage.kinds.actions.lint import helpers_used, lint_actions
from dunnage.kinds.actions.pack import run_at_create
from dunnage.kinds.actions.plan import plan_actions, plan_preflight, templates_of, values_used
from dunnage.kinds.actions.settings import ActionLists, Actions, LocatedAction, in_preflight
from dunnage.kinds.actions.uploads import pack_uploads
from dunnage.process.ssh import find_ssh
from dunnage.protocol.capabilities import (
    AdoptedPart,
    AdoptsFromZarf,
    ChecksPrerequisites,
    ExtendsZarf,
    HasTemplates,
    NeedsTools,
    RunsActions,
    UsesValues,
    ZarfComponent,
)
from dunnage.protocol.kind import ExpandContext, Kind, Part, Stage
from dunnage.protocol.pack import LintContext, Linted, PackContext
from dunnage.protocol.steps import Applied, Planned, Run, Step
from dunnage.protocol.value_uses import ValueUse
from dunnage.state.records import Desired


class _ActionKind(Kind, ChecksPrerequisites, HasTemplates, NeedsTools, RunsActions, UsesValues):
    templated = True
    text_elsewhere = True

    def tools(self, settings: Actions | tuple[Action, ...]) -> Collection[str]:
        return helpers_used(_after_create(settings))

    def pack(self, settings: Actions | tuple[Action, ...], context: PackContext) -> Packed:
        pack_uploads(_after_create(settings), context)
        return Packed()

    def references(self, part_settings: Any) -> Iterator[tuple[KeyPath, KeyPath]]:
        for path, listed in places_at(part_settings, "*.*"):
            if "ssh" in listed:
                yield (*path, "ssh"), (*listed["path"], "ssh")

    def check(self, desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
        if any(self.references(desired.settings)):
            find_ssh(ambient)
        return ()

    def values_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterator[ValueUse]:
        lists = ActionLists.model_validate(part_settings)
        yield from values_used(lists.apply)
        yield from values_used(lists.failed_apply, after_failure=True)

    def values_to_remove(self, part_settings: Any) -> Iterator[ValueUse]:
        return values_used(ActionLists.model_validate(part_settings).destroy)

    def templates_in_part(self, part_settings: Any, tar: ComponentTar) -> Iterator[tuple[str, str]]:
        lists = ActionLists.model_validate(part_settings)
        return templates_of([*lists.apply, *lists.failed_apply])

    def templates_to_remove(self, part_settings: Any) -> Iterator[tuple[str, str]]:
        return templates_of(ActionLists.model_validate(part_settings).destroy)

    def has_actions(self, step: Step) -> bool:
        return bool(_listed(step))

    def plan(self, run: Run) -> Planned:
        return plan_actions(run, _listed(run.step))

    def apply(self, run: Run) -> Applied:
        return run_actions(run, _listed(run.step))

    destroy = apply

    def on_failure(self, run: Run) -> None:
        run_after_failure(run, _listed(run.step))


class ActionsKind(_ActionKind, AdoptsFromZarf, ExtendsZarf):
    """Commands and waits, around the packing, deploying and removing of the component."""

    key = "actions"
    settings = Actions
    zarf_knows = True
    referring = ("onDeploy.*.*.ssh", "onRemove.*.*.ssh")
    own_outputs = ("onDeploy.after.*.ssh", "onDeploy.onSuccess.*.ssh", "onRemove.before.*.ssh")

    def uses_extensions(self, settings: Actions) -> bool:
        return any(each.action.ssh for each in _after_create(settings))

    def prepares(self, settings: Actions) -> bool:
        return bool(settings.listed("onCreate"))

    def lint(self, settings: Actions, context: LintContext) -> Linted:
        listed = [*settings.listed("onCreate"), *_after_create(settings)]
        return lint_actions(listed, context, prepared=self.prepares(settings))

    def before_pack(self, settings: Actions, context: PackContext) -> None:
        run_at_create(settings, context, "before")

    def after_pack(self, settings: Actions, context: PackContext) -> None:
        run_at_create(settings, context, "after", "onSuccess")

    def expand(self, settings: Actions, context: ExpandContext) -> Sequence[Part]:
        if not _after_create(settings):
            return []
        # Parts are removed in reverse, so the first to deploy runs the last of onRemove.
        first = ActionLists(
            apply=tuple(settings.listed("onDeploy", "before")),
            destroy=tuple(settings.listed("onRemove", "after", "onSuccess")),
            failed_apply=tuple(settings.listed("onDeploy", "onFailure")),
            failed_destroy=tuple(settings.listed("onRemove", "onFailure")),
        )
        after = ActionLists(
            apply=tuple(settings.listed("onDeploy", "after")),
            destroy=tuple(settings.listed("onRemove", "before")),
        )
        success = ActionLists(apply=tuple(settings.listed("onDeploy", "onSuccess")))
        parts = [_part("actions:before", Stage.BEFORE, first, handles_failure=True)]
        if after.apply or after.destroy:
            parts.append(_part("actions:after", Stage.AFTER, after, anchored=True))
        if success.apply:
            parts.append(_part("actions:success", Stage.SUCCESS, success))
        return parts

    def removal_block(self, written: Any) -> Any:
        return {"onRemove": (written or {}).get("onRemove")}

    def adopted_parts(
        self, settings: Actions | None, deployed: ZarfComponent, context: ExpandContext
    ) -> Iterator[AdoptedPart]:
        settings = settings or Actions()
        parts = self.expand(settings, context)
        if not (parts or deployed.releases):  # the component still needs a record
            parts = [_part("actions:before", Stage.BEFORE, ActionLists())]
        yield from (AdoptedPart(part, sorted(self.tools(settings))) for part in parts)


class PreflightKind(_ActionKind):
    """Actions that check prerequisites, before the first change anywhere."""

    key = "preflight"
    settings = tuple[Action, ...]
    referring = ("*.ssh",)

    def lint(self, settings: tuple[Action, ...], context: LintContext) -> Linted:
        return lint_actions(_after_create(settings), context)

    def expand(self, settings: tuple[Action, ...], context: ExpandContext) -> Sequence[Part]:
        lists = ActionLists(apply=tuple(in_preflight(settings)))
        # Nothing runs before a preflight, so the cluster that it waits on has to be there.
        waits = any(action.wait and action.wait.cluster for action in settings)
        return [_part("preflight", Stage.PREFLIGHT, lists, needs_cluster=waits)] if settings else []

    def plan(self, run: Run) -> Planned:
        return plan_preflight(run, _listed(run.step))


def _after_create(settings: Actions | tuple[Action, ...]) -> list[LocatedAction]:
    if isinstance(settings, tuple):
        return list(in_preflight(settings))
    return [*settings.listed("onDeploy"), *settings.listed("onRemove")]


def _listed(step: Step) -> Sequence[LocatedAction]:
    """The actions that this step plans or runs."""
    lists = ActionLists.model_validate(step.desired.settings)
    by_verb = {"plan": lists.apply, "apply": lists.apply, "failed-apply": lists.failed_apply}
    return (by_verb | {"failed-destroy": lists.failed_destroy}).get(step.verb, lists.destroy)


def _part(name: str, stage: Stage, lists: ActionLists, **traits: Any) -> Part:
    actions = [each.action for each in lists.apply]
    data = lists.model_dump(mode="json", exclude_defaults=True, by_alias=True)
    for _, listed in places_at(data, "*.*"):
        # The action stays as written, so that a plan shows none of what the references stand for.
        if ssh := listed["action"].get("ssh"):
            listed["ssh"] = ssh
    return Part(
        data,
        Packed(),
        stage,
        name=name,
        sets=tuple({each.name: None for action in actions for each in action.set_variables}),
        sets_values=any(action.set_values for action in actions),
        fleeting=True,
        **traits,
    )
