"""What dunnage records of a part's releases: Zarf's entries, and the deployed revision."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.kstatus import health_of
from dunnage.errors import DunnageError
from dunnage.kinds.helm.diff import may_vanish
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.post_render import connect_strings
from dunnage.kinds.helm.releases import HelmRevision, ReleaseId, read_history
from dunnage.kinds.helm.render import hide_secrets
from dunnage.protocol.steps import Run
from dunnage.state.drift import Health
from dunnage.state.foreign import is_foreign
from dunnage.state.records import Resource, digest_of
from dunnage.state.stores.base import overwrite

INSTALLED = "installedCharts"
OWNER_FACT = "owner"
_ITEM = "release"


def installed(release: ReleaseId, objects: Sequence[Object], *, ok: bool) -> dict[str, Any]:
    return {
        "namespace": release.namespace,
        "chartName": release.name,
        "status": "Succeeded" if ok else "Failed",
        "connectStrings": connect_strings(objects),
    }


def releases_in(facts: Mapping[str, Any]) -> dict[ReleaseId, dict[str, Any]]:
    entries = facts.get(INSTALLED) or ()
    return {ReleaseId(each["namespace"], each["chartName"]): each for each in entries}


def owner_name(run: Run) -> str:
    """The part's identity for a label: short, and the same on every machine."""
    return digest_of([run.step.deployment, run.step.node])[:32]


def keep_released(run: Run, revision: HelmRevision) -> None:
    """Store a copy of the revision, which outlasts Helm's own if someone deletes that."""
    secret = revision.secret
    metadata = {key: secret["metadata"][key] for key in ("name", "namespace", "labels")}
    kept = {"metadata": metadata, "data": secret["data"]}
    overwrite(run.store, run.step.key(_ITEM), json.dumps(kept).encode())


def read_released(run: Run, cluster: Cluster, release: ReleaseId) -> HelmRevision:
    """The revision that the part deployed. If Zarf deployed it, only Helm has a record of that."""
    if run.step.previous and is_foreign(run.step.previous.source):
        if not (deployed := read_history(cluster, release).deployed):
            raise DunnageError(
                f"Zarf's record lists the release {release}, which has no deployed revision",
                remedy="Deploy the package again.",
            )
        hide_secrets(run, deployed.objects)
        return deployed
    stored = run.store.get(run.step.key(_ITEM))
    try:
        revision = HelmRevision(json.loads(stored.data if stored else ""))
    except ValueError:
        raise DunnageError(
            "the store's copy of its release is missing or damaged",
            remedy="Restore the store from a backup, or deploy a new version of the package.",
        ) from None
    hide_secrets(run, revision.objects)
    return revision


def shown_health(run: Run, obj: Object, live: Object | None) -> Health | None:
    if live is None and may_vanish(obj):
        return None
    found = health_of(live)
    if found.ready:
        return Health(state="ready")
    failed = found.state in ("failed", "missing")
    return Health(
        state="failed" if failed else "progressing", reason=run.redactor.text(found.reason)
    )


def resources_of(run: Run, live: LiveObjects, objects: Sequence[Object]) -> tuple[Resource, ...]:
    def resource(obj: Object) -> Resource:
        health = shown_health(run, obj, live.get(obj))
        return Resource(address=live.address(obj), type=obj["kind"], health=health)

    return tuple(live.for_each(resource, objects))
