"""The objects that run the controller, and the roles that go with the Package resource."""

from __future__ import annotations

from dunnage.cluster import zarf_state
from dunnage.cluster.client import Object
from dunnage.managed import controller_rights, names
from dunnage.managed.names import CONTROLLER, NAMESPACE

PULL_SECRET = "private-registry"
SELECTOR = {"app.kubernetes.io/name": CONTROLLER}
_RBAC = "rbac.authorization.k8s.io"
_MANAGED = {"app.kubernetes.io/managed-by": "dunnage"}
_LABELS = SELECTOR | _MANAGED
_USER = 65532
_READING = ["get", "list", "watch"]


def surroundings() -> list[Object]:
    ports = [{"name": "metrics", "port": controller_rights.PORT, "targetPort": "metrics"}]
    return [
        _own("v1", "ServiceAccount"),
        *_granted("ClusterRole", "", controller_rights.ANYWHERE),
        *_granted("Role", NAMESPACE, controller_rights.AT_HOME),
        *_granted("Role", zarf_state.NAMESPACE, controller_rights.IN_ZARF),
        _aggregated("view", ["view"], _READING),
        _aggregated("edit", ["edit", "admin"], [*_READING, "create", "update", "patch", "delete"]),
        _own("v1", "Service", spec={"selector": SELECTOR, "ports": ports}),
    ]


def deployment(image: str, replicas: int = 1, concurrency: int | None = None) -> Object:
    """`image` is also that of the pods which it starts."""

    def asking(path: str, **more: int) -> Object:
        return {"httpGet": {"path": path, "port": "metrics"}, "timeoutSeconds": 5, **more}

    limit = [f"--concurrency={concurrency}"] if concurrency else []
    container = {
        "name": "controller",
        "image": image,
        "args": ["controller", "run", f"--image={image}", *limit],
        # The C library would otherwise keep a heap for each thread.
        "env": [{"name": "MALLOC_ARENA_MAX", "value": "2"}],
        "ports": [{"name": "metrics", "containerPort": controller_rights.PORT}],
        "startupProbe": asking("/healthz", periodSeconds=1, failureThreshold=180),
        "readinessProbe": asking("/readyz", periodSeconds=5),
        "livenessProbe": asking("/healthz", periodSeconds=20),
        "resources": {"requests": {"cpu": "20m", "memory": "96Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": SELECTOR}}
    pod = {
        "serviceAccountName": CONTROLLER,
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": PULL_SECRET}],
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
    }
    spec = {
        "replicas": replicas,
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": SELECTOR},
        "template": {"metadata": {"labels": _LABELS | {"zarf.dev/agent": "ignore"}}, "spec": pod},
    }
    return _own("apps/v1", "Deployment", spec=spec)


def concurrency_of(running: Object) -> int | None:
    for argument in running["spec"]["template"]["spec"]["containers"][0].get("args", ()):
        flag, _, number = argument.partition("=")
        if flag == "--concurrency" and number.isdecimal():
            return int(number)
    return None


def chart_rights(account: str, namespace: str, target: str) -> Object:
    """Lets an account of `namespace` administer `target`. A chart may well hold Roles."""
    name = f"{account}-charts" + (f"-from-{namespace}" if target != namespace else "")
    return {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "RoleBinding",
        "metadata": {"name": name, "namespace": target, "labels": dict(_MANAGED)},
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "admin"},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }


def _own(api_version: str, kind: str, namespace: str = NAMESPACE, **keys: object) -> Object:
    metadata = {"name": CONTROLLER, "labels": dict(_LABELS)}
    place = {"namespace": namespace} if namespace else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata | place, **keys}


def _granted(kind: str, namespace: str, rules: list[Object]) -> list[Object]:
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": CONTROLLER},
        "subjects": [{"kind": "ServiceAccount", "name": CONTROLLER, "namespace": NAMESPACE}],
    }
    return [
        _own(f"{_RBAC}/v1", kind, namespace, rules=rules),
        _own(f"{_RBAC}/v1", f"{kind}Binding", namespace, **binding),
    ]


def _aggregated(name: str, into: list[str], verbs: list[str]) -> Object:
    """Nobody but the controller is given the status, which says what an approval is for."""
    labels = _LABELS | {f"{_RBAC}/aggregate-to-{each}": "true" for each in into}
    return {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {"name": f"dunnage-packages-{name}", "labels": labels},
        "rules": [{"apiGroups": [names.GROUP], "resources": [names.PLURAL], "verbs": verbs}],
    }
