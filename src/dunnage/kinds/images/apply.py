"""Pushing the images that the cluster's registry lacks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf.state import ZarfState
from dunnage.errors import DunnageError, Interrupted
from dunnage.events import Note
from dunnage.kinds.images.plan import images_of, open_cluster_registry
from dunnage.kinds.images.release_images import FACT, Registration
from dunnage.kinds.shared.cluster import cluster_of, initialised_cluster
from dunnage.kinds.shared.progress import reporting
from dunnage.oci.push import ManifestUpload, Pusher
from dunnage.process.retry import retry
from dunnage.protocol.changes import Change
from dunnage.protocol.offline import Servers
from dunnage.protocol.steps import Applied, Run
from dunnage.state.records import Resource


def push_images(run: Run) -> Applied:
    cluster, state = initialised_cluster(run)
    images, changes = images_of(run, state), run.planned.plan.by_address
    pending = {image.name: image.upload for image in images if image.name in changes}
    registration, failure = Registration(run), None
    is_registered, undone = bool(run.facts.get(FACT)), {registration.address}
    try:
        _push(run, cluster, state, pending, [changes[name] for name in pending])
        is_registered, undone = registration.apply(cluster, state), set()
    except Interrupted:
        raise
    except DunnageError as error:
        failure = error
    there = [image for image in images if image.name not in pending]
    facts = {
        image.name: {"digest": image.top.digest, "pushed": list(map(str, image.pushed))}
        for image in there
    }
    undone |= pending.keys()
    own = {FACT: is_registered} if is_registered or FACT in run.facts else {}
    return Applied(
        outputs={},
        resources=tuple(Resource(address=i.name, type="image", id=i.top.digest) for i in there),
        facts={"registry": state.registry.address, "images": facts, **own},
        done=tuple(change for name, change in changes.items() if name not in undone),
        problems=failure.problems if failure else (),
    )


def remove_registration(run: Run) -> Applied:
    """Destroy the part. As in Zarf, its images stay."""
    if done := (registration := Registration(run)).removal():
        registration.delete(cluster_of(run))
    return Applied(outputs={}, resources=(), done=tuple(done))


def mirror_images(run: Run, servers: Servers) -> list[str]:
    images = images_of(run, servers.state)
    if not servers.checksum_tags:
        images = [replace(each, pushed=each.pushed[-1:]) for each in images]
    changes = [Change(address=each.name, type="image", action="push") for each in images]
    _push(run, servers.cluster, servers.state, {each.name: each.upload for each in images}, changes)
    return [str(name) for each in images for name in each.pushed]


def _push(
    run: Run,
    cluster: Cluster | None,
    state: ZarfState,
    pending: dict[str, ManifestUpload],
    changes: Sequence[Change],
) -> None:
    """Takes each from `pending` once it is pushed."""
    if not pending:
        return
    state.require_whole(f"push {next(iter(pending))}, which the registry lacks")
    with reporting(run, changes) as end:

        def done(upload: ManifestUpload) -> None:
            del pending[upload.label]
            end(upload.label, "finished")

        def push() -> None:
            with open_cluster_registry(run, cluster, state) as connection:
                pusher = Pusher(connection, run.content, run.emit, state.registry.address)
                pusher.push(list(pending.values()), f"pushing {run.step.node}", done)

        def note(error: DunnageError) -> None:
            run.emit(Note(text=f"{error.problems[0].summary}; trying again", node=run.step.node))

        retry(push, [0] * (run.context.retries - 1), run.stop, on_retry=note)
