"""What holds data survives `--confirm`, by whichever route it would go."""

import json

import pytest

from tests.bed.cli import package, root, wait_until, write
from tests.bed.cluster_objects import named
from tests.e2e.test_charts import Site, actions, by_address
from tests.kinds.helm.charts import chart, config_map, job, pod_spec

pytestmark = pytest.mark.slow

STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


@pytest.fixture
def site(cluster, tmp_path, shared_cache):
    site = Site(cluster, tmp_path, shared_cache)
    yield site
    namespaces = (site.name, f"{site.name}-extra", f"{site.name}-own")
    cluster.kubectl("delete", "namespace", *namespaces, "--ignore-not-found", "--wait=false")
    crds = (f"{kind}s.{site.name}.example.com" for kind in ("widget", "gadget"))
    cluster.kubectl("delete", "crd", *crds, "--ignore-not-found", "--wait=false")


def claim(name, **annotations):
    obj = named("v1", "PersistentVolumeClaim", name, spec=STORAGE)
    obj["metadata"]["annotations"] = {f"helm.sh/{k}": v for k, v in annotations.items()}
    return obj


def stateful_set(replicas):
    labels = {"app": "db"}
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": dict(labels)}, "spec": pod_spec("none", "true")},
        "volumeClaimTemplates": [{"metadata": {"name": "rows"}, "spec": STORAGE}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"},
    }
    return named("apps/v1", "StatefulSet", "db", spec=spec)


def definition(site, kind):
    group, plural = f"{site.name}.example.com", f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    kind = "CustomResourceDefinition"
    return named("apiextensions.k8s.io/v1", kind, f"{plural}.{group}", spec=spec)


def instance(site, kind, name):
    return named(f"{site.name}.example.com/v1", kind, name, site.name)


def planned(site, *flags):
    plan = site.cli.json("plan", "src", "--connected", *flags)
    return by_address(site.name, plan["nodes"])


def losses(site, *flags):
    return actions({k: each for k, each in planned(site, *flags).items() if each["holdsData"]})


def is_there(site, *what):
    found = site.get(*what)
    return found is not None and "deletionTimestamp" not in found["metadata"]


def test_claims_need_permission_by_every_route(site, tmp_path):
    templates = {
        "data.yaml": claim("data"),
        "hook.yaml": claim("seeded", hook="pre-install"),
        "db.yaml": stateful_set(1),
        "old.yaml": config_map("old"),
        "word.yaml": config_map("word", word="'###ZARF_VAR_WORD###'"),
    }

    def define(changed=None, before=(), **keys):
        files = {name: each for name, each in (templates | (changed or {})).items() if each}
        entry = site.chart(noWait=True, **keys)
        site.define(chart(files), {"charts": [entry], "actions": {"onDeploy": {"before": before}}})

    sets_word = [{"cmd": "echo one", "setVariables": [{"name": "WORD"}]}]
    define(before=sets_word)
    site.deploy()
    wait_until(lambda: site.get("pvc/rows-db-0"), "the StatefulSet has its claim")

    # The chart is deferred until the action has run, and the refusal comes before that.
    action = [{"cmd": "touch ran; echo two", "setVariables": [{"name": "WORD"}]}]
    upgrade_hook = claim("seeded", hook="pre-install,pre-upgrade")
    define({"data.yaml": None, "hook.yaml": upgrade_hook, "db.yaml": stateful_set(0)}, action)
    refusal = site.deploy(code=1).err
    assert "--allow-destroy" in refusal
    for change, name in (("delete", "data"), ("replace", "seeded"), ("delete", "rows-db-0")):
        assert f"{change} PersistentVolumeClaim/{site.name}/{name}" in refusal
    assert not (tmp_path / "ran").exists()

    define({"old.yaml": None}, action)
    site.deploy()
    assert site.get("cm/old") is None
    templates |= {"old.yaml": None, "word.yaml": None}

    define(releaseName="store")
    assert losses(site) == {"PersistentVolumeClaim/seeded": "replace"}
    define(namespace=f"{site.name}-extra")
    assert losses(site) == {"PersistentVolumeClaim/data": "delete", "StatefulSet/db": "delete"}
    site.define({}, {"name": "other"})
    assert "--allow-destroy" in site.deploy("--prune", code=1).err
    assert all(is_there(site, f"pvc/{name}") for name in ("data", "seeded", "rows-db-0"))

    define({"data.yaml": None, "more.yaml": claim("more")})
    site.deploy("--allow-destroy")
    assert not is_there(site, "pvc/data")
    assert "--allow-destroy" in site.cli("rollback", site.name, "--confirm", code=1).err
    assert is_there(site, "pvc/more")

    # Helm's uninstall looks for the resource policy only in its own manifest.
    site.kubectl("annotate", "pvc/more", "helm.sh/resource-policy=keep")
    site.cli("remove", site.name, "--confirm")
    assert is_there(site, "pvc/more")
    assert site.get("sts/db") is None


def test_a_crd_is_deleted_only_with_objects_that_the_user_gave_up(site, cluster):
    group = f"{site.name}.example.com"
    files = {f"{kind}.yaml": definition(site, kind) for kind in ("Widget", "Gadget")}
    files |= {"own.yaml": instance(site, "Gadget", "own"), "cm.yaml": config_map("settings")}

    def define(*definitions):
        entries = {"operator": ["cm.yaml", *definitions], "app": ["own.yaml"]}
        components = (
            {"name": name, "manifests": [{"name": name, "namespace": site.name, "files": listed}]}
            for name, listed in entries.items()
        )
        site.define(files, *components)

    define("Widget.yaml", "Gadget.yaml")
    site.deploy()
    define("Gadget.yaml")
    assert losses(site, "--out", "saved") == {}
    cluster.apply(instance(site, "Widget", "theirs"))
    assert "stale" in site.cli("deploy", "src", "--plan", "saved", "--confirm", code=1).err
    assert f"Widget.{group}/{site.name}/theirs" in site.deploy(code=1).err

    # What an operator made for an object of the package goes with that object.
    owner, made = site.get(f"gadgets.{group}/own"), instance(site, "Gadget", "made")
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    made["metadata"]["ownerReferences"] = [
        reference | {key: owner["metadata"][key] for key in ("name", "uid")}
    ]
    cluster.apply(made)
    # With an empty store, only Zarf's record in the cluster knows the package.
    stranger = site.cli.with_env(DUNNAGE_HOME=site.folder / "other")
    said = stranger("package", "remove", site.name, "--confirm").text
    assert f"it is kept, because it holds Widget.{group}/{site.name}/theirs" in said
    assert is_there(site, f"widgets.{group}/theirs")
    assert site.get(f"crd/gadgets.{group}") is site.get("cm/settings") is None


def test_a_release_taken_over_from_helm_keeps_its_namespace_and_claim(site, cluster, tmp_path):
    extra = f"{site.name}-extra"
    templates = {"ns.yaml": named("v1", "Namespace", extra), "cm.yaml": config_map("settings")}
    write(tmp_path / "plain", chart(templates))
    cluster.helm("install", "shop", tmp_path / "plain/chart", "-n", site.name, "--create-namespace")
    cluster.apply(named("v1", "ConfigMap", "theirs", extra))
    entry = {"charts": [site.chart(noWait=True)]}

    # It is deferred, and there is no earlier value of its variable to render it with.
    before = [{"cmd": "echo one", "setVariables": [{"name": "WORD"}]}]
    deferred = chart({"cm.yaml": config_map("settings", word="'###ZARF_VAR_WORD###'")})
    site.define(deferred, entry | {"actions": {"onDeploy": {"before": before}}})
    dropped = planned(site)[f"Namespace/{extra}"]
    assert (dropped["holdsData"], dropped["contains"]) == (True, [f"ConfigMap/{extra}/theirs"])
    site.define(chart(templates), entry)
    site.deploy()
    assert is_there(site, "namespace", extra)

    # The upgrade adopts a claim and fails. Its rollback must not take the claim away.
    cluster.apply(named("v1", "PersistentVolumeClaim", "data", site.name, spec=STORAGE))
    failing = job("check", cluster.image, "false", hook="post-upgrade")
    templates |= {"a.yaml": claim("data"), "b.yaml": claim("new"), "hook.yaml": failing}
    site.define(chart(templates), entry)
    assert "rolled back" in site.deploy("--take-ownership", code=1).err
    assert (is_there(site, "pvc/data"), is_there(site, "pvc/new")) == (True, False)


def test_remove_keeps_a_namespace_only_for_the_objects_of_others(site, cluster, tmp_path):
    extra, own = f"{site.name}-extra", f"{site.name}-own"
    templates = {f"{name}.yaml": named("v1", "Namespace", name) for name in (extra, own)}
    templates["cm.yaml"] = named("v1", "ConfigMap", "settings", own)
    site.define(chart({"cm.yaml": config_map("first")}), {"charts": [site.chart()]})
    site.deploy()
    # Only plain Helm puts a namespace into a release.
    write(tmp_path / "plain", chart(templates))
    cluster.helm("upgrade", "shop", tmp_path / "plain/chart", "-n", site.name)
    cluster.apply(named("v1", "ConfigMap", "theirs", extra))

    assert f"holds ConfigMap/{extra}/theirs" in site.cli("remove", site.name, "--confirm").text
    assert (is_there(site, "namespace", extra), is_there(site, "namespace", own)) == (True, False)


def test_a_fix_stops_short_of_resetting_an_ignored_field(site):
    frozen = named("v1", "ConfigMap", "frozen", data={"word": "one"}, immutable=True)
    ignored = [{"fields": ["metadata.labels.team"]}]
    site.define(chart({"a.yaml": frozen}), {"charts": [site.chart()], "ignoreDrift": ignored})
    site.deploy()
    edited = site.get("cm/frozen") | {"data": {"word": "two"}}
    kept = {key: edited["metadata"][key] for key in ("name", "labels", "annotations")}
    kept["labels"]["team"] = "theirs"
    site.kubectl("delete", "cm/frozen")
    text = json.dumps(edited | {"metadata": kept})
    site.cluster.kubectl("-n", site.name, "create", "--filename=-", stdin=text)

    fix = ("drift", site.name, "--fix", "--confirm", "--allow-destroy")
    assert "metadata.labels.team" in site.cli(*fix, code=1).err
    assert site.get("cm/frozen")["metadata"]["labels"]["team"] == "theirs"
    site.kubectl("label", "cm/frozen", "team-")
    site.cli(*fix)
    assert site.get("cm/frozen")["data"] == {"word": "one"}


def test_a_link_replaces_a_directory_only_with_permission(cli, tmp_path):
    entry = {"source": "app", "target": str(tmp_path / "app"), "symlinks": ["current"]}
    component = {"name": "app", "required": True, "files": [entry]}
    write(tmp_path / "src", {"zarf.yaml": package(component), "app": "text\n"})
    (tmp_path / "current").mkdir()
    cli("plan", "src", "--out", "saved")
    write(tmp_path, {"current/rows.db": "rows"})

    assert "stale" in cli("deploy", "src", "--plan", "saved", "--confirm", code=1).err
    assert "--allow-destroy" in cli("package", "deploy", "src", "--confirm", code=1).err
    assert (tmp_path / "current/rows.db").exists()
    assert not (tmp_path / "app").exists()
    cli("package", "deploy", "src", "--confirm", "--allow-destroy")
    assert (tmp_path / "current").read_text() == "text\n"

    # A fix in a pod, or on any other machine, must not place the files there.
    (tmp_path / "current").unlink()
    pod = cli.with_env(DUNNAGE_POD_NAMESPACE="a", DUNNAGE_POD_NAME="b", DUNNAGE_POD_UID="c")
    assert "and this is a pod" in pod("drift", "demo", "--fix", "--confirm", code=1).text
    write(tmp_path, {"current/rows.db": "rows"})
    assert "holds data" in cli("drift", "demo", "--fix", "--confirm", code=1).err
    assert (tmp_path / "current/rows.db").exists()


def test_a_fix_does_not_redeploy_over_an_ignored_file(cli, project, tmp_path):
    code = f"""
        resource "local_file" "marker" {{
          filename = "{tmp_path}/marker"
          content  = "here"
        }}
        resource "terraform_data" "draw" {{
          triggers_replace = local_file.marker.id
        }}
        output "id" {{ value = terraform_data.draw.id }}
        """
    placing = {
        "name": "app",
        "required": True,
        "inputs": {"id": "${{ outputs.base.id }}"},
        "files": [{"source": "app.conf", "target": str(tmp_path / "app.conf")}],
        "ignoreDrift": [{"fields": ["content"]}],
    }
    files = {"base/main.tf": code, "app.conf": "id=###ZARF_VAR_ID###\n"}
    cli("deploy", project(root("base"), placing, files=files), "--confirm")
    (tmp_path / "app.conf").write_text("tuned by hand\n")
    (tmp_path / "marker").unlink()

    assert "ignoreDrift" in cli("drift", "demo", "--fix", "--confirm", code=1).err
    assert (tmp_path / "app.conf").read_text() == "tuned by hand\n"
