"""Downloads one file into the content store, checks its digest and reports progress."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote

from dunnage import host
from dunnage.archive import errors
from dunnage.archive.content_store import Blob, ChecksumMismatch, chunks_of
from dunnage.errors import DunnageError
from dunnage.events import Transfer
from dunnage.sources import http
from dunnage.sources.fetcher import Fetcher

if TYPE_CHECKING:
    import httpx

_BYTES_PER_EVENT = 1 << 20


def download(
    url: str,
    *,
    sha256: str | None,
    fetcher: Fetcher,
    headers: Mapping[str, str] | None = None,
    login_remedy: str = http.LOGIN_REMEDY,
) -> Blob:
    """Fetch an `https:`, `http:` or `file:` URL. With `sha256`, a cached copy will do."""

    def fetch() -> Blob:
        if sha256 and fetcher.content.has(sha256):
            return Blob(digest=sha256, size=fetcher.content.path(sha256).stat().st_size)
        if path := local_path(url):
            with _checked(str(path), sha256):
                return copy_in(path, sha256=sha256, fetcher=fetcher)
        sent = {"Accept-Encoding": "identity", **(headers or {})}
        store = partial(store_body, url, sha256=sha256, fetcher=fetcher)
        return http.get(url, store, headers=sent, login_remedy=login_remedy, stop=fetcher.stop)

    return fetcher.once(("download", url, sha256), fetch)


def store_body(url: str, response: httpx.Response, sha256: str | None, fetcher: Fetcher) -> Blob:
    label = unquote(PurePosixPath(http.shown(url)).name)
    length = response.headers.get("Content-Length", "")
    total = int(length) if length.isdecimal() else None
    errors.check_space(fetcher.content.root, total or 0, f"download {label}")
    # Raw, because some servers call a .tar.gz "encoded", and the checksum is of the file.
    chunks = reporting(response.iter_raw(), label, total, fetcher)
    with _checked(http.shown(url), sha256):
        return fetcher.content.add(chunks, expected=sha256)


@contextmanager
def _checked(name: str, sha256: str | None) -> Iterator[None]:
    try:
        yield
    except ChecksumMismatch as error:
        raise DunnageError(
            f"the checksum of {name} is wrong",
            detail=f"expected: {sha256}\nfound:    {error.found}",
            remedy="The file is damaged or has changed. Accept the new checksum only if you "
            "know why.",
        ) from error


def local_path(url: str) -> Path | None:
    return Path(unquote(url.removeprefix("file://"))) if url.startswith("file://") else None


def as_url(place: str, base: Path) -> str:
    """Return a URL as it is, or the `file:` URL of a path that may be relative to `base`."""
    return place if "://" in place else (base / host.typed_path(place)).resolve().as_uri()


def copy_in(path: Path, *, sha256: str | None = None, fetcher: Fetcher) -> Blob:
    with errors.disk_errors(f"read {path}"):
        stream = path.open("rb")
    with stream:
        errors.check_space(fetcher.content.root, path.stat().st_size, f"copy {path}")
        chunks = reporting(chunks_of(stream), path.name, path.stat().st_size, fetcher)
        return fetcher.content.add(chunks, expected=sha256)


def read_document(url: str) -> bytes:
    """Read a small file that may change, such as an index. It is never cached."""
    if not (path := local_path(url)):
        return http.get(url, lambda response: response.read())
    with errors.disk_errors(f"read {path}"):
        return path.read_bytes()


def listed_checksum(listing: bytes, filename: str) -> str | None:
    """Return the digest of `filename` from a listing in the format of `sha256sum`."""
    for line in listing.decode(errors="replace").splitlines():
        digest, _, name = line.partition(" ")
        if name.strip().removeprefix("*") == filename:
            return digest.lower()
    return None


def reporting(
    chunks: Iterable[bytes], label: str, total: int | None, fetcher: Fetcher
) -> Iterator[bytes]:
    done = reported = 0
    try:
        for chunk in chunks:
            done += len(chunk)
            if done - reported >= _BYTES_PER_EVENT:
                fetcher.emit(Transfer(label=label, done=done, total=total))
                reported = done
            yield chunk
    finally:
        fetcher.emit(Transfer(label=label, done=done, total=total, finished=True))
