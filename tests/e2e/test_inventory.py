"""Objects through moves, adoption, failures and removed APIs, on a real cluster."""

import json
import signal

import pytest

from tests.bed.cli import wait_until
from tests.bed.cluster_objects import named
from tests.e2e.test_charts import actions, by_address
from tests.e2e.test_destroying import (
    STORAGE,
    claim,
    definition,
    instance,
    is_there,
    losses,
    planned,
    site,
    stateful_set,
)
from tests.kinds.helm.charts import chart, config_map, job, pod_spec

pytestmark = pytest.mark.slow
__all__ = ["site"]


def refused_hook(event):
    """A hook that fails at once, because its account does not exist."""
    spec = pod_spec("none", "true") | {"serviceAccountName": "absent"}
    hook = named("v1", "Pod", "refused", spec=spec)
    hook["metadata"]["annotations"] = {"helm.sh/hook": event}
    return hook


def uid(site, what):
    return site.get(what)["metadata"]["uid"]


def owner(site, what):
    return site.get(what)["metadata"]["annotations"]["meta.helm.sh/release-name"]


def removed(site):
    nodes = site.cli.json("remove", site.name, "--confirm")["plan"]["nodes"]
    return actions(by_address(site.name, nodes))


def test_objects_move_between_parts_and_adopted_ones_outlive_them(site, cluster):
    def define(first, second):
        files = chart(first, "first") | chart(second, "second")
        entries = [
            site.chart(name=each, localPath=each, noWait=True) for each in ("first", "second")
        ]
        site.define(files, {"charts": entries[:1]}, {"name": "late", "charts": entries[1:]})

    cluster.apply(named("v1", "Namespace", site.name), named("v1", "ConfigMap", "old", site.name))
    data, old = {"data.yaml": claim("data")}, {"old.yaml": config_map("old")}
    word = {"word.yaml": config_map("word", word="one", dropped="x")}
    define(data | word, word)
    assert "would both create" in site.deploy(code=1).err
    define(data | old, word)
    site.deploy("--take-ownership")
    objects = ("pvc/data", "cm/old", "cm/word")
    before = [uid(site, each) for each in objects]

    define(data | old | word, word)
    assert "late/chart:second, which still has it too" in site.deploy(code=1).err

    # The first part takes an object and fails, so its rollback gives the object back.
    changed = {"word.yaml": config_map("word", word="two")}
    define(changed | {"hook.yaml": refused_hook("post-upgrade")}, data | old)
    assert "rolled back" in site.deploy(code=1).err
    assert (owner(site, "cm/word"), site.get("cm/word")["data"]["word"]) == ("second", "one")

    define(changed, data | old)
    site.cli("plan", "src", "--connected", "--out", "saved")
    nodes = site.cli.json("deploy", "src", "--plan", "saved", "--confirm")["plan"]["nodes"]
    assert [actions(by_address(site.name, [each])) for each in nodes] == [
        {"ConfigMap/word": "update", "PersistentVolumeClaim/data": "move", "ConfigMap/old": "move"},
        {
            "ConfigMap/word": "move",
            "PersistentVolumeClaim/data": "update",
            "ConfigMap/old": "update",
        },
    ]
    assert [uid(site, each) for each in objects] == before
    assert [owner(site, each) for each in objects] == ["second", "second", "first"]
    assert site.get("cm/word")["data"] == {"word": "two"}
    assert planned(site) == {}

    # Both components are dropped, and a manifest takes some of their objects.
    manifests = [{"name": "all", "namespace": site.name, "files": [*data, *old], "noWait": True}]
    site.define(data | old, {"name": "plain", "manifests": manifests})
    site.deploy()
    assert site.cli.json("drift", site.name)["status"] == "in-sync"
    site.deploy("--prune")
    assert [uid(site, each) for each in objects[:2]] == before[:2]
    assert site.get("cm/word") is None
    assert removed(site) == {"PersistentVolumeClaim/data": "delete", "ConfigMap/old": "forget"}
    assert uid(site, "cm/old") == before[1]


def test_what_unfinished_upgrades_made_stays_in_the_inventory(site, cluster):
    def define(**templates):
        files = {f"{name}.yaml": each for name, each in templates.items()}
        site.define(chart(files), {"charts": [site.chart(noWait=True)]})

    define(one=config_map("one"))
    site.deploy()
    stuck = job("stuck", cluster.image, "true", hook="post-upgrade")
    stuck["spec"]["suspend"] = True
    define(two=config_map("two"), kept=claim("kept", **{"resource-policy": "keep"}), hook=stuck)
    running = site.cli.start("deploy", "src", "--confirm", "--connected")
    wait_until(lambda: running.poll() is not None or site.get("job/stuck"), "the hook runs")
    running.send_signal(signal.SIGTERM)
    site.cli.finish(running, code=None)

    # This rollback may delete only what its own upgrade created.
    cluster.apply(named("v1", "PersistentVolumeClaim", "theirs", site.name, spec=STORAGE))
    more = {"new": config_map("new"), "theirs": claim("theirs")}
    define(two=config_map("two"), hook=refused_hook("post-upgrade"), **more)
    assert "rolled back" in site.deploy("--take-ownership", code=1).err
    present = [is_there(site, each) for each in ("cm/one", "cm/two", "cm/new", "pvc/theirs")]
    assert present == [True, True, False, True]

    define(one=config_map("one"))
    assert actions(site.changes()) == {"ConfigMap/two": "delete"}
    assert site.get("cm/two") is None

    # Helm's records are not needed to find the rest.
    site.kubectl("delete", "secret", "-lowner=helm")
    assert removed(site) == {
        "ConfigMap/one": "delete",
        "Job/stuck": "delete",
        "PersistentVolumeClaim/kept": "forget",
        "PersistentVolumeClaim/theirs": "forget",
    }
    assert site.get("cm/one") is site.get("job/stuck") is None
    assert all(is_there(site, f"pvc/{name}") for name in ("kept", "theirs"))


def test_an_install_resumes_with_the_hooks_that_are_due_and_then_stands(site, cluster):
    facts = config_map(
        "facts",
        installing="{{ .Release.IsInstall | quote }}",
        random="{{ randAlphaNum 20 | quote }}",
        kube="{{ .Capabilities.KubeVersion.Major | quote }}",
    )
    account = named("v1", "ServiceAccount", "helper")
    account["metadata"]["annotations"] = {
        "helm.sh/hook": "post-install",
        "helm.sh/hook-delete-policy": "hook-succeeded,before-hook-creation",
    }
    seed = job("seed", cluster.image, "true", hook="pre-install")
    last = refused_hook("post-install")
    last["spec"] |= pod_spec(cluster.image, "true") | {"restartPolicy": "Never"}
    templates = {"a.yaml": facts, "b.yaml": account, "c.yaml": seed, "d.yaml": last}
    own = 'lookup "v1" "ConfigMap" .Release.Namespace "once"'
    guard = "{{ if and .Release.IsInstall (not (" + own + ")) }}\n"
    templates["e.yaml"] = guard + config_map("once") + "{{ end }}"
    site.define(chart(templates), {"charts": [site.chart()]})
    site.deploy(code=1)
    first = (uid(site, "job/seed"), site.get("cm/facts")["data"])

    site.kubectl("create", "serviceaccount", "absent")
    assert actions(site.changes()) == {
        "HelmRelease/shop": "update",
        "ServiceAccount/helper": "run",
        "Pod/refused": "run",
    }
    assert site.get("pod/refused")["status"]["phase"] == "Succeeded"
    assert (uid(site, "job/seed"), site.get("cm/facts")["data"]) == first
    assert first[1]["installing"] == "true"
    assert planned(site) == {}


def test_a_release_that_names_removed_api_versions_upgrades_and_goes(site, cluster):
    crd, group = definition(site, "Widget"), f"{site.name}.example.com"

    def serve(*names):
        version = crd["spec"]["versions"][0]
        old = ({**version, "name": each, "storage": False} for each in ("v1alpha1", "v1beta1"))
        versions = [version, *(each | {"served": each["name"] in names} for each in old)]
        cluster.apply(crd | {"spec": crd["spec"] | {"versions": versions}})

        def serves():
            groups = json.loads(cluster.kubectl("get", "--raw=/apis"))["groups"]
            return {v["version"] for g in groups if g["name"] == group for v in g["versions"]}

        wait_until(lambda: serves() == {"v1", *names}, "the versions are served")

    def define(version, *names):
        widgets = (
            instance(site, "Widget", n) | {"apiVersion": f"{group}/{version}"} for n in names
        )
        files = {f"{name}.yaml": each for name, each in zip(names, widgets, strict=True)}
        site.define(chart(files), {"charts": [site.chart(noWait=True)]})

    serve("v1alpha1", "v1beta1")
    define("v1alpha1", "stays", "goes")
    site.deploy()
    before = uid(site, f"widgets.{group}/stays")
    serve("v1beta1")
    define("v1beta1", "stays")
    assert actions(site.changes()) == {f"Widget.{group}/goes": "delete"}
    assert (uid(site, f"widgets.{group}/stays"), site.get(f"widgets.{group}/goes")) == (
        before,
        None,
    )
    serve()
    assert site.cli.json("drift", site.name)["status"] == "in-sync"
    assert removed(site) == {f"Widget.{group}/stays": "delete"}
    assert site.get(f"widgets.v1.{group}/stays") is None


def test_nothing_that_has_to_stay_goes_with_something_else(site, cluster):
    group, database = f"{site.name}.example.com", stateful_set(2)
    database["spec"]["podManagementPolicy"] = "Parallel"
    wipes = refused_hook("pre-delete")

    def define(templates, **keys):
        site.define(chart(templates), {"charts": [site.chart(noWait=True, **keys)]})

    define({"crd.yaml": definition(site, "Widget"), "db.yaml": database, "hook.yaml": wipes})
    site.deploy()
    cluster.apply(instance(site, "Widget", "precious"))
    wait_until(lambda: site.get("pvc/rows-db-1"), "the StatefulSet has its claims")
    for each in (f"widgets.{group}/precious", "pvc/rows-db-0"):
        site.kubectl("annotate", each, "helm.sh/resource-policy=keep")

    del database["spec"]["replicas"]
    define({"db.yaml": database})
    assert losses(site) == {"PersistentVolumeClaim/rows-db-1": "delete"}

    # The old release's delete hook would fail, if it ran.
    database["spec"]["replicas"] = 2
    define({"db.yaml": database}, releaseName="store")
    assert actions(site.changes()) == {
        "StatefulSet/db": "update",
        f"CustomResourceDefinition/widgets.{group}": "forget",
    }
    wait_until(lambda: site.get("pvc/rows-db-0")["metadata"].get("ownerReferences"), "it is owned")
    assert removed(site)["StatefulSet/db"] == "forget"
    assert is_there(site, "pvc/rows-db-0")
    assert is_there(site, f"widgets.{group}/precious")
