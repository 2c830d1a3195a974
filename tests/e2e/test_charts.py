"""Charts and manifests on a real cluster."""

import base64
import json
import signal

import pytest

from dunnage import disk
from tests.bed.cli import CHECKOUT, package, wait_until, write
from tests.kinds.helm.charts import chart, config_map, deployment, job

pytestmark = pytest.mark.slow
ZARF = CHECKOUT / "tests" / "fixtures" / "zarf"


class Site:
    """A package in `src/`, and a namespace of its own to deploy it to."""

    def __init__(self, cluster, folder, cache):
        self.cluster, self.folder, self.name = cluster, folder, cluster.namespace()
        self.cli = cluster.cli(folder, DUNNAGE_CACHE=cache)

    def define(self, files, *components, **keys):
        disk.remove_tree(self.folder / "src")
        required = ({"name": "app", "required": True} | each for each in components)
        write(
            self.folder / "src", {"zarf.yaml": package(*required, name=self.name, **keys), **files}
        )

    def chart(self, **keys):
        return {"name": "shop", "namespace": self.name, "localPath": "chart"} | keys

    def deploy(self, *flags, code=0):
        return self.cli("deploy", "src", "--confirm", "--connected", *flags, code=code)

    def changes(self, *flags):
        """Deploy, and return what the plan held."""
        nodes = self.deploy("--json", *flags).json["plan"]["nodes"]
        return by_address(self.name, nodes)

    def kubectl(self, *arguments):
        return self.cluster.kubectl("-n", self.name, *arguments)

    def get(self, *what):
        text = self.kubectl("get", *what, "-ojson", "--show-managed-fields", "--ignore-not-found")
        return json.loads(text) if text else None

    def revisions(self):
        labels = (s["metadata"]["labels"] for s in self.get("secret", "-lowner=helm")["items"])
        return [(each["name"], int(each["version"]), each["status"]) for each in labels]


def by_address(namespace, nodes):
    changes = (change for node in nodes for change in node["changes"])
    return {each["address"].replace(f"/{namespace}/", "/"): each for each in changes}


def actions(changes):
    return {address: change["action"] for address, change in changes.items()}


def managers(obj):
    return {each["manager"] for each in obj["metadata"]["managedFields"]}


@pytest.fixture
def site(cluster, tmp_path, shared_cache):
    site = Site(cluster, tmp_path, shared_cache)
    yield site
    cluster.kubectl("delete", "namespace", site.name, "--ignore-not-found", "--wait=false")


def test_an_archive_of_zarfs_gives_zarfs_releases_and_objects(site):
    archive = ZARF / "zarf-package-sampler-amd64-1.0.0.tar.zst"
    flags = ("--confirm", "--components=cluster-things", "--namespace", site.name)
    site.cli("package", "deploy", archive, "--connected", "--set", "GREETING=good day", *flags)

    record = json.loads((ZARF / "sampler-record.json").read_text())
    releases = [each["chartName"] for each in record["deployedComponents"][-1]["installedCharts"]]
    assert site.revisions() == [(name, 1, "deployed") for name in releases]
    assert site.get("cm/greeter")["data"] == {"word": "good day"}
    settings = site.get("cm/settings")
    assert settings["data"] == {"greeting": "good day", "braces": "{{ left alone }}"}
    assert settings["metadata"]["labels"] == {
        "app.kubernetes.io/managed-by": "Helm",
        "zarf.dev/package": "sampler",
        "zarf.dev/namespace-override": site.name,
    }
    assert managers(settings) == {"zarf"}
    labels = site.get("namespace", site.name)["metadata"]["labels"]
    assert (labels["app.kubernetes.io/managed-by"], labels["zarf.dev/agent"]) == ("zarf", "mutate")

    site.cli("remove", archive, "--confirm", "--namespace", site.name)
    assert site.get("cm/settings") is site.get("cm/greeter") is None


def test_a_chart_is_planned_left_alone_repaired_upgraded_and_removed(site, cluster):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    templates = {
        "web.yaml": deployment("web", cluster.image),
        "hook.yaml": job("migrate", cluster.image, "true", hook="pre-install,pre-upgrade"),
        "settings.yaml": config_map("settings", word="{{ .Values.word }}", old="x"),
        "extra.yaml": config_map("extra", kube="{{ .Capabilities.KubeVersion.Major | quote }}"),
        "login.yaml": """
            apiVersion: v1
            kind: Secret
            metadata: {name: login}
            stringData:
              pin: "###ZARF_VAR_PIN###"
              random: {{ randAlphaNum 20 | quote }}
            """,
        "scaler.yaml": {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web"},
            "spec": {"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 3},
        },
    }
    keys = {"variables": [{"name": "PIN", "default": "pin-one"}]}
    site.define(chart(templates, values={"word": "one"}), {"charts": [site.chart()]}, **keys)

    plan = site.cli("plan", "src", "--connected", "--json", code=None)
    planned = actions(by_address(site.name, plan.json["nodes"]))
    assert planned[f"Namespace/{site.name}"] == planned["Deployment/web"] == "create"
    assert planned["Job/migrate"] == "run"
    assert "pin-one" not in plan.text
    assert site.get("namespace", site.name) is None

    site.deploy()
    login = site.get("secret/login")["data"]
    site.kubectl("scale", "deploy/web", "--replicas=2")
    assert site.changes() == {}
    assert site.revisions() == [("shop", 1, "deployed")]

    site.kubectl("patch", "cm/settings", "-p", '{"data": {"word": "edited", "theirs": "kept"}}')
    site.kubectl("delete", "cm/extra")
    changes = site.changes()
    assert actions(changes) == {
        "ConfigMap/settings": "update",
        "ConfigMap/extra": "create",
        "Job/migrate": "run",
    }
    (word,) = changes["ConfigMap/settings"]["attributes"]
    assert (word["path"], word["before"], word["after"]) == ("data.word", "edited", "one")
    assert "kubectl-patch" in changes["ConfigMap/settings"]["reason"]
    assert site.get("cm/settings")["data"] == {"word": "one", "old": "x", "theirs": "kept"}
    assert site.get("secret/login")["data"] == login

    del templates["extra.yaml"]
    templates["settings.yaml"] = config_map("settings", word="{{ .Values.word }}")
    newer = chart(templates, version="1.1.0", values={"word": "two"})
    site.define(newer, {"charts": [site.chart()]}, **keys)
    changes = site.changes("--set", "PIN=pin-two")
    assert actions(changes) == {
        "ConfigMap/settings": "update",
        "Secret/login": "update",
        "ConfigMap/extra": "delete",
        "Job/migrate": "run",
    }
    assert {each["after"] for each in changes["Secret/login"]["attributes"]} == {"(sensitive)"}
    assert base64.b64decode(site.get("secret/login")["data"]["pin"]) == b"pin-two"
    assert site.get("cm/settings")["data"] == {"word": "two", "theirs": "kept"}
    assert managers(site.get("cm/settings")) == {"zarf", "kubectl-patch"}
    assert site.get("deploy/web")["spec"]["replicas"] == 2
    history = site.cli("history", site.name).out
    versions = [each.partition(": ")[2] for each in history.splitlines() if "chart shop of" in each]
    assert sorted(versions) == ["1.0.0 → 1.1.0", "none → 1.0.0"]

    site.cli("remove", site.name, "--confirm")
    assert not site.kubectl("get", "deploy,pod", "-lapp=web", "-oname")
    assert not site.kubectl("get", "secret", "-lowner=helm", "-oname")


def test_a_failing_chart_rolls_back_explains_itself_and_runs_on_failure(site, cluster):
    def define(script):
        probe = {"exec": {"command": ["test", "-e", "/ready"]}, "periodSeconds": 1}
        web = deployment("web", cluster.image, script, readinessProbe=probe)
        web["spec"]["strategy"] = {"rollingUpdate": {"maxUnavailable": 0}}
        on_failure = {"onDeploy": {"onFailure": [{"cmd": "touch failed"}]}}
        site.define(chart({"web.yaml": web}), {"charts": [site.chart()], "actions": on_failure})

    good = "touch /ready; sleep 86400"
    define(good)
    site.deploy()
    define("echo no database at $((5000 + 432)); exit 3")
    failed = site.deploy("--timeout=20s", code=1)

    assert "no database at 5432" in failed.err
    assert "BackOff" in failed.err
    assert "rolled back to revision 1" in failed.err
    assert (site.folder / "failed").exists()
    assert [status for *_, status in site.revisions()] == ["superseded", "failed", "deployed"]
    web = site.get("deploy/web")
    assert web["spec"]["template"]["spec"]["containers"][0]["command"][-1] == good
    assert "helm" not in managers(web)
    define(good)
    assert site.changes() == {}


def test_a_release_left_pending_is_recovered_and_a_renamed_one_is_uninstalled(site, cluster):
    files = chart({"a.yaml": config_map("fixed", a="b"), "b.yaml": config_map("{{.Release.Name}}")})
    hook = job("slow", cluster.image, "sleep 86400", hook="pre-install")
    site.define(files | {"chart/templates/hook.yaml": hook}, {"charts": [site.chart()]})
    running = site.cli.start("deploy", "src", "--confirm", "--connected")
    wait_until(lambda: running.poll() is not None or site.get("job/slow"), "the hook runs")
    (pending,) = site.get("secret", "-lowner=helm")["items"]
    running.send_signal(signal.SIGINT)
    assert "interrupted" in site.cli.finish(running, code=None).err
    # As it would stand had the machine lost power.
    patch = {"data": pending["data"], "metadata": {"labels": pending["metadata"]["labels"]}}
    site.kubectl("patch", "secret", pending["metadata"]["name"], "-p", json.dumps(patch))
    assert site.revisions() == [("shop", 1, "pending-install")]

    site.define(files, {"charts": [site.chart()]})
    site.deploy()
    assert site.revisions()[-1] == ("shop", 2, "deployed")

    site.define(files, {"charts": [site.chart(releaseName="store")]})
    assert actions(site.changes()) == {
        "ConfigMap/fixed": "update",
        "ConfigMap/store": "create",
        "ConfigMap/shop": "delete",
    }
    assert site.revisions() == [("store", 1, "deployed")]

    # The entry's name changes and its release does not, so pruning the old node must spare it.
    site.define(files, {"charts": [site.chart(name="store")]})
    site.deploy("--prune")
    assert site.revisions() == [("store", 1, "deployed")]


def test_a_chart_follows_what_it_looks_up_and_a_failed_hook_leaves_its_log(site, cluster):
    found = '{{ (lookup "v1" "ConfigMap" .Release.Namespace "source").data | toJson | quote }}'
    files = chart({"copy.yaml": config_map("copy", found=found)})
    site.define(files, {"charts": [site.chart()]})
    site.deploy()
    site.kubectl("create", "cm", "source", "--from-literal=a=b")
    assert actions(site.changes()) == {"ConfigMap/copy": "update"}
    assert site.get("cm/copy")["data"] == {"found": '{"a":"b"}'}

    script = "echo bad row $((40 + 2)); exit 1"
    hook = job(
        "migrate", cluster.image, script, hook="pre-upgrade", hook_delete_policy="hook-failed"
    )
    site.define(files | {"chart/templates/hook.yaml": hook}, {"charts": [site.chart()]})
    assert "bad row 42" in site.deploy(code=1).err

    assert site.cli.json("drift", code=1)["status"] == "unknown"


def test_values_keep_zarfs_order_and_their_types(site):
    dump = config_map("seen", all="{{ toJson .Values | quote }}", old="{{ .Values.a | quote }}")
    entry = site.chart(
        valuesFiles=["plain.yaml"],
        templatedValuesFiles=["templated.yaml"],
        variables=[{"name": "WORD", "path": "c"}, {"name": "WORD", "path": "d"}],
        values=[
            {"sourcePath": ".mapped", "targetPath": ".", "excludePaths": [".mapped.hidden"]},
        ],
        schemaValidation=False,
        serverSideApply="false",
    )
    files = chart({"seen.yaml": dump}) | {
        "chart/values.schema.json": '{"required": ["absent"]}',
        "plain.yaml": "a: '###ZARF_VAR_WORD###'\nb: 1\nc: 1\nd: 1\nbool: yes\ntime: 1:30\n",
        "templated.yaml": "b: {{ .Values.mapped.d | upper }}\nc: 2\n",
        "package.yaml": "mapped: {d: last, hidden: 1, text: 'no', port: 80, emoji: 🚢}\n",
        "ns.yaml": f"""
            apiVersion: v1
            kind: Namespace
            metadata: {{name: {site.name}, labels: {{team: "{{{{ .Values.mapped.d }}}}"}}}}
            """,
    }
    only_a_namespace = {
        "name": "ns",
        "namespace": site.name,
        "files": ["ns.yaml"],
        "template": True,
    }
    keys = {
        "variables": [{"name": "WORD", "default": "007"}],
        "values": {"files": ["package.yaml"]},
    }
    components = ({"name": "ns", "manifests": [only_a_namespace]}, {"charts": [entry]})
    site.define(files, *components, **keys)
    site.deploy()

    assert json.loads(site.get("cm/seen")["data"]["all"]) == {
        "a": "007",
        "b": "LAST",
        "c": "007",
        "d": "last",
        "bool": True,
        "time": "1:30",
        "text": "no",
        "port": 80,
        "emoji": "🚢",
    }
    assert site.get("namespace", site.name)["metadata"]["labels"]["team"] == "last"
    assert {e["operation"] for e in site.get("cm/seen")["metadata"]["managedFields"]} == {"Update"}
    assert site.changes() == {}

    files["chart/templates/seen.yaml"] = config_map("seen", all="{{ toJson .Values | quote }}")
    site.define(files, *components, **keys)
    (removed,) = site.changes()["ConfigMap/seen"]["attributes"]
    assert (removed["path"], removed["after"]) == ("data.old", None)
    assert "old" not in site.get("cm/seen")["data"]


def test_a_missing_kind_waits_for_the_chart_that_brings_it(site, cluster):
    group = f"{site.name}.example.com"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}

    def definition(kind):
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{names['plural']}.{group}"},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        }

    def instance(kind, name):
        return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}}

    templates = {"a.yaml": instance("Widget", "own"), "b.yaml": instance("Gadget", "own")}
    files = chart(templates | {"c.yaml": definition("Gadget")})
    files |= {"chart/crds/w.yaml": definition("Widget"), "w.yaml": instance("Widget", "later")}
    manifests = [{"name": "later", "namespace": site.name, "files": ["w.yaml"]}]
    site.define(files, {"manifests": manifests})
    assert f"does not have the kind Widget ({group}/v1)" in site.deploy(code=1).err

    site.define(files, {"charts": [site.chart()], "manifests": manifests})
    try:
        first, second = site.deploy("--json").json["plan"]["nodes"]
        assert first["deferred"] is None
        assert "Widget" in second["deferred"]
        assert len(site.kubectl("get", f"widgets.{group},gadgets.{group}", "-oname").split()) == 3
        assert site.changes() == {}
    finally:
        names = (f"widgets.{group}", f"gadgets.{group}")
        cluster.kubectl("delete", "crd", *names, "--ignore-not-found", "--wait=false")


def test_what_belongs_to_others_is_taken_only_when_asked(site, cluster):
    theirs = {"name": "settings", "namespace": site.name}
    data = {"a": "theirs", "b": "theirs"}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": site.name}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": theirs, "data": data},
    )
    manifests = [{"name": "settings", "namespace": site.name, "files": ["cm.yaml"]}]
    site.define({"cm.yaml": config_map("settings", a="ours")}, {"manifests": manifests})

    assert "--take-ownership" in site.deploy(code=1).err
    site.deploy("--take-ownership")
    assert site.get("cm/settings")["data"] == {"a": "ours", "b": "theirs"}
    site.cli("drift", site.name)

    site.kubectl("patch", "cm/settings", "-p", '{"data": {"c": "theirs"}}')
    files = {"cm.yaml": config_map("settings", a="ours", b="ours", c="ours")}
    site.define(files, {"manifests": manifests})
    refusal = site.deploy(code=1).err
    assert (".data.c is set by kubectl" in refusal, ".data.b" in refusal) == (True, False)
    site.deploy("--force-conflicts")
    assert set(site.get("cm/settings")["data"].values()) == {"ours"}
    assert site.get("namespace", site.name)["metadata"]["labels"]["zarf.dev/agent"] == "mutate"


def test_without_an_agent_pods_are_sent_to_the_clusters_registry(site, cluster):
    cluster.initialise()
    ignored = deployment("ignored", "nginx")
    ignored["spec"]["template"]["metadata"]["labels"]["zarf.dev/agent"] = "ignore"
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web", "labels": {"zarf.dev/connect-name": site.name}},
        "spec": {"ports": [{"port": 80}]},
    }
    files = {"web.yaml": deployment("web", "nginx:1"), "ignored.yaml": ignored, "s.yaml": service}
    for name in ("web.yaml", "ignored.yaml"):
        files[name]["spec"]["replicas"] = 0
    site.define(files, {"manifests": [{"name": "m", "namespace": site.name, "files": [*files]}]})
    site.cli("deploy", "src", "--confirm")

    web, ignored = (site.get(f"deploy/{name}")["spec"]["template"] for name in ("web", "ignored"))
    image = f"{cluster.registry}/library/nginx:1-zarf-3793515731"
    assert web["spec"]["containers"][0]["image"] == image
    assert web["spec"]["imagePullSecrets"] == [{"name": "private-registry"}]
    assert web["metadata"]["labels"]["zarf.dev/package"] == site.name
    assert ignored["spec"]["containers"][0]["image"] == "nginx"
    record = json.loads(
        cluster.kubectl("get", "-nzarf", f"secret/zarf-package-{site.name}", "-ojson")
    )
    assert site.name in json.loads(base64.b64decode(record["data"]["data"]))["connectStrings"]
    assert site.get("secret/private-registry")["type"] == "kubernetes.io/dockerconfigjson"
