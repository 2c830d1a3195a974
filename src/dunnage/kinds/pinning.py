"""Holding what a component downloads to `dunnage.lock`."""

from __future__ import annotations

import hashlib
from pathlib import Path

from dunnage.kinds.packing import PackContext
from dunnage.sources.downloads import download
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


def _pin(role: str, name: str, digest: str, request: str, context: PackContext) -> Pin:
    name = f"{context.component.name}:{name}"
    return Pin(role=role, name=name, digest=f"sha256:{digest}", request=request)
