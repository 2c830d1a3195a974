"""A manifest with no objects would have an upgrade delete all that it held."""

import os

import pytest

import dunnage
from dunnage.errors import DunnageError
from dunnage.kinds.helm import pack
from tests.bed.cli import package, write
from tests.bed.programs import KUBECTL
from tests.e2e.test_charts import Site
from tests.kinds.helm.charts import config_map


def define(folder, files, /, **manifest):
    component = {"name": "app", "manifests": [{"name": "m", **manifest}]}
    return write(folder, {"zarf.yaml": package(component, variables=[{"name": "MORE"}]), **files})


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        ("", True),
        ("---\n# set ###ZARF_VAR_MORE### first\n---\nnull", True),
        ("apiVersion: v1\nkind: List\nitems: []\nmetadata:\n  resourceVersion: ''", True),
        ("###ZARF_VAR_MORE###", False),
        ("---\n" + config_map("a"), False),
    ],
)
def test_lint_refuses_a_file_with_no_objects(tmp_path, text, is_refused):
    found = dunnage.lint(define(tmp_path, {"m.yaml": text}, files=["m.yaml"]))
    errors = [each.summary for each in found if each.severity == "error"]
    assert errors == ["m.yaml has no Kubernetes objects"] * is_refused


@pytest.mark.slow
def test_create_refuses_a_kustomization_with_no_objects(tmp_path, programs, monkeypatch):
    programs.require(KUBECTL)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    files = {"k/kustomization.yaml": "resources: [m.yaml]", "k/m.yaml": ""}
    with pytest.raises(DunnageError, match=r"k/m\.yaml has no Kubernetes objects"):
        dunnage.create(define(tmp_path, files, kustomizations=["k"]), output=tmp_path / "out")
    write(tmp_path, {"k/kustomization.yaml": "resources: []\nnamespace: a"})
    with pytest.raises(DunnageError, match="k has no Kubernetes objects"):
        dunnage.create(tmp_path, output=tmp_path / "out")


@pytest.mark.slow
def test_an_upgrade_deletes_nothing_because_a_file_is_empty(cluster, tmp_path, monkeypatch):
    site = Site(cluster, tmp_path, tmp_path / "cache")
    optional = '{{ if eq .Variables.OPTIONAL "on" }}\n' + config_map("optional") + "\n{{ end }}"
    files = {"more.yaml": "###ZARF_VAR_MORE###", "optional.yaml": optional}
    manifest = {"name": "m", "namespace": site.name, "files": list(files), "template": True}
    variables = [{"name": "MORE", "default": ""}, {"name": "OPTIONAL", "default": "on"}]
    site.define(files, {"manifests": [manifest]}, variables=variables)
    more = "MORE={apiVersion: v1, kind: ConfigMap, metadata: {name: more}}"
    site.deploy("--set", more)
    site.deploy("--set", more, "--set", "OPTIONAL=off")
    assert site.get("configmap", "optional") is None
    said = site.deploy("--set", "MORE=", "--set", "OPTIONAL=off", code=1).err
    assert "more.yaml has no Kubernetes objects" in said

    # As Zarf or an earlier dunnage builds it. The action before it must not run either.
    monkeypatch.setattr(pack, "empty_problem", lambda *_: None)
    before = {"onDeploy": {"before": [{"cmd": f"touch {tmp_path}/ran"}]}}
    site.define(dict.fromkeys(files, ""), {"manifests": [manifest], "actions": before})
    old = dunnage.create(tmp_path / "src", output=tmp_path, skip_sbom=True)
    said = site.cli("deploy", old, "--confirm", "--connected", "--reset-inputs", code=1).err
    assert "has no Kubernetes objects" in said
    assert site.get("configmap", "more")
    assert not (tmp_path / "ran").exists()
