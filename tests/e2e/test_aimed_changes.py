"""`--target`, `--replace`, `--refresh-only`, variable files and `exec`, with the real engine."""

import json

import pytest

from tests.bed.cli import package, root, write

pytestmark = pytest.mark.slow

_NET = """
    variable "size" { type = number }
    variable "zone" { type = string }
    variable "phrase" {
      default   = "none"
      sensitive = true
    }
    resource "terraform_data" "a" { input = var.size }
    resource "terraform_data" "b" { input = [var.zone, var.size] }
    output "id" { value = terraform_data.a.id }
    output "b" { value = terraform_data.b.output }
"""
_APP = """
    variable "net" {}
    resource "terraform_data" "it" { input = var.net }
"""


def changes(plan):
    return {(n["node"], c["address"], c["action"]) for n in plan["nodes"] for c in n["changes"]}


def test_environments_and_aimed_changes(cli, tmp_path):
    definition = package(
        root("net", {"varFiles": ["env/${{ vars.ENV }}.tfvars"]}, inputs={"size": 1}),
        root("app", inputs={"net": "${{ outputs.net.id }}"}),
        variables=[{"name": "ENV"}],
    )
    files = {
        "src/dunnage.yaml": definition,
        "src/net/main.tf": _NET,
        "src/net/env/dev.tfvars": 'zone = "dev-1"\nphrase = "for-all"',
        "src/net/env/prod.tfvars": 'zone = "prod-1"',
        "src/app/main.tf": _APP,
        "prod.tfvars": 'size = 2 * 4\nphrase = "open-sesame"\n',
        "wired.tfvars": 'net = "mine"\nsise = 1\nzones = 1',
        "prod.yaml": "package: demo.tar.zst\nname: prod\nvariables: {ENV: prod}\n"
        "varFiles: [prod.tfvars]\n",
    }
    write(tmp_path, files)
    cli("create", tmp_path / "src", "-o", tmp_path, "--skip-validate")
    archive = next(tmp_path.glob("*.tar.zst")).rename(tmp_path / "demo.tar.zst")
    prod = ("--config", tmp_path / "prod.yaml")

    assert "Did you mean 'env/prod.tfvars'?" in cli("plan", *prod, "--set", "ENV=prd", code=1).text
    cli("plan", archive, "--set", "ENV=prod", "--set", "PHRASE=mine", "--components", "net/")
    lost = cli("plan", archive, "--set", "ENV=dev", "--set", "PHRASE=mine", code=1).text
    assert "--set PHRASE would have no effect on net" in lost
    write(tmp_path, {"zone.tfvars": 'zone = "mine"'})
    both = ("--set", "ENV=prod", "--var-file", tmp_path / "zone.tfvars", "--set", "ZONE=x")
    assert "--set ZONE would have no effect" in cli("plan", archive, *both, code=1).text
    refused = cli("plan", *prod, "--var-file", tmp_path / "wired.tfvars", code=1).text
    assert "which app takes from outputs.net.id" in refused
    assert "Did you mean 'zone'?" in refused
    cli("deploy", *prod, "--confirm")
    assert cli.json("output", *prod, "net")["b"] == ["prod-1", 8]
    omitted = cli("plan", archive, "--name", "prod", "--set", "ENV=prod", code=1).text
    assert "--var-file" in omitted

    write(tmp_path, {"prod.tfvars": 'size = 9\nphrase = "rotated-since"\n'})
    missed = cli("plan", *prod, "--target", "net:terraform_data.c", code=1).text
    assert "matches no resource" in missed
    done = cli("deploy", *prod, "--target", "net:terraform_data.a", "--confirm", "--json")
    assert changes(done.json["plan"]) == {("net", "terraform_data.a", "update")}
    assert "rotated-since" not in done.text
    assert "open-sesame" not in done.text
    assert "partly applied" in cli("status", *prod).text
    assert "partly applied" in cli("plan", *prod, "--components", "app/", code=1).text
    assert "partly applied" in cli("drift", *prod, "--components", "net", code=1).text

    saved = tmp_path / "saved"
    plan = cli.json(
        "plan", *prod, "--changed", "--replace", "app:terraform_data.it", "--out", saved
    )
    expected = {("net", "terraform_data.b", "update"), ("app", "terraform_data.it", "replace")}
    assert changes(plan) == expected
    cli("deploy", *prod, "--plan", saved, "--confirm")
    assert "partly applied" not in cli("status", *prod).text
    assert cli.json("plan", *prod, "--changed")["nodes"] == []

    # Importing needs code that is not deployed yet.
    write(tmp_path, {"src/app/main.tf": _APP + '    resource "terraform_data" "old" {}\n'})
    newer = ("--name", "prod", "--reuse-inputs", "--skip-validate")
    importing = ("import", "terraform_data.old", "made-by-hand")
    cli("exec", "prod", "app", "--package", tmp_path / "src", "--", *importing)
    last = cli.json("history", "prod")["revisions"][-1]
    assert (last["verb"], last["changes"]) == ("exec", {"import": 1})
    plan = cli.json("plan", tmp_path / "src", *newer, "--changed")
    assert ([each["node"] for each in plan["nodes"]], changes(plan)) == (["app"], set())


def test_refresh_only_changes_nothing_but_the_state(cli, project, tmp_path):
    code = f"""
        variable "text" {{ default = "one" }}
        resource "local_file" "it" {{
          filename = {json.dumps(str(tmp_path / "made"))}
          content  = var.text
        }}
    """
    actions = {"onDeploy": {"after": [{"cmd": f"echo ran >> {tmp_path}/log"}]}}
    source = project(root("net", actions=actions), files={"net/main.tf": code}, engine="terraform")
    deploy = ("deploy", source, "--skip-validate", "--confirm")
    cli(*deploy)
    (tmp_path / "made").unlink()

    done = cli.json(*deploy, "--refresh-only", "--set", "TEXT=two")
    assert changes(done["plan"]) == {("net", "local_file.it", "forget")}
    assert not (tmp_path / "made").exists()
    assert (tmp_path / "log").read_text() == "ran\n"
    [net] = (each for each in cli.json("status", "demo")["nodes"] if each["node"] == "net")
    assert (net["resources"], net["partial"]) == ([], ["--refresh-only"])


def test_one_unit_of_a_tree(cli, project, tmp_path):
    depending = """
        dependency "net" {
          config_path  = "../net"
          mock_outputs = { id = "mock" }
        }
        inputs = { net = dependency.net.outputs.id }
    """
    files = {
        "tree/net/terragrunt.hcl": 'inputs = { size = 1, zone = "a" }',
        "tree/net/main.tf": _NET,
        "tree/app/terragrunt.hcl": depending,
        "tree/app/main.tf": _APP,
    }
    source = project({"name": "t", "required": True, "terragrunt": {"source": "tree"}}, files=files)
    archive = cli.json("create", source, "-o", tmp_path, "--skip-validate")["path"]
    assert "needs t/net" in cli("plan", archive, "--components", "t/app", code=1).text

    write(tmp_path, {"big.tfvars.json": '{"size": 5}'})
    deploy = ("deploy", archive, "--confirm", "--var-file", "t/net:big.tfvars.json")
    cli(*deploy, "--components", "t/a*", "--with-dependencies")
    assert cli.json("output", "demo", "t/net")["b"] == ["a", 5]
    assert cli.json(*deploy, "--changed")["plan"]["nodes"] == []

    # The replacement in the deferred unit was asked for, so it needs no --allow-destroy.
    both = ("--replace", "t/net:terraform_data.a", "--replace", "t/app:terraform_data.it")
    assert cli.json(*deploy, *both)["total"] == {"replace": 2}
    assert "t/app uses it" in cli("remove", "demo", "--components", "t/net", code=1).text
