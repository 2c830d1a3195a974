"""Downloaded modules that cannot move, kept in the cache for as long as the lock pins them."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from dunnage.archive.content_store import Blob, blob_of, chunks_of
from dunnage.archive.tarball import pack_folder, unpack_folder
from dunnage.disk import real
from dunnage.errors import DunnageError
from dunnage.hcl.module_address import redact
from dunnage.kinds.terraform.pack.installed_modules import Download
from dunnage.sources.bundles import Bundle, Key, recall, remember
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin

_COMMIT = re.compile(r"[?&]ref=([0-9a-f]{40}|[0-9a-f]{64})(?:&|$)")


def commit_in(address: str) -> str:
    """The commit that an address names in full, if any. A tag or a branch may move."""
    return found[1] if (found := _COMMIT.search(address)) else ""


def keep_module(address: str, engine: str, download: Download, pin: Pin, fetcher: Fetcher) -> None:
    """`address` is as the code writes it. A module that cannot be kept is downloaded again."""
    fixed = download.version or (download.commit and download.commit == commit_in(address))
    if not fixed or redact(download.source) != download.source:
        return
    if recall(_key(address, engine, pin), fetcher):
        return
    with suppress(OSError, DunnageError), tempfile.TemporaryDirectory(dir=fetcher.scratch) as name:
        copy, ignore = Path(name, "module"), shutil.ignore_patterns(".git")
        shutil.copytree(download.package, copy, symlinks=True, ignore=ignore)
        if tar := pack_folder(copy, "module", fetcher.content):
            about = [download.source, download.version, download.subfolder, download.commit]
            files = {"tar": tar, "about": fetcher.content.add_bytes(json.dumps(about).encode())}
            remember(_key(address, engine, pin), Bundle(files=files), fetcher)


def kept_module(
    address: str, engine: str, pin: Pin, scratch: Path, fetcher: Fetcher
) -> Download | None:
    bundle = recall(_key(address, engine, pin), fetcher)
    if not bundle or not all(_is_whole(blob, fetcher) for blob in bundle.files.values()):
        return None
    tar, about = (fetcher.content.path(bundle.files[name].digest) for name in ("tar", "about"))
    source, version, subfolder, commit = json.loads(about.read_bytes())
    package = real(Path(tempfile.mkdtemp(dir=scratch, prefix="kept-")))
    unpack_folder(tar, package)
    return Download(source, version, package, subfolder, commit)


def _key(address: str, engine: str, pin: Pin) -> Key:
    """Each engine reads an address with no host as one in its own registry."""
    return ("module", address, engine, pin.version, pin.digest)


def _is_whole(blob: Blob, fetcher: Fetcher) -> bool:
    """A damaged one is deleted, so that the next download replaces it."""
    path = fetcher.content.path(blob.digest)
    with path.open("rb") as stream:
        whole = blob_of(chunks_of(stream)) == blob
    if not whole:
        path.unlink(missing_ok=True)
    return whole
