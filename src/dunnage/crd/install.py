"""The objects that run the controller, and the roles that go with the Package resource."""

from __future__ import annotations

from dunnage.cluster.client import Object, new_object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.system_workloads import RBAC, SystemWorkload, rule
from dunnage.cluster.zarf import state
from dunnage.crd import names, rbac
from dunnage.crd.names import CONTROLLER, NAMESPACE

SERVER = SystemWorkload(CONTROLLER)
_READING = "get list watch"


def surroundings() -> list[Object]:
    ports = [{"name": "metrics", "port": rbac.PORT, "targetPort": "metrics"}]
    return [
        SERVER.own("v1", "ServiceAccount"),
        *SERVER.granted(rbac.ANYWHERE),
        *SERVER.granted(rbac.AT_HOME, NAMESPACE),
        *SERVER.granted(rbac.IN_ZARF, state.NAMESPACE),
        _aggregated("view", ["view"], _READING),
        _aggregated("edit", ["edit", "admin"], f"{_READING} create update patch delete"),
        SERVER.own("v1", "Service", spec={"selector": SERVER.selector, "ports": ports}),
    ]


def deployment(
    image: str, replicas: int = 1, concurrency: int | None = None, policies: str = ""
) -> Object:
    """Build the controller's Deployment. The pods that it starts use `image` and `policies` too."""
    given = {"concurrency": concurrency, "policies": policies}
    flags = [f"--{name}={value}" for name, value in given.items() if value]
    container = {
        "name": "controller",
        "image": image,
        "args": ["controller", "run", f"--image={image}", *flags],
        "ports": [{"name": "metrics", "containerPort": rbac.PORT}],
        "resources": {"requests": {"cpu": "20m", "memory": "96Mi"}, "limits": {"memory": "512Mi"}},
    }
    health, readiness = ({"path": path, "port": "metrics"} for path in ("/healthz", "/readyz"))
    return SERVER.deployment(replicas, container, health=health, readiness=readiness)


def concurrency_of(running: Object) -> int | None:
    number = flag_of(running, "--concurrency")
    return int(number) if number.isdecimal() else None


def flag_of(running: Object, flag: str) -> str:
    """The value that the controller's Deployment gives a flag, or nothing."""
    arguments = running["spec"]["template"]["spec"]["containers"][0].get("args", ())
    return str(dict(each.partition("=")[::2] for each in arguments).get(flag, ""))


def chart_rights(account: str, namespace: str, target: str) -> Object:
    """Make an account of `namespace` admin of `target`, since a chart may hold Roles."""
    name = f"{account}-charts" + (f"-from-{namespace}" if target != namespace else "")
    return new_object(f"{RBAC}/v1", "RoleBinding", name, target, MANAGED_BY_DUNNAGE) | {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "admin"},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }


def _aggregated(name: str, into: list[str], verbs: str) -> Object:
    """Build an aggregated role. It omits the status, which says what an approval is for."""
    labels = SERVER.labels | {f"{RBAC}/aggregate-to-{each}": "true" for each in into}
    role = new_object(f"{RBAC}/v1", "ClusterRole", f"dunnage-packages-{name}", labels=labels)
    return role | {"rules": [rule(names.GROUP, names.PLURAL, verbs)]}
