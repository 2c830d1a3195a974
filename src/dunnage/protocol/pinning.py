"""Holding what a component downloads to `dunnage.lock`."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dunnage.definition.image_names import ImageName, parse_image
from dunnage.oci.artifacts import CachedRepository
from dunnage.oci.manifests import OciManifest
from dunnage.oci.options import RegistryOptions
from dunnage.protocol.pack import PackContext
from dunnage.sources.downloads import download
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin, request_of


def download_pinned(
    url: str, sha256: str | None, role: str, name: str, context: PackContext, *, fixed: bool = False
) -> Path:
    """Download a file into the content store, and refuse content that differs from the lock.

    The definition overrules the lock if it has a checksum: `sha256`, or one that the caller checks
    and announces with `fixed`. `name` tells the file from the component's others.
    """
    lock, blob = context.fetcher.lock, download(url, sha256=sha256, fetcher=context.fetcher)
    pin = _pin(role, name, blob.digest, request_of(url), context)
    (lock.add if sha256 or fixed else lock.enforce)(pin)
    return context.fetcher.content.path(blob.digest)


def pin_fetched(
    data: bytes, role: str, name: str, context: PackContext, address: str, *details: str
) -> None:
    """Refuse what another program fetched from `address`, if it differs from the lock.

    `details` are the other settings that choose the content, such as a chart's version.
    """
    digest = hashlib.sha256(data).hexdigest()
    context.fetcher.lock.enforce(_pin(role, name, digest, request_of(address, *details), context))


def pin_chart_dependencies(
    folder: Path, declared: Iterable[Any], chart: str, context: PackContext, *, has_lock: bool
) -> None:
    """Hold the archives that `helm dependency build` downloaded into `folder` to the lock.

    Where the chart `has_lock` of its own, that chooses each version.
    """
    for each in declared:
        name, version, url = (str(each.get(key) or "") for key in ("name", "version", "repository"))
        if not url or url.startswith("file:"):
            continue
        named = re.compile(rf"{re.escape(name)}-v?\d+\.\d.*\.tgz")
        found = sorted(path for path in folder.glob("*.tgz") if named.fullmatch(path.name))
        found = [path for path in found if path.name == f"{name}-{version}.tgz"] or found
        chosen = [path.name for path in found] if has_lock else [name, version]
        data = b"".join(path.read_bytes() for path in found)
        pin_fetched(data, "chart", f"{chart}/{name}", context, url, *chosen)


def _pin(role: str, name: str, digest: str, request: str, context: PackContext) -> Pin:
    name = f"{context.component.name}:{name}"
    return Pin(role=role, name=name, digest=f"sha256:{digest}", request=request)


def find_pinned(
    fetcher: Fetcher, fetching: RegistryOptions, name: ImageName
) -> tuple[CachedRepository, OciManifest]:
    """Look a name up in its registry, and refuse a tag that has moved since it was locked."""
    lock = fetcher.lock
    origin = CachedRepository(overridden(name, fetching.registry_overrides), fetcher, fetching)
    top = origin.top()
    # The digest of the index, so that one lock file serves every architecture.
    pin = Pin(role="image", name=name.repository, version=name.tag, digest=top.descriptor.digest)
    if name.digest or not (locked := lock.digests_for(pin)):
        lock.add(pin)
    else:
        lock.enforce(pin, keep_with=f"To keep the earlier image, write {name}@{locked[0]}.")
    return origin, top


def overridden(name: ImageName, overrides: Mapping[str, str]) -> ImageName:
    """Apply `--registry-override` to a name. The longest prefix wins."""
    prefixes = [prefix for prefix in overrides if str(name).startswith(prefix)]
    if not prefixes:
        return name
    longest = max(prefixes, key=len)
    return parse_image(overrides[longest] + str(name).removeprefix(longest))
