import json

import pytest

import dunnage
from tests.bed.cli import package, write

MODULE = 'variable "size" {}\noutput "id" { value = 1 }\n'


def lint(folder, files, *others, inputs=None, **keys):
    block = {"source": "live", **keys}
    component = {"name": "tree", "inputs": inputs or {}, "terragrunt": block}
    write(folder, {"dunnage.yaml": package(component, *others), **files})
    return {(str(each.location), each.severity): each for each in dunnage.lint(folder)}


def test_secrets_in_generated_files_are_warned_of(tmp_path):
    def generate(name, value):
        contents = f'<<EOF\nprovider "x" {{\n  setting = "${{{value}}}"\n}}\nEOF'
        return f'generate "{name}" {{\n  path = "{name}.tf"\n  contents = {contents}\n}}\n'

    root = 'locals { sops = yamldecode(sops_decrypt_file("secrets.yaml")) }\n'
    root += generate("a", 'upper(get_env("OS_PASSWORD", ""))')
    root += generate("b", "local.sops.anything")
    root += generate("c", 'get_env("REGION", "north")')
    root += generate("d", "get_aws_account_id()")
    found = lint(tmp_path, {"live/terragrunt.hcl": root, "live/main.tf": MODULE})
    assert {key: each.detail.partition(". ")[0] for key, each in found.items()} == {
        ("live/terragrunt.hcl:4", "warning"): "It is the environment variable OS_PASSWORD",
        ("live/terragrunt.hcl:12", "warning"): "It is what sops decrypts",
    }


@pytest.mark.parametrize(
    ("settings", "refused"),
    [
        ('if_exists = "error"', True),
        ('if_exists = "overwrite_terragrunt"\n  disable_signature = true', True),
        ('if_exists = "error"\n  disable = true', False),
        ('if_exists = "overwrite_terragrunt"', False),
        ('if_exists = "overwrite"\n  disable_signature = true', False),
    ],
)
def test_a_generate_block_that_works_only_once_is_refused(tmp_path, settings, refused):
    unit = f'generate "a" {{\n  contents = ""\n  path = "a.txt"\n  {settings}\n}}\n'
    found = lint(tmp_path, {"live/terragrunt.hcl": unit, "live/main.tf": MODULE})
    assert list(found) == [("live/terragrunt.hcl:2", "error")] * refused


def test_hooks_that_may_run_more_than_once_are_warned_of(tmp_path):
    root = """
        locals { early = ["init", "terragrunt-read-config"] }
        terraform {
          before_hook "once" { commands = ["plan", "apply"] }
          after_hook "fetch" { commands = local.early }
        }
    """
    unit = 'include {\n  path = find_in_parent_folders("root.hcl")\n}\n'
    files = {"live/root.hcl": root, "live/a/terragrunt.hcl": unit, "live/a/main.tf": MODULE}
    assert {key: each.summary for key, each in lint(tmp_path, files).items()} == {
        ("live/root.hcl:4", "warning"): "the hook 'fetch' may run more than once in a deploy"
    }


def test_what_only_a_run_can_tell_is_listed_in_the_definition(tmp_path):
    files = {
        "live/a/terragrunt.hcl": 'terraform {\n  source = run_cmd("where")\n}\n',
        "live/b/terragrunt.hcl": 'dependency "a" {\n  config_path = run_cmd("which")\n}\n',
        "live/b/main.tf": MODULE,
        "modules/a/main.tf": MODULE,
    }
    found = lint(tmp_path, files)
    assert "terragrunt.units.a.source" in found["live/a/terragrunt.hcl:2", "error"].remedy
    assert len(found) == 1  # Terragrunt itself tells what b depends on
    units = {"a": {"source": "../../modules/a"}, "b": {"needs": ["a"]}}
    assert lint(tmp_path, files, units=units) == {}


def test_mistakes_name_their_file_and_line(tmp_path):
    files = {
        "live/a/terragrunt.hcl": 'dependencies {\n  paths = ["../b"]\n}\n',
        "live/b/terragrunt.hcl": 'dependency "a" {\n  config_path = "../a"\n}\n',
        "live/c/terragrunt.hcl": 'dependency "x" {\n  config_path = "../../other"\n}\n',
        "live/d/terragrunt.hcl": 'include {\n  path = find_in_parent_folders("no.hcl")\n}\n',
        "live/e/terragrunt.hcl": 'inputs = {\n a = get_env("NEED")\n b = try(get_env("B"), 1)\n}',
        "live/f/terragrunt.hcl": "inputs = {\n  a = = 1\n}\n",
        "other/terragrunt.hcl": "",
        **{f"live/{name}/main.tf": MODULE for name in "abcdef"},
    }
    found = {place: each.summary for (place, _), each in lint(tmp_path, files).items()}
    assert found.pop("live/f/terragrunt.hcl:2").startswith("this is not valid HCL")
    assert found == {
        "live/a/terragrunt.hcl:1": "these units depend on each other in a cycle: a -> b -> a",
        "live/c/terragrunt.hcl:1": "this depends on other, which this component does not deploy",
        "live/d/terragrunt.hcl:1": "the file that this includes cannot be found",
        "live/e/terragrunt.hcl:2": "nothing gives the required environment variable NEED a value",
    }


def test_an_imported_tree_is_found_and_its_inputs_and_units_are_checked(tmp_path):
    inner = {"name": "tree", "inputs": {"sise": 1}, "terragrunt": {"source": "live"}}
    user = {"name": "user", "inputs": {"ID": "${{ outputs.tree.prdo.db.id }}"}}
    files = {
        "dunnage.yaml": package({"name": "tree", "import": {"path": "inner"}}, user),
        "inner/dunnage.yaml": package(inner),
        "inner/live/prod/db/terragrunt.hcl": "",
        "inner/live/prod/db/main.tf": MODULE,
    }
    remedies = {each.remedy for each in dunnage.lint(write(tmp_path, files))}
    assert remedies == {"Did you mean 'size'?", "Did you mean 'prod'?"}


def test_an_excluded_unit_is_checked_and_its_state_outside_is_warned_of(tmp_path):
    unit = """
        feature "off" { default = true }
        exclude {
          if      = feature.off.value
          actions = ["all"]
        }
        remote_state {
          backend = "local"
          config  = { path = "${get_terragrunt_dir()}/../states/a.tfstate" }
        }
    """
    state = {"version": 4, "serial": 1, "lineage": "x", "outputs": {"id": {"value": 1}}}
    files = {
        "live/terragrunt.hcl": unit,
        "live/main.tf": MODULE,
        "states/a.tfstate": json.dumps(state),
    }
    [left] = lint(tmp_path, files, passEnv=["TG_*"]).values()
    assert "dunnage state import" in left.remedy
