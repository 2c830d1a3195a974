"""`dunnage dev sha256sum`: computes a checksum for a `shasum` key."""

from __future__ import annotations

import hashlib
import posixpath
from pathlib import Path

from dunnage.errors import DunnageError, suggest
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.packager.settings import FetchSettings
from dunnage.sources.downloads import as_url, download
from dunnage.sources.extract import unpack
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.http import shown


@explaining_os_errors()
def sha256_of(place: str, inside: str | None, options: Options) -> str:
    """Return the SHA-256 of a path or a URL, or of the file `inside` the archive there."""
    if not inside and "://" not in place:
        with Path(place).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    with FetchSettings.of(options).scratch() as scratch:
        fetcher = Fetcher(cache=scratch / "cache", scratch=scratch)
        blob = download(as_url(place, Path.cwd()), sha256=None, fetcher=fetcher)
        if not inside:
            return blob.digest
        files = unpack(blob, label=shown(place), fetcher=fetcher).files
    if (found := files.get(posixpath.normpath(inside))) is None:
        raise DunnageError(
            f"{shown(place)} holds no file {inside}", remedy=suggest(inside, files, noun="files")
        )
    return found.digest
