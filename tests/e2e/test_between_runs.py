"""What another run, or another machine, does between a plan and the end of its apply."""

import os
import signal

import pytest

from dunnage import disk
from tests.bed.cli import root, wait_until
from tests.bed.moto import REGION, moto_beside
from tests.bed.programs import TERRAGRUNT
from tests.e2e.roots import gated, lines
from tests.e2e.test_killed_engines import home, until_waiting, untracked

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["terraform", "terragrunt"])
def test_a_saved_plan_applies_the_files_that_it_built(kind, project, cli, programs, tmp_path):
    programs.require(TERRAGRUNT)
    # One file is rewritten each time, and one only when it is out of date.
    build = "cp -p code.txt always.zip; cmp -s code.txt lazy.zip || cp code.txt lazy.zip; echo {}"
    code = f"""
    data "external" "build" {{ program = ["sh", "-c", "{build}"] }}
    resource "terraform_data" "function" {{
      triggers_replace = [filesha256("code.txt"), data.external.build.result]
      provisioner "local-exec" {{ command = "cat always.zip lazy.zip > {tmp_path}/uploaded" }}
    }}
    """

    def archive(version):
        files = {"fn/main.tf": code, "fn/code.txt": version}
        files |= {"fn/terragrunt.hcl": ""} if kind == "terragrunt" else {}
        component = {"name": "fn", "required": True, kind: {"source": "fn"}}
        return cli.json("create", project(component, files=files, version=version))["path"]

    first, second = archive("1"), archive("2")
    cli("plan", first, "--out", "saved")
    disk.remove_tree(home() / "workspaces")
    cli("deploy", first, "--plan", "saved", "-c")
    assert (tmp_path / "uploaded").read_text() == "11"
    cli("plan", second)
    cli("plan", second, "--out", "saved")
    cli("drift")
    cli("deploy", second, "--plan", "saved", "-c")
    assert (tmp_path / "uploaded").read_text() == "22"


def test_an_apply_that_outlived_dunnage_stops_another_machine(project, cli, tmp_path):
    later = (
        'resource "random_id" "later" {\n byte_length = 4\n depends_on = [terraform_data.third]\n}'
    )
    source = project(root("a"), files={"a/main.tf": gated(tmp_path) + later})
    one = cli.with_env(DUNNAGE_STORE=tmp_path / "shared")
    other = one.with_env(DUNNAGE_HOME=tmp_path / "other")
    process = one.start("deploy", source, "-c")
    until_waiting(process, tmp_path)
    wait_until(lambda: list(tmp_path.glob("shared/**/journal-0.json")), "the store has a journal")
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    (tmp_path / "open").touch()
    wait_until(lambda: not cli.json("status", "demo", "--store=shared")["lockedBy"], "it ends")

    assert untracked(other.json("plan", source)).keys() >= {"(its state)", "random_id.later"}
    for command in (("deploy", source), ("remove", "demo")):
        assert str(home() / "workspaces") in other(*command, "-c", code=1).err
    one("plan", source)
    assert other.json("deploy", source, "-c")["total"] == {}
    assert lines(tmp_path / "made") == ["first", "third"]


def test_force_destroy_does_not_take_another_deployments_state(project, cli, aws_cache):
    code = f"""
    provider "aws" {{ region = "{REGION}" }}
    resource "aws_s3_bucket" "states" {{
      bucket        = "states"
      force_destroy = true
    }}
    """
    with moto_beside(cli) as moto:
        aws = cli.with_env(**moto.env, DUNNAGE_CACHE=aws_cache)
        backend = {"type": "s3", "config": moto.backend_config("states", "own.tfstate")}
        component = root("state", {"backend": backend, "passEnv": ["AWS_*"]})
        component["terraform"]["backend"]["config"]["bucket"] = "${{ outputs.state.bucket }}"
        code += 'output "bucket" { value = aws_s3_bucket.states.bucket }'
        aws("deploy", project(component, files={"state/main.tf": code}), "-c")
        theirs = {"Bucket": "states", "Key": "theirs.tfstate"}
        moto.call("s3", "put_object", **theirs, Body="{}")
        assert "force_destroy would delete" in aws("remove", "demo", "-c", code=1).err
        assert list(moto.objects("states")) == ["theirs.tfstate"]
        moto.call("s3", "delete_object", **theirs)
        aws("remove", "demo", "-c")
        assert moto.call("s3", "list_buckets")["Buckets"] == []
