"""Where releases, components, deployments and plans meet, on a real cluster."""

import pytest

from tests.bed.cli import package, write
from tests.bed.images import layer_of
from tests.e2e import test_charts

pytestmark = pytest.mark.slow
site = test_charts.site
CHART = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}


def config_map(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}


FILES = {f"{name}.yaml": config_map(name) for name in "ab"} | {
    "chart/Chart.yaml": CHART,
    "chart/templates/c.yaml": config_map("c"),
}


def manifest(site, name, objects):
    return {"name": name, "namespace": site.name, "files": [f"{each}.yaml" for each in objects]}


def uids(site):
    found = site.get("configmap", "-lzarf.dev/package") or {"items": []}
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in found["items"]}


def test_a_saved_plan_makes_a_namespace_once_for_two_releases(site):
    site.define(FILES, {"charts": [site.chart()], "manifests": [manifest(site, "m", "a")]})
    plan = site.cli.json("plan", "src", "--connected", "--out", "saved")
    addresses = [change["address"] for node in plan["nodes"] for change in node["changes"]]
    assert addresses.count(f"Namespace/{site.name}") == 1
    assert site.cli.json("deploy", "src", "--plan", "saved", "--confirm")["total"] == plan["total"]


def test_what_another_release_adopts_outlives_an_upgrade_and_a_prune(site):
    charts = {"charts": [site.chart()]}
    site.define(FILES, charts | {"manifests": [manifest(site, "m", "ab")]})
    site.deploy()
    before = uids(site)
    assert before.keys() == {"a", "b", "c"}

    manifests = [manifest(site, "earlier", "a"), manifest(site, "m", "b")]
    site.define(FILES, charts | {"manifests": manifests})
    site.deploy("--take-ownership")
    assert uids(site) == before

    site.define(FILES, charts | {"name": "renamed", "manifests": [manifest(site, "m", "b")]})
    changes = site.changes("--take-ownership", "--prune")
    assert [name for name, each in changes.items() if each["action"] == "delete"] == ["ConfigMap/a"]
    assert uids(site) == {name: before[name] for name in "bc"}
    assert len({name for name, _, _ in site.revisions()}) == 2


def test_a_second_name_takes_the_first_ones_release_only_when_asked(site):
    site.define(FILES, {"charts": [site.chart()]})
    site.deploy()
    second = ("--name", f"{site.name}-2")
    assert f"belongs to the deployment {site.name}" in site.deploy(*second, code=1).err
    site.deploy(*second, "--take-ownership")
    site.cli("remove", site.name, "--confirm")
    assert uids(site).keys() == {"c"}
    site.cli("remove", second[1], "--confirm")
    assert not uids(site)


def test_two_nested_copies_cannot_share_a_release(site, cli):
    inner = package({"name": "app", "required": True, "charts": [site.chart()]}, name="inner")
    files = {f"inner/{name}": each for name, each in (FILES | {"zarf.yaml": inner}).items()}
    site.define(files, *({"name": name, "package": {"source": "inner"}} for name in ("x", "y")))
    archive = cli.json("create", "src")["path"]
    refusal = site.cli("plan", archive, "--connected", code=1).err
    assert "x/app/chart:shop and y/app/chart:shop would both be the release" in refusal


def test_a_variable_declared_sensitive_stays_so_when_an_action_sets_it(cli, tmp_path):
    actions = {
        "onDeploy": {"before": [{"cmd": "cat vault", "setVariables": [{"name": "KEY"}]}]},
        "onRemove": {"before": [{"cmd": "echo $ZARF_VAR_KEY"}]},
    }
    component = {"name": "app", "required": True, "actions": actions}
    component["files"] = [{"source": "conf", "target": "placed"}]
    definition = package(component, variables=[{"name": "KEY", "sensitive": True}])
    files = {"src/zarf.yaml": definition, "src/conf": "key=###ZARF_VAR_KEY###", "vault": "hunter22"}
    write(tmp_path, files)
    shown = cli("deploy", "src", "--confirm").text
    assert "Unchanged" not in shown
    assert (tmp_path / "placed").read_text() == "key=hunter22"
    assert "hunter22" not in shown + cli("remove", "demo", "--confirm").text


def test_images_that_no_node_can_run_are_not_pushed(site, cli, cluster, oci_registry):
    cluster.initialise()
    oci_registry.put_image(site.name, "1", layer_of({"a": b"1"}), architecture="s390x")
    site.define({}, {"images": [f"{oci_registry.host}/{site.name}:1"]})
    archive = cli.json("create", "src", "--architecture", "s390x")["path"]
    refusal = site.cli("plan", archive, code=1).err
    assert "its images are for s390x, and the cluster's nodes are" in refusal
