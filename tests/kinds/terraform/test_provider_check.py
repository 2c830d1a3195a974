"""The check of unpacked providers, which stands in for the engine's own."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from dunnage.archive.content_store import ContentStore
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run.provider_check import check_mirror, drop_hashes

FOLDER = "registry.invalid/acme/null/1.0.0/linux_amd64"


def overwrite(program):
    """Keep its inode, its size and its time."""
    before = program.stat()
    program.chmod(0o700)
    program.write_bytes(b"altered!")
    os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))


def redirect(program):
    program.with_name("alias").unlink()
    program.with_name("alias").symlink_to("elsewhere")


@pytest.mark.parametrize(
    "alter", [overwrite, redirect, os.unlink, lambda program: program.with_name("new").touch()]
)
def test_every_root_refuses_a_provider_that_changed_after_its_check(tmp_path, alter):
    content = ContentStore(tmp_path)
    files = {f"{FOLDER}/provider": content.add_bytes(b"provider")}
    links = {f"{FOLDER}/alias": "provider"}
    check_mirror(content, mirror := content.folder(files, links), files, links)
    alter(mirror / FOLDER / "provider")
    with ThreadPoolExecutor() as pool:
        checks = [pool.submit(check_mirror, content, mirror, files, links) for _ in range(4)]
    for each in checks:
        with pytest.raises(DunnageError, match="was altered"):
            each.result()

    content.add_bytes(b"provider")
    check_mirror(content, content.folder(files, links), files, links)
    assert (mirror / FOLDER / "alias").read_bytes() == b"provider"


def test_a_lock_file_keeps_its_versions(tmp_path):
    block = 'provider "a/b/c" {\n  version = "1.0.0"\n%s}\n'
    (lock := tmp_path / "lock").write_text(block % '  hashes = [\n    "h1:x=",\n  ]\n' * 2)
    drop_hashes(lock)
    assert lock.read_text() == block % "" * 2
