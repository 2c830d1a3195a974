"""`create` asks the real Terragrunt about what it packed, and chooses one that fits the tree."""

import hashlib

import pytest

from tests.bed.cli import package, write
from tests.bed.programs import TERRAGRUNT

pytestmark = pytest.mark.slow

MODULE = 'output "id" { value = 1 }\n'


@pytest.fixture
def create(cli, programs, tmp_path):
    programs.require(TERRAGRUNT)

    def attempt(files, *, code, **keys):
        component = {"name": "tree", "required": True, "terragrunt": {"source": "live", **keys}}
        write(tmp_path / "it", {"dunnage.yaml": package(component), **files})
        return cli("create", "it", "--skip-sbom", code=code).text

    return attempt


def test_terragrunt_checks_the_packed_tree_and_no_command_of_it_runs(create, tmp_path):
    ran = tmp_path / "ran"
    files = {
        "live/a/terragrunt.hcl": 'locals { n = tonumber("one") }',
        "live/a/main.tf": MODULE,
    }
    said = create(files, code=1)
    assert "Terragrunt cannot read the tree as it is packed" in said
    assert "live/a/terragrunt.hcl" in said

    files = {"live/a/terragrunt.hcl": "", "live/a/more.tf": 'output "x" { value = var.no }'}
    assert "live/a/more.tf:1" in create(files, code=1)

    files = {
        "live/a/more.tf": "",
        "live/a/terragrunt.hcl": f'locals {{ n = run_cmd("/bin/touch", "{ran}") }}',
        "live/b/terragrunt.hcl": 'terraform {\n  source = "../../nowhere"\n}\n',
        "live/.terragrunt-excludes": "c\n",
    }
    assert "the source nowhere is not a directory" in create(files, code=1)
    assert "the excluded live/b/terragrunt.hcl cannot be packed" in create(
        {"live/.terragrunt-excludes": "b\n"}, code=0
    )
    assert not ran.exists()


def test_a_terragrunt_that_does_not_fit_is_refused(create, tmp_path):
    files = {"live/terragrunt.hcl": "skip = false", "live/main.tf": MODULE}
    newest = {"conda": TERRAGRUNT}
    assert "Terragrunt 1.0.6 no longer has `skip`" in create(files, code=1, binary=newest)

    asking = {"live/terragrunt.hcl": 'terragrunt_version_constraint = "> 1.0.6"'}
    assert "asks for Terragrunt > 1.0.6" in create(asking, code=1, binary=newest)

    script = write(tmp_path, {"terragrunt": "#!/bin/sh\necho terragrunt version v0.50.0\n"})
    digest = hashlib.sha256((script / "terragrunt").read_bytes()).hexdigest()
    binary = {"source": "../terragrunt", "shasum": digest}
    assert "is not supported" in create({"live/terragrunt.hcl": ""}, code=1, binary=binary)

    fitting = {"live/terragrunt.hcl": 'terragrunt_version_constraint = "= 1.0.6"'}
    create(fitting, code=0)
    assert "1.0.6" in (tmp_path / "it/dunnage.lock").read_text()


def test_a_deploy_stops_if_it_needs_what_was_not_packed(project, ship, offline, programs):
    programs.require(TERRAGRUNT)
    files = {
        "live/a/terragrunt.hcl": 'include { path = "../../${get_env("SIZE", "small")}.hcl" }',
        "small.hcl": 'terraform { source = "${get_repo_root()}/modules/small" }',
        "large.hcl": 'terraform { source = "${get_repo_root()}/modules/large" }',
        "modules/small/main.tf": MODULE,
        "modules/large/main.tf": MODULE,
        "live/b/terragrunt.hcl": """
            terraform { source = "../../nowhere" }
            exclude {
              if      = get_env("WITH_B", "no") == "no"
              actions = ["all"]
            }
        """,
    }
    block = {"source": "live", "passEnv": ["SIZE"]}
    archive = ship(project({"name": "tree", "required": True, "terragrunt": block}, files=files))
    assert [each["node"] for each in offline.json("plan", archive)["nodes"]] == ["tree/a"]
    said = offline.with_env(SIZE="large")("plan", archive, code=1).text
    assert "the source of a is modules/large here, which was not packed" in said
    said = offline.with_env(WITH_B="yes")("plan", archive, "--pass-env=WITH_B", code=1).text
    assert "Terragrunt would run b, which is not in the package" in said
