"""What a namespace needs before dunnage's pods can run in it."""

from __future__ import annotations

from dunnage.cluster.api import ignoring
from dunnage.cluster.client import Cluster, Object, new_object
from dunnage.cluster.names import CLUSTER_IDENTITY, MANAGED_BY_DUNNAGE, REGISTRY_SECRET
from dunnage.cluster.objects import dig
from dunnage.cluster.pods.spec import on_architecture
from dunnage.cluster.system_workloads import RBAC, rule
from dunnage.cluster.zarf.state import ZarfState, load_state, secret
from dunnage.definition.pods import NAMESPACE, SERVICE_ACCOUNT, PodSettings
from dunnage.errors import DunnageError

INIT_RECORD = ("dunnage-init", NAMESPACE)
"""The name and namespace of the ConfigMap that `dunnage init` writes last."""
KIT_ARCHITECTURE = "DUNNAGE_KIT_ARCHITECTURE"
"""The variable that gives the controller its image's processor, as it cannot read that record."""
_STORE_VERBS = "get list create update delete"


def runner_rbac(namespace: str) -> list[Object]:
    """Build the default service account, and its access to `kubernetes://NAMESPACE`."""
    rules = [
        rule("", "secrets", _STORE_VERBS),
        rule("coordination.k8s.io", "leases", _STORE_VERBS),
        # A lock is freed only once the pod that held it is seen to have ended, and a removal
        # waits for the pods before it.
        rule("", "pods", "get list"),
    ]
    about = SERVICE_ACCOUNT, namespace, MANAGED_BY_DUNNAGE
    role = {"apiGroup": RBAC, "kind": "Role", "name": SERVICE_ACCOUNT}
    account = {"kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": namespace}
    return [
        new_object("v1", "ServiceAccount", *about, automountServiceAccountToken=False),
        new_object(f"{RBAC}/v1", "Role", *about, rules=rules),
        new_object(f"{RBAC}/v1", "RoleBinding", *about, roleRef=role, subjects=[account]),
    ]


def registry_secret(state: ZarfState, namespace: str) -> Object:
    """Build the pull Secret of dunnage's pods, which they also read for `zarf-state`."""
    copy = state.for_pods()
    data = {".dockerconfigjson": copy.docker_config(), "state": copy.model_dump_json()}
    made = secret(REGISTRY_SECRET, namespace, data)
    made["metadata"]["labels"] = dict(MANAGED_BY_DUNNAGE)
    if state.cluster_identity:
        made["metadata"]["annotations"] = {CLUSTER_IDENTITY: state.cluster_identity}
    return made | {"type": "kubernetes.io/dockerconfigjson"}


def kit_image(cluster: Cluster) -> str:
    """Return the reference, by digest, of the kit image in the cluster's registry."""
    if not (image := dig(cluster.get("v1", "ConfigMap", *INIT_RECORD), "data", "kitImage")):
        raise DunnageError(
            "the cluster has no kit image for dunnage's pods",
            detail=f"It has no ConfigMap {INIT_RECORD[0]} in the namespace {NAMESPACE}.",
            remedy="Run `dunnage init`. It adopts a cluster that Zarf initialised.",
        )
    return str(image)


def kit_architecture(cluster: Cluster, image: str) -> str:
    """Return the processor that `init` recorded for this image, or nothing for any other."""
    with ignoring(403):
        record = dig(cluster.get("v1", "ConfigMap", *INIT_RECORD), "data") or {}
        if record.get("kitImage") == image:
            return str(record.get("kitArchitecture", ""))
    return ""


def prepare(cluster: Cluster, settings: PodSettings) -> PodSettings:
    """Make what is missing, and fill in the image and its processor.

    What is forbidden is skipped. An administrator may have done it, or else the pod's start fails.
    """
    namespace, image = settings.namespace, settings.image or kit_image(cluster)
    with ignoring(403):
        cluster.ensure_namespace(namespace, MANAGED_BY_DUNNAGE, manager="dunnage")
    objects = runner_rbac(namespace)
    with ignoring(403):
        if state := load_state(cluster):
            objects.append(registry_secret(state, namespace))
    for each in objects:
        with ignoring(403):
            cluster.apply(each, force=True, manager="dunnage")
    settings = on_architecture(settings, kit_architecture(cluster, image))
    return settings.model_copy(update={"image": image})
