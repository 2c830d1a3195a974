"""Finding provider configurations, and evaluating their settings."""

import pytest

from tests.kinds.terraform.guard.bench import block, places, read

DECLARED = """
variable "env" { default = "dev" }
variable "site" {
  type    = object({ name = string, tier = optional(string, "gold") })
  default = { name = "n" }
}
locals {
  projects = { dev = "d", prod = "p", later = data.x.y.id }
  loop     = local.loop
  file     = yamldecode(file("${path.module}/site.yaml"))
}
"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('"shop-${var.env}-${local.projects[var.env]}"', "shop-dev-d"),
        ('var.env == "prod" ? local.projects.later : upper(var.env)', "DEV"),
        ('format("%s-%d", lookup(local.projects, "qa", "q"), 2)', "q-2"),
        ('try(local.projects.qa, coalesce("", var.site.tier))', "gold"),
        ('"${terraform.workspace}-${local.file.id}"', "default-12"),
        ('try(local.projects.later, "no")', None),
        ('var.env == "dev" && false || true ? "a" : "b"', "a"),
        ('"%{ if false }a%{ endif }b"', "b"),
        ("local.loop", None),
        ("md5(var.env)", None),
    ],
)
def test_a_setting_is_evaluated_or_left_to_the_engine(tmp_path, expression, expected):
    code = DECLARED + block("google", f"project = {expression}")
    [target] = read(
        tmp_path, code, {"GOOGLE_PROJECT": "shell"}, {"root/site.yaml": "id: 0012"}
    ).targets
    assert (target.place.get("project"), target.computed) == (
        expected,
        () if expected else ("project",),
    )


def test_variables_rank_as_for_the_engine(tmp_path):
    code = "".join(f'variable "{name}" {{ default = "default" }}\n' for name in "abcdef")
    code += block("google", 'project = join(" ", [var.a, var.b, var.c, var.d, var.e, var.f])')
    files = {
        "root/terraform.tfvars": 'c = "tfvars"\nd = "tfvars"\n',
        "root/x.auto.tfvars.json": '{"d": "auto", "e": "auto"}',
        "root/listed.tfvars": 'e = "listed"\nf = "listed"\n',
    }
    env = {"TF_VAR_b": "env", "TF_VAR_c": "env"}
    found = read(tmp_path, code, env, files, {"f": "input"}, flags=["-var-file=listed.tfvars"])
    assert places(found) == {"google": {"project": "default env tfvars auto listed input"}}


def test_aliases_overrides_json_and_child_modules(tmp_path):
    code = """
    terraform {
      required_providers {
        gcp = { source = "hashicorp/google" }
      }
    }
    provider "gcp" { project = "written" }
    provider "aws" {
      alias    = "each"
      for_each = toset(["r1", "r2"])
      region   = each.key
      dynamic "assume_role" {
        for_each = each.key == "r2" ? ["222222222222"] : []
        content { role_arn = "arn:aws:iam::${assume_role.value}:role/x" }
      }
    }
    module "given" {
      source    = "./given"
      providers = { aws = aws.each["r1"] }
    }
    module "own" {
      source = "example.org/own/own/openstack"
      region = "south"
    }
    resource "azurerm_resource_group" "implicit" {}
    """
    files = {
        "root/override.tf": block("gcp", 'project = "overridden"'),
        "root/helm.tf.json": '{"provider": {"helm": {"kubernetes": [{"host": "h"}]}}}',
        "root/given/main.tf": 'provider "aws" {}\nresource "aws_vpc" "this" {}\n',
        "root/.terraform/modules/own/main.tf": 'variable "region" {}\n'
        + block("openstack", "region = var.region"),
        "root/.terraform/modules/modules.json": '{"Modules": '
        '[{"Key": "own", "Dir": ".terraform/modules/own"}]}',
    }
    found = read(tmp_path, code, files=files)
    assert places(found) == {
        "gcp": {"project": "overridden"},
        'aws.each["r1"]': {"region": "r1"},
        'aws.each["r2"]': {"account": "222222222222", "region": "r2"},
        "helm": {"endpoint": "h"},
        "azurerm": {},
        "module.own.openstack": {"region": "south"},
    }
    [warning] = found.problems
    assert warning.summary == "module.own has its own provider block for openstack"
    assert (warning.severity, str(warning.location)) == (
        "warning",
        ".terraform/modules/own/main.tf:2",
    )
