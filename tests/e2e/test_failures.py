import hashlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.bed.cli import root, wait_until
from tests.e2e.roots import ECHO, addresses, gated, lines

pytestmark = pytest.mark.slow

ALL_THREE = [f"terraform_data.{name}" for name in ("first", "second", "third")]


def flaky(folder, message):
    return {
        "a/main.tf": f"""
        resource "terraform_data" "good" {{
          provisioner "local-exec" {{ command = "echo good >> {folder}/made" }}
        }}
        module "inner" {{
          source     = "../modules/inner"
          depends_on = [terraform_data.good]
        }}
        """,
        "modules/inner/main.tf": f"""
        resource "terraform_data" "bad" {{
          provisioner "local-exec" {{
            command = "test -e {folder}/mended || {{ touch {folder}/mended; cat why; false; }}"
          }}
        }}
        """,
        "a/why": message,
        "b/main.tf": ECHO,
        "c/main.tf": ECHO,
    }


def test_a_failure_reads_as_a_diagnosis_and_running_again_resumes(
    engine_name, project, cli, tmp_path
):
    files = flaky(tmp_path, "quota exceeded")
    components = root("a", {"retry": {"delaySeconds": 0}}), root("b"), root("c", needs=[])
    source = project(*components, files=files, engine=engine_name)
    done = cli.with_env(AWS_PROFILE="prod")("deploy", source, "-c", "--json", code=1)
    for expected in (
        "error: a: module.inner.terraform_data.bad: local-exec provisioner error",
        'at modules/inner/main.tf:2  provisioner "local-exec" {',
        "quota exceeded",
        "applied:     terraform_data.good",
        "not applied: module.inner.terraform_data.bad",
        "withheld from the engine: AWS_PROFILE",
        "run the same command again",
    ):
        assert expected in done.err
    assert [node["status"] for node in done.json["nodes"]] == ["failed", "not-run", "applied"]
    assert "quota exceeded" in Path(done.json["problems"][0]["log"]).read_text()
    assert cli.json("status", "demo")["status"] == "failed"

    cli("deploy", source, "-c")
    assert lines(tmp_path / "made") == ["good"]
    assert cli.json("status", "demo")["status"] == "deployed"


def test_a_transient_error_is_retried_when_asked(project, cli, tmp_path):
    files = flaky(tmp_path, "read: connection reset by peer")
    done = cli("deploy", project(root("a", {"retry": {"delaySeconds": 0}}), files=files), "-c")
    assert "attempt 2 of 3" in done.err
    assert "2 created" in done.out
    assert lines(tmp_path / "made") == ["good"]


def test_a_value_of_the_wrong_type_points_at_the_definition(engine_name, project, cli):
    files = {"a/main.tf": 'variable "a" {}\nvariable "size" { type = number }'}
    inputs = {"a": 1, "size": "large"}
    source = project(root("a", inputs=inputs), files=files, engine=engine_name)
    assert "  size: large" in cli("plan", source, code=1).err


@pytest.fixture
def midway(engine_name, project, cli, tmp_path):
    """A deploy that is waiting in its second resource."""
    files = {"a/main.tf": gated(tmp_path), "b/main.tf": ECHO}
    source = project(root("a"), root("b"), files=files, engine=engine_name)
    process = cli.start("deploy", source, "-c")
    wait_until((tmp_path / "waiting").exists, "the second resource has begun")
    yield process, source
    (tmp_path / "open").touch()
    process.kill()
    process.communicate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_saves_state(number, midway, cli, tmp_path):
    process, source = midway
    os.killpg(process.pid, number)  # as a terminal does
    assert "its state is saved" in cli.finish(process, code=1).err
    assert "terraform_data.first" in addresses(cli, "demo", "a")
    assert cli.json("status", "demo")["status"] == "interrupted"

    (tmp_path / "open").touch()
    cli("deploy", source, "-c")
    assert lines(tmp_path / "made") == ["first", "third"]


def test_the_engine_gets_one_interrupt_however_many_come(project, cli, programs, tmp_path):
    counting = f"""#!/bin/sh
    [ "$1" = apply ] || exec {programs.engine("opentofu")} "$@"
    trap 'echo INT >> {tmp_path}/signals' INT
    trap 'echo TERM >> {tmp_path}/signals' TERM
    touch {tmp_path}/waiting
    while [ -d {tmp_path} ] && [ ! -e {tmp_path}/open ]; do sleep 0.05; done
    exit 1
    """
    source = project(root("a"), files={"a/main.tf": ECHO})
    (source / "tofu").write_text(counting)
    shasum = hashlib.sha256(counting.encode()).hexdigest()
    definition = source / "dunnage.yaml"
    engine = f"name: opentofu\n  version: 1.11.5\n  source: tofu\n  shasum: '{shasum}'"
    definition.write_text(definition.read_text().replace("name: opentofu", engine))
    with (tmp_path / "err").open("w") as err:
        process = cli.start("deploy", source, "-c", stderr=err)
    wait_until((tmp_path / "waiting").exists, "the engine runs")
    os.killpg(process.pid, signal.SIGINT)
    wait_until((tmp_path / "signals").exists, "the engine is interrupted")
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        os.killpg(process.pid, number)
    wait_until(lambda: "Still waiting" in (tmp_path / "err").read_text(), "it has seen them all")
    (tmp_path / "open").touch()
    cli.finish(process, code=1)
    assert lines(tmp_path / "signals") == ["INT"]


def test_the_engine_outlives_a_killed_dunnage_and_keeps_the_lock(midway, cli, tmp_path):
    process, source = midway
    refusal = cli("deploy", source, "-c", code=1).err
    assert "locked by `dunnage deploy` of " in refusal
    assert f"process {process.pid}" in refusal
    assert cli.json("status", "demo")["status"] == "deploying"

    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert "an engine that is still finishing" in cli("remove", "demo", "-c", code=1).err
    (tmp_path / "open").touch()
    wait_until(lambda: not cli.json("status", "demo")["lockedBy"], "the engine has ended")
    assert cli.json("status", "demo")["status"] == "interrupted"

    assert "recovered the state" in cli("plan", source).err
    [journal] = Path(os.environ["DUNNAGE_HOME"]).rglob("journal.jsonl")
    events = [json.loads(line) for line in journal.read_text().splitlines()]
    made = [each["hook"]["resource"]["addr"] for each in events if each["type"] == "apply_complete"]
    assert made == ALL_THREE
    cli("deploy", source, "-c")
    assert addresses(cli, "demo", "a") == ALL_THREE
    assert lines(tmp_path / "made") == ["first", "third"]


def test_two_versions_of_the_state_are_never_merged_silently(project, cli, tmp_path):
    source = project(root("a"), files={"a/main.tf": ECHO})
    cli("deploy", source, "-c")
    home = Path(os.environ["DUNNAGE_HOME"])
    [stored], [local] = home.rglob("state.tfstate"), home.rglob("terraform.tfstate")
    for path, serial in ((stored, 41), (local, 42)):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"serial": serial}))
    refusal = cli("deploy", source, "-c", code=1).err
    assert "In the store: serial 41" in refusal
    assert "In the workspace: serial 42" in refusal

    cli("state", "import", "demo", "a", local, "--force")
    assert not cli.json("plan", source)["hasChanges"]
    assert json.loads(stored.read_text())["serial"] == 42


def test_a_closed_pipe_does_not_end_a_deploy(project, cli):
    source = project(root("a"), files={"a/main.tf": ECHO})
    process = cli.start("deploy", source, "-c", stderr=subprocess.STDOUT)
    process.stdout.close()
    assert process.wait() == 0
    assert cli.json("status", "demo")["status"] == "deployed"
