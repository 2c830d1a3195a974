"""`dunnage pull`: saves a package from a registry or a URL as an archive."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Unpack

from dunnage import host
from dunnage.archive.names import file_name_of
from dunnage.archive.parts import part_size_of
from dunnage.archive.rewrite import copy_package
from dunnage.definition.built_definition import built_data
from dunnage.errors import DunnageError
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.publish import unlisted_entries
from dunnage.packager.settings import OpenSettings
from dunnage.packager.verify_signature import open_verified
from dunnage.sources import http
from dunnage.sources.download_cache import DownloadCache


@explaining_os_errors()
def pull(
    source: str,
    *,
    output: StrPath = ".",
    max_package_size: int | None = None,
    **options: Unpack[PackageOptions],
) -> Path:
    """Save a package from a registry or a URL in the directory `output`, and return its path."""
    if "://" not in str(source):
        raise DunnageError(
            f"{source} is not in a registry or at a URL", remedy="Write oci://HOST/PATH:TAG."
        )
    if "://" in str(output):
        raise DunnageError(
            "`pull` writes to a directory", remedy="To copy to another registry, use `publish`."
        )
    settings = OpenSettings.of(options)
    emit, part_size = settings.emit, part_size_of(max_package_size)
    cache = DownloadCache(host.cache_folder())
    digest = (settings.shasum or "").lower().removeprefix("sha256:")
    if source.startswith("http") and re.fullmatch(r"[0-9a-f]{64}", digest) and cache.has(digest):
        http.get(source, lambda _: None)  # the cached copy is used, but a wrong URL still fails
    with open_verified(source, settings, to_read=True) as (contents, _):
        Path(output).mkdir(parents=True, exist_ok=True)
        target = Path(output) / file_name_of(built_data(contents.definition))
        unlisted, frames = unlisted_entries(contents), host.cache_folder() / "frames"
        saved = copy_package(contents, unlisted, target, cache, emit, frames, part_size)
    cache.trim()
    return saved
