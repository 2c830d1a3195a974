"""The registry that `init` installs, on a real node that can pull nothing."""

import json
from types import SimpleNamespace

import httpx
import pytest

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.kstatus import is_pod_ready
from dunnage.cluster.port_forward import forward, registry_address
from dunnage.cluster.zarf.state import ZarfState
from dunnage.cluster_init.images import push, read_archive
from dunnage.cluster_init.registry import wait
from dunnage.cluster_init.registry.install import InstallOptions, install_registry, registry_objects
from dunnage.cluster_init.registry.manifests import NAME, ROLE
from dunnage.errors import DunnageError
from dunnage.oci.tiny_programs import tiny_program
from dunnage.process.stop import Stop
from tests.bed.cli import wait_until
from tests.bed.cluster_objects import named
from tests.bed.images import layer_of
from tests.bed.init_images import image_archive, registry_image

pytestmark = pytest.mark.slow

ONLY_PAUSE = "testbed.local/only-pause:1"
KINDS = "deployments,daemonsets,pods,services,secrets,configmaps,pvc,pv"


def state_with(port=31999, password="pull ü:word"):
    registry = {"address": f"127.0.0.1:{port}", "port": port, "secret": "shared"}
    registry |= {"pushUsername": "zarf-push", "pushPassword": "long" * 30}
    registry |= {"pullUsername": "zarf-pull", "pullPassword": password}
    return ZarfState.model_validate({"registryInfo": registry})


class Site:
    def __init__(self, bare, folder):
        self.bare, self.folder, self.state = bare, folder, state_with()
        self.client = connect(locate([str(bare.kubeconfig)], None))
        self.content = ContentStore(folder / "content")
        self.image = read_archive(registry_image(), self.content)

    def archive_of(self, name, path, program, architecture=None):
        """An image of nothing but one tiny program."""
        layer = layer_of({path: tiny_program(program, host.architecture())})
        file = self.folder / "tiny.tar"
        file.write_bytes(image_archive(name, [layer], {"Cmd": [f"/{path}"]}, architecture))
        return file

    def install(self, image=None, client=None, **options):
        """Returns what it told the user."""
        events, options = [], InstallOptions(**options)
        given = (client or self.client, self.state, image or self.image, options, self.content)
        install_registry(*given, events.append, Stop())
        return "\n".join(each.text for each in events if each.type == "note")

    def run_pod(self, name, image, **spec):
        spec |= {"containers": [{"name": "main", "image": image}]}
        spec |= {"terminationGracePeriodSeconds": 0}
        wait_until(lambda: self.client.get("v1", "ServiceAccount", "default", "default"), "it may")
        self.client.apply(named("v1", "Pod", name, "default", spec=spec))
        self.bare.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")

    def ready(self, role):
        found = wait.Pods(self.client, 0, Stop()).of(role)
        return list(filter(is_pod_ready, found))

    def catalogue(self):
        """As the node sees it."""
        registry = self.state.registry

        def ask():
            try:
                login = (registry.pull_username, registry.pull_password)
                url = f"http://{registry.address}/v2/_catalog"
                return httpx.get(url, auth=login, timeout=3).json()["repositories"]
            except httpx.TransportError:
                return None

        return wait_until(ask, "the node port answers")

    def objects(self):
        items = json.loads(self.bare.kubectl("get", KINDS, "-n", "zarf", "-o", "json"))["items"]
        return {
            (each["kind"], each["metadata"]["name"]): (
                each["metadata"]["uid"],
                *map(each.get, ("spec", "data")),
            )
            for each in items
        }

    def seed_objects(self):
        return self.bare.kubectl("get", KINDS, "-n", "zarf", "-l", f"{ROLE}=seed", "-o", "name")


@pytest.fixture
def site(bare, tmp_path):
    with bare.inside():
        found = Site(bare, tmp_path)
        zarf = named("v1", "Namespace", "zarf")
        zarf["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
        found.client.apply(zarf, manager="test")
        yield found
        found.client.apply(named("v1", "Namespace", "zarf"), manager="test")
        for name in ("lender", "app"):
            found.client.delete("v1", "Pod", name, "default")


def check_only_the_push_login_writes(site, image):
    client, registry = site.client, site.state.registry
    pull = (registry.pull_username, registry.pull_password)
    pusher = (registry.push_username, registry.push_password)
    manifest = site.content.path(image.top.hex).read_bytes()

    def answers(address, login):
        """To a read, an upload, a tag and a deletion."""
        url, kind = f"http://{address}/v2/app", {"Content-Type": image.top.media_type}
        with httpx.Client(auth=login, headers=kind | {"Accept": image.top.media_type}) as http:
            return [
                http.get(f"{url}/manifests/{image.top.digest}").status_code,
                http.post(f"{url}/blobs/uploads/").status_code,
                http.put(f"{url}/manifests/other", content=manifest).status_code,
                http.delete(f"{url}/manifests/{image.top.digest}").status_code,
            ]

    for address in (registry.address, site.state.on(client).addresses_for_pods()[0]):
        assert answers(address, pull) == [200, 405, 405, 405]
    in_pod = SimpleNamespace(get=client.get, target=SimpleNamespace(pod_namespace="default"))
    with registry_address(in_pod, site.state) as address:
        name, _, port = address.partition(":")
    service = client.get("v1", "Service", *name.split(".")[:2])
    pod = site.ready("server")[0]["metadata"]["name"]
    with forward(client, "zarf", pod=pod, port=5000) as local:  # as Zarf does
        for address in (f"127.0.0.1:{local}", f"{service['spec']['clusterIP']}:{port}"):
            assert answers(address, pull) == [401] * 4
            assert answers(address, pusher) == [200, 202, 201, 202]
            push(image, client, site.state, site.content, lambda _: None, Stop())


def test_it_is_installed_kept_upgraded_and_repaired(site):
    bare, client = site.bare, site.client
    lent = site.archive_of(ONLY_PAUSE, "pause", "idle")
    bare.on_node("ctr", "--namespace=k8s.io", "images", "import", lent)
    site.run_pod("lender", ONLY_PAUSE)
    assert f"seed registry in {ONLY_PAUSE}" in site.install()
    assert site.seed_objects() == ""
    assert httpx.get("http://127.0.0.1:31999/v2/").status_code == 401

    app = read_archive(site.archive_of("example.org/app:1", "app", "idle"), site.content)
    reference = push(app, client, site.state, site.content, lambda _: None, Stop())
    client.apply(site.state.pull_secrets("default")[0])
    site.run_pod("app", reference, imagePullSecrets=[{"name": "private-registry"}])

    check_only_the_push_login_writes(site, app)

    wait_until(lambda: site.ready("keeper"), "the keeper runs")
    before = site.objects()
    planned = registry_objects(client, site.state, site.image, InstallOptions(), site.content)
    assert {(o["kind"], o["metadata"]["name"]) for o in planned} == {
        key for key in before if key[0] != "Pod" and key[1] != "kube-root-ca.crt"
    }
    left = named("v1", "ConfigMap", "dunnage-seed", "zarf")
    client.apply(left | {"metadata": left["metadata"] | {"labels": {ROLE: "seed"}}})
    assert site.install() == ""
    assert site.objects() == before

    bare.kubectl("delete", "pods", "-n", "zarf", "-l", f"{ROLE}=server")
    wait_until(lambda: site.ready("server"), "the registry is back")
    assert site.catalogue() == ["app", "library/registry"]

    site.state = state_with(password="another")
    newer = read_archive(registry_image("2.1"), site.content)
    assert site.install(newer) == "upgrading the registry to docker.io/library/registry:2.1"
    broken = site.archive_of("example.org/broken:1", "bin/registry", "receive")
    with pytest.raises(DunnageError, match=r"(?s)pod cannot start.*exit code 1"):
        site.install(read_archive(broken, site.content))
    (server,) = site.ready("server")
    assert server["spec"]["containers"][0]["image"].endswith(newer.top.digest)

    # It stops first, or a pod that is just starting would fetch the image again.
    bare.kubectl("scale", "-n", "zarf", f"deployment/{NAME}", "--replicas=0")
    bare.kubectl("delete", "pods", "-n", "zarf", "-l", f"{ROLE}=server")
    bare.forget_images()
    bare.kubectl("delete", "pods", "-n", "zarf", "--all")
    assert "lacks its image" in site.install(newer)
    assert site.catalogue() == ["app", "broken", "library/registry"]
    assert site.seed_objects() == ""


def test_each_obstacle_is_named_and_a_storage_class_is_used(site, monkeypatch):
    client = site.client

    def fails(complaint, *given, **options):
        with pytest.raises(DunnageError, match=f"(?s){complaint}"):
            site.install(*given, **options)

    ports = {"type": "NodePort", "ports": [{"port": 5000, "nodePort": 31999}]}
    client.apply(named("v1", "Service", NAME, "zarf", spec=ports))
    before = site.objects()
    assert "leaves it as it is" in site.install()
    assert site.objects() == before
    client.delete("v1", "Service", NAME, "zarf")

    client.apply(named("v1", "Service", "other", "zarf", spec=ports))
    fails("node port 31999.*zarf/other has it")
    site.state = state_with(port=30500)
    foreign = site.archive_of("example.org/registry:1", "bin/registry", "idle", "s390x")
    fails("linux/s390x.*testbed: it is linux/", read_archive(foreign, site.content))
    fails("no StorageClass 'slow'", storage_class="slow")

    manual = named("storage.k8s.io/v1", "StorageClass", "manual")
    manual["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    client.apply(manual | {"provisioner": "kubernetes.io/no-provisioner"})
    fails("may not use pods/exec", None, without_exec(site))

    quota = named("v1", "ResourceQuota", "none", "zarf", spec={"hard": {"pods": "0"}})
    client.apply(quota)
    try:
        wait_until(lambda: client.get("v1", "ResourceQuota", "none", "zarf")["status"], "it counts")
        fails("refuses the seed registry's pod.*exceeded quota")
    finally:
        client.delete("v1", "ResourceQuota", "none", "zarf")

    with monkeypatch.context() as patch:
        patch.setattr(wait, "UNSCHEDULED_SECONDS", 0)
        fails(f"claim zarf/{NAME} gets no volume.*StorageClass 'manual'")
    wait_until(lambda: not site.seed_objects(), "the seed is gone")

    folder = site.folder / "volume"
    folder.mkdir()
    folder.chmod(0o777)
    volume = {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"]}
    volume |= {"storageClassName": "manual", "hostPath": {"path": str(folder)}}
    client.apply(named("v1", "PersistentVolume", "by-hand", spec=volume))
    client.patch("v1", "PersistentVolumeClaim", NAME, "zarf", {"metadata": {"labels": {"a": "b"}}})
    site.install()
    assert site.catalogue() == ["library/registry"]
    assert (folder / "docker/registry/v2/repositories/library/registry").stat().st_uid == 1000


def without_exec(site):
    """A client that may do all the rest."""
    resources = ["nodes", "pods", "pods/portforward", "services", "secrets", "configmaps"]
    resources += ["persistentvolumes", "persistentvolumeclaims", "storageclasses", "deployments"]
    rbac, name = "rbac.authorization.k8s.io", "without-exec"
    rules = [{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}]
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": name}
    site.bare.apply(
        named("v1", "ServiceAccount", name, "default"),
        named(f"{rbac}/v1", "ClusterRole", name, rules=rules),
        named(f"{rbac}/v1", "ClusterRoleBinding", name, subjects=subjects, roleRef=role),
    )
    config = json.loads(site.bare.kubectl("config", "view", "--raw", "--output=json"))
    config["users"][0]["user"] = {"token": site.bare.kubectl("create", "token", name).strip()}
    (site.folder / "kubeconfig").write_text(json.dumps(config))
    return connect(locate([str(site.folder / "kubeconfig")], None))
