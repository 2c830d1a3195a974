"""The records of a release: Helm's own, in its Secrets, and what dunnage records of it."""

from __future__ import annotations

import base64
import gzip
import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from dunnage import limits
from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object, dump_documents, load_objects, unshared
from dunnage.cluster.kstatus import health_of
from dunnage.cluster.objects import dig, label, name_of, namespace_of
from dunnage.errors import DunnageError
from dunnage.kinds.helm.diff import may_vanish
from dunnage.kinds.helm.live import LiveObjects
from dunnage.kinds.helm.post_render import connect_strings
from dunnage.kinds.helm.render import hide_secrets
from dunnage.protocol.steps import Run
from dunnage.state.drift import Health
from dunnage.state.records import Resource, digest_of
from dunnage.state.stores.base import overwrite

OWNER = "dunnage.dev/node"
"""On a release's Secret: the part that deployed it last. No other part may uninstall it."""
INSTALLED = "installedCharts"
OWNER_FACT = "owner"
_ITEM = "release"


@dataclass(frozen=True)
class ReleaseId:
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class HelmRevision:
    secret: Object

    @property
    def number(self) -> int:
        return int(label(self.secret, "version"))

    @property
    def status(self) -> str:
        return str(label(self.secret, "status"))

    @property
    def pending(self) -> bool:
        return self.status.startswith("pending-") or self.status == "uninstalling"

    @property
    def age_seconds(self) -> float:
        made = datetime.fromisoformat(self.secret["metadata"]["creationTimestamp"])
        return (datetime.now(UTC) - made).total_seconds()

    @property
    def server_side(self) -> bool:
        return self.data.get("apply_method") == "ssa"

    @property
    def chart_version(self) -> str:
        return str(dig(self.data, "chart", "metadata", "version"))

    @cached_property
    def objects(self) -> list[Object]:
        return load_objects(self.data.get("manifest") or "", name_of(self.secret))

    @cached_property
    def hooks(self) -> list[Object]:
        texts = (hook["manifest"] for hook in self.data.get("hooks") or ())
        return [each for text in texts for each in load_objects(text, name_of(self.secret))]

    @cached_property
    def data(self) -> dict[str, Any]:
        try:
            packed = base64.b64decode(base64.b64decode(self.secret["data"]["release"]))
            name = f"Helm's record {name_of(self.secret)}"
            if packed[:1] == b"\x1f":
                packed = limits.gunzip(packed, 2 * limits.MAX_TEXT, name)
            return dict(limits.load_json(packed, name))
        except (KeyError, TypeError, ValueError, OSError, EOFError, zlib.error):
            raise DunnageError(
                f"Helm's record {namespace_of(self.secret)}/{name_of(self.secret)} is damaged",
                remedy="Restore that Secret, or delete it to go on from the revision before.",
            ) from None

    def patch(self, cluster: Cluster, patch: Object) -> None:
        cluster.patch("v1", "Secret", name_of(self.secret), namespace_of(self.secret), patch)

    def as_failed(self) -> Object:
        """The patch that lets Helm go on from a revision that was left pending."""
        data = unshared(self.data)
        data["info"] |= {"status": "failed", "description": "Interrupted"}
        return self._storing(data, "failed")

    def as_superseded(self) -> Object:
        info = self.data["info"] | {"status": "superseded"}
        return self._storing(self.data | {"info": info}, "superseded")

    def renumbered(self, number: int) -> Object:
        """A new Secret, which holds the same release as that revision."""
        now = datetime.now(UTC).isoformat()
        info = {"status": "deployed", "description": "Drift corrected", "last_deployed": now}
        data = self.data | {"version": number, "info": self.data["info"] | info}
        labels = self.secret["metadata"]["labels"] | {"version": str(number), "status": "deployed"}
        name = f"sh.helm.release.v1.{labels['name']}.v{number}"
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": {"name": name, "namespace": namespace_of(self.secret), "labels": labels},
            "data": _packed(data),
        }

    def without(self, is_spared: Callable[[Object], bool]) -> Object:
        """The patch that makes Helm forget these objects and hooks, so that it deletes none."""
        objects = [each for each in self.objects if not is_spared(each)]
        hooks = [
            hook
            for hook in self.data.get("hooks") or ()
            if not any(map(is_spared, load_objects(hook["manifest"], name_of(self.secret))))
        ]
        manifest = dump_documents(objects) if objects else ""
        return self._storing(self.data | {"manifest": manifest, "hooks": hooks}, self.status)

    def _storing(self, data: dict[str, Any], status: str) -> Object:
        version = self.secret["metadata"]["resourceVersion"]
        metadata = {"resourceVersion": version, "labels": {"status": status}}
        return {"metadata": metadata, "data": _packed(data)}


def _packed(data: dict[str, Any]) -> dict[str, str]:
    packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(data).encode())))
    return {"release": packed.decode()}


@dataclass(frozen=True)
class History:
    revisions: tuple[HelmRevision, ...]

    @property
    def last(self) -> HelmRevision | None:
        """None if the release is not installed."""
        last = self.revisions[-1] if self.revisions else None
        return last if last and last.status != "uninstalled" else None

    @property
    def deployed(self) -> HelmRevision | None:
        return next((each for each in reversed(self.revisions) if each.status == "deployed"), None)

    @property
    def current(self) -> HelmRevision | None:
        """The one that Helm would upgrade from."""
        return self.last and (self.deployed or self.last)


def read_history(cluster: Cluster, release: ReleaseId) -> History:
    secrets = cluster.list("v1", "Secret", release.namespace, f"owner=helm,name={release.name}")
    return History(tuple(sorted(map(HelmRevision, secrets), key=lambda each: each.number)))


def installed(release: ReleaseId, objects: Sequence[Object], *, ok: bool) -> dict[str, Any]:
    return {
        "namespace": release.namespace,
        "chartName": release.name,
        "status": "Succeeded" if ok else "Failed",
        "connectStrings": connect_strings(objects),
    }


def recorded(run: Run) -> dict[ReleaseId, dict[str, Any]]:
    entries = run.facts.get(INSTALLED) or ()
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


def read_released(run: Run) -> HelmRevision:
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
