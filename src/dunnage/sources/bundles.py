"""A bundle is a set of fetched files. This module caches bundles from one build to the next."""

from __future__ import annotations

import base64
import hashlib
import json
import posixpath
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from dunnage import disk
from dunnage.archive.content_store import Blob
from dunnage.archive.manifest import Carried
from dunnage.errors import Problem
from dunnage.events import Warned
from dunnage.frozen import Frozen
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin

Key = tuple[object, ...]
"""Anything that JSON can hold. Only its hash is stored, so it may include credentials."""

_FORMAT = 1
_MOST_LINKS = 40
_FINE_TICK, _COARSE_TICK = 0.02, 2.02


class Bundle(Frozen):
    files: dict[str, Blob]
    links: dict[str, str] = {}
    executable: str = ""
    version: str = ""
    zip_digest: str = ""
    """The SHA-256 of the zip file that a provider came in, if it came in one."""
    rebuilt: bool = False
    """Built by conda-forge, so that the author's hashes do not apply."""
    mirror_of: str = ""
    """The registry under whose name a mirror had the provider."""
    pins: tuple[Pin, ...] = ()
    warnings: tuple[Problem, ...] = ()

    @property
    def h1(self) -> str:
        """The `h1:` hash of the files, as `.terraform.lock.hcl` has it."""
        listing = "".join(f"{self.files[name].digest}  {name}\n" for name in sorted(self.files))
        return "h1:" + base64.b64encode(hashlib.sha256(listing.encode()).digest()).decode()

    def follow(self, name: str) -> str | None:
        """Return the file that `name` is, or leads to through links."""
        for _ in range(_MOST_LINKS):
            if name not in self.links:
                break
            name = posixpath.normpath(posixpath.join(posixpath.dirname(name), self.links[name]))
        return name if name in self.files else None

    def flattened(self, folder: str = "") -> dict[str, Blob]:
        """Return the files below `folder`, relative to it, with links resolved to files."""
        prefix = f"{folder}/" if folder else ""
        return {
            name.removeprefix(prefix): self.files[target]
            for name in sorted([*self.files, *self.links])
            if name.startswith(prefix) and (target := self.follow(name))
        }


def noted(key: Key, fetcher: Fetcher) -> Bundle | None:
    """Return the bundle that `remember` stored, even if its files have left the cache."""
    try:
        return Bundle.model_validate_json(_note(key, fetcher).read_bytes())
    except (OSError, ValueError):
        return None


def recall(key: Key, fetcher: Fetcher) -> Bundle | None:
    """Return the bundle that `remember` stored, if all of its files are still in the cache."""
    if not (bundle := noted(key, fetcher)):
        return None
    try:
        blobs = bundle.files.values()
        whole = all(fetcher.content.path(blob.digest).stat().st_size == blob.size for blob in blobs)
    except OSError:
        return None
    return bundle if whole else None


def remember(key: Key, bundle: Bundle, fetcher: Fetcher) -> Bundle:
    disk.write_private(_note(key, fetcher), bundle.model_dump_json().encode(), durable=False)
    return bundle


def cached(key: Key, work: Callable[[], Bundle], fetcher: Fetcher) -> Bundle:
    """Return the cached bundle, or run `work`. `key` must fully determine the result."""
    return fetcher.once(
        _note(key, fetcher), lambda: recall(key, fetcher) or remember(key, work(), fetcher)
    )


def _note(key: Key, fetcher: Fetcher) -> Path:
    name = hashlib.sha256(json.dumps([_FORMAT, key]).encode()).hexdigest()
    return fetcher.cache / "fetched" / f"{name}.json"


def fingerprint(path: Path) -> Key:
    """Return a key that changes whenever the file does, without reading the file."""
    if sys.platform == "win32":  # no time there tells of a change that restored the others
        return (uuid.uuid4().hex,)
    status = path.stat()
    # A second write within one tick of the file system's clock would leave the times as they are.
    tick = _FINE_TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK
    if abs(age := time.time() - status.st_ctime) < tick:
        time.sleep(tick - age)
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_pinned(bundle: Bundle, fetcher: Fetcher) -> bool:
    """Whether the lock file has exactly this bundle's pins."""
    return all(pin in fetcher.lock.pinned(pin.role, pin.name) for pin in bundle.pins)


def carry(
    bundle: Bundle, *, role: str, name: str, platform: str, fetcher: Fetcher, fixed: bool = False
) -> Carried:
    """Hold `bundle` to the lock, give its warnings, and describe it for the manifest.

    `fixed` says that the definition has its checksum, which overrules the lock.
    """
    for pin in bundle.pins:
        (fetcher.lock.add if fixed else fetcher.lock.enforce)(pin)
    for problem in bundle.warnings:
        warn(problem, fetcher)
    return Carried(
        role=role,
        name=name,
        version=bundle.version,
        platform=platform,
        files=dict(sorted(bundle.files.items())),
        links=bundle.links,
        executable=bundle.executable,
    )


def warn(problem: Problem, fetcher: Fetcher) -> None:
    fetcher.once(problem, lambda: fetcher.emit(Warned(problem=problem)))
