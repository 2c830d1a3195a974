import os
import subprocess
import sys
from pathlib import Path

import pytest

import dunnage
from dunnage import disk, host
from dunnage.archive.manifest import Carried
from dunnage.sources.download_cache import DownloadCache
from tests.bed.cli import package, write

USING = """
import pathlib, sys
from dunnage.sources.download_cache import DownloadCache
print(DownloadCache(pathlib.Path(sys.argv[1])).has(sys.argv[2]), flush=True)
input()
"""


@pytest.fixture
def blobs(tmp_path):
    """Four of 1,000 bytes, last used long ago and in this order."""
    found = [DownloadCache(tmp_path).add_bytes(bytes([n]) * 1000) for n in range(4)]
    for age, blob in enumerate(found):
        os.utime(tmp_path / "used" / blob.digest, (age, age))
    return found


def left(cache, blobs):
    return [n for n, blob in enumerate(blobs) if (cache / "content/sha256" / blob.digest).exists()]


def test_what_was_used_longest_ago_goes_first(tmp_path, blobs, monkeypatch):
    folder = DownloadCache(tmp_path).folder({"program": blobs[1]})
    os.utime(tmp_path / "used" / blobs[1].digest, (1, 1))
    assert DownloadCache(tmp_path).has(blobs[0].digest)
    assert DownloadCache(tmp_path).trim() == 0
    monkeypatch.setenv("DUNNAGE_CACHE_GB", "0.000002")
    assert DownloadCache(tmp_path).trim() == 2000
    assert (left(tmp_path, blobs), folder.exists()) == ([0, 3], False)
    monkeypatch.setenv("DUNNAGE_CACHE_GB", "2GB")
    with pytest.raises(dunnage.DunnageError, match="not a number"):
        DownloadCache(tmp_path).trim()


def test_helpers_and_what_another_command_uses_stay(tmp_path, blobs):
    helm = Carried(role="tool", name="helm", platform="linux/amd64", files={"helm": blobs[0]})
    disk.write_private(tmp_path / "helpers/helm.json", helm.model_dump_json().encode())
    command = [sys.executable, "-c", USING, tmp_path, blobs[2].digest]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"True\n"
        DownloadCache(tmp_path).clear()
        assert left(tmp_path, blobs) == [0, 2]
        other.communicate(b"\n")
    DownloadCache(tmp_path).clear()
    assert left(tmp_path, blobs) == [0]


def test_a_payload_is_kept_once_and_clean_frees_the_caches(tmp_path, monkeypatch):
    def used(folder):
        return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file())

    monkeypatch.setenv("DUNNAGE_CACHE_GB", "0")  # a build's own content is never evicted
    placed = {"source": "payload", "target": str(tmp_path / "placed")}
    definition = package({"name": "data", "required": True, "files": [placed]})
    source = write(tmp_path / "source", {"dunnage.yaml": definition})
    Path(source, "payload").write_bytes(payload := os.urandom(3_000_000))
    dunnage.deploy(dunnage.create(source, output=tmp_path, skip_sbom=True), confirm=True)
    assert (tmp_path / "placed").read_bytes() == payload
    assert 1 < used(host.home_folder()) / len(payload) < 1.1
    assert dunnage.clean() > 2 * len(payload)
    assert used(host.cache_folder()) < 10_000
