"""Git-ignored files and secrets in the folders of modules and Terragrunt units."""

import json

import pytest

import dunnage
from dunnage.errors import DunnageError
from tests.bed.cli import package
from tests.kinds.terraform.packing_bench import git, packing_bench, write
from tests.sources.test_walker import KEY


@pytest.fixture
def bench(tmp_path, programs, monkeypatch):
    return packing_bench(tmp_path, "opentofu", programs, monkeypatch)


def refused(problems):
    return sorted(each.summary.split()[0] for each in problems if each.severity == "error")


def test_git_decides_what_is_ignored(bench):
    kept = {"main.tf": "", "tracked.zip": "a", "sub/a.txt": "a"}
    left = {"other.tfvars": "", ".env": "A=b", "build/a": "", "sub/notes": "", "a.zip": ""}
    bench.write({f"root/{name}": text for name, text in (kept | left).items()})
    git(bench.base, "init", "-q")
    write(bench.base, {".gitignore": "*.tfvars\n.env\nbuild/\n*.zip", ".git/info/exclude": "notes"})
    git(bench.folder, "add", "-f", "root/tracked.zip")
    built = bench.pack()
    assert built.files == set(kept)
    assert any(note.startswith("Leaving out what git ignores: root/.env") for note in built.notes)
    named = bench.pack(varFiles=["other.tfvars"], include=["root/build", "root/.env"])
    assert named.files == {f"root/{name}" for name in (*kept, "other.tfvars", "build/a", ".env")}


@pytest.mark.parametrize("in_repository", [True, False])
def test_an_ignored_file_that_is_read_stops_create(bench, in_repository):
    code = """
        module "m" { source = "../modules/m" }
        variable "scripts" {}
        output "a" { value = [file("token"), templatefile("${path.module}/a.tpl", {})] }
        output "b" { value = [fileset(path.module, "rules/*.json"), fileexists("flag")] }
        resource "terraform_data" "c" { input = "${path.module}/src" }
        resource "local_file" "d" { filename = "${path.module}/src/written" }
    """
    needed = ["token", "a.tpl", "rules/a.json", "flag", "src/vendor", "boot.sh", "my_override.tf"]
    needed += ["terraform.tfvars", "site.auto.tfvars", "../modules/m/local.tf"]
    idle = ["other.tfvars", "src/written", "src/.DS_Store", "../modules/m/terraform.tfvars"]
    ignored = [*needed, *idle, ".terraform.lock.hcl"]
    bench.write({f"root/{name}": "" for name in ignored} | {"modules/m/main.tf": ""})
    bench.write({"root/main.tf": code, "root/a.auto.tfvars": 'scripts = ["boot.sh"]'})
    bench.write({".gitignore": "\n".join(name.rpartition("/")[2] for name in ignored)})
    if in_repository:
        git(bench.folder, "init", "-q")
    paths = sorted(f"root/{name}".replace("root/../", "") for name in needed)
    assert refused(bench.lint().problems) == paths
    assert refused(bench.lint(include=paths).problems) == []
    for lines in (paths, [f"!/{path}" for path in paths]):
        bench.write({".dunnageignore": "\n".join(lines)})
        assert refused(bench.lint().problems) == []


def test_a_root_in_an_ignored_folder_is_packed(bench):
    git(bench.base, "init", "-q")
    write(bench.base, {".gitignore": "project/"})
    bench.write({"root/main.tf": "", "root/a.tfvars": "", ".gitignore": "*.tfvars"})
    assert bench.pack().files == {"main.tf"}


def test_a_secret_stops_create_by_any_route(bench):
    bench.write({"root/main.tf": 'output "a" { value = file("../keys/a") }', "root/.env": "A=b"})
    bench.write({"keys/a": KEY, "keys/b": KEY, "extra/c": KEY, "placed/d": KEY})
    (bench.folder / "root/link").symlink_to("../keys/b")
    keys = {"include": ["extra/*"], "workspaceFiles": [{"source": "placed", "target": "in"}]}
    with pytest.raises(DunnageError) as refusal:
        bench.pack(**keys)
    secrets = ["extra/c", "keys/a", "placed/d", "root/.env", "root/link"]
    assert refused(refusal.value.problems) == refused(bench.lint(**keys).problems) == secrets
    keys["include"] = secrets
    assert {*secrets, "root/in/d"} <= bench.pack(**keys).files


def test_a_terragrunt_tree(tmp_path):
    unit = """
        terraform {
          source = "../../modules/m"
          extra_arguments "a" {
            commands  = ["plan"]
            arguments = ["-var-file=site.tfvars"]
          }
        }
        locals { a = read_terragrunt_config(find_in_parent_folders("local.hcl")) }
    """
    files = {"live/a/terragrunt.hcl": unit, "live/mine/terragrunt.hcl": "", "live/a/id": KEY}
    empty = ("live/local.hcl", "live/a/site.tfvars", "live/a/idle.tfvars", "live/mine/main.tf")
    files |= dict.fromkeys((*empty, "modules/m/main.tf", "modules/m/a.auto.tfvars"), "")
    definition = json.dumps(package({"name": "tree", "terragrunt": {"source": "live"}}))
    write(tmp_path, files | {"dunnage.yaml": definition, ".gitignore": "*.tfvars\nlocal.hcl\nmine"})
    git(tmp_path, "init", "-q")
    found = set(refused(dunnage.lint(tmp_path))) - {"there"}
    needed = {"live/a/site.tfvars", "live/local.hcl", "live/mine", "modules/m/a.auto.tfvars"}
    assert found == {"live/a/id", *needed}
    write(tmp_path, {".dunnageignore": "\n".join(f"!{name}" for name in found)})
    assert refused(dunnage.lint(tmp_path)) == []
