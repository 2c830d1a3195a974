"""Making Helm delete exactly what a plan lists, and deleting what Helm cannot see."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from dunnage.cluster.client import address_of
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, is_definition
from dunnage.errors import DunnageError
from dunnage.kinds.helm.api_versions import served
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.releases import HelmRevision, read_history
from dunnage.kinds.helm.stand_ins import with_stand_ins
from dunnage.process.retry import poll
from dunnage.protocol.steps import Run


@contextmanager
def showing_helm(
    live: LiveObjects,
    revision: HelmRevision | None,
    addresses: Collection[str],
    added: Sequence[Object] = (),
) -> Iterator[None]:
    """Let Helm see only these objects of a revision, since it deletes all that it sees go.

    It sees them in API versions that the cluster serves, since it refuses any other.
    """
    if revision is None:
        yield
        return
    cluster = live.cluster

    def visible(objects: list[Object]) -> list[Object]:
        known = filter(live.is_served, served(cluster, objects))
        return [each for each in known if live.address(each) in addresses]

    shown = revision.manifest
    if added or visible(revision.objects) != revision.objects:
        shown = with_stand_ins(shown, visible, added)
    _store(revision, live, shown)
    try:
        yield
    finally:
        if shown != revision.manifest:
            with suppress(DunnageError):  # dunnage reads the true manifest either way
                revisions = read_history(cluster, live.release).revisions
                # A rollback copies the manifest into a new revision.
                for each in revisions:
                    if each.number == revision.number or each is revisions[-1]:
                        restore_manifest(live, each)


def restore_manifest(live: LiveObjects, revision: HelmRevision) -> None:
    """Let Helm see a revision's true manifest again."""
    _store(revision, live, revision.manifest)


def _store(revision: HelmRevision, live: LiveObjects, manifest: str) -> None:
    if manifest != (revision.data.get("manifest") or ""):
        revision.patch(live.cluster, revision.holding(manifest=manifest))


def delete_objects(run: Run, live: LiveObjects, objects: Sequence[Object], *, wait: bool) -> None:
    """Delete these live objects, unless they have been replaced since they were read."""

    def is_there(obj: Object) -> bool:
        return bool(dig(live.get(obj), "metadata", "uid") == obj["metadata"]["uid"])

    def remaining(some: Sequence[Object]) -> list[Object]:
        found = live.for_each(is_there, some)
        return [each for each, there in zip(some, found, strict=True) if there]

    left = remaining(objects)
    for each in sorted(left, key=is_definition):
        run.stop.check()
        live.cluster.delete(*address_of(each))
    if not wait:
        return
    for _ in poll(run.context.timeout_seconds, run.stop):
        if not (left := remaining(left)):
            return
    raise DunnageError(
        f"{live.address(left[0])} is still there after {run.context.timeout_seconds:g} s",
        remedy="Remove what blocks it, such as a finalizer, and try again.",
    )
