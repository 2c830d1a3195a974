"""Which files are packed, and what is said about them."""

import os
import subprocess

import pytest

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.pack.lint import lint_root
from dunnage.protocol.pack import LintContext
from tests.kinds.terraform.packing_bench import packing_bench, write


@pytest.fixture
def bench(tmp_path, programs, monkeypatch):
    return packing_bench(tmp_path, "opentofu", programs, monkeypatch)


def test_what_the_code_names_comes_along_and_nothing_else(bench):
    wanted = {
        "live/prod/main.tf": """
            variable "env" { default = "dev" }
            locals { shared = "${path.module}/../.." }
            module "a" {
              source = "../../modules/a"
              extra  = "${path.module}/../extra"
            }
            output "o" {
              description = "see ../unwanted.txt"
              value = [
                file("${local.shared}/files/with space.txt"),
                templatefile(format("%s/../%s", path.root, "x.tftpl"), {}),
                fileset("${path.module}/../../policies", "**/*.{json,yaml}"),
                file("../envs/${var.env}.yaml"),
                "../${var.env == "" ? 1 : 2}",
              ]
            }
            resource "local_file" "out" { filename = "../kubeconfig" }
        """,
        "modules/a/main.tf": """
            variable "extra" {}
            resource "terraform_data" "a" {
              provisioner "local-exec" {
                command = "bash '${path.module}/../common/x.sh' ${var.extra}/1.txt > ../log.txt"
              }
            }
        """,
        "modules/common/x.sh": """
            #!/bin/sh
            TOP="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)"
            source "$TOP/lib/one.sh"
            cat "$HOME/unwanted.txt"  # or ../unwanted.txt
        """,
        "lib/one.sh": '. "${BASH_SOURCE%/*}"/two.sh',
        **dict.fromkeys(("lib/two.sh", "files/with space.txt", "live/x.tftpl"), ""),
        **dict.fromkeys(("policies/a/b.json", "live/envs/dev.yaml", "live/envs/prod.yaml"), ""),
        **dict.fromkeys(("live/extra/1.txt", "docs/a.md", "docs/deep/b.md", "prod.tfvars"), ""),
    }
    unwanted = ("live/unwanted.txt", "unwanted.txt", "modules/b/main.tf", "modules/common/y.sh")
    unwanted += ("live/kubeconfig", "live/log.txt", "docs/c.txt", "files/other.txt")
    bench.write(wanted | dict.fromkeys(unwanted, ""))
    built = bench.pack(source="live/prod", include=["docs/**/*.md"], varFiles=["prod.tfvars"])
    assert built.files == set(wanted)
    assert (built.data.root, built.data.origin) == ("live/prod", "live/prod/")
    assert built.data.var_files == ("../../prod.tfvars",)
    assert os.access(built.tree / "modules/common/x.sh", os.X_OK)
    assert not os.access(built.tree / "lib/one.sh", os.X_OK)
    assert "Packing modules/a/ from outside the root module, for live/prod/main.tf:4" in built.notes
    assert "Packing lib/two.sh from outside the root module, for lib/one.sh:1" in built.notes
    assert not any("Packing live/prod" in note for note in built.notes)


def test_state_plans_and_ignored_files_stay_behind(bench, programs):
    kept = {"main.tf": 'output "o" { value = 1 }', "remote.tfstate.tf": "", "sub/keep.pem": ""}
    bench.write(kept)
    for arguments in (("plan", "-out=tomorrow"), ("apply", "-auto-approve")):
        subprocess.run([programs.engine("opentofu"), *arguments], cwd=bench.folder, check=True)
    (bench.folder / "copy.json").write_bytes((bench.folder / "terraform.tfstate").read_bytes())
    bench.write({"reviewed": '{"kind": "DunnagePlan", "format": 1}'})
    (bench.folder / "innocent").symlink_to("a.pem")
    names = (
        ".git/config",
        ".terraform/x",
        "terraform.tfstate.d/a/b",
        "a.tfstate.1.backup",
        "a.pem",
    )
    names += ("zarf-package-a-amd64.tar.zst", "sub/local/x", "tests/a.tftest.hcl", "sub/.git")
    bench.write(dict.fromkeys(names, "") | {"dev_override.tf": "not even HCL {"})
    ignored = "*.pem\n/dev_override.tf\ndunnage.yaml"
    bench.write({".dunnageignore": ignored, "sub/.dunnageignore": "!keep.pem\nlocal/"})
    bench.pack(source=".")
    built = bench.pack(source=".", include=["**"])
    assert built.files == set(kept)
    assert (built.data.root, built.data.origin) == (".", "")


def test_the_definitions_ignore_file_covers_folders_above_it(bench):
    write(bench.base, {"infra/main.tf": "", "infra/a.pem": ""})
    bench.write({".dunnageignore": "*.pem"})
    assert bench.pack(source="../infra").files == {"main.tf"}


def test_links(bench):
    bench.write(
        {
            "root/main.tf": 'module "m" { source = "./linked" }',
            "shared/outputs.tf": 'output "o" { value = [module.m.o, file("linked/data")] }',
            "deep/real/main.tf": 'output "o" { value = file("${path.module}/../beside") }',
            "deep/real/data": "data",
            "deep/beside": "beside",
        }
    )
    links = {"outputs.tf": "../shared/outputs.tf", "linked": bench.folder / "deep/real"}
    for name, target in (links | {"up": "..", "dangling": "nowhere", "loop": "loop"}).items():
        (bench.folder / "root" / name).symlink_to(target)
    os.mkfifo(bench.folder / "root/pipe")
    built = bench.pack()
    assert not (built.root / "outputs.tf").is_symlink()
    assert "dunnage.yaml" not in built.files
    assert [each.location.file for each in built.warnings] == ["root/dangling", "root/loop"]
    assert built.apply() == {"o": ["beside", "data"]}


def test_workspace_files_replace_files_and_are_read_in_their_place(bench):
    bench.write(
        {
            "root/main.tf": 'module "m" { source = "git::https://127.0.0.1:1/m.git" }',
            "offline/main.tf": 'output "o" { value = 1 }',
            "offline/tool": "",
            "offline/charts/a/b.yaml": "",
        }
    )
    files = [
        {"source": "offline/main.tf", "target": "main.tf"},
        {"source": "offline/tool", "target": "bin/tool", "executable": True},
        {"source": "offline/charts", "target": "charts"},
        {"tool": "yq", "target": "../common/yq"},
    ]
    built = bench.pack(workspaceFiles=files, package={"tools": [{"name": "yq", "conda": "go-yq"}]})
    assert built.files == {"root/main.tf", "root/bin/tool", "root/charts/a/b.yaml"}
    assert os.access(built.root / "bin/tool", os.X_OK)
    assert (built.tree / "common").is_dir()
    assert built.data.outputs == ("o",)


def test_what_deploy_is_told(bench):
    bench.write(
        {
            "root/main.tf": """
                terraform {
                  backend "local" {}
                }
                variable "shape" {
                  type = object({
                    a = optional(string, "x, y") # why
                    b = list(number),
                  })
                }
                variable "key" {
                  sensitive = true
                  default   = "###ZARF_VAR_KEY###"
                }
                module "m" { source = "../m" }
            """,
            "root/override.tf": """
                terraform {
                  backend "s3" {
                    bucket = "b"
                    key    = "${var.key}/x"
                  }
                }
            """,
            "root/more.tf.json": '{"variable": {"names": {"type": "list( string )"}}}',
            "root/terraform.tfvars": "names = [###ZARF_CONST_NAME###]",
            "root/examples/main.tf": 'a = "###ZARF_VAR_UNUSED###"',
            "m/main.tf": "# ###ZARF_VAR_COMMENT###\nlocals { n = ###ZARF_VAR_N### }",
        }
    )
    built = bench.pack()
    data = built.data
    assert {name: (v.type, v.required, v.sensitive) for name, v in data.variables.items()} == {
        "shape": ('object({a=optional(string,"x, y"),b=list(number)})', True, False),
        "key": ("any", False, True),
        "names": ("list(string)", True, False),
    }
    assert (data.backend.type, data.backend.config["bucket"]) == ("s3", "b")
    assert data.backend.config["key"] == '"${var.key}/x"'
    assert data.assigned == ("names",)
    assert data.templated == ("m/main.tf", "root/main.tf", "root/terraform.tfvars")
    assert {name: str(place) for name, place in data.tokens.items()} == {
        "ZARF_CONST_NAME": "root/terraform.tfvars:1",
        "ZARF_VAR_KEY": "root/main.tf:12",
        "ZARF_VAR_N": "m/main.tf:2",
    }
    assert built.warnings == []  # the unset variable is lint's to report


def test_packing_refuses_what_lint_refuses(bench):
    bench.write({"root/main.tf": 'module "m" { source = "./gone" }'})
    with pytest.raises(DunnageError, match=r"root/main\.tf:1: module 'm' names \./gone"):
        bench.pack()


def test_an_engine_that_the_code_rules_out_is_warned_about(bench):
    bench.write({"root/main.tf": 'terraform { required_version = "< 1.0" }'})
    (warning,) = bench.pack().warnings
    assert str(warning).startswith("root/main.tf:1: this asks for version < 1.0")


def test_an_input_that_only_actions_read_is_a_warning(bench):
    bench.write({"root/main.tf": ""})
    settings, definition, component = bench.load({}, {"inputs": {"extra": 1}})
    definition.blocks["infra"]["actions"] = object()
    (problem,) = lint_root(settings, LintContext(definition, component)).problems
    assert problem.severity == "warning"


def test_what_an_earlier_run_wrote_in_the_root_is_refused(bench):
    code = 'resource "local_file" "a" { filename = "${path.module}/admin.txt" }'
    bench.write({"root/main.tf": code, "root/admin.txt": "old"})
    with pytest.raises(DunnageError, match=r"main.tf:1: root/admin.txt would be packed, though"):
        bench.pack()
    bench.write({".dunnageignore": "!admin.txt"})
    assert bench.pack().files == {"main.tf", "admin.txt"}
