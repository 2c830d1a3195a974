"""Volumes for the servers that `init` installs: from a StorageClass, or a directory on one node."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dunnage.cluster.client import Cluster, Object, new_object
from dunnage.cluster.kstatus import condition
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.objects import dig
from dunnage.cluster.system_workloads import pod_security
from dunnage.cluster.wait import live
from dunnage.cluster.zarf.state import NAMESPACE
from dunnage.cluster_init.zarf_state import default_storage_class
from dunnage.errors import DunnageError, suggest
from dunnage.process.retry import poll
from dunnage.process.stop import Stop

NODE_FOLDER = "/var/lib/dunnage"
HOSTNAME = "kubernetes.io/hostname"
_NODE = "dunnage.dev/node"
_BINDING_SECONDS = 5
_USER = 1000


@dataclass(frozen=True)
class Storage:
    """A volume for one pod at a time, which uses its `pod_security` and the `Recreate` strategy."""

    name: str
    objects: list[Object]
    """What `apply` makes, before the pod."""
    node: str = ""
    """The host name of the node that holds the data, when no StorageClass does."""
    any_user: bool = False
    """The cluster gives each pod a user and a group of its own choice, as OpenShift does."""

    @property
    def pod_security(self) -> Object:
        """The `securityContext` with which a pod can write to the volume."""
        ids = () if self.any_user else ("runAsUser", "runAsGroup", "fsGroup")
        own = dict.fromkeys(ids, _USER)
        return pod_security() | own | {"fsGroupChangePolicy": "OnRootMismatch"}

    @property
    def volumes(self) -> list[Object]:
        claims = {"data": self.name} | ({"folder": f"{self.name}-folder"} if self.node else {})
        return [{"name": k, "persistentVolumeClaim": {"claimName": v}} for k, v in claims.items()]

    def mounts(self, path: str) -> list[Object]:
        folder = {"name": "folder", "mountPath": "/.folder", "readOnly": True}
        return [{"name": "data", "mountPath": path}, *([folder] if self.node else [])]

    def apply(self, cluster: Cluster, stop: Stop) -> None:
        for obj in self.objects:
            kept = cluster.apply(obj, force=True, manager="dunnage")
            if obj["kind"] == "PersistentVolume" and kept["status"].get("phase") == "Released":
                # Its claim went, perhaps with the namespace. The new one takes the data over.
                freed = {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}}
                cluster.patch("v1", "PersistentVolume", obj["metadata"]["name"], "", freed)
        for obj in self.objects:
            if self.node and obj["kind"] == "PersistentVolumeClaim":
                _hasten_binding(cluster, obj, stop)


def _hasten_binding(cluster: Cluster, claim: Object, stop: Stop) -> None:
    """Touch a claim until it binds. After a lost race, Kubernetes would wait 15 s to retry."""
    for number, _ in enumerate(poll(_BINDING_SECONDS, stop)):
        if dig(live(cluster, claim), "status", "phase") == "Bound":
            return
        if number:
            touch = {"metadata": {"annotations": {"dunnage.dev/binding-try": str(number)}}}
            cluster.patch("v1", claim["kind"], claim["metadata"]["name"], NAMESPACE, touch)


def usable_nodes(cluster: Cluster, architecture: str = "") -> list[Object]:
    """Return the nodes that take a pod with no tolerations, or raise if there is none."""
    nodes = sorted(cluster.list("v1", "Node"), key=lambda node: node["metadata"]["name"])
    objections = {node["metadata"]["name"]: _why_unusable(node, architecture) for node in nodes}
    if usable := [node for node in nodes if not objections[node["metadata"]["name"]]]:
        return usable
    raise DunnageError(
        f"no node can run an image for linux/{architecture}"
        if architecture
        else "no node can run a pod",
        detail="\n".join(f"{name}: {why}" for name, why in objections.items())
        or "The cluster has no nodes.",
        remedy="Add or free such a node, or use images of the nodes' architecture.",
    )


def _why_unusable(node: Object, architecture: str) -> str:
    status, spec = node.get("status", {}), node.get("spec", {})
    system, built = map(status.get("nodeInfo", {}).get, ("operatingSystem", "architecture"))
    if system != "linux" or architecture not in ("", built):
        return f"it is {system}/{built}"
    if not condition(status, "Ready", "True"):
        return "it is not ready"
    if spec.get("unschedulable"):
        return "it is cordoned"
    taints = [t["key"] for t in spec.get("taints", ()) if t["effect"] != "PreferNoSchedule"]
    return f"it has the taint {taints[0]}" if taints else ""


def storage_for(
    cluster: Cluster, name: str, *, size: str, storage_class: str = "", architecture: str = ""
) -> Storage:
    """Choose a server's storage, changing nothing. An existing claim keeps class and size."""
    openshift = cluster.resource("security.openshift.io/v1", "SecurityContextConstraints")
    volume = _choose_volume(cluster, name, size, storage_class, architecture)
    return replace(volume, any_user=openshift is not None)


def _choose_volume(
    cluster: Cluster, name: str, size: str, storage_class: str, architecture: str
) -> Storage:
    if claim := cluster.get("v1", "PersistentVolumeClaim", name, NAMESPACE):
        size = claim["spec"]["resources"]["requests"]["storage"]
        if kept_class := claim["spec"].get("storageClassName", ""):
            return Storage(name, [_claim(name, size, storageClassName=kept_class)])
    volume = cluster.get("v1", "PersistentVolume", f"dunnage-{name}")
    node = volume["metadata"].get("annotations", {}).get(_NODE, "") if volume else ""
    if not claim and (chosen := _choose_class(cluster, storage_class, or_default=not node)):
        return Storage(name, [_claim(name, size, storageClassName=chosen)])
    if claim and not node and claim["spec"].get("volumeName") != f"dunnage-{name}":
        return Storage(name, [])  # an administrator made it beforehand
    node = node or usable_nodes(cluster, architecture)[0]["metadata"]["labels"][HOSTNAME]
    return _on_node(name, size, node)


def _choose_class(cluster: Cluster, wanted: str, *, or_default: bool) -> str:
    classes = [each["metadata"] for each in cluster.list("storage.k8s.io/v1", "StorageClass")]
    if wanted and wanted not in (names := [each["name"] for each in classes]):
        raise DunnageError(
            f"the cluster has no StorageClass '{wanted}'",
            remedy=suggest(wanted, names, noun="storage classes"),
        )
    return wanted or (default_storage_class(cluster) if or_default else "")


def _on_node(name: str, size: str, node: str) -> Storage:
    """Build two volumes of one directory, so that nothing has to run as root.

    The kubelet makes a missing directory only for `hostPath`, and gives one to the pod's group only
    for `local`.
    """
    path = f"{NODE_FOLDER}/{name}"
    sources = {
        f"{name}-folder": {"hostPath": {"path": path, "type": "DirectoryOrCreate"}},
        name: {"local": {"path": path}},
    }
    here = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}
    objects = []
    for claim, source in sources.items():
        spec = {
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Retain",
            "claimRef": {"namespace": NAMESPACE, "name": claim},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        }
        volume = new_object("v1", "PersistentVolume", f"dunnage-{claim}", "", MANAGED_BY_DUNNAGE)
        volume["metadata"]["annotations"] = {_NODE: node}
        objects.append(volume | {"spec": spec | source})
        objects.append(_claim(claim, size, storageClassName="", volumeName=f"dunnage-{claim}"))
    return Storage(name, objects, node)


def _claim(name: str, size: str, **source: str) -> Object:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    claim = new_object("v1", "PersistentVolumeClaim", name, NAMESPACE, MANAGED_BY_DUNNAGE)
    return claim | {"spec": spec | source}
