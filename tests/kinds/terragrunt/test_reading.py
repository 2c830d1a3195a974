import pytest

from dunnage.kinds.terragrunt.config.tree import read_tree
from tests.bed.cli import EXAMPLES, write

INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n  expose = true\n}\n'


def test_the_example_is_read_without_running_anything():
    live = (EXAMPLES / "terragrunt-live/live").resolve()
    tree = read_tree(live / "acme/north/shop")
    units = {unit.name: unit for unit in tree.units}
    assert tree.problems == []
    assert sorted(units) == ["app", "backup-network", "data/database", "network"]
    assert units["network"].source.address.endswith("modules.git//network?ref=v2")
    assert units["data/database"].source.folder == live.parent / "modules/database"
    app = units["app"]
    assert app.source is None
    assert [u.name for d in app.dependencies for u in tree.units_at(d.path)] == ["data/database"]
    assert app.providers == ["local"]
    assert app.environment["INVENTORY_DIR"].required
    assert {live / "common.hcl", live / "scripts/site-code.sh"} <= app.files.keys()


@pytest.mark.parametrize(
    ("written", "address", "version"),
    [
        ('"tfr:///acme/vpc/aws//sub?version=1.2.0"', "acme/vpc/aws//sub", "1.2.0"),
        ('"tfr://example.org/acme/vpc/aws?version=2"', "example.org/acme/vpc/aws", "2"),
        ('"git@host:a/b.git//x?ref=${local.pins.x}"', "git@host:a/b.git//x?ref=1.10", ""),
        ('format("git::%s/%s", include.root.locals.url, local.env)', "git::ssh://h/r/prod", ""),
        ('"git::ssh://h/r?ref=${try(local.pins.y, "main")}"', "git::ssh://h/r?ref=main", ""),
        ('local.env == "prod" ? "git::ssh://h/a" : "git::ssh://h/b"', "git::ssh://h/a", ""),
        ('"git::ssh://h/r?ref=${get_env("REF", "v1")}"', "git::ssh://h/r?ref=v1", ""),
        ('try(trimspace(file(find_in_parent_folders("no"))), "git::ssh://h")', "git::ssh://h", ""),
        ('["git::ssh://a", "git::ssh://b"][length(local.pins) - 1]', "git::ssh://a", ""),
        ('"git::ssh://h/r?ref=${5 - 1 * 2}"', "git::ssh://h/r?ref=3", ""),
        ('"git::ssh://h/r?ref=${-length(local.pins) + 2}"', "git::ssh://h/r?ref=1", ""),
        ('"git::ssh://h/r?ref=${run_cmd("date")}"', "", ""),
        ('"git::ssh://h/r?ref=${try(run_cmd("date"), "v1")}"', "", ""),
        ('"git::ssh://h/r?ref=${lookup(yamldecode(run_cmd("x")), "a", "v1")}"', "", ""),
    ],
)  # fmt: skip
def test_sources_are_worked_out_or_left_unknown(tmp_path, monkeypatch, written, address, version):
    monkeypatch.setenv("REF", "the-builders")
    unit = f"""
        locals {{
          pins = yamldecode(file(find_in_parent_folders("pins.yaml")))
          env  = regex("/envs/(?P<env>[^/]+)", get_terragrunt_dir()).env
        }}
        terraform {{
          source = {written}
        }}
    """
    files = {
        "root.hcl": 'locals { url = "ssh://h/r" }',
        "pins.yaml": 'x: "1.10"',
        "envs/prod/terragrunt.hcl": INCLUDE + unit,
    }
    [found] = read_tree(write(tmp_path, files)).units
    assert (found.source.address, found.source.version) == (address, version)
    assert found.source.is_known == bool(address)


def test_roots_patterns_and_excluded_units_are_told_apart(tmp_path):
    child = "include {\n  path = find_in_parent_folders()\n}\n"
    files = {
        "terragrunt.hcl": "",
        "a/terragrunt.hcl": child,
        "a/.terragrunt-cache/x/terragrunt.hcl": child,
        "off/terragrunt.hcl": 'exclude {\n  if = true\n  actions = ["all"]\n}\n',
        "flags.hcl": 'feature "on" { default = false }',
        "flagged/terragrunt.hcl": """
            include "flags" { path = "../flags.hcl" }
            exclude {
              if      = !feature.on.value
              actions = ["apply"]
            }
        """,
        "catalog/db/terragrunt.hcl": "",
        "catalog/pair/terragrunt.stack.hcl": """
            unit "db" {
              source = "${get_repo_root()}/catalog/db"
              path   = values.name
            }
        """,
        "prod/terragrunt.stack.hcl": """
            stack "pair" {
              source = "../catalog/pair"
              path   = "pair"
              values = { name = "orders" }
            }
        """,
        ".git/HEAD": "",
    }
    tree = read_tree(write(tmp_path, files))
    assert tree.problems == []
    assert {unit.name: unit.role for unit in tree.units} == {
        "top": "root",
        "a": "unit",
        "catalog/db": "pattern",
        "flagged": "excluded",
        "off": "excluded",
        "prod/pair/orders": "unit",
    }
