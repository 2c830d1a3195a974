"""The controller's RBAC rules, and the names that it shares with its installer."""

from __future__ import annotations

from dunnage.cluster.names import REGISTRY_SECRET
from dunnage.cluster.system_workloads import RBAC, rule
from dunnage.definition.pods import SERVICE_ACCOUNT

LEASE = "dunnage-controller"
"""The Lease for leader election, in the controller's own namespace."""
PORT = 8080
"""The port of /healthz, /readyz and /metrics, over plain HTTP."""

ANYWHERE = [
    rule("dunnage.dev", "packages", "get list watch patch"),
    rule("dunnage.dev", "packages/status", "patch update"),
    rule("", "pods", "get list watch create patch delete"),
    rule("", "events", "create"),
    rule("", "namespaces", "get", "kube-system"),  # its UID tells this cluster from others
    rule("", "services", "list"),  # any of them may be behind the registry's node port
    # A server-side apply names what it creates, so even that right is for these names only.
    rule("", "secrets", "create patch", REGISTRY_SECRET),
    rule("", "serviceaccounts", "get create patch", SERVICE_ACCOUNT),
    rule(RBAC, "roles", "create patch escalate bind", SERVICE_ACCOUNT),
    rule(RBAC, "rolebindings", "create patch", SERVICE_ACCOUNT),
]
"""The rules of its ClusterRole."""

AT_HOME = [
    rule("coordination.k8s.io", "leases", "create"),
    rule("coordination.k8s.io", "leases", "get update", LEASE),
]
"""The rules of a Role in its own namespace."""

IN_ZARF = [
    rule("", "secrets", "get", "zarf-state"),
    rule("", "services", "get", "zarf-docker-registry"),
]
"""The rules of a Role in the namespace `zarf`."""
