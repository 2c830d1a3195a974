"""What any dunnage has stored opens whole, and still works. The fixtures are never rewritten."""

import json
import shutil
import zipfile
from fnmatch import fnmatch

import pytest

import dunnage
from dunnage import disk
from dunnage.archive.manifest import MANIFEST_ENTRY, PackageManifest
from dunnage.archive.reader import Archive
from dunnage.controller.job.approval import Pending
from dunnage.controller.job.pull import LastRun
from dunnage.crd.client import read_package
from dunnage.crd.summary import standing_of
from dunnage.deployment.plan_files import SavedPlan
from dunnage.deployment.revisions import RevisionSource, _Pointer
from dunnage.kinds.terraform.bootstrap.location import StateLocation
from dunnage.kinds.terraform.tfstate import in_flight
from dunnage.sources.lock import LockFile
from dunnage.state import backup_file, consumers
from dunnage.state.drift import DriftCheck
from dunnage.state.placement import lineage
from dunnage.state.placement.model import Placement
from dunnage.state.pod_runs import StepPodRun
from dunnage.state.records import DeploymentRecord, NodeRecord
from dunnage.state.stores.open import open_store
from tests.crd.test_crd import served  # noqa: F401
from tests.e2e.roots import lines
from tests.promises.stage import FIXTURES, TODAY, load_bucket, load_namespace, stage, versions_of
from tests.state.conftest import bucket, namespace, s3_server  # noqa: F401

GIVEN = ("--set=WORD=hello", "--set=TOKEN=not-a-real-secret")
MODELS = {
    "*/nodes/*/record.json": NodeRecord,
    "*/record.json": DeploymentRecord,
    "*/placement.json": Placement,
    "*/drift.json": DriftCheck,
    "*/uses.json": consumers.ProducerList,
    "*/used-by.*": consumers.ConsumerNote,
    "store/*/keepsake/sources/*": _Pointer,
    "*/sources/*": RevisionSource,
    "*/bootstrap.json": StateLocation,
    "*/journal-run.json": in_flight.ApplyMarker,
    "*/journal-0.json": in_flight._Page,
    "*/lineage.json": lineage._Lineage,
    "*/memory.json": LastRun,
    "*/pod.json": StepPodRun,
}
WITHOUT_A_MODEL = {
    "state.tfstate",
    "journal.jsonl",
    "kept-files.json",
    "rendered",
    "belongs-to",
    "moved-to",
}


def lost(stored, read, path=""):
    """The paths of what was stored, and has not come through. A renamed key fails silently."""
    if isinstance(stored, dict) and isinstance(read, dict):
        return [p for key in stored for p in lost(stored[key], read.get(key, ...), f"{path}.{key}")]
    if isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        return [p for pair in zip(stored, read, strict=True) for p in lost(*pair, f"{path}[]")]
    return [] if stored == read else [path]


def assert_opens_whole(model, raw):
    assert lost(json.loads(raw), json.loads(model.model_validate_json(raw).model_dump_json())) == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What the commands see as /srv."""
    return tmp_path_factory.mktemp("srv")


@pytest.fixture(scope="module")
def commands(folder, programs):
    with stage(folder, programs) as found:
        yield found


@pytest.fixture
def srv(kept, folder, commands):
    """The commands, on a machine that has nothing but the fixture."""
    for each in set(folder.iterdir()) - {folder / "engine"}:
        disk.remove_tree(each)
    shutil.copytree(kept, folder, dirs_exist_ok=True)
    return commands


@pytest.mark.parametrize("family", TODAY)
def test_todays_version_has_a_fixture(family):
    kept = {each.name for each in (FIXTURES / family).glob("*")}
    assert TODAY[family] in kept, "Write it with `pytest tests/promises/write_fixtures.py`."
    if TODAY[family].isdigit():
        assert kept == {str(number + 1) for number in range(int(TODAY[family]))}


@pytest.mark.slow
@versions_of("package")
def test_a_package_deploys_and_so_does_its_differential(kept, srv, folder):
    found = dunnage.inspect(kept / "package.tar.zst", verify=True)
    assert (str(found.package), [each.name for each in found.components]) == (
        "keepsake 1.0.0",
        ["base", "page"],
    )
    with Archive(kept / "package.tar.zst") as archive:
        assert_opens_whole(PackageManifest, archive.read(MANIFEST_ENTRY))

    srv("deploy", "package.tar.zst", *GIVEN, "-c")
    assert lines(folder / "site" / "page.txt") == ["It says hello."]
    later = srv.json("deploy", "differential.tar.zst", *GIVEN, "-c")
    assert (later["plan"]["package"]["version"], later["total"]) == ("1.0.1", {})
    assert lines(folder / "log") == ["create"]


@pytest.mark.slow
@versions_of("plan")
def test_a_saved_plan_applies(kept, srv, folder):
    assert_opens_whole(SavedPlan, (kept / "plan.json").read_bytes())
    assert_opens_whole(Pending, (kept / "pending.json").read_bytes())

    assert srv.json("deploy", "package.tar.zst", "--plan=plan.json", "-c")["ok"]
    assert lines(folder / "log") == ["create"]
    assert lines(folder / "site" / "page.txt") == ["It says hello."]


@versions_of("record")
def test_all_that_a_store_holds_opens_whole(kept):
    used = set()
    for path in (each for each in kept.glob("*/**/*") if each.is_file()):
        name = str(path.relative_to(kept))
        if path.name not in WITHOUT_A_MODEL:
            used.add(pattern := next(each for each in MODELS if fnmatch(name, each)))
            assert_opens_whole(MODELS[pattern], path.read_bytes())
    assert used == set(MODELS) or kept.name != TODAY["record"]


@pytest.mark.slow
@versions_of("encrypted")
def test_an_encrypted_store_plan_and_backup_open_with_their_key(kept, srv, folder):
    key = "--identity=example.key"
    assert "no key was given" in srv("status", "keepsake", "--store=store", code=1).err
    srv("deploy", "package.tar.zst", "--plan=plan.json", "-c", "--store=store", key)
    assert (folder / "site" / "page.txt").read_text() == "It says hello.\n"
    srv("state", "restore", "backup.zip", "--store=restored", key)
    assert srv.json("output", "keepsake", "base", "--store=restored", key)["word"] == "hello"


@pytest.mark.slow
@versions_of("record")
def test_records_show_their_status_and_are_enough_to_remove(kept, srv, folder):
    [moved] = srv.json("status", "--store=first")["deployments"]
    assert (moved["name"], moved["status"], moved["store"]) == (
        "keepsake",
        "deployed",
        "/srv/store",
    )
    assert (moved["layerStores"], moved["drift"]["status"]) == ({"infra": "/srv/infra"}, "in-sync")
    assert (moved["last"]["who"], moved["problems"]) == ("alice@example", [])
    outputs = srv.json("output", "keepsake", "base", "--show-sensitive", "--store=store")
    assert outputs == {"word": "hello", "token": "not-a-real-secret"}
    assert [
        each["restorable"] for each in srv.json("history", "guest", "--store=store")["revisions"]
    ]

    (folder / "site").mkdir()
    (folder / "site" / "page.txt").write_text("It says hello.\n")
    (folder / "site" / "page.txt").chmod(0o600)
    remove = ("remove", "keepsake", "-c", "--store=store", "--package=package.tar.zst")
    drift = srv.json("drift", "keepsake", "--store=store", "--package=package.tar.zst")
    assert drift["status"] == "in-sync"
    assert "in the deployment guest uses it" in srv(*remove, code=1).err
    srv("remove", "guest", "-c", "--store=store", "--package=guest.tar.zst")
    srv(*remove)
    assert lines(folder / "log") == ["page removed", "destroy kept"]
    assert [open_store(folder / each).keys() for each in ("store", "infra")] == [[], []]


@pytest.mark.slow
@versions_of("backup")
def test_a_backup_restores_what_the_package_then_finds_unchanged(kept, srv):
    with zipfile.ZipFile(kept / "backup.zip") as archive:
        assert_opens_whole(backup_file.BackupManifest, archive.read("dunnage-backup.json"))

    assert srv.json("state", "restore", "backup.zip")["deployment"] == "keepsake"
    plan = srv.json("plan", "package.tar.zst", *GIVEN, "--layer=infra")
    assert ([each["node"] for each in plan["nodes"]], plan["hasChanges"]) == (["base"], False)


@pytest.mark.slow
@versions_of("lock-file")
def test_a_lock_file_still_pins_a_build(kept, srv):
    [pin] = LockFile.read(kept / "keepsake" / "dunnage.lock").pinned("engine", "opentofu")
    assert (str(pin), pin.digest[:7]) == ("engine opentofu 1.11.5 linux/amd64", "sha256:")
    srv("create", "keepsake", "--locked")


def assert_holds_its_values(store, kept):
    values = open_store(kept / "values")
    assert store.keys() == values.keys() != []
    assert store.get_many(store.keys()) == values.get_many(values.keys())
    found = dunnage.status("keepsake", store=store.address)
    assert [(each.node, each.outputs["word"]) for each in found.nodes] == [("base", "hello")]
    assert "`dunnage deploy` of alice@example (pod team/step" in found.locked_by

    assert dunnage.unlock_state("keepsake", store=store.address, confirm=True)
    dunnage.forget_state("keepsake", store=store.address, confirm=True)
    assert store.keys() == []


@pytest.mark.slow
@versions_of("store")
def test_a_bucket_is_read_and_written(kept, s3_server, bucket):  # noqa: F811
    assert_holds_its_values(load_bucket(kept, s3_server, bucket), kept)


@pytest.mark.slow
@versions_of("store")
def test_a_namespace_is_read_and_written(kept, cluster, namespace):  # noqa: F811
    assert 'store.dunnage.dev/part": "chunk' in (kept / "cluster.json").read_text()
    assert_holds_its_values(load_namespace(kept, cluster, namespace), kept)
    assert cluster.kubectl("get", "secrets,leases", "-n", namespace, "-o", "name").split() == [
        "secret/dunnage-store"
    ]


@pytest.mark.slow
@versions_of("resource")
def test_a_package_resource_is_still_admitted_whole(kept, cluster, served):  # noqa: F811
    stored = json.loads((kept / "package.json").read_text())
    assert lost(stored, read_package(stored).written()) == []
    assert standing_of(read_package(stored)).state == "suspended"

    client, version = served
    path, strict = f"/apis/{version}/namespaces/default/packages", {"fieldValidation": "Strict"}
    stored["apiVersion"] = version
    with cluster.inside():
        made = client.api.json("POST", path, query=strict, body=stored)
        body = made | {"status": stored["status"]}
        whole = client.api.json("PUT", f"{path}/keepsake/status", query=strict, body=body)
    assert lost(stored, whole) == []
