"""The parts of running Terragrunt that need no program."""

import json

import pytest

from dunnage.errors import DunnageError
from dunnage.kinds.terragrunt.packed import source_key
from dunnage.kinds.terragrunt.run.arguments import Arguments
from dunnage.kinds.terragrunt.run.staged_config import adapt_tree
from dunnage.kinds.terragrunt.versions import GO_PACKAGE, bundled_release, identify
from tests.bed.cli import write


def linked(variable, version):
    return f'\nbuild\t-ldflags="-s -w -X {variable}=v{version}"\n'.encode()


@pytest.mark.parametrize(
    ("content", "stated", "expected"),
    [
        (linked("main.VERSION", "0.67.16"), "", ("0.67", "0.67.16", False)),
        (linked("x/internal/version.Version", "1.1.3"), "", ("1.1", "1.1.3", True)),
        (b"forward-tf-stdout" + GO_PACKAGE + b"cli/commands/dag", "", ("0.85", "", False)),
        (GO_PACKAGE + b"internal/tips", "0.79.3", ("0.85", "0.79.3", False)),
    ],
)
def test_a_build_is_known_by_its_stated_version_or_its_content(tmp_path, content, stated, expected):
    (program := tmp_path / "terragrunt").write_bytes(content)
    release = identify(program, stated)
    assert (release.series, release.version, release.knows_its_version) == expected


@pytest.mark.parametrize(
    "content", [b"", b"#!/bin/sh", *(linked("a/version.Version", v) for v in ("0.66.9", "1.2.0"))]
)
def test_another_build_is_refused_unless_it_is_deployed_already(tmp_path, content):
    (program := tmp_path / "terragrunt").write_bytes(content)
    with pytest.raises(DunnageError, match=r"is not supported\n.* 0\.67 to 1\.1"):
        identify(program)
    assert not bundled_release(program, "").has_old_commands


def test_the_arguments_of_apply_are_divided_between_planning_and_applying():
    given = ["apply", "-auto-approve", "--var", "a=1", "-target", "x.y", "-backup=-", "old.tfplan"]
    env = {"TF_CLI_ARGS_apply": "-var-file='a b' -parallelism 2", "TF_CLI_ARGS_plan": "-var=b=2"}
    arguments = Arguments.of_call(given, env)
    assert arguments.variables == ["-var-file=a b", "-var=a=1"]
    assert arguments.for_plan == ["-parallelism=2", "-target=x.y"]
    assert arguments.for_saved_plan == ["-parallelism=2", "-backup=-"]


def test_every_hook_gets_its_condition_once_and_no_line_moves(tmp_path):
    root = """
        terragrunt_version_constraint = ">= 0.50"
        terraform {
          before_hook "listed" {
            commands = [
              "plan", # and
              "apply",
            ]
          }
          error_hook "computed" { commands = local.commands }
        }
    """
    in_json = {"terraform": {"after_hook": {"json": {"commands": ["apply"]}}}}
    readme = "Add a before_hook, like so: {\n"
    write(
        tmp_path,
        {".shared/root.cfg": root, "a/terragrunt.hcl.json": json.dumps(in_json), "README": readme},
    )
    include = 'include { path = "${get_repo_root()}/.shared/root.cfg" }'
    write(tmp_path, {"b/terragrunt.hcl": include})
    lines = (tmp_path / ".shared/root.cfg").read_text().count("\n")
    for _ in range(2):
        hooks = adapt_tree(tmp_path, relax_constraints=True)
        assert {each.name: each.commands for each in hooks} == {
            "listed": ("plan", "apply"),
            "computed": None,
            "json": ("apply",),
        }
        edited = (tmp_path / ".shared/root.cfg").read_text()
        assert (edited.count("get_env"), edited.count("\n"), "0.50" in edited) == (2, lines, False)
        assert (tmp_path / "a/terragrunt.hcl.json").read_text().count("get_env") == 1
    assert (tmp_path / "README").read_text() == readme


@pytest.mark.parametrize(
    ("path", "is_edited"),
    [
        ('find_in_parent_folders("root.hcl")', False),
        ('"${get_repo_root()}/root.hcl"', False),
        ('find_in_parent_folders("data.hcl")', True),
        ('"../${local.name}.hcl"', True),
        ('local.own ? local.file : "root.hcl"', True),
    ],
)
def test_a_file_that_nothing_can_include_stays_as_written(tmp_path, path, is_edited):
    data = 'terraform {\n  before_hook "it" { commands = ["apply"] }\n}\n'
    write(tmp_path, {"data.hcl": data, "a/terragrunt.hcl": f"include {{ path = {path} }}"})
    adapt_tree(tmp_path, relax_constraints=False)
    assert ((tmp_path / "data.hcl").read_text() != data) == is_edited


def test_a_source_has_one_key_wherever_its_tree_lies(tmp_path):
    def key(top, source):
        return source_key(source.format(top=tmp_path / top), tmp_path / top / "live/a", "live/a")

    assert key("here", "{top}/modules//a") == key("there", "{top}/live/a/../../modules//a")
    assert key("here", "{top}/modules//a") != key("here", "{top}/modules//b")
    assert key("here", "git::https://me:token@host/m?ref=1") == key(
        "here", "git::https://host/m?ref=1"
    )
    assert key("here", "git::https://host/m?ref=1") != key("here", "git::https://host/m?ref=2")
