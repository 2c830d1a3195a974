"""`create` refuses code that no deploy could run, and nothing that one could."""

import hashlib
import os
import subprocess

import pytest

import dunnage
from dunnage import host
from dunnage.errors import DunnageError
from dunnage.events import Warned
from dunnage.kinds.terraform.pack.validate_verdict import certain_errors, reads_the_machine
from tests.bed.cli import package, root, write
from tests.bed.programs import ENGINE_VERSIONS

slow = pytest.mark.slow
ELSEWHERE = "darwin/arm64"
MISSPELT = 'resource "terraform_data" "b" {\n  inptu = "%s"\n}\n'
ONLY_AT_DEPLOY = """
terraform {
  backend "s3" { bucket = "###ZARF_VAR_NAME###" }
}
variable "zones" {
  type    = list(string)
  default = ###ZARF_VAR_ZONES###
}
locals {
  sizes = { small = 1 }
  size  = local.sizes["###ZARF_VAR_NAME###"]
  key   = file("/run/site/key.pem")
  both  = { for name in ["###ZARF_VAR_NAME###", "###ZARF_VAR_COUNT###"] :
    name => yamldecode(file("site.yaml")).name
  }
}
resource "terraform_data" "a" {
  count = ###ZARF_VAR_COUNT###
  input = [local.size, local.key, local.site, var.zones]
}
"""


@pytest.fixture
def create(tmp_path, programs, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")

    def run(files, block=None, *, engine="opentofu", keys=None, **options):
        keys = {"providerMirrors": [str(programs.provider_mirror)], **(keys or {})}
        variables = [{"name": name} for name in ("NAME", "ZONES", "COUNT")]
        keys.setdefault("engine", {"name": engine})
        definition = package(root("app", block), variables=variables, **keys)
        source = write(tmp_path / "src", {"dunnage.yaml": definition, **files})
        return dunnage.create(source, output=tmp_path / "out", skip_sbom=True, **options)

    return run


def refusal(work, *arguments, **keywords):
    with pytest.raises(DunnageError) as caught:
        work(*arguments, **keywords)
    return [(each.summary, str(each.location)) for each in caught.value.problems]


@slow
def test_a_mistake_is_refused_by_every_route_and_a_pass_is_cached(create, tmp_path, monkeypatch):
    call = 'module "m" { source = "../m" }\n'
    wrong = {
        "app/main.tf": call,
        "m/main.tf": 'resource "null_resource" "a" {\n  trigers = {}\n}\n',
    }
    found = [("Unsupported argument", "m/main.tf:2")]
    assert refusal(create, wrong) == found
    assert not (tmp_path / "out").exists()
    assert refusal(dunnage.plan, tmp_path / "src") == found
    outer = package({"name": "inner", "required": True, "package": {"source": "../src"}})
    write(tmp_path / "outer", {"dunnage.yaml": outer})
    assert refusal(dunnage.create, tmp_path / "outer")[0][0] == "Unsupported argument"

    validated = []

    class Counted(subprocess.Popen):
        def __init__(self, arguments, **options):
            validated.extend(each for each in arguments if each == "validate")
            super().__init__(arguments, **options)

    monkeypatch.setattr(subprocess, "Popen", Counted)
    assert create(wrong, skip_validate=True).exists()
    assert not validated
    right = wrong | {"m/main.tf": 'resource "null_resource" "a" {}\n'}
    create(right)
    create(right)
    assert len(validated) == 1
    assert refusal(create, wrong) == found


@slow
def test_what_only_a_deploy_knows_neither_fails_nor_hides_a_mistake(create, engine_name):
    site = {"path": "site.tf", "contents": "locals {\n  site = ${{ vars.NAME }}\n}\n"}
    data = {"path": "site.yaml", "contents": '# 19" racks\nname: ${{ vars.NAME }}\n'}
    files, block = {"app/main.tf": ONLY_AT_DEPLOY}, {"generate": [site, data]}
    assert create(files, block, engine=engine_name).exists()
    files["app/more.tf"] = MISSPELT % "###ZARF_VAR_NAME###" + 'output "o" { value = var.nope }\n'
    assert sorted(refusal(create, files, block, engine=engine_name)) == [
        ("Reference to undeclared input variable", "app/more.tf:4"),
        ("Unsupported argument", "app/more.tf:2"),
    ]


@slow
def test_files_and_the_workspace_are_those_of_the_deploy(create):
    code = """
    output "size" { value = { blue = 1 }[terraform.workspace] }
    output "key" { value = [file("/run/site/key.pem"), filesha256("/run/site/image")] }
    output "text" { value = file("${path.module}/%s") }
    """
    files, block = {"app/main.tf": code % "motd", "app/motd": "hello"}, {"workspace": "blue"}
    assert create(files, block).exists()
    assert refusal(create, {"app/main.tf": code % "modt"}, block) == [
        ("Invalid function argument", "app/main.tf:3")
    ]


@slow
def test_a_value_of_the_building_machine_refuses_nothing_and_hides_no_mistake(create):
    files = {
        "app/main.tf": 'module "m" {\n  source = "../m"\n  here = path.cwd\n}\n',
        "m/main.tf": 'variable "here" {}\noutput "o" { value = regex("deployed", var.here) }\n',
        "app/own.tf": 'locals { here = abspath(".") }\n'
        'output "o" { value = regex("deployed", local.here) }\n',
    }
    assert create(files).exists()
    files["app/more.tf"] = MISSPELT % "x"
    assert refusal(create, files) == [("Unsupported argument", "app/more.tf:2")]


@pytest.mark.parametrize(
    ("code", "differs"),
    [
        ("basename(path.cwd)", True),
        ("abspath(path.root)", True),
        ('pathexpand("~")', True),
        ('fileexists("/etc/site")', True),
        (r'"${fileset(\"~/keys\", \"*\")}"', True),
        ('fileexists("${path.module}/site")', False),
    ],
)
def test_what_reads_the_machine(code, differs):
    assert reads_the_machine(code) == differs


@slow
def test_a_package_for_another_platform_is_validated_with_this_ones_programs(create, tmp_path):
    (tmp_path / "tofu").write_bytes(b"for another machine")
    engine = {
        "source": str(tmp_path / "tofu"),
        "shasum": hashlib.sha256(b"for another machine").hexdigest(),
        "version": ENGINE_VERSIONS["opentofu"],
    }
    folder = f"mirror/registry.opentofu.org/acme/far/1.0.0/{ELSEWHERE.replace('/', '_')}"
    write(tmp_path, {f"{folder}/terraform-provider-far": "#!/bin/false\n"})
    keys = {"platforms": [ELSEWHERE], "engine": engine, "providerMirrors": ["../mirror"]}
    assert refusal(create, {"app/main.tf": MISSPELT % "x"}, keys=keys) == [
        ("Unsupported argument", "app/main.tf:2")
    ]
    create({"app/main.tf": 'resource "terraform_data" "a" {}\n'}, keys=keys)
    assert host.this_platform() not in (tmp_path / "src" / "dunnage.lock").read_text()

    far = 'terraform {\n  required_providers {\n    far = { source = "acme/far" }\n  }\n}\n'
    events = []
    create({"app/main.tf": far}, keys=keys, on_event=events.append)
    [warning] = (each.problem for each in events if isinstance(each, Warned))
    assert "was not validated" in warning.summary
    assert "acme/far" in warning.detail


@pytest.mark.parametrize(
    ("summary", "context", "known", "is_certain"),
    [
        ("Missing required argument", 'provider "vault"', "values", False),
        ("Unsupported argument", 'provider "vault"', "values", True),
        ("Missing required argument", 'resource "a" "b"', "names", True),
        ("Reference to undeclared local value", 'resource "a" "b"', "code", False),
        ("Unsupported block type", 'resource "a" "b"', "code", True),
        ("Invalid index", "locals", "names", False),
        ("Invalid index", "locals", "values", True),
    ],
)
def test_an_error_counts_only_if_no_deploy_could_take_it_away(summary, context, known, is_certain):
    error = {"summary": summary, "snippet": {"context": context}}
    assert certain_errors([error], known, ()) == [error] * is_certain


@pytest.mark.parametrize(
    ("code", "block", "place"),
    [
        ('backend "remote" {}', {}, "app/main.tf:2"),
        ("cloud {}", {"engine": {"name": "terraform", "version": "1.5"}}, "app/main.tf:2"),
        ("cloud {}", {"engine": {"name": "terraform", "version": "1.6"}}, None),
        ("", {"backend": {"type": "remote"}}, "dunnage.yaml"),
        ('backend "remote" {}', {"env": {"TF_FORCE_LOCAL_BACKEND": "1"}}, None),
        ('backend "remote" {}', {"backend": {"type": "s3"}}, None),
    ],
)
def test_lint_refuses_remote_execution(tmp_path, code, block, place):
    files = {
        "dunnage.yaml": package(root("app", block)),
        "app/main.tf": f"terraform {{\n{code}\n}}",
    }
    problems = dunnage.lint(write(tmp_path, files))
    assert [("remote execution" in p.summary, place in str(p.location)) for p in problems] == [
        (True, True)
    ] * bool(place)
