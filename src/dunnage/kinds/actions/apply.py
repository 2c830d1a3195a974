"""Running a list of actions in a deploy or a removal."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.actions import environment
from dunnage.actions.commands import ActionContext, run_command
from dunnage.actions.remote import send
from dunnage.actions.results import Results
from dunnage.actions.settings import Action
from dunnage.actions.waits import run_wait
from dunnage.errors import DunnageError, Problem
from dunnage.events import ChildOutput, Warned
from dunnage.kinds.actions.plan import change_of
from dunnage.kinds.actions.settings import LocatedAction
from dunnage.kinds.actions.uploads import packed_at
from dunnage.kinds.files.machine import temp_folder
from dunnage.kinds.shared.cluster import overridden_namespace
from dunnage.kinds.shared.progress import reporting
from dunnage.process.stop import Stop
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Applied, Run
from dunnage.templating.templater import Templater, injection_marker


def run_actions(run: Run, listed: Sequence[LocatedAction]) -> Applied:
    """Run actions until one fails. What the earlier ones set is kept, for onFailure to see."""
    if not listed:
        return Applied(outputs={}, resources=())
    results, templater = Results(), Templater(run)
    done: list[Change] = []
    problems: tuple[Problem, ...] = ()
    facts: dict[str, Any] = {}
    with _action_context(run) as around:
        for each in listed:
            if run.step.verb == "destroy" and each.ssh and each.ssh["host"] is None:
                around.warn(f"skipped {each.address}: the deploy never learned its host")
                continue
            shown = change_of(each).model_copy(
                update={"address": f"{each.address}: {each.action.label}"}
            )
            try:
                with reporting(run, [shown]), _on_its_host(run, each, around, facts) as there:
                    results.add(_run_one(run, each, templater, there))
            except DunnageError as error:
                problems = error.about(location=run.locate(*each.path)).problems
                break
            run.redactor.add(*(v.value for v in results.variables.values() if v.sensitive))
            templater.learn(results.variables, results.values)
            done.append(change_of(each))
    return Applied(
        outputs={},
        resources=(),
        facts=facts,
        variables=results.variables,
        values=results.values,
        done=tuple(done),
        problems=problems,
    )


def run_after_failure(run: Run, listed: Sequence[LocatedAction]) -> None:
    """Run onFailure actions, even after an interrupt. Their own failure is only a warning."""
    for problem in run_actions(replace(run, stop=_LaterStops(run.stop)), listed).problems:
        run.emit(Warned(problem=replace(problem, severity="warning")))


class _LaterStops(Stop):
    def __init__(self, outer: Stop) -> None:
        super().__init__(outer)
        self._earlier = outer.requests

    @property
    def requests(self) -> int:
        return super().requests - self._earlier


@contextmanager
def _on_its_host(
    run: Run, listed: LocatedAction, around: ActionContext, facts: dict[str, Any]
) -> Iterator[ActionContext]:
    """Connect to the action's `ssh` host, if it has one, and upload its files."""
    if listed.ssh is None:
        yield around
        return
    from dunnage.protocol.ssh import connect

    limit = listed.action.over(listed.defaults).max_total_seconds
    with connect(run, listed.ssh, facts) as connection:
        for index, upload in enumerate(listed.action.upload):
            packed = packed_at(run.files(), listed, index)
            deadline = time.monotonic() + limit if limit > 0 else None
            send(upload, packed, connection, deadline=deadline, stop=run.stop)
        yield replace(around, connection=connection)


def _run_one(
    run: Run, listed: LocatedAction, templater: Templater, around: ActionContext
) -> Results:
    action, names = listed.action, _exported(run, templater)
    if action.wait:
        # Templates come first, so that no variable's value is taken for one.
        texts = {
            k: environment.expand(text, names) for k, text in _texts(action, templater).items()
        }
        if texts.get("namespace"):
            texts["namespace"] = overridden_namespace(run, texts["namespace"])
        if action.wait.cluster and run.context.awaits and not run.context.cluster:
            raise DunnageError(
                "the cluster that it waits on was never provided",
                remedy="Finish the deploy, or skip these actions with `remove --cluster-gone`.",
            )
        run_wait(action, texts, run.context.cluster, run.stop)
        return Results()
    if action.ssh and not action.cmd.strip():
        return Results()
    # A variable that is declared sensitive stays so, whoever sets it.
    secret = {name for name, each in templater.variables.items() if each.sensitive}
    sets = tuple(
        each.model_copy(update={"sensitive": each.sensitive or each.name in secret})
        for each in action.set_variables
    )
    # The label stays as written, since the rendered command may hold a secret.
    kept = {"description": action.label, "set_variables": sets}
    rendered = action.model_copy(update=_texts(action, templater) | kept)
    if run.context.as_zarf and run.step.verb in ("destroy", "failed-destroy"):
        for name in (each for each in names if re.search(rf"\b{re.escape(each)}\b", action.cmd)):
            around.warn(
                f"as in Zarf, {listed.address} does not get {name}; `dunnage remove` gives it"
            )
        names = {}
    return run_command(rendered, listed.defaults, environment.with_lower_case(names), around)


def _exported(run: Run, templater: Templater) -> dict[str, str]:
    built_ins, context = templater.built_ins(), run.context
    if context.cluster and not (run.step.unknown or run.step.unknown_values):
        built_ins["ZARF_DATA_INJECTION_MARKER"] = injection_marker(run)
    variables = dict(templater.variables)
    for name, typed in context.typed_paths.items():
        if (each := variables.get(name)) and each.path == str(Path(context.folder, typed)):
            variables[name] = each.model_copy(update={"path": typed})
    return environment.exported(variables, run.step.desired.constants, built_ins)


def _texts(action: Action, templater: Templater) -> dict[str, str]:
    try:
        return templater.render(action.texts()) if action.template else action.texts()
    except DunnageError as error:
        problem = error.problems[0]
        place = problem.location
        within = f"In line {place.line} of `{place.file}`." if place and place.line else ""
        raise DunnageError(problem.summary, detail=within, remedy=problem.remedy) from error


@contextmanager
def _action_context(run: Run) -> Iterator[ActionContext]:
    node, context = run.step.node, run.context
    run.redactor.add(*(v.value for v in run.step.desired.variables.values() if v.sensitive))
    # Not in tmpdir, which hardened machines mount noexec.
    with tempfile.TemporaryDirectory(dir=disk.private_folder(run.step.places.workspace)) as name:
        scratch = Path(name)
        env = environment.with_programs(run.ambient, run.tools(), scratch / "bin")
        env["ZARF_TEMP"] = str(disk.private_folder(temp_folder(run)))
        if context.cluster:
            env = environment.with_kubeconfig(context.cluster, env, scratch)
        elif context.has_own_cluster:
            env["KUBECONFIG"] = os.devnull
        yield ActionContext(
            folder=Path(context.folder),
            scratch=scratch,
            env=env,
            stop=run.stop,
            redactor=run.redactor,
            show=lambda text, stream: run.emit(ChildOutput(node=node, text=text, stream=stream)),
            warn=lambda text: run.emit(Warned(problem=Problem(text, severity="warning"))),
        )
