"""The objects that run the webhook."""

from __future__ import annotations

from urllib.parse import urlsplit

from dunnage.cluster.client import Object
from dunnage.cluster.system_workloads import SystemWorkload, rule
from dunnage.cluster.zarf import state as zarf_state
from dunnage.cluster.zarf.state import ZarfState
from dunnage.host import is_loopback
from dunnage.webhook import names
from dunnage.webhook.names import NAME, PORT

CERTIFICATE = "dunnage.dev/certificate"
SERVER = SystemWorkload(NAME)
_CERTIFICATES = "/etc/webhook"


def surroundings(state: ZarfState) -> list[Object]:
    ports = [{"name": "https", "port": 443, "targetPort": PORT}]
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": SERVER.selector}}
    return [
        SERVER.own("v1", "ServiceAccount"),
        *_rights(state),
        SERVER.own("v1", "Service", spec={"selector": SERVER.selector, "ports": ports}),
        SERVER.own("policy/v1", "PodDisruptionBudget", spec=budget),
    ]


def deployment(image: str, certificate: str = "") -> Object:
    """Build the Deployment. A new `certificate` digest replaces the pods one by one."""
    check = {"path": "/healthz", "port": PORT, "scheme": "HTTPS"}
    container = {
        "name": "webhook",
        "image": image,
        "args": ["webhook", _CERTIFICATES],
        "ports": [{"name": "https", "containerPort": PORT}],
        "resources": {"requests": {"cpu": "20m", "memory": "80Mi"}, "limits": {"memory": "256Mi"}},
        "volumeMounts": [{"name": "tls", "mountPath": _CERTIFICATES, "readOnly": True}],
    }
    volumes = [{"name": "tls", "secret": {"secretName": NAME}}]
    made = SERVER.deployment(2, container, health=check, readiness=check, volumes=volumes)
    if certificate:
        made["spec"]["template"]["metadata"]["annotations"] = {CERTIFICATE: certificate}
    return made


def _rights(state: ZarfState) -> list[Object]:
    registry = state.registry
    client_tls = [names.CLIENT_TLS_SECRET] * registry.mtls
    supplied = [names.REGISTRY_SECRET, names.GIT_SECRET, *client_tls]
    group = names.CONFIGURATION_KIND[0].partition("/")[0]
    anywhere = [
        # A server-side apply names what it creates, so even that right is for these names only.
        rule("", "secrets", "get create patch", *supplied),
        rule(group, "mutatingwebhookconfigurations", "get", names.ZARF_CONFIGURATION),
    ]
    on_node = is_loopback(urlsplit(f"//{registry.address}").hostname)
    if on_node and not registry.internal:  # any Service may be behind that port
        anywhere.append(rule("", "services", "list"))
    in_zarf = [
        rule("", "secrets", "get", "zarf-state"),
        rule("", "services", "get", zarf_state.REGISTRY_SERVICE),
    ]
    return [*SERVER.granted(anywhere), *SERVER.granted(in_zarf, zarf_state.NAMESPACE)]
