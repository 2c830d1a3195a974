"""A deployment's data stays encrypted wherever it goes: layers, moves, plans and backups."""

import zipfile
from collections import Counter

import pytest

import dunnage
from dunnage import host
from dunnage.state.encryption.identities import using
from dunnage.state.stores.base import KEYRING
from dunnage.state.stores.local import FolderStore
from dunnage.state.stores.open import open_store
from tests.bed.cli import write
from tests.deployment.fake_kind import fake
from tests.state.keys import alice, bob, is_encrypted, raw_values, refusal  # noqa: F401

# ruff: noqa: F811
PASSWORD = "infra-only-password"
GIVEN = f"--set=PASSWORD={PASSWORD}"


@pytest.fixture
def source(define):
    return define(
        fake("db", layer="infra", inputs={"value": "db", "secret": "${{ vars.PASSWORD }}"}),
        fake("shop", layer="app", inputs={"value": "${{ outputs.db.value }}"}),
        variables=[{"name": "PASSWORD", "sensitive": True}],
    )


def in_clear(*folders):
    """The files that hold the password, or a zip file that does."""

    def contents(file):
        if not zipfile.is_zipfile(file):
            return file.read_bytes()
        with zipfile.ZipFile(file) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    files = (each for folder in folders for each in folder.rglob("*") if each.is_file())
    return sorted(each.name for each in files if PASSWORD.encode() in contents(each))


def recipients(address):
    return open_store(address).keyring().recipients


def test_every_command_needs_the_key_and_takes_it_in_any_way(source, run, cloud, bob, tmp_path):
    run("deploy", source, "-c", GIVEN)
    assert in_clear(host.home_folder())
    key = ("--identity", bob.file)
    assert bob.public in run("state", "encrypt", "--recipient", bob.public, *key).out
    run("plan", source, GIVEN, "--out=plan", *key)
    run("state", "backup", "demo", "-o", "backup.zip", *key)
    assert in_clear(tmp_path, host.home_folder()) == []

    before, _ = raw_values(open_store()), cloud.changes()
    for command in (
        ["status"],
        ["drift"],
        ["clean"],
        ["status", "absent"],
        ["deploy", source, "-c", GIVEN, "--name=new"],
        ["deploy", source, "-c", "--plan=plan", "--store=other"],
        ["state", "restore", "backup.zip", "--store=other"],
        ["state", "forget", "demo", "-c"],
        ["state", "unlock", "demo"],
        ["state", "move", "demo", "--to=other"],
        ["remove", "demo", "-c"],
        ["output", "demo", "db"],
        ["status", "--html=page.html"],
        *([verb, "demo"] for verb in ("status", "history", "drift", "rollback")),
    ):
        assert "is encrypted, and no key was given" in run(*command, code=1).err, command
    assert (raw_values(open_store()), cloud.changes()) == (before, [])

    write(tmp_path, {"prod.yaml": {"name": "demo", "identity": bob.file.name}})
    assert run.json("status", "--config=prod.yaml")["status"] == "deployed"
    assert dunnage.status("demo", identity=bob.file).status == "deployed"
    assert "no key was given" in refusal(dunnage.status, "demo")
    run("state", "rekey", *key)
    run("deploy", source, "-c", "--plan=plan", *key)

    (tmp_path / "value").write_bytes(before["deployments/demo/nodes/db/record.json"])
    for name in ("backup.zip", "plan", "value"):
        run("state", "decrypt", name, "-o", f"clear-{name}", *key)
    assert in_clear(tmp_path) == ["clear-backup.zip", "clear-plan", "clear-value"]
    assert "it exists" in run("state", "decrypt", "plan", "-o", "clear-plan", *key, code=1).err
    assert "not a file that" in run("state", "decrypt", "clear-plan", "-o", "x", code=1).err
    run("state", "forget", "demo", "-c", *key)
    assert in_clear(host.home_folder()) == []


def test_an_unused_store_is_encrypted_too_and_a_clear_one_is_refused(source, run, alice, tmp_path):
    run("deploy", source, "-c", "--set=PASSWORD=another", "--name=other", "--store=busy")
    before = raw_values(open_store("busy"))
    run("state", "encrypt", "--store=main", "--recipient", alice.public)
    deploy = ("deploy", source, "-c", GIVEN, "--store=main")
    refused = "would hold its data in clear"
    assert refused in run(*deploy, "--store=infra=busy", code=1).err
    run(*deploy, "--store=infra=first")
    assert refused in run(*deploy, "--store=infra=busy", code=1).err
    run(*deploy, "--store=infra=second")
    assert refused in run("state", "move", "demo", "--store=main", "--to=busy", code=1).err
    run("state", "move", "demo", "--store=main", "--to=moved")
    run("state", "backup", "demo", "--store=moved", "-o", "backup.zip")
    restore = ("state", "restore", "backup.zip", "--force")
    assert refused in run(*restore, "--store=busy", code=1).err
    run(*restore, "--store=restored")
    assert raw_values(open_store("busy")) == before
    for each in ("main", "first", "second", "moved", "restored"):
        assert (is_encrypted(open_store(each)), recipients(each)) == (True, (alice.public,))
    assert in_clear(tmp_path) == []
    assert run.json("status", "demo", "--store=main")["store"] == str(tmp_path / "moved")

    run("state", "move", "demo", "--store=restored", "--to=busy", "--decrypt")
    run(*restore, "--store=plain", "--decrypt")
    assert in_clear(tmp_path / "busy") == in_clear(tmp_path / "plain") != []


def test_a_layer_with_its_own_key_keeps_it_in_plans_and_backups(
    source, run, cloud, alice, bob, tmp_path
):
    run("deploy", source, "-c", GIVEN, "--store=main", "--store=infra=apart")
    said = run("state", "encrypt", "--store=main", "--recipient", alice.public).err
    assert "deployments of this store also use" in said
    assert "LAYER=" in run("state", "encrypt", "--store=infra=apart", code=1).err
    with using(bob.file):
        run("state", "encrypt", "--store=apart", "--recipient", bob.public)
        run("plan", source, GIVEN, "--store=main", "--out=whole")
        run("state", "backup", "demo", "--store=main", "-o", "backup.zip")
        run("state", "restore", "backup.zip", "--store=new", "--store=infra=new-apart")
        assert (recipients("new"), recipients("new-apart")) == ((alice.public,), (bob.public,))
    assert in_clear(tmp_path) == []
    run("plan", source, "--store=main", "--layer=app", "--out=app")
    run("deploy", source, "-c", "--store=main", "--plan=app")
    for name in ("whole", "backup.zip"):
        assert "no key here opens it" in run("state", "decrypt", name, "-o", "x", code=1).err
    cloud.changes()
    assert "the layer infra" in run("remove", "demo", "-c", "--store=main", code=1).err
    assert cloud.changes() == []


def test_reading_asks_for_the_keyring_once_however_many_nodes(define, run, alice, monkeypatch):
    run("state", "encrypt", "--recipient", alice.public)
    reads, real = Counter(), FolderStore.get_raw
    monkeypatch.setattr(FolderStore, "get_raw", lambda s, key: reads.update([key]) or real(s, key))
    run("deploy", define(*(fake(f"c{number}") for number in range(9))), "-c")
    reads.clear()
    dunnage.status("demo")
    assert reads[KEYRING] == 1
