"""CRDs, declared Namespaces, patches and sure refusals, on a real cluster."""

import base64
import json
import random

import pytest

from tests.e2e.test_charts import Site, actions, by_address
from tests.kinds.helm.charts import chart, config_map, crd, deployment, job

pytestmark = pytest.mark.slow
ENFORCE = "pod-security.kubernetes.io/enforce"


@pytest.fixture
def site(cluster, tmp_path, shared_cache):
    site = Site(cluster, tmp_path, shared_cache)
    site.group = f"{site.name}.example.com"
    yield site
    crds = (f"{kind}s.{site.group}" for kind in ("widget", "gadget", "unused"))
    cluster.kubectl("delete", "crd", *crds, "--ignore-not-found", "--wait=false")
    cluster.kubectl("delete", "namespace", site.name, "--ignore-not-found", "--wait=false")


def widget(site, **spec):
    metadata = {"name": "one"}
    return {"apiVersion": f"{site.group}/v1", "kind": "Widget", "metadata": metadata, "spec": spec}


def fields_of(site, kind):
    (version,) = site.get(f"crd/{kind}s.{site.group}")["spec"]["versions"]
    return set(version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])


def findings(site):
    (node,) = site.cli.json("drift", site.name, code=2)["deployments"][0]["nodes"]
    return {each["address"]: each["state"] for each in node["findings"]}


def test_crds_are_upgraded_before_their_users_checked_and_shared(site):
    def define(*fields, used=None, versions=("v1",), gadgets=False):
        needs = [
            {"name": name, "version": "1.0.0", "condition": f"{name}.enabled"}
            for name in ("extra", "unused")
        ]
        values = {"extra": {"enabled": gadgets}, "unused": {"enabled": False}}
        one = widget(site, **dict.fromkeys(used or fields, 1))
        files = chart({"w.yaml": one}, values=values, dependencies=needs)
        files["chart/crds/w.yaml"] = crd(site.group, "Widget", *fields, versions=versions)
        for name, kind in (("extra", "Gadget"), ("unused", "Unused")):
            files |= chart({}, f"chart/charts/{name}")
            files[f"chart/charts/{name}/crds/c.yaml"] = crd(site.group, kind, "size")
        site.define(files, {"charts": [site.chart()]})

    widgets, gadgets = (f"CustomResourceDefinition/{k}s.{site.group}" for k in ("widget", "gadget"))
    instance = f"Widget.{site.group}/one"
    define("size")
    site.deploy()
    define("size", "colour", used=["weight"])
    assert "spec.weight is not in the schema" in site.cli("plan", "src", "--connected", code=1).err
    define("size", "colour", gadgets=True)
    (node,) = site.deploy("--json").json["plan"]["nodes"]
    changes = actions(by_address(site.name, [node]))
    assert changes == {widgets: "update", gadgets: "create", instance: "update"}
    assert node["notes"] == []
    assert site.get(f"widgets.{site.group}/one")["spec"] == {"size": 1, "colour": 1}
    assert site.get(f"crd/unuseds.{site.group}") is None

    # An older chart that shares the CRD takes nothing away from it.
    older = chart({"c.yaml": config_map("older", a="b")})
    older["chart/crds/w.yaml"] = crd(site.group, "Widget", "size")
    site.define(older, {"charts": [site.chart(name="older")]})
    assert "it also has v1.spec.colour" in site.deploy("--name", f"{site.name}-2").text
    assert fields_of(site, "widget") == {"size", "colour"}
    site.cli("remove", f"{site.name}-2", "--confirm")

    site.kubectl("delete", f"crd/widgets.{site.group}")
    edit = {"spec": {"versions": crd(site.group, "Gadget", "other")["spec"]["versions"]}}
    site.kubectl("patch", f"crd/gadgets.{site.group}", "--type=merge", "-p", json.dumps(edit))
    lost = f"Widget.{site.group}/{site.name}/one"
    assert findings(site) == {widgets: "missing", gadgets: "changed", lost: "missing"}
    site.cli("drift", site.name, "--fix", "--confirm")
    assert fields_of(site, "gadget") == {"size"}
    define("size", "colour", gadgets=True)
    assert site.changes() == {}

    define("size", versions=["v2"])
    assert "would drop v1" in site.cli("plan", "src", "--connected", code=1).err
    site.cli("remove", site.name, "--confirm")
    assert fields_of(site, "widget") == {"size", "colour"}


def test_a_crd_that_would_lose_fields_needs_permission(site):
    def define(*fields):
        files = chart({"c.yaml": config_map("settings", a="b")})
        files["chart/crds/w.yaml"] = crd(site.group, "Widget", *fields)
        site.define(files, {"charts": [site.chart()]})

    theirs = site.folder / "theirs.json"
    theirs.write_text(json.dumps(crd(site.group, "Widget", "size", "colour")))
    site.kubectl("apply", "--server-side", "--field-manager=helm", "-f", theirs)
    define("size", "weight")
    assert "comes from an earlier installation" in " ".join(site.deploy(code=1).err.split())
    site.deploy("--force-conflicts")

    theirs.write_text(json.dumps(widget(site, size=1, weight=2)))
    site.kubectl("apply", "-f", theirs)
    define("size")
    assert "spec.weight of" in " ".join(site.deploy(code=1).text.split())
    assert site.get(f"widgets.{site.group}/one")["spec"] == {"size": 1, "weight": 2}
    site.deploy("--allow-destroy")
    assert fields_of(site, "widget") == {"size"}


def test_a_manifests_namespace_and_crd_follow_the_package(site):
    def define(labels, *fields, versions=("v1",)):
        metadata = {"name": site.name, "labels": labels}
        files = {
            "n.yaml": {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
            "c.yaml": crd(site.group, "Widget", *fields, versions=versions),
            "w.yaml": widget(site, **dict.fromkeys(fields, 1)),
        }
        manifest = {"name": "m", "namespace": site.name, "files": [*files]}
        ignored = [{"resource": "Namespace/*", "fields": ["metadata.labels.cost"]}]
        site.define(files, {"manifests": [manifest], "ignoreDrift": ignored})

    def labels():
        found = site.get("namespace", site.name)["metadata"]["labels"]
        return {key: found[key] for key in (ENFORCE, "old", "cost", "team") if key in found}

    define({ENFORCE: "privileged", "old": "x"}, "size")
    site.deploy()
    site.kubectl("label", "namespace", site.name, "team=theirs")
    define({"team": "ours"}, "size")
    assert "team is theirs" in site.cli("plan", "src", "--connected", code=1).err
    define({ENFORCE: "restricted", "cost": "a"}, "size", "colour")
    assert site.changes()[f"Namespace/{site.name}"]["action"] == "update"
    assert labels() == {ENFORCE: "restricted", "cost": "a", "team": "theirs"}
    assert site.get(f"widgets.{site.group}/one")["spec"] == {"size": 1, "colour": 1}

    site.kubectl("label", "namespace", site.name, f"{ENFORCE}=baseline", "cost=b", "--overwrite")
    assert findings(site) == {f"Namespace/{site.name}": "changed"}
    site.cli("drift", site.name, "--fix", "--confirm")
    assert labels() == {ENFORCE: "restricted", "cost": "b", "team": "theirs"}

    theirs = widget(site, colour=2)
    theirs["metadata"] = {"name": "theirs", "namespace": site.name}
    site.cluster.apply(theirs)
    define({}, "size")
    assert "spec.colour of" in " ".join(site.deploy(code=1).text.split())
    site.deploy("--allow-destroy")
    assert fields_of(site, "widget") == {"size"}

    define({}, "size", versions=["v2"])
    assert "would drop v1" in site.cli("plan", "src", "--connected", code=1).err


def test_a_first_plan_names_all_that_the_install_would_fail_on(site):
    web, hook = deployment("web", "web:1"), job("Wrong", "web:1", "", hook="post-install")
    web["spec"]["replica"] = 2
    noise = base64.b64encode(random.Random(0).randbytes(800_000)).decode()
    files = chart({"web.yaml": web, "hook.yaml": hook}) | {"chart/dashboards.txt": noise}
    site.define(files, {"charts": [site.chart()]})

    errors = " ".join(site.cli("plan", "src", "--connected", code=1).err.split())

    assert "the release is too large" in errors
    assert "KiB: chart/dashboards.txt" in errors
    assert 'unknown field "spec.replica"' in errors
    assert f"the cluster refuses Job/{site.name}/Wrong" in errors


def test_patches_are_planned_deployed_and_checked(site):
    def define(tag):
        image = {"op": "replace", "path": "/spec/template/spec/containers/0/image"}
        patches = [
            {"path": "word.yaml"},
            {"target": {"kind": "Deployment"}, "patch": json.dumps([image | {"value": tag}])},
            {"patch": "{kind: Job, metadata: {name: never}, $patch: delete}"},
        ]
        web = deployment("web", "web:1")
        web["spec"]["replicas"] = 0
        templates = {"c.yaml": config_map("settings", a="b"), "web.yaml": web}
        templates["hook.yaml"] = job("never", "absent:1", "", hook="pre-install,pre-upgrade")
        files = chart(templates) | {"word.yaml": config_map("settings", word='"###ZARF_VAR_W###"')}
        variables = [{"name": "W", "default": "007"}]
        site.define(files, {"charts": [site.chart(patches=patches)]}, variables=variables)

    define("web:2")
    assert site.cli.json("dev", "find-images", "src") == {"app": ["web:2"]}
    site.deploy()
    assert site.get("cm/settings")["data"] == {"a": "b", "word": "007"}
    site.cli("drift", site.name)
    define("web:3")
    (change,) = site.changes().values()
    assert [(each["before"], each["after"]) for each in change["attributes"]] == [
        ("web:2", "web:3")
    ]
