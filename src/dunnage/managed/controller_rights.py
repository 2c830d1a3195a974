"""What the controller may do, and what it and its installer have to spell alike."""

from __future__ import annotations

from typing import Any

LEASE = "dunnage-controller"
"""In the controller's own namespace."""
PORT = 8080
"""Of /healthz, /readyz and /metrics, over plain HTTP."""
RUNNER = "dunnage-runner"
"""The service account, Role and RoleBinding that a namespace gets if it has none."""
REGISTRY_SECRET = "dunnage-registry"

_RBAC = "rbac.authorization.k8s.io"


def _rule(group: str, resource: str, verbs: str, *only: str) -> dict[str, Any]:
    rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs.split()}
    return rule | ({"resourceNames": list(only)} if only else {})


ANYWHERE = [
    _rule("dunnage.dev", "packages", "get list watch patch"),
    _rule("dunnage.dev", "packages/status", "patch update"),
    _rule("", "pods", "get list watch create patch delete"),
    _rule("", "events", "create"),
    _rule("", "namespaces", "get", "kube-system"),  # its UID tells this cluster from others
    _rule("", "services", "list"),  # any of them may be behind the registry's node port
    # A server-side apply names what it creates, so even that right is for these names only.
    _rule("", "secrets", "create patch", REGISTRY_SECRET),
    _rule("", "serviceaccounts", "get create patch", RUNNER),
    _rule(_RBAC, "roles", "create patch escalate bind", RUNNER),
    _rule(_RBAC, "rolebindings", "create patch", RUNNER),
]
"""The rules of its ClusterRole."""

AT_HOME = [
    _rule("coordination.k8s.io", "leases", "create"),
    _rule("coordination.k8s.io", "leases", "get update", LEASE),
]
"""The rules of a Role in its own namespace."""

IN_ZARF = [
    _rule("", "secrets", "get", "zarf-state"),
    _rule("", "services", "get", "zarf-docker-registry"),
]
"""The rules of a Role in the namespace `zarf`."""
