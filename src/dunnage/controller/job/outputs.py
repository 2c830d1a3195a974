"""A Package's outputs, as a Secret that the Package owns."""

from __future__ import annotations

import base64
import json
import re

from dunnage.cluster.client import Cluster, Object
from dunnage.crd import names
from dunnage.crd.protocol import JobRequest
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError


def as_texts(session: Session) -> dict[str, str]:
    """By `COMPONENT.OUTPUT`, which has a part more for a unit or a nested component."""
    return {
        re.sub(r"[^-.\w]", "_", f"{record.name}/{name}".replace("/", "."), flags=re.ASCII): (
            each.value if isinstance(each.value, str) else json.dumps(each.value)
        )
        for record in session.whole(session.ledger.in_order())
        for name, each in session.ephemeral.outputs_of(record).items()
    }


def own_secret(cluster: Cluster, order: JobRequest) -> Object | None:
    """None if there is none yet. Someone else's is refused."""
    name = order.spec.outputs.secret_name if order.spec.outputs else ""
    found = cluster.get("v1", "Secret", name, order.namespace)
    if found and not _is_own(found, order):
        raise DunnageError(
            f"the Secret {name} exists, and does not belong to the Package {order.name}",
            remedy="It is left as it is. Name another in spec.outputs.secretName, or delete it.",
        )
    return found


def write_outputs(cluster: Cluster, order: JobRequest, texts: dict[str, str]) -> None:
    if not order.spec.outputs:
        return
    found = own_secret(cluster, order)
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    if found is None:
        owner = {"apiVersion": names.API_VERSION, "kind": names.KIND, "name": order.name}
        metadata = {
            "name": order.spec.outputs.secret_name,
            "namespace": order.namespace,
            "labels": {names.PACKAGE_LABEL: order.name},
            "ownerReferences": [owner | {"uid": order.uid, "controller": True}],
        }
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        cluster.write(secret, new=True)
    elif (found.get("data") or {}) != data:
        cluster.write(found | {"data": data})  # with its version, so that it is still our own


def _is_own(secret: Object, order: JobRequest) -> bool:
    return any(each["uid"] == order.uid for each in secret["metadata"].get("ownerReferences", ()))
