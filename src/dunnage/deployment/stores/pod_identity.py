"""Checking, before a deployment is handed to the controller, that its pods can open its store."""

from __future__ import annotations

from dunnage.cluster.client import Cluster
from dunnage.errors import DunnageError
from dunnage.state.encryption.convert import keep_encrypted
from dunnage.state.encryption.identities import POD_SECRET, POD_SECRET_KEY
from dunnage.state.stores.base import Store
from dunnage.state.stores.kubernetes import ClusterStore


def check_pod_has_key(cluster: Cluster, target: ClusterStore, origin: Store | None) -> None:
    """`origin` is the store from which the records are to move, if they exist elsewhere."""
    if origin:
        keep_encrypted(origin, target, write=False)
    keyring = target.keyring() or (origin and origin.keyring())
    if not keyring or keyring.wrapping.for_kms:  # only the pod can tell whether KMS answers it
        return
    secret = cluster.get("v1", "Secret", POD_SECRET, target.namespace) or {}
    if POD_SECRET_KEY not in (secret.get("data") or {}):
        raise DunnageError(
            f"the records in {target.label} are to be encrypted, and the controller has no key",
            remedy=f"Give it a recipient's private key: kubectl create secret generic {POD_SECRET} "
            f"--namespace {target.namespace} --from-file={POD_SECRET_KEY}=FILE",
        )
