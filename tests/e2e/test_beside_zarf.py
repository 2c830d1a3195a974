"""The cluster is the truth for a plain Zarf package, whichever tool or store deployed it."""

import base64
import json
from dataclasses import replace

import pytest

from tests.bed.cli import package, write
from tests.bed.cluster_objects import deployment, named
from tests.bed.zarf import ZARF

pytestmark = pytest.mark.slow


class Site:
    """A package with the components `app`, `extra` and `script`, in a namespace of its own."""

    def __init__(self, cluster, cli):
        self.cluster, self.cli, self.name = cluster, cli, cluster.namespace()

    def build(self, version, *more):
        """`more` names further manifests of `app`."""

        def component(name, *manifests):
            note = f'echo "{name} {version}" >> removed'
            entries = [{"name": n, "namespace": self.name, "files": [n]} for n in manifests]
            actions = {"onRemove": {"before": [{"cmd": note}]}}
            return {"name": name, "default": True, "manifests": entries, "actions": actions}

        parts = (component("app", "old", *more), component("extra", "side"), component("script"))
        data = {"version": version, "given": "###ZARF_VAR_GIVEN###"}
        files = {n: named("v1", "ConfigMap", n, data=data) for n in ("old", "side", *more)}
        variables = [{"name": "GIVEN", "default": "nothing"}]
        definition = package(*parts, name=self.name, version=version, variables=variables)
        folder = write(self.cli.cwd / version, files | {"zarf.yaml": definition})
        return self.cli.json("create", folder, "--skip-sbom")["path"]

    def secret(self):
        flags = ("--namespace=zarf", "--ignore-not-found", "--output=jsonpath={.data.data}")
        text = self.cluster.kubectl("get", "secret", f"zarf-package-{self.name}", *flags)
        return json.loads(base64.b64decode(text)) if text else None

    def objects(self):
        flags = (f"--selector=zarf.dev/package={self.name}", "--output=json")
        found = json.loads(self.cluster.kubectl("get", "cm", "-n", self.name, *flags))["items"]
        return {each["metadata"]["name"]: each["data"]["version"] for each in found}

    def listed(self):
        found = self.cli.json("package", "list")["packages"]
        return [(p["version"], p["components"]) for p in found if p["package"] == self.name]

    def take_removed(self):
        lines = (self.cli.cwd / "removed").read_text().splitlines()
        (self.cli.cwd / "removed").unlink()
        return lines

    def stored(self):
        return {each: each.read_bytes() for each in (self.cli.cwd / "store").rglob("*.json")}


@pytest.fixture
def site(cluster, tmp_path, shared_cache):
    cli = cluster.cli(tmp_path, DUNNAGE_CACHE=shared_cache, DUNNAGE_STORE=tmp_path / "store")
    yield (site := Site(cluster, cli))
    cluster.kubectl("delete", "namespace", site.name, "--ignore-not-found", "--wait=false")
    secret = f"zarf-package-{site.name}"
    cluster.kubectl("delete", "secret", secret, "--namespace=zarf", "--ignore-not-found")


@pytest.fixture(params=["another store", pytest.param("zarf", marks=pytest.mark.zarf)])
def other(request, site, cluster):
    """Whoever else works on the cluster."""
    if request.param != "zarf":
        return site.cli.with_env(DUNNAGE_STORE=None, DUNNAGE_HOME=site.cli.cwd / "elsewhere")
    idle = deployment("idle", site.name, cluster.image, "sleep 9999")  # Zarf waits for any pod
    cluster.apply(named("v1", "Namespace", site.name), idle)
    return replace(site.cli, command=(ZARF,))


def test_every_verb_follows_what_the_other_has_done(site, other):
    cli, name, flags = site.cli, site.name, ("--connected", "--confirm")
    first, second = site.build("1"), site.build("2", "new")
    cli("package", "deploy", first, *flags)
    digest = site.secret()["digest"]
    assert digest == other("package", "inspect", "digest", first).out.strip()

    other("package", "deploy", second, "--components=-extra", *flags)
    stored = site.stored()
    assert site.listed() == [("2", ["app", "extra", "script"])]
    nodes = cli.json("status", name)["nodes"]
    versions = {each["node"]: each["package"]["version"] for each in nodes if each["release"]}
    assert versions == {
        "app/manifest:old": "2",
        "app/manifest:new": "2",
        "extra/manifest:side": "1",
    }
    revisions = cli.json("history", name)["revisions"]
    assert [(each["who"] == "zarf", each["restorable"]) for each in revisions] == [
        (False, True),
        (True, False),
    ]
    assert not cli.json("plan", second, "--connected", "--components=-extra")["hasChanges"]
    assert site.stored() == stored
    site.cluster.kubectl("delete", "configmap", "new", "--namespace", name)
    assert "ConfigMap" in cli("drift", name, code=2).text
    cli("drift", name, "--fix", "--confirm")
    assert site.objects() == {"old": "2", "new": "2", "side": "1"}

    cli("rollback", name, "--prune", "--confirm")
    assert site.objects() == {"old": "1", "side": "1"}
    assert (site.secret()["data"]["metadata"]["version"], site.secret()["digest"]) == ("1", digest)

    other("package", "remove", name, "--components=extra", "--confirm")
    assert site.take_removed() == ["extra 1"]
    assert site.listed() == [("1", ["app", "script"])]
    assert cli.json("status", name)["deployedBy"] == "dunnage"

    other("package", "deploy", second, "--components=-extra", *flags)
    cli("package", "remove", name, "--confirm")
    assert site.take_removed() == ["script 2", "app 2"]
    assert (site.objects(), site.secret(), site.stored()) == ({}, None, {})


def test_what_the_other_removed_is_gone_and_can_be_deployed_again(site, other):
    cli, name = site.cli, site.name
    deploy = ("package", "deploy", site.build("1"), "--components=-extra", "--connected", "-c")
    cli(*deploy)
    other("package", "remove", name, "--confirm")
    assert site.take_removed() == ["script 1", "app 1"]
    assert site.listed() == []
    for verb in ("status", "drift", "rollback"):
        assert f"nothing named {name} is deployed" in cli(verb, name, code=1).err
    cli(*deploy)
    assert site.objects() == {"old": "1"}

    # The same build with another variable is no drift, and a fix must not undo it.
    other(*deploy, "--set=GIVEN=more")
    cli("drift", name)
    other("package", "remove", name, "--confirm")
    site.take_removed()
    cli("package", "remove", name, "--confirm", code=1)
    assert not (cli.cwd / "removed").exists()
    assert not [each for each in site.stored() if each.name == "record.json"]


def test_another_cluster_gets_its_own_records_and_none_is_lost(site):
    cli, name, cluster = site.cli, site.name, site.cluster
    deploy = ("package", "deploy", site.build("1"), "--components=-extra", "--connected", "-c")
    cli(*deploy)
    cluster.kubectl("delete", "secret", f"zarf-package-{name}", "--namespace=zarf")
    assert site.listed() == [("1", ["app", "script"])]  # its release is still there

    down = cli.cwd / "down"
    down.write_text(cluster.kubeconfig.read_text().replace(":6443", ":1"))
    stored = site.stored()
    assert "may be out of date" in cli("status", name, "--kubeconfig", down).text
    cli.with_env(KUBECONFIG=down)("package", "remove", name, "--confirm", code=1)
    assert (site.stored(), site.objects()) == (stored, {"old": "1"})

    uid = cluster.kubectl("get", "namespace", "kube-system", "-ojsonpath={.metadata.uid}").strip()
    for path, data in stored.items():  # as if those were the records of another cluster
        path.write_bytes(data.replace(uid.encode(), b"an-earlier-one"))
    stored = site.stored()
    assert site.listed() == []
    assert "another cluster" in cli("package", "remove", name, "--confirm", code=1).err
    assert "stays as it is there" in cli(*deploy).err
    assert site.secret()["name"] == name
    assert site.listed() == [("1", ["app", "script"])]
    cli("drift", name)
    cli("remove", name, "--confirm")
    assert (site.objects(), site.stored()) == ({}, stored)
    cli("remove", name, "--cluster-gone", "--confirm")
    assert site.stored() == {}


def test_the_secret_shows_each_component_as_it_is_deployed(site):
    read = f"kubectl get secret zarf-package-{site.name} -n zarf -o jsonpath={{.data.data}} > seen"
    manifest = {"name": "map", "namespace": site.name, "files": ["map"]}
    components = (
        {"name": "first", "required": True, "manifests": [manifest]},
        {"name": "second", "required": True, "actions": {"onDeploy": {"after": [{"cmd": read}]}}},
        {"name": "third", "required": True, "actions": {"onDeploy": {"after": [{"cmd": "false"}]}}},
    )
    files = {"map": named("v1", "ConfigMap", "map")}
    write(site.cli.cwd, files | {"zarf.yaml": package(*components, name=site.name)})
    site.cli("deploy", ".", "--connected", "--confirm", code=1)

    def statuses(record):
        return record["generation"], [each["status"] for each in record["deployedComponents"]]

    seen = json.loads(base64.b64decode((site.cli.cwd / "seen").read_text()))
    assert statuses(seen) == (1, ["Succeeded", "Deploying"])
    assert statuses(site.secret()) == (1, ["Succeeded", "Succeeded", "Failed"])


def test_what_kubectl_applied_is_adopted_and_then_upgraded(site):
    def web(image):
        return deployment("web", site.name, f"example.test/{image}", "true", replicas=0)

    site.cluster.apply(named("v1", "Namespace", site.name))
    site.cluster.kubectl("apply", "--filename=-", stdin=json.dumps(web("web:1")))
    manifest = {"name": "web", "namespace": site.name, "files": ["web"]}
    component = {"name": "app", "required": True, "manifests": [manifest]}
    for image, flags in (("web:1", ["--take-ownership"]), ("web:2", [])):
        write(site.cli.cwd, {"web": web(image), "zarf.yaml": package(component, name=site.name)})
        site.cli("package", "deploy", ".", "--confirm", *flags)
        found = site.cluster.kubectl("get", "deployment/web", "-n", site.name, "--output=yaml")
        assert f"image: {site.cluster.registry}/{image}-zarf-" in found
