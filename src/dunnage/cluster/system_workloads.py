"""Manifests that the webhook and the controller share: their namespace, roles and pods."""

from __future__ import annotations

from dataclasses import dataclass

from dunnage.cluster.client import Cluster, Object, new_object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.zarf.state import ZarfState
from dunnage.definition.names import SYSTEM_NAMESPACE

RBAC = "rbac.authorization.k8s.io"
PULL_SECRET = "private-registry"
_NOT_REWRITTEN = {"zarf.dev/agent": "ignore"}
NAMESPACE_LABELS = MANAGED_BY_DUNNAGE | _NOT_REWRITTEN


def prepare_namespace(cluster: Cluster, state: ZarfState) -> None:
    cluster.ensure_namespace(SYSTEM_NAMESPACE, NAMESPACE_LABELS)
    for secret in state.pull_secrets(SYSTEM_NAMESPACE):
        if secret["metadata"]["name"] == PULL_SECRET:
            cluster.apply(secret, force=True)


def pod_security() -> Object:
    """Return a pod's part of the Pod Security level `restricted`.

    The kit image names its user by number, which leaves a cluster free to choose another.
    """
    return {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def container_security() -> Object:
    """Return a container's part of the Pod Security level `restricted`."""
    return {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


def rule(group: str, resource: str, verbs: str, *only: str) -> Object:
    """Build an RBAC rule. `only` limits it to the objects of those names."""
    made = {"apiGroups": [group], "resources": [resource], "verbs": verbs.split()}
    return made | ({"resourceNames": list(only)} if only else {})


@dataclass(frozen=True)
class SystemWorkload:
    name: str
    """The name of each of its objects."""

    @property
    def selector(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name}

    @property
    def labels(self) -> dict[str, str]:
        return self.selector | MANAGED_BY_DUNNAGE

    def own(
        self, api_version: str, kind: str, namespace: str = SYSTEM_NAMESPACE, **keys: object
    ) -> Object:
        return new_object(api_version, kind, self.name, namespace, self.labels, **keys)

    def granted(self, rules: list[Object], namespace: str = "") -> list[Object]:
        """Build a role and its binding. Without a namespace, they are cluster-wide."""
        kind = "Role" if namespace else "ClusterRole"
        account = {"kind": "ServiceAccount", "name": self.name, "namespace": SYSTEM_NAMESPACE}
        role = {"apiGroup": RBAC, "kind": kind, "name": self.name}
        return [
            self.own(f"{RBAC}/v1", kind, namespace, rules=rules),
            self.own(f"{RBAC}/v1", f"{kind}Binding", namespace, roleRef=role, subjects=[account]),
        ]

    def deployment(
        self, replicas: int, container: Object, *, health: Object, readiness: Object, **pod: object
    ) -> Object:
        """Build the Deployment. `health` and `readiness` are probes, and `pod` adds to its spec."""

        def probe(request: Object, **timing: int) -> Object:
            return {"httpGet": request, "timeoutSeconds": 5, **timing}

        usual = {
            # The C library would otherwise keep a heap for each thread.
            "env": [{"name": "MALLOC_ARENA_MAX", "value": "2"}],
            "startupProbe": probe(health, periodSeconds=1, failureThreshold=180),
            "readinessProbe": probe(readiness, periodSeconds=5),
            "livenessProbe": probe(health, periodSeconds=20),
            "securityContext": container_security(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        apart = {
            "topologyKey": "kubernetes.io/hostname",
            "labelSelector": {"matchLabels": self.selector},
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
        }
        pod |= {
            "serviceAccountName": self.name,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": PULL_SECRET}],
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "topologySpreadConstraints": [apart],
            "securityContext": pod_security(),
            "containers": [container | usual],
        }
        spec = {
            "replicas": replicas,
            "revisionHistoryLimit": 2,
            "selector": {"matchLabels": self.selector},
            "template": {"metadata": {"labels": self.labels | _NOT_REWRITTEN}, "spec": pod},
        }
        return self.own("apps/v1", "Deployment", spec=spec)
