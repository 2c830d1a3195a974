"""Helm's own records of a release, read from the Secrets that it keeps them in."""

from __future__ import annotations

import base64
import gzip
import json
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from typing import Any

from dunnage import limits
from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object, load_objects, unshared
from dunnage.cluster.objects import dig, label, name_of, namespace_of
from dunnage.errors import DunnageError
from dunnage.kinds.helm.stand_ins import without_stand_ins

OWNER = "dunnage.dev/node"
"""On a release's Secret: the part that deployed it last. No other part may uninstall it."""
RELEASE = "HelmRelease"
_CORRECTED = "Drift corrected"
_REPLACED = "superseded by new release"
"""How Helm describes an uninstalled revision, once the release is installed again."""


def created(live: Object) -> datetime:
    return datetime.fromisoformat(live["metadata"]["creationTimestamp"])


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
    def succeeded(self) -> bool:
        """Whether Helm finished it, and it has not been uninstalled."""
        if self.status != "superseded":
            return self.status == "deployed"
        return bool(dig(self.data, "info", "description") != _REPLACED)

    @property
    def is_correction(self) -> bool:
        """Whether a fix wrote it, which it does after restoring the objects."""
        return bool(dig(self.data, "info", "description") == _CORRECTED)

    @property
    def age_seconds(self) -> float:
        return (datetime.now(UTC) - created(self.secret)).total_seconds()

    @property
    def server_side(self) -> bool:
        return self.data.get("apply_method") == "ssa"

    @property
    def chart_version(self) -> str:
        return str(dig(self.data, "chart", "metadata", "version"))

    @cached_property
    def manifest(self) -> str:
        return without_stand_ins(self.data.get("manifest") or "")

    @cached_property
    def objects(self) -> list[Object]:
        return load_objects(self.manifest, name_of(self.secret))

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
        info = {"status": "deployed", "description": _CORRECTED, "last_deployed": now}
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

    def holding(self, **fields: Any) -> Object:
        """The patch that replaces these fields of Helm's record, such as `manifest`."""
        return self._storing(self.data | fields, self.status)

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

    @property
    def unfinished(self) -> tuple[HelmRevision, ...]:
        """The failed and pending revisions since the last that succeeded, oldest first."""
        later = takewhile(lambda r: r.status == "failed" or r.pending, reversed(self.revisions))
        return tuple(later)[::-1]

    @property
    def installed(self) -> bool:
        """Whether the first install has finished, so that the next operation is an upgrade."""
        finished = self.revisions[: len(self.revisions) - len(self.unfinished)]
        return bool(finished) and finished[-1].succeeded


def read_history(cluster: Cluster, release: ReleaseId) -> History:
    secrets = cluster.list("v1", "Secret", release.namespace, f"owner=helm,name={release.name}")
    return History(tuple(sorted(map(HelmRevision, secrets), key=lambda each: each.number)))
