"""The objects that run the webhook."""

from __future__ import annotations

from urllib.parse import urlsplit

from dunnage.cluster import zarf_state
from dunnage.cluster.client import Object
from dunnage.cluster.zarf_state import ZarfState
from dunnage.webhook import names
from dunnage.webhook.names import NAME, NAMESPACE, PORT
from dunnage.webhook.registration import MANAGED_BY

CERTIFICATE = "dunnage.dev/certificate"
_RBAC = "rbac.authorization.k8s.io"
_SELECTOR = {"app.kubernetes.io/name": NAME}
_LABELS = _SELECTOR | {MANAGED_BY: "dunnage"}
_CERTIFICATES = "/etc/webhook"
_USER = 65532


def own_object(api_version: str, kind: str, namespace: str = NAMESPACE, **keys: object) -> Object:
    metadata = {"name": NAME, "labels": dict(_LABELS)}
    place = {"namespace": namespace} if namespace else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata | place, **keys}


def surroundings(state: ZarfState) -> list[Object]:
    ports = [{"name": "https", "port": 443, "targetPort": PORT}]
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": _SELECTOR}}
    return [
        own_object("v1", "ServiceAccount"),
        *_rights(state),
        own_object("v1", "Service", spec={"selector": _SELECTOR, "ports": ports}),
        own_object("policy/v1", "PodDisruptionBudget", spec=budget),
    ]


def deployment(image: str, certificate: str = "") -> Object:
    """`certificate` is a digest. When it changes, the pods are replaced one by one."""
    check = {"httpGet": {"path": "/healthz", "port": PORT, "scheme": "HTTPS"}, "timeoutSeconds": 5}
    container = {
        "name": "webhook",
        "image": image,
        "args": ["webhook", _CERTIFICATES],
        # The C library would otherwise keep a heap for each thread.
        "env": [{"name": "MALLOC_ARENA_MAX", "value": "2"}],
        "ports": [{"name": "https", "containerPort": PORT}],
        "startupProbe": check | {"periodSeconds": 1, "failureThreshold": 180},
        "readinessProbe": check | {"periodSeconds": 5},
        "livenessProbe": check | {"periodSeconds": 20},
        "resources": {"requests": {"cpu": "20m", "memory": "80Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "tls", "mountPath": _CERTIFICATES, "readOnly": True}],
    }
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": _SELECTOR}}
    pod = {
        "serviceAccountName": NAME,
        "imagePullSecrets": [{"name": names.REGISTRY_SECRET}],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "topologySpreadConstraints": [
            apart | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        ],
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "tls", "secret": {"secretName": NAME}}],
    }
    metadata: Object = {"labels": _LABELS | {names.AGENT: "ignore"}}
    if certificate:
        metadata["annotations"] = {CERTIFICATE: certificate}
    spec = {
        "replicas": 2,
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": _SELECTOR},
        "template": {"metadata": metadata, "spec": pod},
    }
    return own_object("apps/v1", "Deployment", spec=spec)


def _rights(state: ZarfState) -> list[Object]:
    registry = state.registry
    client_tls = [names.CLIENT_TLS_SECRET] * registry.mtls
    supplied = [names.REGISTRY_SECRET, names.GIT_SECRET, *client_tls]
    group = names.CONFIGURATION_KIND[0].partition("/")[0]
    anywhere = [
        # A server-side apply names what it creates, so even that right is for these names only.
        _rule("", "secrets", ["get", "create", "patch"], supplied),
        _rule(group, "mutatingwebhookconfigurations", ["get"], [names.ZARF_CONFIGURATION]),
    ]
    on_node = urlsplit(f"//{registry.address}").hostname in ("127.0.0.1", "::1", "localhost")
    if on_node and not registry.internal:  # any Service may be behind that port
        anywhere.append({"apiGroups": [""], "resources": ["services"], "verbs": ["list"]})
    in_zarf = [
        _rule("", "secrets", ["get"], ["zarf-state"]),
        _rule("", "services", ["get"], [zarf_state.REGISTRY_SERVICE]),
    ]
    return [
        *_granted("ClusterRole", "", anywhere),
        *_granted("Role", zarf_state.NAMESPACE, in_zarf),
    ]


def _granted(kind: str, namespace: str, rules: list[Object]) -> list[Object]:
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
    }
    return [
        own_object(f"{_RBAC}/v1", kind, namespace, rules=rules),
        own_object(f"{_RBAC}/v1", f"{kind}Binding", namespace, **binding),
    ]


def _rule(group: str, resource: str, verbs: list[str], only: list[str]) -> Object:
    return {"apiGroups": [group], "resources": [resource], "verbs": verbs, "resourceNames": only}
