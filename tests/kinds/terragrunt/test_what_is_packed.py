"""What decides the units, sources and programs of a package, and what is refused by name."""

import pytest

import dunnage
from dunnage.definition.document import read_document
from dunnage.kinds.terragrunt.config.tree import read_tree
from tests.bed.cli import package, write

MODULE = 'output "id" { value = 1 }\n'
ROOT = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n'


def source(expression):
    return f"terraform {{\n  source = {expression}\n}}\n"


def problems(folder, files, *others, variables=(), **keys):
    component = {"name": "tree", "terragrunt": {"source": "live", **keys}}
    definition = package(component, *others, variables=[*variables])
    found = dunnage.lint(write(folder, {"dunnage.yaml": definition, **files}))
    return [f"{each.severity}: {each.summary}" for each in found]


def started(folder, files):
    result = dunnage.new(write(folder, files))
    components = read_document(folder / "dunnage.yaml").data["components"]
    return result, [each["terragrunt"] for each in components]


def test_a_source_follows_the_definitions_environment(tmp_path):
    files = {
        "live/a/terragrunt.hcl": source('"../../modules/${get_env("SIZE")}"'),
        "live/b/terragrunt.hcl": source('get_env("SIZE") == "x" ? "../../modules/small" : "no"'),
        "live/c/terragrunt.hcl": source('"../../modules/${get_env("PASSED", "small")}"'),
        "live/d/terragrunt.hcl": source('"../../modules/${try(get_env("UNSET"), "small")}"'),
        "live/e/terragrunt.hcl": source('"git::https://ci:${get_env("TOKEN")}@example.org/m"'),
        "modules/x/main.tf": MODULE,
        "modules/small/main.tf": MODULE,
    }
    assert problems(tmp_path, files, passEnv=["*"]) == [
        "error: what to pack depends on the environment variable SIZE, which has no value"
    ]
    given = {"env": {"SIZE": "${{ vars.SIZE }}"}, "passEnv": ["*"]}
    assert problems(tmp_path, files, variables=[{"name": "SIZE", "default": "x"}], **given) == []


def test_a_unit_that_cannot_be_packed_is_an_error_only_if_it_is_meant_to_run(tmp_path):
    broken, off = source('"../../nowhere"'), 'exclude {\n  if = true\n  actions = ["all"]\n}\n'
    files = {"live/a/terragrunt.hcl": "", "live/a/main.tf": MODULE}
    missing = "the source nowhere is not a directory"
    assert problems(tmp_path, files | {"live/b/terragrunt.hcl": broken + off}) == []
    switched = {"live/b/terragrunt.hcl": broken + off.replace("true", 'get_env("B", "") == ""')}
    assert problems(tmp_path, switched, passEnv=["B"]) == [f"error: {missing}"]
    assert problems(tmp_path, {"live/b/terragrunt.hcl": broken}) == [f"error: {missing}"]
    assert problems(tmp_path, {"live/.terragrunt-excludes": "b\n"}) == [f"warning: {missing}"]


def test_a_dependency_outside_gets_its_mocks_only_if_nothing_can_have_applied_it(tmp_path):
    unit = 'dependency "db" {\n  config_path = "../db"\n  mock_outputs = { id = 0 }\n}\n'
    files = {"live/terragrunt.hcl": unit, "db/terragrunt.hcl": ""}
    files |= {"live/main.tf": MODULE, "db/main.tf": MODULE}
    assert problems(tmp_path, files) == [
        "warning: this gets its mock_outputs, since nothing deploys db"
    ]
    refused = ["error: this depends on db, which this component does not deploy"]
    assert problems(tmp_path, files, {"name": "db", "terragrunt": {"source": "db"}}) == refused
    assert problems(tmp_path, {"db/main.tf": 'terraform {\n  backend "s3" {}\n}\n'}) == refused


@pytest.mark.parametrize(
    ("written", "keys", "refusal"),
    [
        ('terraform_binary = "/opt/bin/terraform-1.9"', {}, ""),
        ('terraform_binary = "terraform"', {"engine": {"name": "opentofu"}}, "engine terraform"),
        ('terraform_binary = "tofu"', {"env": {"TG_TF_PATH": "./my.sh"}}, "run my.sh as its"),
        ('terraform_binary = "${get_terragrunt_dir()}/tofu"', {}, "run tofu as its engine"),
        ('terraform_version_constraint = "< 1.7"', {"engine": {"version": "1.9.1"}}, "< 1.7"),
        ('terragrunt_version_constraint = "new"', {}, "'new' is not a version constraint"),
        (
            'engine { source = "x" }',
            {"env": {"TG_EXPERIMENT": "iac-engine"}},
            "error: this `engine`",
        ),
        ("", {"env": {"TG_SOURCE_MAP": "a=b"}}, "TG_SOURCE_MAP cannot be honoured"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, written, keys, refusal):
    found = problems(tmp_path, {"live/terragrunt.hcl": written, "live/main.tf": MODULE}, **keys)
    assert [refusal in each for each in found] == [True] * bool(refusal)


def test_stacks_are_read_with_their_includes_and_autoincludes(tmp_path):
    files = {
        "units/u/terragrunt.hcl": "",
        "units/u/.inner/terragrunt.hcl.json": '{"include": {"it": {"path": "../../x.hcl"}}}',
        "stacks/net/terragrunt.stack.hcl": """
            unit "vpc" {
              source = "../../units/u"
              path   = "vpc"
            }
        """,
        "live/.terragrunt-stack/stale/terragrunt.hcl": "",
        "live/more.hcl": """
            stack "net" {
              source = "../stacks/net"
              path   = local.net
            }
        """,
        "live/terragrunt.stack.hcl": """
            locals {
              net    = "network"
              unused = get_env("SITE")
            }
            include "more" { path = "more.hcl" }
            unit "app" {
              source = "../units/u"
              path   = "app"
              autoinclude {
                dependency "net" { config_path = stack.net.path }
                generate "p" {
                  path     = "p.tf"
                  contents = "provider \\"random\\" {}"
                }
              }
            }
        """,
    }
    tree = read_tree(write(tmp_path, files) / "live")
    units = {unit.name: unit for unit in tree.units}
    assert sorted(units) == ["app", "app/.inner", "network/vpc", "network/vpc/.inner"]
    assert tree.problems == []
    [dependency] = units["app"].dependencies
    assert tree.units_at(dependency.path)[0] is units["network/vpc"]
    assert units["app"].providers == ["random"]
    assert units["network/vpc"].environment["SITE"].required


def test_new_finds_the_variables_of_stacks_and_of_what_remote_units_will_include(tmp_path):
    files = {
        "root.hcl": """
            locals { zone = false ? get_env("ZONE_${local.site}") : "" }
            remote_state {
              backend = "s3"
              config  = { bucket = get_env("BUCKET", "b") }
            }
        """,
        "prod/account.hcl": 'locals { id = get_env("ACCOUNT") }',
        "prod/app/terragrunt.stack.hcl": """
            unit "a" {
              source = "git::https://example.org/units//a?ref=v1"
              path   = "a"
              values = { prefix = get_env("PREFIX", "") }
            }
            unit "b" {
              source = "git::https://example.org/units//b?ref=${get_env("REF")}"
              path   = "b"
            }
        """,
    }
    result, [block] = started(tmp_path, files)
    assert {"ACCOUNT", "BUCKET", "PREFIX", "ZONE_*", "AWS_*"} <= {*block["passEnv"]}
    to_set, to_give, *_ = result.components[0].hints
    assert to_set.endswith("where you deploy: ACCOUNT.")
    assert "depends on REF (prod/app/terragrunt.stack.hcl:6)" in to_give


def test_new_takes_or_names_every_unit(tmp_path):
    stack = 'unit "a" {\n  source = "../catalog/a"\n  path = "a"\n}\n'
    files = {
        "old/root.hcl": "skip = true",
        "old/net/terragrunt.hcl": ROOT,
        "old/net/example/terragrunt.hcl": ROOT,
        "prod/terragrunt.stack.hcl": stack,
        "catalog/a/terragrunt.hcl": "",
        "examples/one/terragrunt.hcl": "",
        ".attic/two/terragrunt.hcl": "",
        **{f"{at}/main.tf": MODULE for at in ("old/net", "old/net/example", "catalog/a")},
    }
    result, blocks = started(tmp_path, files)
    assert [each["source"] for each in blocks] == ["./old/net", "./prod"]
    assert "`skip`" in result.components[0].hints[0]
    assert result.passed_over == {
        ".attic/two": "in a hidden directory",
        "catalog/a": "a pattern that a stack copies",
        "examples/one": "an example or a test",
    }


@pytest.mark.parametrize(
    ("place", "sources"), [(".", ["."]), ("live/prod", ["./live/dev/a", "./live/prod"])]
)
def test_new_starts_a_component_where_a_filter_file_lies(tmp_path, place, sources):
    units = ("live/prod/a", "live/prod/old", "live/dev/a")
    files = {
        f"{at}/{name}": MODULE * (name == "main.tf")
        for at in units
        for name in ("main.tf", "terragrunt.hcl")
    }
    result, blocks = started(tmp_path, files | {f"{place}/.terragrunt-excludes": "old"})
    assert ([each["source"] for each in blocks], result.problems) == (sources, ())
    warned = ["warning: the filter file in . has no effect on this component"]
    assert problems(tmp_path, {}) == warned * (place == ".")


def test_a_backend_file_that_yields_leaves_the_modules_own_to_be_read(tmp_path):
    unit = """
        remote_state {
          backend  = "local"
          generate = { path = "main.tf", if_exists = "skip" }
          config   = {}
        }
    """
    files = {"live/terragrunt.hcl": unit, "live/main.tf": 'module "a" { source = "./gone" }'}
    assert ["gone" in each for each in problems(tmp_path, files)] == [True]
