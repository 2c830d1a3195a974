"""An input or a token that is nearly right is refused, and ordinary text is not."""

from pathlib import Path

import pytest

import dunnage
from dunnage.templating.uses import misspelled_in
from tests.bed.cli import package, write
from tests.templating.test_token_values import read

REGION = [{"name": "REGION", "default": "north"}]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source(files, /, top=(), **keys):
    component = {"name": "app", "required": True, **keys}
    definition = package(component, variables=REGION, **dict(top))
    return write(Path("src"), {"dunnage.yaml": definition, **files})


def errors(folder, **options):
    return [each for each in dunnage.lint(folder, **options) if each.severity == "error"]


@pytest.mark.parametrize(
    ("text", "value", "wanted"),
    [
        ("k:\n- --message=@", "Error: full", ["--message=Error: full"]),
        ("k: @ ok]", "[is", "[is ok]"),
        ("k: [@]", "a.example,b.example", ["a.example", "b.example"]),
        ("k: [@]", "10.0.0.0/8, https://a.example/", ["10.0.0.0/8", "https://a.example/"]),
        ("k: @", "02134", "02134"),
        ("k: @", "02775", 0o2775),
    ],
)
def test_a_value_is_a_fragment_only_where_that_is_meant(text, value, wanted):
    assert read(text, value) == {"k": wanted}


@pytest.mark.parametrize(
    "written",
    ["###ZARF_REGION###", "###ZARF_VARS_REGION###", "###ZARF_PKG_TMPL_REGION###",
     "###ZARF_VAR_REGION##", "##ZARF_VAR_REGION###"],
)  # fmt: skip
def test_a_misspelled_token_stops_the_deploy(written):
    folder = source({"a": f"a={written}"}, files=[{"source": "a", "target": "out"}])
    with pytest.raises(dunnage.DunnageError, match="Write ###ZARF_VAR_REGION###"):
        dunnage.deploy(folder, confirm=True)
    assert not Path("out").exists()
    dunnage.deploy(folder, confirm=True, zarf_spelling=True)
    dunnage.plan(folder)  # it is deployed so already


def test_another_programs_template_is_placed_as_it_is():
    text = "${{ vars.REGION }} ###ZARF_OTHER### ###ZARF_VAR_REGION######ZARF_VAR_REGION###\n"
    dunnage.deploy(source({"a": text}, files=[{"source": "a", "target": "out"}]), confirm=True)
    assert Path("out").read_text() == "${{ vars.REGION }} ###ZARF_OTHER### northnorth\n"


def test_a_reference_in_a_manifest_is_found():
    text = "# ${{ vars.A }}\nb: ${{ vars.B }}\nc: ${vars.C} ###ZARF_REGISTRY###\nd: ${var.D}"
    found = list(misspelled_in(text, references=True))
    assert found == [("${{ vars.B }}", "B", 2), ("${vars.C}", "C", 3)]


@pytest.mark.parametrize("name", ["${{ vars.REGION }}", "${vars.REGION}", "###ZARF_VAR_REGION###"])
def test_a_target_is_not_filled_in(name):
    folder = source({"a": "a"}, files=[{"source": "a", "target": f"###ZARF_TEMP###/{name}"}])
    assert ["is not filled in a path" in each.summary for each in errors(folder)] == [True]
    assert not errors(folder, zarf_spelling=True)


@pytest.mark.parametrize("kind", ["terraform", "terragrunt"])
@pytest.mark.parametrize(
    ("name", "cmd", "is_refused"),
    [
        ("replicsa", "true", True),
        ("replica", "echo $ZARF_VAR_REPLICA", False),
        ("a", "true", False),
    ],
)
def test_actions_do_not_excuse_a_misspelled_input(kind, name, cmd, is_refused):
    files = {"db/main.tf": 'variable "replicas" { default = 1 }'}
    files |= {"db/terragrunt.hcl": ""} if kind == "terragrunt" else {}
    actions = {"onDeploy": {"after": [{"cmd": cmd}]}}
    folder = source(files, inputs={name: 3}, actions=actions, **{kind: {"source": "db"}})
    assert bool(errors(folder)) == is_refused


def test_a_misspelled_value_is_refused():
    folder = source(
        {"values.yaml": "db: {replicas: 1}\ntags: {team: a}"},
        top={"values": {"files": ["values.yaml"]}},
        inputs={"n": "${{ values.db.replicas }}", "tags": "${{ values.tags }}"},
        actions={"onDeploy": {"after": [{"cmd": "true"}]}},
    )
    with pytest.raises(dunnage.DunnageError, match=r"Did you mean 'db\.replicas'"):
        dunnage.plan(folder, set_values={"db": {"replica": 3}})
    dunnage.plan(folder, set_values={"db": {"replicas": 3}, "tags": {"teams": "b"}, "other": 1})
