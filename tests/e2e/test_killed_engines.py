import http.client
import os
import shlex
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from dunnage import disk
from dunnage.state.stores.base import KEYRING
from tests.bed.cli import root, wait_until
from tests.bed.moto import REGION, moto_beside
from tests.bed.programs import TERRAGRUNT
from tests.chaos.linux import children
from tests.e2e.roots import ECHO, addresses, gated, lines
from tests.state.servers import Relay

pytestmark = pytest.mark.slow

FIRST, SECOND = 'random_string.first["it\'s $(a) key"]', "random_integer.second"
# Without the usual 45 s, only the grace period can carry a run through an outage.
IMPATIENT = (
    "import runpy, dunnage.state.stores.remote as remote; remote.PATIENCE_SECONDS = 0; "
    "runpy.run_module('dunnage', run_name='__main__')"
)


def real(folder):
    """Makes `first`, and then waits in `second` for the file `open`."""
    return f"""
    resource "random_string" "first" {{
      for_each = toset(["it's $(a) key"])
      length   = 12
      lifecycle {{ ignore_changes = all }}
    }}
    resource "random_integer" "second" {{
      min        = 1
      max        = 9
      depends_on = [random_string.first]
      provisioner "local-exec" {{
        command = <<-SH
          echo $PPID $$ > {folder}/pids && mv {folder}/pids {folder}/waiting
          while [ -d {folder} ] && [ ! -e {folder}/open ]; do sleep 0.05; done
        SH
      }}
    }}
    """


def home():
    return Path(os.environ["DUNNAGE_HOME"])


def until_waiting(process, folder):
    """Return the engine's process id."""
    waiting = folder / "waiting"
    wait_until(lambda: waiting.exists() or process.poll() is not None, "the engine waits")
    assert waiting.exists(), process.communicate()
    return int(waiting.read_text().split()[0])


def until_journalled(address):
    def found():
        return any(address in each.read_text() for each in home().rglob("journal-0.json"))

    wait_until(found, f"the store knows of {address}")


def kill_like_a_pod(process, engine):
    os.killpg(process.pid, signal.SIGKILL)
    os.killpg(engine, signal.SIGKILL)
    process.communicate()
    disk.remove_tree(home() / "workspaces")


def untracked(report):
    return {each["address"]: each for node in report["nodes"] for each in node["untracked"]}


def run_as_shown(cli, command):
    dunnage = f'dunnage() {{ {shlex.join(cli.command)} "$@"; }}'
    cli.finish(cli.spawn("sh", "-c", f"{dunnage}; {command}"))


@pytest.fixture
def aws(cli):
    """moto behind a relay, with the buckets `backend` and `records`."""
    with moto_beside(cli) as moto:
        for bucket in ("backend", "records"):
            moto.add_bucket(bucket)
        with Relay(lambda: http.client.HTTPConnection(moto.url.removeprefix("http://"))) as relay:
            keys = {name: value for name, value in moto.env.items() if "KEY" in name}
            far = cli.with_env(**keys, AWS_ENDPOINT_URL=relay.url, AWS_REGION=REGION)
            config = moto.backend_config("backend", "a.tfstate")
            config |= {"endpoints": dict.fromkeys(config["endpoints"], relay.url), "max_retries": 1}
            yield (
                far,
                moto,
                relay,
                {"backend": {"type": "s3", "config": config}, "passEnv": ["AWS_*"]},
            )


def test_what_a_killed_engine_made_is_named_until_it_is_imported_or_waived(project, cli, tmp_path):
    source = project(root("a"), files={"a/main.tf": real(tmp_path)})
    process = cli.start("deploy", source, "-c")
    os.killpg(until_waiting(process, tmp_path), signal.SIGKILL)
    assert "no time to save its state" in cli.finish(process, code=1).err
    (tmp_path / "open").touch()

    [check] = cli.json("drift", "demo", "--html", "drift.html", code=1)["deployments"]
    found = untracked(check)
    assert {name: each["stage"] for name, each in found.items()} == {
        FIRST: "finished",
        SECOND: "started",
    }
    assert found[SECOND]["importCommand"] is None
    command = found[FIRST]["importCommand"]
    comment = cli("plan", source, "--markdown", "--html", "plan.html").out
    for page in (comment, *((tmp_path / f"{n}.html").read_text() for n in ("plan", "drift"))):
        assert "dunnage exec demo a -- import" in page
        assert "was being created, and may exist" in page
    for refused in (cli("deploy", source, "-c", code=1), cli("remove", "demo", "-c", code=1)):
        assert command in refused.text
        assert "--ignore-untracked" in refused.err

    run_as_shown(cli, command)
    refused = cli("deploy", source, "-c", code=1).text
    assert f"! {SECOND}" in refused
    assert "random_string" not in refused
    cli("deploy", source, "-c", "--ignore-untracked")
    [node] = cli.json("status", "demo")["nodes"]
    assert found[FIRST]["id"] in [each["id"] for each in node["resources"]]
    assert not list(home().rglob("journal-*.json"))


def test_a_killed_fix_is_reported_though_the_state_has_the_address(project, cli, tmp_path):
    made = tmp_path / "made"
    code = f"""
    resource "local_file" "it" {{
      filename = "{made}"
      content  = "text"
      provisioner "local-exec" {{ command = "test ! -e {tmp_path}/armed || kill -9 $PPID" }}
    }}
    """
    cli("deploy", project(root("a"), files={"a/main.tf": code}), "-c")
    made.unlink()
    (tmp_path / "armed").touch()
    cli("drift", "demo", "--fix", "-c", code=1)
    (tmp_path / "armed").unlink()
    refused = cli("drift", "demo", "--fix", "-c", code=1).err
    assert "local_file.it was being created, and may exist. The state has the one" in refused
    cli("drift", "demo", "--fix", "-c", "--ignore-untracked")
    cli("drift", "demo")


def test_the_journal_outlives_the_workspace_and_stand_ins_need_no_permission(
    engine_name, project, cli, tmp_path
):
    source = project(root("a"), files={"a/main.tf": gated(tmp_path)}, engine=engine_name)
    process = cli.start("deploy", source, "-c")
    engine = until_waiting(process, tmp_path)
    until_journalled("terraform_data.second")
    # Terraform writes a local state after each resource, and OpenTofu at most every 20 s.
    if saves_at_once := engine_name == "terraform":
        wait_until(lambda: list(home().rglob("state.tfstate")), "the store has a state")
    kill_like_a_pod(process, engine)
    (tmp_path / "open").touch()
    found = untracked(cli.json("deploy", source, "-c")["plan"])
    assert found["terraform_data.second"]["disposable"]
    assert ("terraform_data.first" in found) != saves_at_once
    assert lines(tmp_path / "made").count("first") == (1 if saves_at_once else 2)


def test_a_dead_engines_backend_lock_is_freed_and_no_other(engine_name, project, aws, tmp_path):
    cli, moto, _, backend = aws
    source = project(root("a", backend), files={"a/main.tf": real(tmp_path)}, engine=engine_name)
    process = cli.start("deploy", source, "-c")
    engine = until_waiting(process, tmp_path)
    until_journalled(SECOND)
    kill_like_a_pod(process, engine)

    lock = {"Bucket": "backend", "Key": "a.tfstate.tflock"}
    left = moto.objects("backend")[lock["Key"]]
    moto.call("s3", "put_object", **lock, Body=left.replace('"Created":"20', '"Created":"21'))
    identifier = left.partition('"ID":"')[2].partition('"')[0]
    assert f"-- force-unlock {identifier}`" in cli("plan", source, code=1).err

    moto.call("s3", "put_object", **lock, Body=left)
    refused = cli("remove", "demo", "-c", code=1).text
    assert f"freed the lock {identifier}" in refused
    assert f"{FIRST} was created" in refused
    cli("remove", "demo", "-c", "--ignore-untracked")
    assert lock["Key"] not in moto.objects("backend")


def test_a_plan_that_is_killed_or_loses_its_backend_strands_no_lock(project, aws):
    cli, moto, relay, backend = aws
    source = project(root("a", backend), files={"a/main.tf": ECHO})

    def kill_once_locked(request, forward):
        reply = forward()
        if request.command == "PUT":
            [engine] = children(process.pid)
            os.kill(engine, signal.SIGKILL)
        return reply

    relay.rule = kill_once_locked
    process = cli.start("plan", source)
    cli.finish(process, code=1)

    def miss_the_release(request, forward):
        is_the_killed_ones = moto.objects("backend") == killed
        return forward() if request.command != "DELETE" or is_the_killed_ones else (403, [], b"")

    killed, relay.rule = moto.objects("backend"), miss_the_release
    assert "freed the lock" in cli("plan", source, code=None).err
    assert moto.objects("backend") not in (killed, {})
    relay.rule = None
    assert "freed the lock" in cli("plan", source, code=None).err
    assert not moto.objects("backend")


def test_a_terragrunt_unit_is_reported_and_imported(project, cli, programs, tmp_path):
    programs.require(TERRAGRUNT)
    tree = {"name": "tree", "required": True, "terragrunt": {"source": "live"}}
    files = {"live/one/terragrunt.hcl": "", "live/one/main.tf": real(tmp_path)}
    source = project(tree, files=files)
    process = cli.start("deploy", source, "-c")
    os.killpg(until_waiting(process, tmp_path), signal.SIGKILL)
    cli.finish(process, code=1)
    run_as_shown(cli, untracked(cli.json("plan", source))[FIRST]["importCommand"])
    assert list(untracked(cli.json("plan", source))) == [SECOND]


def test_a_pod_saves_its_state_through_an_outage_after_sigterm(project, aws, tmp_path):
    cli, _, relay, _ = aws
    cli = cli.with_env(DUNNAGE_STORE="s3://records/team", AWS_MAX_ATTEMPTS=1)
    pod = replace(
        cli.with_env(DUNNAGE_GRACE_SECONDS=630), command=(sys.executable, "-c", IMPATIENT)
    )
    source = project(root("a"), files={"a/main.tf": gated(tmp_path)})
    process = pod.start("deploy", source, "-c")
    engine = until_waiting(process, tmp_path)
    relay.rule = lambda *_: (503, [], b"")
    process.terminate()

    def engine_has_ended():
        with suppress(ProcessLookupError):
            return bool(os.kill(engine, 0))
        return True

    def tries_to_save():
        """The first write of a key begins by reading whether the store is encrypted."""
        return sum(path.endswith(("/state.tfstate", KEYRING)) for _, path in relay.seen)

    wait_until(engine_has_ended, "the interrupt has reached the engine")
    before = tries_to_save()
    wait_until(lambda: tries_to_save() > before + 3 or process.poll(), "it has tried again")
    relay.rule = None
    assert "its state is saved" in cli.finish(process, code=1).err
    disk.remove_tree(home() / "workspaces")
    assert "terraform_data.first" in addresses(cli, "demo", "a")
    assert not untracked(cli.json("plan", source))


def test_a_pods_errored_state_is_pushed_by_the_next_run(project, aws, tmp_path):
    cli, moto, relay, backend = aws
    pod = cli.with_env(DUNNAGE_GRACE_SECONDS=630)
    source = project(root("a", backend), files={"a/main.tf": gated(tmp_path)})
    process = pod.start("deploy", source, "-c")
    until_waiting(process, tmp_path)
    relay.rule = lambda *_: (403, [], b"")
    (tmp_path / "open").touch()
    assert "The complete state is in the store" in cli.finish(process, code=1).err
    relay.rule = None
    disk.remove_tree(home() / "workspaces")

    done = pod("deploy", source, "-c")
    assert "freed the lock" in done.err
    assert "saved the state that an earlier run could not" in done.err
    assert lines(tmp_path / "made") == ["first", "third"]
    assert list(moto.objects("backend")) == ["a.tfstate"]
    assert not list(home().rglob("errored.tfstate"))
