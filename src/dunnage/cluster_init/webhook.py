"""Installing the admission webhook, which does the work of Zarf's agent."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

from dunnage.cluster import system_workloads
from dunnage.cluster.api import ApiUnavailable
from dunnage.cluster.client import Cluster, Object, address_of
from dunnage.cluster.objects import dig, list_at
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.wait import NotReady, wait_ready
from dunnage.cluster.zarf import state as zarf_state
from dunnage.cluster.zarf.state import ZarfState
from dunnage.cluster_init.objects import select_architecture
from dunnage.errors import DunnageError
from dunnage.events import Emit, Note
from dunnage.process.retry import poll
from dunnage.process.stop import Stop
from dunnage.webhook import certificates, registration, workload
from dunnage.webhook.names import (
    AGENT,
    CONFIGURATION,
    CONFIGURATION_KIND,
    NAME,
    NAMESPACE,
    PORT,
    ZARF_CONFIGURATION,
)
from dunnage.webhook.pods import is_patched

_START_SECONDS, _ANSWER_SECONDS = 600, 90


def webhook_objects(state: ZarfState, image: str) -> list[Object]:
    """Build what `install_webhook` applies, in order, without the certificate."""
    configuration = registration.configuration(registration.hooks(state), b"")
    return [*workload.surroundings(state), workload.deployment(image), configuration]


def has_zarf_agent(cluster: Cluster) -> bool:
    return cluster.get(*CONFIGURATION_KIND, ZARF_CONFIGURATION) is not None


def certificate_is_due(cluster: Cluster) -> bool:
    """Whether the certificate needs renewal, or its last renewal was interrupted."""
    files = _certificate(cluster)
    if certificates.is_due(files, datetime.now(UTC)):
        return True
    template = dig(cluster.get("apps/v1", "Deployment", NAME, NAMESPACE), "spec", "template")
    served = dig(template, "metadata", "annotations", workload.CERTIFICATE)
    trusted = _bundles(cluster.get(*CONFIGURATION_KIND, CONFIGURATION))
    return served != _digest(files) or set(trusted) != {files["ca.crt"]}


def install_webhook(
    cluster: Cluster,
    state: ZarfState,
    image: str,
    emit: Emit,
    stop: Stop,
    architecture: str = "",
    *,
    renew: bool = False,
) -> None:
    """Install the webhook and wait until it answers. `zarf-state` must exist.

    Where Zarf's agent has arrived, it takes the webhook away instead.
    """
    if has_zarf_agent(cluster):
        remove_webhook(cluster, emit)
        return
    emit(Note(text="starting the admission webhook"))
    before = cluster.get(*CONFIGURATION_KIND, CONFIGURATION)
    # A state with the agent's certificate is that of a cluster in which Zarf has done this.
    if not (before or state.has_agent or cluster.get("apps/v1", "Deployment", NAME, NAMESPACE)):
        _exempt_namespaces(cluster)
    system_workloads.prepare_namespace(cluster, state)
    for each in workload.surroundings(state):
        cluster.apply(each, force=True)

    files, hooks = _certificate(cluster), registration.hooks(state)
    if certificates.is_due(files, now := datetime.now(UTC)) or renew:
        files = certificates.issue(now)
    if before:  # pods of both certificates serve until the old ones are gone
        _trust_too(cluster, before, files["ca.crt"])
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    secret = workload.SERVER.own("v1", "Secret", type="kubernetes.io/tls", data=data)
    cluster.apply(secret, force=True)
    deployment = workload.deployment(image, _digest(files))
    select_architecture(cluster, deployment, architecture)
    _start(cluster, deployment, stop)

    if len(list_at(before, "webhooks")) < 2:
        # With only its probe registered, a webhook that cannot be reached blocks nothing.
        _register(cluster, [], files["ca.crt"], stop)
    _register(cluster, hooks, files["ca.crt"], stop)


def remove_webhook(cluster: Cluster, emit: Emit) -> None:
    """Remove the webhook, its configuration first, so that no request waits for it."""
    if cluster.get("v1", "ServiceAccount", NAME, NAMESPACE) is None:
        cluster.delete(*CONFIGURATION_KIND, CONFIGURATION)
        return
    emit(Note(text="Removing dunnage's admission webhook"))
    account, *others = webhook_objects(ZarfState(), "")
    for each in (*reversed(others), workload.SERVER.own("v1", "Secret"), account):
        cluster.delete(*address_of(each))


def _exempt_namespaces(cluster: Cluster) -> None:
    """Exempt the existing namespaces, whose images are not in the new registry."""
    for each in cluster.list("v1", "Namespace", selector=f"!{AGENT}"):
        if (name := each["metadata"]["name"]) not in (zarf_state.NAMESPACE, NAMESPACE):
            cluster.patch("v1", "Namespace", name, "", {"metadata": {"labels": {AGENT: "ignore"}}})


def _certificate(cluster: Cluster) -> dict[str, bytes]:
    data = dig(cluster.get("v1", "Secret", NAME, NAMESPACE), "data") or {}
    return {name: base64.b64decode(text or "") for name, text in data.items()}


def _digest(files: dict[str, bytes]) -> str:
    return hashlib.sha256(files["tls.crt"]).hexdigest()[:16]


def _bundles(configuration: Object | None) -> list[bytes]:
    hooks = list_at(configuration, "webhooks")
    return [base64.b64decode(dig(each, "clientConfig", "caBundle") or "") for each in hooks]


def _trust_too(cluster: Cluster, configuration: Object, authority: bytes) -> None:
    hooks, trusted = list_at(configuration, "webhooks"), _bundles(configuration)
    if not all(authority in each for each in trusted):
        for each in hooks:
            bundle = certificates.joined(*trusted, authority)
            each["clientConfig"]["caBundle"] = base64.b64encode(bundle).decode()
        cluster.patch(*CONFIGURATION_KIND, CONFIGURATION, "", {"webhooks": hooks})


def _start(cluster: Cluster, deployment: Object, stop: Stop) -> None:
    cluster.apply(deployment, force=True)
    try:
        wait_ready(cluster, [deployment], timeout=_START_SECONDS, stop=stop)
    except NotReady as error:
        details = (error.problems[0].detail, explain_pods(cluster, NAMESPACE, error.objects))
        raise DunnageError(
            "the admission webhook did not start",
            detail="\n".join(filter(None, details)),
            remedy="Check that the nodes can pull from the registry, and that the kit image is "
            "for their architecture. Then run it again.",
        ) from None


def _register(cluster: Cluster, hooks: Sequence[Object], authority: bytes, stop: Stop) -> None:
    wanted = registration.configuration(hooks, authority)
    # Applying alone would keep a hook that is no longer wanted, if anything ever patched it.
    found = list_at(cluster.get(*CONFIGURATION_KIND, CONFIGURATION), "webhooks")
    if found and [each["name"] for each in found] != [each["name"] for each in wanted["webhooks"]]:
        cluster.patch(*CONFIGURATION_KIND, CONFIGURATION, "", {"webhooks": wanted["webhooks"]})
    cluster.apply(wanted, force=True)
    said, path = "", f"/api/v1/namespaces/{NAMESPACE}/configmaps"
    asking = {"query": {"dryRun": "All"}, "body": registration.probe(hooks)}
    for _ in poll(_ANSWER_SECONDS, stop):
        try:
            if is_patched(cluster.api.json("POST", path, patient=False, **asking)):
                return
        except ApiUnavailable as error:
            said = error.problems[0].summary
    raise DunnageError(
        "the API server does not reach the admission webhook",
        detail=said,
        remedy=f"Let the control plane reach port {PORT} of the pods in the namespace {NAMESPACE}, "
        "and run it again.",
    )
