"""Detecting the distribution, IP family and storage class for a new `zarf-state`."""

from __future__ import annotations

from dunnage.cluster.client import Cluster

_BY_PROVIDER = {
    "k3s://k3d-": "k3d",
    "kind://": "kind",
    "aws:///": "eks",
    "gce://": "gke",
    "azure:///subscriptions": "aks",
}
_BY_LABEL = {
    ("node.kubernetes.io/instance-type", "k3s"): "k3s",
    ("microk8s.io/cluster", "true"): "microk8s",
}
_BY_IMAGE = {
    "rancher/rancher-agent:v2": "rke2",
    "projects.registry.vmware.com/tkg/tanzu_core/": "tkg",
}


def distro(cluster: Cluster) -> str:
    """Detect the distribution exactly as Zarf does, since packages select components by it."""
    node = next(iter(cluster.list("v1", "Node")), {})
    provider, metadata = node.get("spec", {}).get("providerID", ""), node.get("metadata", {})
    images = [n for each in node.get("status", {}).get("images", ()) for n in each["names"] or ()]
    signs = [
        *(name for start, name in _BY_PROVIDER.items() if provider.startswith(start)),
        *(name for label, name in _BY_LABEL.items() if label in metadata.get("labels", {}).items()),
        *["dockerdesktop"] * (metadata.get("name") == "docker-desktop"),
        *(name for start, name in _BY_IMAGE.items() if any(n.startswith(start) for n in images)),
        *["eksanywhere"] * bool(cluster.get("v1", "Namespace", "eksa-system")),
    ]
    return signs[0] if signs else "unknown"


def ip_family(cluster: Cluster) -> str:
    """Detect the IP families, by a dry run of a Service that asks for both."""
    probe = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"generateName": "dunnage-probe-", "namespace": "default"},
        "spec": {"ipFamilyPolicy": "PreferDualStack", "ports": [{"port": 443}]},
    }
    families = cluster.write(probe, new=True, dry_run=True)["spec"]["ipFamilies"]
    return "dual" if len(families) > 1 else str(families[0]).lower()


def default_storage_class(cluster: Cluster) -> str:
    mark = ("storageclass.kubernetes.io/is-default-class", "true")
    classes = (each["metadata"] for each in cluster.list("storage.k8s.io/v1", "StorageClass"))
    defaults = [each for each in classes if mark in each.get("annotations", {}).items()]
    return max(defaults, key=lambda each: each["creationTimestamp"])["name"] if defaults else ""
