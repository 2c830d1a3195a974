"""The Secrets in which Zarf records the packages that it has deployed."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dunnage import limits
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.names import record_key
from dunnage.cluster.zarf.state import MANAGED_BY_ZARF, NAMESPACE, secret
from dunnage.errors import DunnageError

PackageRecord = dict[str, Any]

_PREFIX, _LABEL = "zarf-package-", "package-deploy-info"
STORE = "dunnage.dev/store"
"""The annotation that names the store of the dunnage that wrote the Secret last."""
_STAMP = "dunnage.dev/written"
"""The annotation that says what dunnage wrote last. Zarf leaves it in place when it writes."""


@dataclass(frozen=True)
class PackageSecret:
    record: PackageRecord
    package: str
    """Its name. The record has the deployment's, which `--name` may have made another."""
    changed: datetime
    writers: dict[str, str]
    """For each deployed component, an ID of the deploy that made it, by either tool."""
    digests: dict[str, str]
    """The OCI digests of the last few packages, by their definitions' digests, for a rollback."""
    is_stamped: bool
    """Not so if only Zarf or dunnage 0.1.0 has written it. `writers` cannot tell those apart."""


def read_secret(cluster: Cluster, key: str) -> PackageSecret | None:
    if not (found := cluster.get("v1", "Secret", _PREFIX + key, NAMESPACE)):
        return None
    record, metadata, stamp = _decoded(found), found["metadata"], _stamp_of(found)
    is_current = stamp.get("data") == _digest(found["data"]["data"]) or _only_removed(record, stamp)
    known = stamp.get("writers", {}) if is_current else {}
    other = _digest(f"{metadata['uid']}/{metadata['resourceVersion']}")
    times = (each["time"] for each in metadata.get("managedFields", ()) if each.get("time"))
    return PackageSecret(
        record,
        package=str(stamp.get("package", record["name"])),
        changed=datetime.fromisoformat(max(times, default=metadata["creationTimestamp"])),
        writers={e["name"]: known.get(e["name"], other) for e in record["deployedComponents"]},
        digests=dict(stamp.get("digests", {})),
        is_stamped=bool(stamp),
    )


def read_package(cluster: Cluster, key: str) -> PackageRecord | None:
    found = cluster.get("v1", "Secret", _PREFIX + key, NAMESPACE)
    return found and _decoded(found)


def read_packages(cluster: Cluster) -> dict[str, PackageRecord | DunnageError]:
    """Read all records, by key. A damaged one is returned as its error."""
    records: dict[str, PackageRecord | DunnageError] = {}
    for found in cluster.list("v1", "Secret", NAMESPACE, _LABEL):
        if (name := found["metadata"]["name"]).startswith(_PREFIX):
            try:
                records[name.removeprefix(_PREFIX)] = _decoded(found)
            except DunnageError as error:
                records[name.removeprefix(_PREFIX)] = error
    return records


def write_package(
    cluster: Cluster,
    record: PackageRecord,
    *,
    package: str,
    writers: Mapping[str, str],
    digests: Mapping[str, str],
    store: str,
) -> None:
    cluster.ensure_namespace(NAMESPACE, MANAGED_BY_ZARF)
    key = record_key(record["name"], record.get("namespaceOverride", ""))
    wanted = secret(_PREFIX + key, NAMESPACE, {"data": json.dumps(record, separators=(",", ":"))})
    stamp = {
        "data": _digest(wanted["data"]["data"]),
        "deploy": _deploy_of(record),
        "package": package,
        "writers": writers,
        "digests": digests,
    }
    wanted["metadata"]["labels"][_LABEL] = record["name"]
    wanted["metadata"]["annotations"] = {_STAMP: json.dumps(stamp), STORE: store}
    cluster.apply(wanted, force=True, manager="dunnage")


def delete_package(cluster: Cluster, key: str) -> None:
    cluster.delete("v1", "Secret", _PREFIX + key, NAMESPACE)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _stamp_of(found: Object) -> dict[str, Any]:
    text = (found["metadata"].get("annotations") or {}).get(_STAMP, "")
    with suppress(ValueError):
        match stamp := limits.load_json(text, _STAMP):
            case {"writers": dict(), "digests": dict()}:
                return dict(stamp)
    return {}


def _deploy_of(record: PackageRecord) -> list[Any]:
    return [record.get("generation", 0), record.get("digest", "")]


def _only_removed(record: PackageRecord, stamp: Mapping[str, Any]) -> bool:
    """Whether Zarf has only removed components since. Its deploy would have replaced them all."""
    removed = removed_components(record).intersection(stamp.get("writers", ()))
    return bool(removed) and stamp.get("deploy") == _deploy_of(record)


def removed_components(record: PackageRecord) -> set[str]:
    """Those that the last deploy selected, and that are not deployed now."""
    deployed = {each["name"] for each in record["deployedComponents"]}
    return {each["name"] for each in record["data"]["components"]} - deployed


def _decoded(found: Object) -> PackageRecord:
    """Decode a record, with an empty list wherever Go has written null for one."""
    try:
        record = limits.load_json(base64.b64decode(found["data"]["data"]), "a package's record")
        components = [
            each | {"name": each["name"], "installedCharts": each.get("installedCharts") or []}
            for each in record.get("deployedComponents") or ()
        ]
        data = {"metadata": {}} | record["data"]
        data["components"] = [c | {"name": c["name"]} for c in data.get("components") or ()]
        return {**record, "name": record["name"], "data": data, "deployedComponents": components}
    except (KeyError, ValueError, TypeError, AttributeError):
        raise DunnageError(
            f"the cluster's Secret {NAMESPACE}/{found['metadata']['name']} is damaged",
            remedy="Restore it, or delete it and deploy the package again.",
        ) from None
