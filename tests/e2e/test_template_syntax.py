"""A Go template that cannot be parsed is found before the first change."""

import os

import pytest

import dunnage
from dunnage.errors import DunnageError
from tests.bed.cli import package, write
from tests.bed.programs import HELM

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def helm_on_path(programs, monkeypatch):
    programs.require(HELM)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")


def definition(tmp_path, component, text=""):
    """Its first component makes the file `changed`, and sets a variable that defers the second."""
    touch = {"cmd": f"touch {tmp_path}/changed; echo 1", "setVariables": [{"name": "LATE"}]}
    actions = {"onDeploy": {"after": [touch]}, "onRemove": {"after": [{"cmd": "true"}]}}
    first = {"name": "first", "required": True, "actions": actions}
    second = {"name": "second", "required": True} | component
    return write(tmp_path / "src", {"zarf.yaml": package(first, second), "text": text})


def acting(phase, when, cmd):
    return {"actions": {phase: {when: [{"cmd": cmd, "template": True}]}}}


def placing(tmp_path):
    return {"files": [{"source": "text", "target": f"{tmp_path}/placed", "template": True}]}


@pytest.mark.parametrize(
    ("component", "cause"),
    [
        (acting("onDeploy", "after", "echo {{ if 1 }}"), "unexpected EOF"),
        (acting("onDeploy", "onFailure", "echo {{ nonesuch }}"), '"nonesuch" not defined'),
        (acting("onRemove", "before", "echo {{ end }}"), "unexpected"),
        (None, r"placed:2"),
    ],
)
def test_it_stops_a_deploy(component, cause, tmp_path):
    text = "###ZARF_VAR_LATE###\n{{ .Variables.LATE | }"
    source = definition(tmp_path, component or placing(tmp_path), text)
    with pytest.raises(DunnageError, match=cause):
        dunnage.deploy(source, confirm=True)
    assert not (tmp_path / "changed").exists()


def test_zarfs_spelling_leaves_on_remove_to_the_removal(tmp_path):
    component = acting("onRemove", "after", "echo {{ end }}")
    component["actions"]["onRemove"]["before"] = [{"cmd": f"rm {tmp_path}/changed"}]
    dunnage.deploy(definition(tmp_path, component), confirm=True, zarf_spelling=True)
    with pytest.raises(DunnageError, match="cannot be rendered"):
        dunnage.remove("demo", confirm=True)
    assert (tmp_path / "changed").exists()


def test_a_token_may_complete_a_template(tmp_path):
    source = definition(tmp_path, placing(tmp_path), "{{ add 1 ###ZARF_VAR_LATE### }}")
    dunnage.deploy(source, confirm=True)
    assert (tmp_path / "placed").read_text().strip() == "2"
