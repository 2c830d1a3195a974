"""init's tasks as the steps of a part."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from dunnage.cluster_init.images import StoredImage
from dunnage.cluster_init.settings import InitSettings
from dunnage.cluster_init.storage import usable_nodes
from dunnage.cluster_init.tasks import Setup, Task, survey
from dunnage.errors import DunnageError, Interrupted
from dunnage.events import Event, Note
from dunnage.kinds.provides_cluster.pack import bundled_images
from dunnage.kinds.shared.cluster import cluster_of
from dunnage.kinds.shared.effect import effect_of
from dunnage.oci.errors import CannotPush
from dunnage.process.retry import poll
from dunnage.protocol.changes import Change
from dunnage.protocol.cluster_registry import registry_options
from dunnage.protocol.steps import Applied, Observed, Planned, Run
from dunnage.state.drift import Difference, Finding


def plan(run: Run) -> Planned:
    setup = _setup(run)
    if run.step.its_turn:
        _await_a_node(setup)
    try:
        tasks = survey(setup)
    except CannotPush as error:
        if run.step.its_turn:
            raise
        # An earlier part may yet create the registry's repositories.
        return Planned(
            plan=run.node_plan(), obstacles=tuple(map(run.redactor.problem, error.problems))
        )
    made = run.node_plan(
        _shown(run, tasks), notes=[run.redactor.text(t.note) for t in tasks if t.note]
    )
    return Planned(plan=made, effect=effect_of(made))


def apply(run: Run) -> Applied:
    """Run the tasks. They are worked out again, since a plan holds no credentials."""
    done: list[Change] = []
    try:
        for task in survey(_setup(run)):
            if task.changes:
                task.carry_out()
                done += _shown(run, [task])
    except Interrupted:
        raise
    except DunnageError as error:
        return Applied(outputs={}, resources=(), done=tuple(done), problems=error.problems)
    return Applied(outputs={}, resources=(), done=tuple(done))


def observe(run: Run) -> Observed:
    return Observed(findings=tuple(map(_finding, _shown(run, survey(_setup(run))))))


def _setup(run: Run) -> Setup:
    locate = partial(run.locate, "providesCluster", "init")
    images = bundled_images(run.step.desired.packed)
    try:
        settings = InitSettings.model_validate(run.step.desired.settings)
    except ValidationError as error:
        path = error.errors()[0]["loc"]
        raise DunnageError(
            f"init's {'.'.join(map(str, path))} has to be text",
            remedy="Refer to one value, and not to a list or an object.",
            location=locate(*path),
        ) from None

    def image(role: str) -> StoredImage:
        if role not in images:
            raise DunnageError(
                f"the cluster needs a {role} server of its own, and the package bundles none",
                remedy=f"See that init's {role}.url has a value, or leave it out and create the "
                "package again.",
                location=locate(role, "url"),
            )
        return images[role]

    def emit(event: Event) -> None:
        is_note = isinstance(event, Note)
        run.emit(event.model_copy(update={"node": run.step.node}) if is_note else event)

    return Setup(
        cluster=cluster_of(run),
        settings=settings,
        locate=locate,
        image=image,
        content=run.content,
        emit=emit,
        stop=run.stop,
        redactor=run.redactor,
        reach=registry_options(run),
        timeout=run.context.timeout_seconds,
    )


def _await_a_node(setup: Setup) -> None:
    """A new cluster's API answers before its nodes have joined."""
    if not (setup.settings.webhook or setup.settings.images().keys() - {"kit"}):
        return
    for number, _ in enumerate(poll(setup.timeout, setup.stop)):
        with suppress(DunnageError):
            usable_nodes(setup.cluster)
            return
        if not number:
            setup.emit(Note(text="waiting for a node that can run pods"))


def _shown(run: Run, tasks: Sequence[Task]) -> list[Change]:
    return [change for task in tasks for change in task.shown(run.redactor)]


def _finding(change: Change) -> Finding:
    differences = tuple(
        Difference(path=each.path, wanted=each.after, found=each.before, sensitive=each.sensitive)
        for each in change.attributes
    )
    missing = change.action in ("create", "push")
    return Finding(
        address=change.address,
        type=change.type,
        state="missing" if missing else "extra" if change.action == "delete" else "changed",
        differences=() if missing else differences,
        reason=change.reason,
    )
