"""Bringing the copies of a pull login, in every namespace, in line with `zarf-state`."""

from __future__ import annotations

import base64
from collections.abc import Collection, Iterator

from dunnage.cluster.client import Cluster, Object, address_of
from dunnage.cluster.pods.namespace import registry_secret
from dunnage.cluster.zarf.state import ZarfState
from dunnage.webhook import names

_SECRET_OF = {"registry": names.REGISTRY_SECRET, "git": names.GIT_SECRET}


def copies_of(cluster: Cluster, wanted: Collection[Object]) -> Iterator[Object]:
    """Yield each of these Secrets for every namespace that has dunnage's or Zarf's copy of it."""
    for new in wanted:
        ours = ",".join(map("=".join, new["metadata"]["labels"].items()))
        named = f"metadata.name={new['metadata']['name']}"
        for old in cluster.list("v1", "Secret", selector=ours, fields=named):
            yield new | {"metadata": new["metadata"] | {"namespace": old["metadata"]["namespace"]}}


def distribute(cluster: Cluster, state: ZarfState, role: str) -> None:
    """Write the pull login of the `registry` or of `git` wherever an earlier one is."""
    own = [each for each in state.pull_secrets("") if each["metadata"]["name"] == _SECRET_OF[role]]
    for each in copies_of(cluster, [secret for secret in own if not state.is_withheld(secret)]):
        cluster.apply(each, force=True)
    for each in copies_of(cluster, [registry_secret(state, "")]):
        cluster.apply(each, force=True, manager="dunnage")
    _update_argo(cluster, state, role)


def _update_argo(cluster: Cluster, state: ZarfState, role: str) -> None:
    """Update Argo CD's repository Secrets, into which the webhook has written the login."""
    server = state.registry if role == "registry" else state.git
    hosts = (state.registry.address, *state.addresses_for_pods())
    starts = tuple(f"oci://{each}" for each in hosts) if role == "registry" else (server.address,)
    login = {"username": server.pull_username, "password": server.pull_password}
    data = {key: base64.b64encode(text.encode()).decode() for key, text in login.items()}
    selector = f"{names.ARGO_SECRET_LABEL},{names.MARK}={names.PATCHED}"
    for each in cluster.list("v1", "Secret", selector=selector) if server.pull_password else ():
        url = base64.b64decode(each.get("data", {}).get("url", "")).decode(errors="replace")
        if f"{url}/".startswith(tuple(f"{start.rstrip('/')}/" for start in starts)):
            cluster.patch(*address_of(each), {"data": data})
