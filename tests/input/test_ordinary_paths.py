"""One package from `create` to `remove`, on a machine where nothing has a tidy name."""

import os
import shutil
import subprocess

import pytest

from dunnage import disk
from dunnage.errors import DunnageError, Location
from dunnage.kinds.terragrunt.paths import check_names
from dunnage.packager.skeleton import LocalFiles
from tests.bed.cli import Cli, package, root, write
from tests.bed.programs import HELM, TERRAGRUNT
from tests.kinds.helm.charts import chart

ODD = "é #1 (50%)"
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0"}
MODULE = f"""
variable "version_" {{ type = string }}
resource "terraform_data" "it" {{
  input = "${{var.version_}} ${{trimspace(file("${{path.module}}/note {ODD}.txt"))}}"
}}
output "value" {{ value = terraform_data.it.output }}
"""
ROOT = """
variable "version_" { type = string }
variable "site" {}
variable "who" {}
variable "pin" {}
module "it" {
  source   = "../module é"
  version_ = var.version_
}
resource "random_id" "it" { byte_length = 1 }
output "value" { value = "${module.it.value} ${var.site} ${var.who} ${var.pin}" }
"""


@pytest.fixture
def odd(tmp_path):
    """A folder for each purpose."""
    yield lambda purpose: tmp_path / f"{purpose} {ODD}"
    disk.remove_tree(tmp_path)


@pytest.fixture
def user(odd, programs):
    """Not root, so that what is read-only stays so."""
    prefix = ()
    if os.getuid() == 0:
        prefix = (shutil.which("unshare") or "unshare", "--map-user=1234", "--map-group=1234")
        if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
            pytest.skip("root cannot become another user without a user namespace")
    folders = {"HOME": "home", "DUNNAGE_HOME": "data", "DUNNAGE_CACHE": "cache", "TMPDIR": "tmp"}
    env = {name: odd(purpose) for name, purpose in folders.items()}
    for purpose in ("home", "tmp", "work"):
        odd(purpose).mkdir()
    path = f"{programs.bin}{os.pathsep}{os.environ['PATH']}"
    return Cli(odd("work"), env | ASCII_LOCALE | {"PATH": path}, prefix)


def as_windows_checks_it_out_read_only(folder):
    for path in [*folder.rglob("*"), folder]:
        if path.is_file() and b"\0" not in path.read_bytes():
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        path.chmod(0o555 if path.is_dir() else 0o444)
    return folder


@pytest.mark.slow
def test_from_create_to_remove(user, odd, programs):
    programs.require(TERRAGRUNT)
    inputs = {"version_": 2.0, "pin": "${{ values.pin }}"}
    placed = {"source": f"files {ODD}", "target": f"placed {ODD}"}
    script = {"cmd": f"cat 'placed {ODD}'/* > 'seen {ODD}'"}
    definition = package(
        root("net", {"source": f"root {ODD}", "varFiles": [f"{ODD}.tfvars"]}, inputs=inputs),
        {"name": "tree", "required": True, "terragrunt": {"source": "live é"}},
        {
            "name": "put",
            "required": True,
            "files": [placed],
            "actions": {"onDeploy": {"after": [script]}},
        },
        providerMirrors=[str(odd("mirror"))],
        variables=[{"name": "WHO", "type": "file"}],
    )
    odd("mirror").symlink_to(programs.provider_mirror)
    files = {
        "dunnage.yaml": definition,
        f"root {ODD}/main {ODD}.tf": ROOT,
        f"root {ODD}/{ODD}.tfvars": '\ufeffsite = "Malmö"\n',
        "module é/main.tf": MODULE,
        f"module é/note {ODD}.txt": "café\n",
        "live é/unit é/terragrunt.hcl": """
            terraform {
              source = "../../module é"
            }
            inputs = { version_ = "1.10" }
        """,
        f"files {ODD}/{ODD}.txt": "naïve\n",
    }
    source = as_windows_checks_it_out_read_only(write(odd("source"), files))
    created = user("create", source, "--output", odd("output"), "--tmpdir", odd("scratch"))
    assert f"cannot write {source / 'dunnage.lock'}" in created.err
    [archive] = odd("output").iterdir()
    assert str(archive) in created.out
    archive = archive.rename(odd("download"))
    archive.chmod(0o444)

    odd("who").write_text("Zoë", "utf-16")
    odd("values").write_text("---\r\npin:\t0755\r\n", "utf-16")
    store = ("--store", odd("store"))
    given = ("--set", f"WHO={odd('who')}", "--values", odd("values"))
    deployed = user("deploy", archive, "--confirm", *store, *given)
    assert 'tree/unit é.value = "1.10 café"' in deployed.out
    assert (user.cwd / f"seen {ODD}").read_bytes() == "naïve\r\n".encode()
    assert user("output", "demo", "net", "value", *store).out == "2.0 café Malmö Zoë 493\n"

    (user.cwd / f"placed {ODD}" / f"{ODD}.txt").write_text("edited")
    drifted = user("drift", "demo", *store, code=2)
    assert f"{ODD}.txt" in drifted.out
    removed = user.json("remove", "demo", "--confirm", *store)
    gone = [each["address"] for node in removed["plan"]["nodes"] for each in node["changes"]]
    assert sorted(gone) == ["module.it.terraform_data.it", "random_id.it", "terraform_data.it"]
    assert removed["ok"]


def test_a_unit_that_terragrunt_could_not_run_is_refused_by_name():
    check_names("live é/100%25", "../module [é]", Location("terragrunt.hcl"))
    for unit, source in (("unit #1", ""), ("unit[1]", ""), ("unit", "../50% more")):
        with pytest.raises(DunnageError, match="Terragrunt cannot work with the"):
            check_names(unit, source, Location("terragrunt.hcl"))


def test_a_skeleton_follows_references_to_such_names(tmp_path):
    files = {
        "src/own/main.tf": f'module "a" {{ source = "../../module {ODD}" }}',
        "src/own/kustomization.yaml": f"resources:\n- ../../my base # why\n- '../../base {ODD}'\n",
        "src/own/Chart.yaml": "dependencies:\r\n- repository: file://../../my chart\r\n",
    }
    outside = [f"module {ODD}", "my base", f"base {ODD}", "my chart"]
    write(tmp_path, files | {f"{name}/a": "" for name in outside})
    taken = LocalFiles(tmp_path / "src", named=(), listed=())
    taken.take("own")
    assert {folder.name for folder in taken.folders} == {"own", *outside}


@pytest.mark.slow
def test_a_chart_s_files(user, odd, programs):
    programs.require(HELM)
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec: {containers: [{image: '%s'}]}\n"
    image = f'{{{{ .Files.Get "{ODD}.txt" }}}}:{{{{ .Values.tag }}}}-{{{{ .Values.mode }}}}'
    entry = {"name": "web", "version": "1.0.0", "namespace": "web", "localPath": f"{ODD}/web"}
    component = {
        "name": "app",
        "charts": [entry | {"valuesFiles": [f"values {ODD}.yaml"]}],
        "manifests": [{"name": "db", "files": [f"pod {ODD}.yaml"]}],
    }
    files = chart({f"{ODD}.yaml": pod % ("web", image)}, f"{ODD}/web")
    files |= {"zarf.yaml": package(component), f"{ODD}/web/{ODD}.txt": "web"}
    source = write(odd("source"), files)
    (source / f"values {ODD}.yaml").write_text("---\ntag:\t1.10\nmode: 0755\n", "utf-16")
    (source / f"pod {ODD}.yaml").write_text(pod % ("db", "db:1.10"), "utf-16")
    found = user("dev", "find-images", as_windows_checks_it_out_read_only(source)).out
    assert "web:1.1-493" in found  # Helm's own reading
    assert "db:1.10" in found
