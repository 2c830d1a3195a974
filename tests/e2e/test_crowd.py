"""Twenty deploys at once, each a process with a real engine, in one home and with one cache."""

import hashlib
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import dunnage
from dunnage import disk, host
from dunnage.archive import frame_cache
from dunnage.archive.content_store import ContentStore
from dunnage.deployment.open import open_session
from dunnage.deployment.settings import RunSettings
from dunnage.sources import builtin_tools
from dunnage.state.ledger import Ledger
from dunnage.state.stores.open import open_store
from tests.bed.cli import package, root, wait_until, write
from tests.e2e.roots import gated, lines, noting
from tests.promises.forks import forks

CROWD = 20
ROUNDS = range(int(os.environ.get("DUNNAGE_CROWD_ROUNDS", "1")))
NAMES = [f"d{number}" for number in range(CROWD)]
WITH_A_PROVIDER = """
terraform {
  required_providers { null = { source = "hashicorp/null", version = "3.2.4" } }
}
resource "null_resource" "this" {}
"""


def succeeded(results):
    assert [each.text for each in results if each.code] == []
    return results


def assert_whole(content):
    """Each blob is what its name says, is on the disk once, and nothing is half made."""
    inodes = set()
    for blob in (content / "sha256").iterdir():
        with blob.open("rb") as stream:
            assert hashlib.file_digest(stream, "sha256").hexdigest() == blob.name
        inodes.add(blob.stat().st_ino)
    linked = (each for each in content.glob("folders/[!o]*/**/[!.]*") if each.is_file())
    assert [each for each in linked if each.stat().st_ino not in inodes] == []
    assert list(content.glob("*/.partial*")) == []


def assert_deployed(names):
    """Each has its own state, and all that it would take to remove it."""
    store, content = open_store(None), ContentStore(host.home_folder() / "content")
    listed = [(each.name, each.status, each.locked_by) for each in dunnage.deployments()]
    assert listed == [(name, "deployed", None) for name in sorted(names)]
    for name in names:
        [node] = Ledger(store, name).in_order()
        state = json.loads(store.get(f"deployments/{name}/nodes/{node.slot}/state.tfstate").data)
        assert state["outputs"]["id"]["value"] == node.outputs["id"].value
        assert state["resources"][-1]["instances"][0]["attributes"]["input"]["value"] == name
        assert all(map(content.has, node.digests()))
    assert_whole(content.root)


@pytest.mark.slow
def test_under_one_name_one_deploys_and_the_others_are_told_of_its_lock(project, cli, tmp_path):
    source = project(root("net"), files={"net/main.tf": gated(tmp_path)})
    with forks(cli) as crowd, ThreadPoolExecutor(1) as pool:
        archive = crowd.json("create", source, "--skip-sbom")["path"]
        running = pool.submit(crowd.at_once, [("deploy", archive, "-c")] * CROWD)
        try:
            wait_until(lambda: crowd.ended == CROWD - 1 or running.done(), "all but one have ended")
        finally:
            (tmp_path / "open").touch()
        winner, *losers = sorted(running.result(), key=lambda each: each.code)

    succeeded([winner])
    told = "the deployment demo is locked by `dunnage deploy` of"
    assert [(each.code, told in each.err) for each in losers] == [(1, True)] * (CROWD - 1)
    assert lines(tmp_path / "made") == ["first", "third"]
    assert [each.result for each in dunnage.history("demo")] == ["succeeded"]
    assert_whole(host.home_folder() / "content")


@pytest.mark.slow
@pytest.mark.parametrize("_round", ROUNDS)
def test_one_package_under_twenty_names_beside_clean(project, cli, tmp_path, _round):
    named = root("net", inputs={"value": "${{ deployment.name }}"})
    source = project(named, files={"net/main.tf": noting(tmp_path / "log", "net")})
    with forks(cli) as crowd:
        archive = crowd.json("create", source, "--skip-sbom")["path"]
        deploys = [("deploy", archive, "-c", "--name", name) for name in NAMES]
        succeeded(crowd.at_once(deploys, beside=("clean", "--keep=0")))

    assert sorted(lines(tmp_path / "log")) == sorted(f"create net {name}" for name in NAMES)
    assert_deployed(NAMES)


@pytest.mark.slow
@pytest.mark.parametrize("_round", ROUNDS)
def test_twenty_packages_from_folders_and_a_cold_cache(cli, programs, tmp_path, _round):
    """Beside them, others are being created, and one that shares their engine is removed."""
    log, cache = tmp_path / "log", host.cache_folder()
    for number, name in enumerate([*NAMES, "old"]):
        definition = package(
            root("net", inputs={"value": name}),
            name=name,
            providerMirrors=[str(programs.provider_mirror)],
            engine={"name": "opentofu"},
        )
        code = noting(log, name) + WITH_A_PROVIDER * (number % 10 == 1)
        write(tmp_path / name, {"dunnage.yaml": definition, "net/main.tf": code})
    with forks(cli.with_env(DUNNAGE_CACHE=cache)) as crowd:
        crowd("deploy", "./old", "-c")
        disk.remove_tree(cache)
        commands = [("create", name, "--json") for name in ("d0", "d1", "d1")]
        commands += [("remove", "old", "-c"), *(("deploy", f"./{name}", "-c") for name in NAMES)]
        created = succeeded(crowd.at_once(commands, beside=("clean", "--keep=0")))[:3]
        # This one is made of the frames that the crowd has left.
        created.append(crowd("create", "d11", "--json"))

        expected = [f"create {name} {name}" for name in (*NAMES, "old")] + ["destroy old old"]
        assert sorted(lines(log)) == sorted(expected)
        assert_deployed(NAMES)
        assert_whole(cache / "content")
        assert list(cache.glob("frames/*/.partial*")) == []
        for path in {each.json["path"] for each in created}:
            dunnage.inspect(tmp_path / path, verify=True)


def test_builds_survive_a_frame_cache_that_is_trimmed_under_them(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_cache, "LIMIT", 3 << 20)  # each build throws the others' frames out
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    for number in range(2):
        files = [{"source": "data", "target": "data"}]
        write(tmp_path / f"p{number}", {"zarf.yaml": package({"name": "data", "files": files})})
        (tmp_path / f"p{number}" / "data").write_bytes(random.Random(number).randbytes(2 << 20))

    def build(number):
        output = tmp_path / f"out{number}"
        return dunnage.create(tmp_path / f"p{number % 2}", output=output, skip_sbom=True)

    alone = [build(number).read_bytes() for number in range(2)]
    with ThreadPoolExecutor(CROWD) as pool:
        for number, archive in enumerate(pool.map(build, range(CROWD))):
            assert archive.read_bytes() == alone[number % 2]


def test_a_helper_that_is_freed_before_it_is_pinned_is_taken_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(write(tmp_path / "bin", {"yq": "#!/bin/sh\n"})))
    adopt = builtin_tools.adopt_helper

    def beside_clean(name, content):
        carried = adopt(name, content)
        dunnage.clean(store=tmp_path / "another")
        return carried

    monkeypatch.setattr(builtin_tools, "adopt_helper", beside_clean)
    with open_session("demo", "dunnage deploy", RunSettings.of({})) as session:
        blob = session.pins.add_helper("yq").files["yq"]
        assert session.content.path(blob.digest).read_text() == "#!/bin/sh\n"


@contextmanager
def for_a_while(holding):
    """Longer than a run tries for a lock that another run has."""
    holding.__enter__()
    timer = threading.Timer(0.4, holding.__exit__, (None, None, None))
    timer.start()
    yield
    timer.join()


def test_neither_clean_nor_a_slow_status_turns_a_deploy_away():
    store = open_store(None)
    with (
        for_a_while(store.lock("demo", "dunnage clean")),
        open_session("demo", "a deploy", RunSettings.of({})),
    ):
        assert "`a deploy`" in store.holder("demo")
    looking = disk.locked(host.home_folder() / "store" / "locks" / "demo", shared=True)
    with for_a_while(looking), store.lock("demo", "another"):
        assert "`another`" in store.holder("demo")
