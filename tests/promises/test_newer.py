"""What a later dunnage wrote is refused by name, whatever its shape, and nothing is written."""

import json
import re
import shutil
import zipfile
from contextlib import contextmanager

import pytest

import dunnage
from dunnage import host
from dunnage.archive.assemble import Assembly
from dunnage.archive.checksums import checksums_text
from dunnage.archive.content_store import ContentStore, blob_of
from dunnage.archive.manifest import BASE_ENTRY, MANIFEST_ENTRY
from dunnage.archive.reader import Archive
from dunnage.controller.job.approval import _decoded
from dunnage.controller.job.pull import read_last_run
from dunnage.events import ignore
from dunnage.state.stores.base import Locked
from dunnage.state.stores.open import open_store
from tests.promises.stage import FIXTURES, TODAY, load_bucket, load_namespace
from tests.state.conftest import bucket, namespace, s3_server  # noqa: F401

PACKAGE = FIXTURES / "record" / "1" / "package.tar.zst"
BACKUP = FIXTURES / "backup" / "1" / "backup.zip"
VARIABLES = {"WORD": "hello", "TOKEN": "not-a-real-secret"}
SHAPES = {"the same shape": dict, "another shape": lambda data: {"kind": data.get("kind")}}
in_any_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def later(raw, shape=dict):
    return json.dumps(shape(json.loads(raw)) | {"format": 99}).encode()


def files_in(*folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if path.parent.name != "locks"}


@contextmanager
def refused(what, family, *folders):
    before = files_in(host.home_folder(), *folders)
    with pytest.raises(dunnage.DunnageError) as caught:
        yield
    [problem] = caught.value.problems
    said = f"{what}.* has format 99, and this dunnage reads {TODAY[family]}"
    assert re.fullmatch(said, problem.summary), problem
    assert problem.remedy == "Upgrade dunnage."
    assert files_in(host.home_folder(), *folders) == before


@in_any_shape
@pytest.mark.parametrize("entry", [MANIFEST_ENTRY, BASE_ENTRY])
def test_a_package(tmp_path, entry, shape):
    content = ContentStore(tmp_path / "content")
    with Archive(FIXTURES / "package" / "1" / "differential.tar.zst") as archive:
        entries = {name: content.add_bytes(archive.read(name)) for name in archive.checksums}
        before, definition = blob_of([checksums_text(entries)]).digest, archive.definition.decode()
        entries[entry] = content.add_bytes(later(archive.read(entry), shape))
    definition = definition.replace(before, blob_of([checksums_text(entries)]).digest)
    assembly = Assembly("later.tar.zst", definition.encode(), entries, content)
    path = assembly.write(tmp_path, frame_cache=tmp_path / "frames", emit=ignore)

    with refused("the package", "package", tmp_path):
        dunnage.deploy(path, variables=VARIABLES, confirm=True)
    with refused("the package", "package", tmp_path):
        dunnage.inspect(path)


@in_any_shape
def test_a_plan(tmp_path, shape):
    kept = FIXTURES / "plan" / "1"
    (plan := tmp_path / "plan.json").write_bytes(later((kept / "plan.json").read_bytes(), shape))
    with refused("the plan .*plan.json", "plan", tmp_path):
        dunnage.deploy(kept / "package.tar.zst", plan_file=plan, confirm=True)
    with refused("the plan that waits for approval", "plan"):
        _decoded(later((kept / "pending.json").read_bytes(), shape))


@in_any_shape
def test_a_backup(tmp_path, shape):
    with zipfile.ZipFile(BACKUP) as old, zipfile.ZipFile(tmp_path / "backup.zip", "w") as new:
        for name in old.namelist():
            is_manifest = name == "dunnage-backup.json"
            new.writestr(name, later(old.read(name), shape) if is_manifest else old.read(name))
    with refused("the backup .*backup.zip", "backup", tmp_path):
        dunnage.restore_state(tmp_path / "backup.zip", force=True)


@pytest.mark.parametrize("upgrade", [False, True])
def test_a_lock_file(tmp_path, upgrade):
    folder = shutil.copytree(FIXTURES / "lock-file" / "1" / "keepsake", tmp_path / "keepsake")
    (folder / "dunnage.lock").write_text("format: 99\nfetched: {by: another scheme}\n")
    with refused("the lock file", "lock-file", tmp_path):
        dunnage.create(folder, output=tmp_path, upgrade=upgrade)


@in_any_shape
@pytest.mark.parametrize(
    "key",
    [
        *("record.json", "nodes/base/record.json", "placement.json", "drift.json", "uses.json"),
        *("sources/1.json", "pods/1.json", "used-by.1"),
    ],
)
def test_a_record_or_what_is_beside_it(tmp_path, key, shape):
    dunnage.restore_state(BACKUP)
    path = host.home_folder() / "store" / "deployments" / "keepsake" / key
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(later(path.read_bytes() if path.exists() else "{}", shape))
    verbs = [lambda: dunnage.remove("keepsake", confirm=True)]
    if not key.startswith("used-by"):  # another deployment's note, which only a removal reads
        verbs += [
            lambda: dunnage.deploy(PACKAGE, variables=VARIABLES, confirm=True),
            lambda: dunnage.restore_state(BACKUP, force=True),
            lambda: dunnage.forget_state("keepsake", confirm=True),
            lambda: dunnage.move_state("keepsake", to=tmp_path / "other"),
        ]
    for verb in verbs:
        with refused(f"the record deployments/keepsake/{key} in the store ", "record", tmp_path):
            verb()


def test_the_controllers_memory():
    store = open_store(None)
    store.put("plans/keepsake/memory.json", later("{}"), expected=None)
    with refused("the record plans/keepsake/memory.json", "record"):
        read_last_run(store, "keepsake")


@pytest.mark.slow
def test_an_object_or_a_lock_in_a_bucket(s3_server, bucket):  # noqa: F811
    store, record = load_bucket(FIXTURES / "store" / "1", s3_server, bucket), "record.json"
    s3_server.call(
        "s3", "put_object", Bucket=bucket, Key="team/locks/keepsake", Body='{"format":99}'
    )
    with pytest.raises(Locked, match="a later dunnage, whose lock has format 99, and this"):
        dunnage.forget_state("keepsake", store=store.address, confirm=True)
    store.unlock("keepsake", force=True)

    key = f"deployments/keepsake/{record}"
    notes = {"format": "99"}
    s3_server.call("s3", "put_object", Bucket=bucket, Key=f"team/{key}", Body="?", Metadata=notes)
    before = s3_server.objects(bucket)
    with refused(f"{key} in the store s3://", "store"):
        dunnage.deploy(PACKAGE, variables=VARIABLES, store=store.address, confirm=True)
    assert s3_server.objects(bucket) == before


@pytest.mark.slow
def test_a_namespace(cluster, namespace):  # noqa: F811
    store = load_namespace(FIXTURES / "store" / "1", cluster, namespace)
    cluster.kubectl(
        "annotate",
        "secrets",
        "--all",
        "--overwrite",
        "-n",
        namespace,
        "store.dunnage.dev/format=99",
    )
    listing = ("get", "secrets,leases", "-n", namespace, "-o", "json")
    before = cluster.kubectl(*listing)
    with refused("deployments/keepsake/.* in the store kubernetes://", "store"):
        store.get("deployments/keepsake/record.json")
    with refused("dunnage-store in the store kubernetes://", "store"):  # it might seem to be empty
        dunnage.deploy(PACKAGE, name="new", variables=VARIABLES, store=store.label, confirm=True)
    assert cluster.kubectl(*listing) == before
