import json
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest

import dunnage
from dunnage.definition.document import read_document
from tests.bed.cli import EXAMPLES, write
from tests.bed.programs import TERRAGRUNT

STATE = json.dumps(
    {"version": 4, "serial": 1, "lineage": "l", "outputs": {"a": {"value": 1}}, "resources": []}
)
SCRIPT = """
    #!/usr/bin/env bash
    # terraform-docs is only mentioned
    log() { echo "note | mentioned; too $*" >&2; }
    NAME=$(yq '.a | tostring' f.yaml | cut -c1)
    case "$NAME" in
      alpha|beta) log first ;;
      gamma) KUBECONFIG=x timeout 5 kubectl get pods \\
               namespaces ;;
    esac
    cat <<EOF
    prose here
    EOF
    if ! command -v optional; then echo "$(inventory --list) hosts"; fi
"""


def definition(folder):
    data = read_document(folder / "dunnage.yaml").data
    return data, {each["name"]: each for each in data["components"]}


def errors(started):
    return [each for each in started.problems if each.severity == "error"]


def s3(key):
    return f'terraform {{\n backend "s3" {{\n bucket = "b"\n key = "{key}"\n }}\n}}\n'


def test_a_terraform_tree(tmp_path):
    reader = """
        variable "stage" { default = "prod" }
        variable "region" {}
        variable "name" { default = "mine" }
        data "terraform_remote_state" "it" {
          backend = "s3"
          config  = { bucket = "b", key = "${var.stage}/network" }
        }
    """
    network = """
        variable "region" {}
        variable "name" {}
        variable "given" {}
        variable "db-password" {
          description = "Says: \\"no\\" # ###ZARF_PKG_TMPL_X###\\nand more"
          sensitive   = true
        }
        module "vpc" { source = "../../../shared/vpc" }
    """
    vpc = """
        variable "inner" {}
        resource "azurerm_thing" "it" {
          provisioner "local-exec" { command = "jq . f && ${path.module}/run.sh" }
        }
    """
    tree = write(
        tmp_path / "My Platform!",
        {
            ".terraform-version": "1.15.5\n",
            "envs/prod/app/main.tf": s3("prod/app") + reader,
            "envs/prod/network/main.tf": s3("prod/network") + network,
            "envs/prod/network/terraform.tfvars": 'given = "x"',
            "envs/test/no: #é/main.tofu": 'output "a" { value = 1 }',
            "envs/test/no: #é/terraform.tfstate": STATE,
            "envs/test/no: #é/big.tfvars": "",
            "shared/vpc/main.tf": vpc,
            "shared/vpc/run.sh": SCRIPT,
            "shared/vpc/examples/basic/main.tf": 'module "it" { source = "../.." }',
            "modules/unused/main.tf": 'variable "a" {}',
            "test/fixture/main.tf": "",
        },
    )
    started = dunnage.new(tree)
    data, components = definition(tree)
    assert not errors(started)
    assert data["metadata"]["name"] == "my-platform"
    assert data["engine"] == {"name": "terraform", "version": "1.15.5"}
    assert components.keys() == {"prod-app", "prod-network", "test-no-e"}
    assert list(components).index("prod-network") < list(components).index("prod-app")
    assert components["prod-app"]["needs"] == ["prod-network"]
    assert components["test-no-e"]["terraform"] == {
        "source": "./envs/test/no: #é",
        "engine": {"name": "opentofu"},
    }
    # NAME would replace the default of the other root's `name`.
    variables = {each["name"]: each for each in data["variables"]}
    assert variables.keys() == {"REGION", "PROD_NETWORK_NAME", "DB_PASSWORD"}
    assert [name for name in variables if variables[name].get("sensitive")] == ["DB_PASSWORD"]
    assert variables["DB_PASSWORD"]["description"].startswith('Says: "no" # ')
    assert components["prod-network"]["inputs"]["db-password"] == "${{ vars.DB_PASSWORD }}"
    assert components["prod-network"]["terraform"]["passEnv"] == ["ARM_*", "AWS_*", "KUBECONFIG"]
    assert {each["name"]: each["conda"] for each in data["tools"]} == {
        "jq": "jq",
        "kubectl": "kubernetes-client",
        "yq": "go-yq",
    }
    assert started.not_carried == ("inventory", "optional")
    assert started.passed_over.keys() == {
        "modules/unused",
        "shared/vpc/examples/basic",
        "test/fixture",
    }
    text = (tree / "dunnage.yaml").read_text()
    assert "inventory (shared/vpc/run.sh:13)" in text
    assert "state import my-platform test-no-e 'envs/test/no: #é/terraform.tfstate'" in text
    assert "big.tfvars" in text

    with pytest.raises(dunnage.DunnageError, match="exists already"):
        dunnage.new(tree)
    assert (tree / "dunnage.yaml").read_text() == text


def test_a_terragrunt_tree(tmp_path):
    root = """
        terraform_binary = "terraform"
        locals {
          who  = run_cmd("--terragrunt-quiet", "sh", "-c", "whois-team | jq -r .name")
          zone = get_env("ZONE", "a")
        }
        remote_state {
          backend = "gcs"
          config  = { bucket = "b-${get_aws_account_id()}" }
        }
        generate "provider" {
          path      = "provider.tf"
          if_exists = "overwrite"
          contents  = <<EOF
        provider "openstack" {
          auth_url  = "https://keystone.example.org"
          tenant_id = "${get_env("TENANT")}"
        }
        EOF
        }
    """
    unit = """
        include { path = find_in_parent_folders() }
        terraform {
          source = "../../code//db"
          before_hook "it" {
            commands = ["apply"]
            execute  = ["${get_terragrunt_dir()}/hook.sh"]
          }
        }
        inputs = { size = 1 }
    """
    files = {
        "live/terragrunt.hcl": root,
        "live/db/terragrunt.hcl": unit,
        "live/db/hook.sh": "#!/bin/sh\nyq . f\n",
        "live/db/.terragrunt-cache/a/b/terraform.tfstate": STATE,
        "live/dns/terragrunt.hcl": "",
        "live/dns/main.tf": 'output "a" { value = 1 }',
        "examples/one/terragrunt.hcl": "",
        "code/db/main.tf": 'variable "size" {}\nvariable "owner" {}',
        "bootstrap/main.tf": s3("bootstrap"),
    }
    tree = write(tmp_path / "it", files)
    started = dunnage.new(tree)
    data, components = definition(tree)
    assert not errors(started)
    assert {each.name: each.kind for each in started.components} == {
        "bootstrap": "terraform",
        "live": "terragrunt",
    }
    passed = components["live"]["terragrunt"]["passEnv"]
    assert {"TENANT", "ZONE", "GOOGLE_*", "AWS_*", "OS_PASSWORD"} <= {*passed}
    assert {"OS_*", "OS_AUTH_URL", "OS_PROJECT_*"}.isdisjoint(passed)
    assert components["live"]["inputs"] == {"owner": "${{ vars.OWNER }}"}
    assert data["engine"] == {"name": "terraform"}
    assert (started.tools, started.not_carried) == (("jq", "yq"), ("whois-team",))
    to_set, to_import = started.components[1].hints
    assert to_set.endswith("where you deploy: TENANT.")
    assert "state import it live/db live/db/.terragrunt-cache/a/b/" in to_import


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"README.md": ""}, "nothing to deploy"),
        ({"examples/a/main.tf": ""}, "examples/a is an example"),
        ({"main.tf": "", "zarf.yaml": ""}, "zarf.yaml exists already"),
    ],
)
def test_what_it_refuses(tmp_path, files, cause):
    with pytest.raises(dunnage.DunnageError, match=cause):
        dunnage.new(write(tmp_path, files))
    assert not (tmp_path / "dunnage.yaml").exists()


def test_broken_code_still_gets_a_definition_and_is_named(tmp_path):
    started = dunnage.new(write(tmp_path / "123", {"main.tf": '\nvariable "a" {'}))
    assert [(each.name, each.source) for each in started.components] == [("123", ".")]
    assert [each.location.file for each in errors(started)] == ["main.tf"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "sources"),
    [
        ("quickstart", ["./identity", "./site"]),
        ("handmade-terraform", ["./site"]),
        ("terraform-to-helm", ["./infra"]),
        ("aws-platform", ["./bucket", "./iam", "./network"]),
        ("terragrunt-live", ["./live/acme/north/shop"]),
    ],
)
def test_the_examples_are_created_without_their_definitions(
    example, sources, cli, programs, tmp_path, request
):
    definitions = shutil.ignore_patterns("dunnage.*", "zarf.yaml")
    tree = shutil.copytree(EXAMPLES / example, tmp_path / example, ignore=definitions)
    if example == "aws-platform":
        cli = cli.with_env(DUNNAGE_CACHE=request.getfixturevalue("aws_cache"))
    if example == "terragrunt-live":
        programs.require(TERRAGRUNT)
        subprocess.run(["sh", tree / "make-repositories.sh", tmp_path / "git"], check=True)
        cli = cli.with_env(
            GIT_CONFIG_COUNT=1,
            GIT_CONFIG_KEY_0=f"url.{(tmp_path / 'git').as_uri()}/.insteadOf",
            GIT_CONFIG_VALUE_0="https://git.example.org/platform/",
        )
    started = cli.json("new", example, "--provider-mirror", programs.provider_mirror)
    assert [each["source"] for each in started["components"]] == sources
    assert not [each for each in started["problems"] if each["severity"] == "error"]
    archive = tmp_path / cli.json("create", example)["path"]
    assert archive.name.startswith(f"zarf-package-{example}-")
    archive.unlink()


@pytest.mark.slow
def test_what_it_writes_deploys_and_its_hint_adopts_the_state(cli, tmp_path):
    code = """
        variable "size" { type = list(number) }
        resource "terraform_data" "it" { input = var.size }
    """
    tree = write(tmp_path / "old", {"a b/main.tf": code})
    engine = cli.spawn("tofu", "-chdir=old/a b", "apply", "-auto-approve", "-var=size=[1]")
    cli.finish(engine)
    hint = next(line for line in cli("new", "old").out.splitlines() if "state import" in line)
    replace(cli, cwd=tree)(*shlex.split(hint)[1:])
    cli("plan", "old", "--set", "SIZE=[1]", "--detailed-exitcode")
