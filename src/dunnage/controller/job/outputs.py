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
    """The outputs by `COMPONENT.OUTPUT`. A unit or a nested component adds a segment."""
    return {
        re.sub(r"[^-.\w]", "_", f"{record.name}/{name}".replace("/", "."), flags=re.ASCII): (
            each.value if isinstance(each.value, str) else json.dumps(each.value)
        )
        for record in session.ledger.load_records(session.ledger.in_order())
        for name, each in session.ephemeral.outputs_of(record).items()
    }


def own_secret(cluster: Cluster, job: JobRequest) -> Object | None:
    """The outputs Secret, if it exists. Refuse one that the Package does not own."""
    name = job.spec.outputs.secret_name if job.spec.outputs else ""
    found = cluster.get("v1", "Secret", name, job.namespace)
    owners = found["metadata"].get("ownerReferences", ()) if found else ()
    if found and not any(each["uid"] == job.uid for each in owners):
        raise DunnageError(
            f"the Secret {name} exists, and does not belong to the Package {job.name}",
            remedy="It is left as it is. Name another in spec.outputs.secretName, or delete it.",
        )
    return found


def write_outputs(cluster: Cluster, job: JobRequest, texts: dict[str, str]) -> None:
    if not job.spec.outputs:
        return
    found = own_secret(cluster, job)
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    if found is None:
        owner = {"apiVersion": names.API_VERSION, "kind": names.KIND, "name": job.name}
        metadata = {
            "name": job.spec.outputs.secret_name,
            "namespace": job.namespace,
            "labels": {names.PACKAGE_LABEL: job.name},
            "ownerReferences": [owner | {"uid": job.uid, "controller": True}],
        }
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        cluster.write(secret, new=True)
    elif (found.get("data") or {}) != data:
        cluster.write(found | {"data": data})  # with its version, so that it is still our own
