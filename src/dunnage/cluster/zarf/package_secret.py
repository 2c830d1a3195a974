"""The Secrets in which Zarf records the packages that it has deployed."""

from __future__ import annotations

import base64
import json
from typing import Any

from dunnage import limits
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.names import record_key
from dunnage.cluster.zarf.state import MANAGED_BY_ZARF, NAMESPACE, secret
from dunnage.errors import DunnageError

PackageRecord = dict[str, Any]

_PREFIX, _LABEL = "zarf-package-", "package-deploy-info"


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


def write_package(cluster: Cluster, record: PackageRecord) -> None:
    cluster.ensure_namespace(NAMESPACE, MANAGED_BY_ZARF)
    key = record_key(record["name"], record.get("namespaceOverride", ""))
    wanted = secret(_PREFIX + key, NAMESPACE, {"data": json.dumps(record, separators=(",", ":"))})
    wanted["metadata"]["labels"][_LABEL] = record["name"]
    cluster.apply(wanted, force=True)


def delete_package(cluster: Cluster, key: str) -> None:
    cluster.delete("v1", "Secret", _PREFIX + key, NAMESPACE)


def _decoded(found: Object) -> PackageRecord:
    """Decode a record, with an empty list wherever Go has written null for one."""
    try:
        record = limits.load_json(base64.b64decode(found["data"]["data"]), "a package's record")
        components = [
            each | {"name": each["name"], "installedCharts": each.get("installedCharts") or []}
            for each in record.get("deployedComponents") or ()
        ]
        data = {"metadata": {}} | record["data"]
        data["components"] = data.get("components") or []
        return {**record, "name": record["name"], "data": data, "deployedComponents": components}
    except (KeyError, ValueError, TypeError, AttributeError):
        raise DunnageError(
            f"the cluster's Secret {NAMESPACE}/{found['metadata']['name']} is damaged",
            remedy="Restore it, or delete it and deploy the package again.",
        ) from None
