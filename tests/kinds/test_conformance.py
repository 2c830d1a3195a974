"""The built-in kinds keep the rules that plugins are held to."""

import os

import pytest

from dunnage.plugin.conformance import Example, check_declaration, check_lifecycle
from dunnage.protocol.registry import kinds
from tests.bed.cli import package, write
from tests.bed.programs import TERRAGRUNT

SECRET = "correct-horse-battery"
VARIABLES = [{"name": "WORD", "sensitive": True}]


@pytest.mark.parametrize("key", kinds())
def test_declaration(key):
    check_declaration(key)


def conforms(key, block, folder, files, look, disturb=None, **keys):
    component = {"name": "a", "required": True, "inputs": {"word": "${{ vars.WORD }}"}, key: block}
    write(folder, {"zarf.yaml": package(component, variables=VARIABLES, **keys), **files})
    check_lifecycle(
        key, Example(folder, look, disturb, {"WORD": SECRET}, [SECRET], {"connected": True})
    )


def reading(path):
    return lambda: path.exists() and path.read_text()


@pytest.mark.parametrize("key", ["preflight", "actions", "files", "package"])
def test_kinds_that_need_no_program(key, tmp_path):
    target = tmp_path / "target"
    commands = [{"cmd": f'echo "$ZARF_VAR_WORD" | tee {target}'}]
    actions = {"onDeploy": {"before": commands}}
    block = {
        "preflight": commands,
        "actions": actions,
        "files": [{"source": "word", "target": str(target)}],
        "package": {"source": "inner"},
    }[key]
    inner = package({"name": "b", "required": True, "actions": actions}, name="inner")
    files = {"word": "###ZARF_VAR_WORD###\n", "inner/zarf.yaml": inner}
    conforms(key, block, tmp_path / "src", files, reading(target), lambda: target.write_text("x"))


@pytest.mark.slow
@pytest.mark.parametrize("key", ["terraform", "terragrunt"])
def test_kinds_with_an_engine(key, tmp_path, programs, monkeypatch):
    programs.require(TERRAGRUNT)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    target = tmp_path / "target"
    code = f"""
        variable "word" {{}}
        resource "local_file" "word" {{
          filename = "{target}"
          content  = var.word
        }}
    """
    folder, mirrors = tmp_path / "src", [str(programs.provider_mirror)]
    files = {"a/main.tf": code} | ({"a/terragrunt.hcl": ""} if key == "terragrunt" else {})
    given = ({"source": "a"}, folder, files, reading(target), target.unlink)
    conforms(key, *given, providerMirrors=mirrors)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["manifests", "charts"])
def test_kinds_in_a_cluster(key, tmp_path, cluster, programs, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    namespace = cluster.namespace()
    files = {
        "chart/Chart.yaml": {"apiVersion": "v2", "name": "a", "version": "1.0.0"},
        "chart/templates/a.yaml": {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "a"},
            "data": {"colour": "red"},
        },
    }
    block = {
        "manifests": {"files": ["chart/templates/a.yaml"]},
        "charts": {"localPath": "chart", "version": "1.0.0"},
    }[key] | {"name": "a", "namespace": namespace}
    it = ("configmap", "a", f"--namespace={namespace}", "--ignore-not-found")

    def look():
        return cluster.kubectl("get", *it, "--output=jsonpath={.data}")

    with cluster.inside():
        conforms(
            key, [block], tmp_path / "src", files, look, lambda: cluster.kubectl("delete", *it)
        )
