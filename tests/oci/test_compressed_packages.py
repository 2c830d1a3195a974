"""Compressed layers, and the image from which a node serves a pod's programs."""

import hashlib
import io
import json
import subprocess
import tarfile

import pytest

import dunnage
from dunnage import disk, host
from dunnage.archive.content_store import ContentStore
from dunnage.archive.frames import zstd
from dunnage.archive.reader import Archive
from dunnage.oci.programs_image import programs_tag, take_copies
from dunnage.packager.locate import open_built
from dunnage.packager.settings import OpenSettings
from tests.bed.cli import package, write
from tests.bed.images import MANIFEST

pytestmark = pytest.mark.slow
TOOL = b"#!/bin/sh\n" + b"# the same line\n" * 400_000
DIGEST = hashlib.sha256(TOOL).hexdigest()


@pytest.fixture
def published(oci_registry, tmp_path):
    """The archive, and its address with the digest."""
    tool = {"name": "big", "source": "big", "shasum": DIGEST}
    note = {"name": "note", "required": True, "files": [{"source": "note", "target": "note"}]}
    files = {"dunnage.yaml": package(note, tools=[tool]), "note": "text", "big": TOOL.decode()}
    archive = dunnage.create(write(tmp_path / "source", files), output=tmp_path, skip_sbom=True)
    return archive, dunnage.publish(archive, f"oci://{oci_registry.host}", plain_http=True)


def manifest(registry, version):
    return registry.client.get(f"demo/manifests/{version}", headers={"Accept": MANIFEST}).json()


def blob(registry, descriptor):
    return registry.client.get(f"demo/blobs/{descriptor['digest']}").content


def test_a_package_travels_compressed_and_arrives_whole(published, oci_registry, tmp_path):
    archive, url = published
    stored = manifest(oci_registry, url.partition("@")[2])
    assert sum(each["size"] for each in stored["layers"]) < len(TOOL) / 50

    before = len(oci_registry.requests())
    assert dunnage.publish(archive, f"oci://{oci_registry.host}", plain_http=True) == url
    assert {method for method, _, _ in oci_registry.requests()[before:]} <= {"GET", "HEAD"}

    disk.remove_tree(host.cache_folder())
    pulled = dunnage.pull(url, output=tmp_path / "pulled", plain_http=True)
    assert pulled.read_bytes() == archive.read_bytes()

    [large] = (each for each in stored["layers"] if each["mediaType"].endswith("zstd"))
    other = tarfile.TarInfo("other")
    other.size = len(TOOL)
    large |= oci_registry.put_blob(
        "demo", large["mediaType"], zstd.compress(other.tobuf() + TOOL[::-1])
    )
    oci_registry.put_manifest(
        "demo", "altered", MANIFEST, config=stored["config"], layers=stored["layers"]
    )
    disk.remove_tree(host.cache_folder())
    with pytest.raises(dunnage.DunnageError, match="something other than what was asked for"):
        dunnage.pull(f"oci://{oci_registry.host}/demo:altered", output=tmp_path, plain_http=True)


def test_the_image_copies_the_programs_and_may_do_nothing_else(published, oci_registry, tmp_path):
    archive, url = published
    image = manifest(oci_registry, tag := programs_tag(url.partition("@")[2]))
    config, root = json.loads(blob(oci_registry, image["config"])), tmp_path / "root"
    for layer, diff_id in zip(image["layers"], config["rootfs"]["diff_ids"], strict=True):
        data = blob(oci_registry, layer)
        data = zstd.decompress(data) if layer["mediaType"].endswith("zstd") else data
        assert f"sha256:{hashlib.sha256(data).hexdigest()}" == diff_id
        with tarfile.open(fileobj=io.BytesIO(data)) as files:
            files.extractall(root, filter="data")
    command = [*config["config"]["Entrypoint"], *config["config"]["Cmd"]]
    (root / "out").mkdir()
    subprocess.run(["unshare", "-r", f"--root={root}", "--wd=/out", *command], check=True)
    (root / "out" / ("0" * 64)).write_text("under a false name")
    take_copies(root / "out", content := ContentStore(tmp_path / "content"))
    with Archive(archive) as opened:
        assert content.has(opened.checksums["components/note.tar"])
    assert (content.path(DIGEST).read_bytes(), content.has("0" * 64)) == (TOOL, False)

    def offered():
        with open_built(url, OpenSettings.of({"plain_http": True})) as remote:
            return remote.programs_image(host.architecture())

    assert offered() == oci_registry.digest("demo", tag)
    config["config"]["Entrypoint"] = [f"/blobs/{DIGEST}"]
    other = oci_registry.put_blob("demo", image["config"]["mediaType"], json.dumps(config).encode())
    for keys in ({"config": other}, {"layers": image["layers"][::-1]}):
        parts = {"config": image["config"], "layers": image["layers"]} | keys
        oci_registry.put_manifest("demo", tag, MANIFEST, **parts)
        assert offered() is None
