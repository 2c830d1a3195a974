"""Where init's pods and dunnage's own may run, as which user, and whether nodes can pull."""

import json
from types import SimpleNamespace

import pytest

from dunnage.cluster.client import new_object
from dunnage.cluster.pods import PodOrder, prepare
from dunnage.cluster.pods.namespace import INIT_RECORD, KIT_ARCHITECTURE
from dunnage.cluster.pods.spec import pod_manifest
from dunnage.cluster.zarf.state import RegistryInfo
from dunnage.cluster_init import controller
from dunnage.cluster_init.gitea import gitea_objects
from dunnage.cluster_init.registry.manifests import RegistryManifests
from dunnage.cluster_init.registry.node_ports import require_loopback
from dunnage.cluster_init.storage import storage_for
from dunnage.definition.pods import PodSettings
from dunnage.errors import DunnageError
from dunnage.webhook import workload

ARCH = "kubernetes.io/arch"
RECORD = new_object("v1", "ConfigMap", *INIT_RECORD)
RECORD["data"] = {"kitImage": "kit@1", "kitArchitecture": "arm64"}


def cluster_with(*objects, kinds=()):
    def listed(_, kind, namespace="", selector=""):
        def labels(obj):
            return {"", *map("=".join, obj["metadata"].get("labels", {}).items())}

        return [each for each in objects if each["kind"] == kind and selector in labels(each)]

    def get(_, kind, name, namespace=""):
        return next((each for each in listed(_, kind) if each["metadata"]["name"] == name), None)

    return SimpleNamespace(
        get=get,
        list=listed,
        resource=lambda _, kind: kind if kind in kinds else None,
        ensure_namespace=lambda *_, **__: None,
        apply=lambda *_, **__: None,
        target=SimpleNamespace(pod_namespace="", identity="it"),
    )


def spec_of(workload):
    return workload["spec"]["template"]["spec"]


def test_a_runners_pod_selects_the_kit_images_processor():
    def selected(**settings):
        prepared = prepare(cluster_with(RECORD), PodSettings.model_validate(settings))
        pod = pod_manifest(PodOrder(package="a", purpose="plan"), prepared)
        return pod["spec"]["nodeSelector"].get(ARCH)

    assert selected() == selected(nodeSelector={"pool": "a"}) == "arm64"
    assert selected(nodeSelector={ARCH: "amd64"}) == "amd64"
    assert selected(image="own") is None


def test_the_controller_selects_it_too_but_is_not_restarted_for_that(monkeypatch):
    monkeypatch.setattr(controller, "check_served", lambda _: None)

    def selected(*objects):
        pod = spec_of(controller.controller_objects(cluster_with(RECORD, *objects), "kit@1")[-1])
        env = {each["name"]: each["value"] for each in pod["containers"][0]["env"]}
        return pod["nodeSelector"].get(ARCH), env.get(KIT_ARCHITECTURE)

    assert selected() == selected(controller.install.deployment("kit@0")) == ("arm64", "arm64")
    assert selected(controller.install.deployment("kit@1")) == (None, None)


@pytest.mark.parametrize("openshift", [False, True])
def test_on_openshift_no_pod_names_its_user(openshift):
    classes = new_object("storage.k8s.io/v1", "StorageClass", "fast")
    cluster = cluster_with(classes, kinds=["SecurityContextConstraints"] * openshift)
    storage = storage_for(cluster, "it", size="1Gi", storage_class="fast")
    logins = RegistryInfo.model_validate({"pushUsername": "a", "pullUsername": "b"})
    registry = RegistryManifests(logins, storage, "amd64", "image", "/registry")
    gitea = gitea_objects("image", storage)[-1]
    ids = {"runAsUser", "runAsGroup", "fsGroup"}
    for each in (registry.server(), registry.keeper(), gitea):
        assert ids & spec_of(each)["securityContext"].keys() == (set() if openshift else ids)
        assert spec_of(each)["securityContext"]["runAsNonRoot"]
    assert ("RUN_USER" in json.dumps(gitea)) != openshift
    for each in (workload.deployment("kit"), controller.install.deployment("kit")):
        assert not ids & spec_of(each)["securityContext"].keys()


def configured(**settings):
    text = json.dumps({"kind": "KubeProxyConfiguration", **settings})
    data = {"config.conf": text, "kubeconfig.conf": "kind: Config", "note": "["}
    return new_object("v1", "ConfigMap", "kube-proxy", "kube-system", data=data)


def flagged(*flags):
    spec = {"containers": [{"command": ["kube-proxy"], "args": flags}]}
    return new_object("v1", "Pod", "it", "kube-system", {"component": "kube-proxy"}, spec=spec)


@pytest.mark.parametrize(
    ("kube_proxy", "reason"),
    [
        (configured(mode="ipvs"), "in ipvs mode"),
        (configured(mode="nftables"), "in nftables mode"),
        (configured(iptables={"localhostNodePorts": False}), "localhostNodePorts turned off"),
        (configured(nodePortAddresses=["10.0.0.0/8", "::/0"]), "only on 10.0.0.0/8"),
        (flagged("--proxy-mode=ipvs"), "in ipvs mode"),
        (flagged("--nodeport-addresses=primary"), "only on primary"),
        (configured(mode="", nodePortAddresses=None, iptables={"localhostNodePorts": None}), None),
        (configured(mode="nftables", nodePortAddresses=["primary", "localhost"]), None),
        (configured(nodePortAddresses=["127.0.0.0/8"]), None),
        (flagged("--config=/file", "--proxy-mode=ipvs"), None),
        (flagged("--proxy-mode=iptables"), None),
    ],
)
def test_init_names_the_way_where_node_ports_are_not_on_loopback(kube_proxy, reason):
    cluster = cluster_with(kube_proxy)
    with pytest.raises(DunnageError, match=r"IPv6(.|\n)*--registry-url"):
        require_loopback(cluster, "[::1]:31999")
    if reason is None:
        require_loopback(cluster, "127.0.0.1:31999")
        return
    with pytest.raises(DunnageError, match=rf"{reason}(.|\n)*--registry-url"):
        require_loopback(cluster, "127.0.0.1:31999")
