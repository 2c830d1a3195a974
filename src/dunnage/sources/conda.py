"""The conda-forge channel, or the user's mirror of it: finding and unpacking packages."""

from __future__ import annotations

import os
import weakref
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dunnage.errors import DunnageError
from dunnage.sources.bundles import Bundle, cached
from dunnage.sources.downloads import as_url, download, local_path
from dunnage.sources.extract import unpack
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.http import shown, without_credentials

if TYPE_CHECKING:
    from rattler import Gateway, MatchSpec, RepoDataRecord, Subdir

    from dunnage.sources.conda_relay import Relay

T = TypeVar("T")

CONDA_FORGE = "conda-forge"
_CHANNEL_VARIABLE = "DUNNAGE_CONDA_CHANNEL"
_SUBDIRS = {
    "linux/amd64": "linux-64",
    "linux/arm64": "linux-aarch64",
    "darwin/amd64": "osx-64",
    "darwin/arm64": "osx-arm64",
    "windows/amd64": "win-64",
    "windows/arm64": "win-arm64",
}
# The oldest systems that a package should run on. What this machine has is beside the point.
_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"},
    "darwin": {"__unix": "0", "__osx": "13.0"},
    "windows": {"__win": "10"},
}


class Unsolvable(DunnageError):
    """The channel lacks a package that is needed."""


def channel() -> str:
    place = os.environ.get(_CHANNEL_VARIABLE) or CONDA_FORGE
    return place if place == CONDA_FORGE else as_url(place, Path.cwd())


def channel_name() -> str:
    return str(local_path(channel()) or shown(channel()))


def package_name(spec: str) -> str:
    return _parse(spec).name.normalized


def _parse(spec: str) -> MatchSpec:
    """Parse a spec as leniently as conda does. By default, rattler refuses `go-yq=4.*`."""
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    try:
        return MatchSpec(spec, strict=False)
    except InvalidMatchSpecError as error:
        raise DunnageError(
            f"'{spec}' does not name a conda package: {error}",
            remedy="Write a name with an optional version, such as go-yq=4.*",
        ) from error


def search(
    spec: str, *, platform: str, fetcher: Fetcher, with_dependencies: bool = False
) -> list[RepoDataRecord]:
    """Return every build that matches `spec`, newest first."""

    async def query(gateway: Gateway) -> list[RepoDataRecord]:
        found = await gateway.query(
            [channel()], _subdirs(platform), [_parse(spec)], with_dependencies
        )
        return [record for records in found for record in records]

    records = fetcher.once(
        ("conda", spec, platform, with_dependencies), lambda: _ask(query, fetcher)
    )
    return sorted(records, key=lambda r: (r.version, r.build_number, r.file_name), reverse=True)


def solve(
    specs: Sequence[str], *, preferred: Sequence[RepoDataRecord], platform: str, fetcher: Fetcher
) -> list[RepoDataRecord]:
    """Return the packages that `specs` need, using the `preferred` ones where they fit."""
    import rattler
    from rattler.exceptions import SolverError

    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _SYSTEMS[platform.partition("/")[0]].items()
    ]

    async def work(gateway: Gateway) -> list[RepoDataRecord]:
        try:
            return await rattler.solve(
                [channel()],
                [_parse(spec) for spec in specs],
                gateway,
                _subdirs(platform),
                preferred,
                virtual_packages=system,
            )
        except SolverError as error:
            raise Unsolvable(
                f"{channel_name()} cannot supply all that {specs[0]} needs on {platform}",
                detail=without_credentials(str(error)).strip(),
                remedy="Choose another version, or give 'source' and 'shasum' instead.",
            ) from None

    return _ask(work, fetcher)


def digest_of(record: RepoDataRecord) -> str:
    if not record.sha256:
        raise DunnageError(
            f"{channel_name()} lists no SHA-256 for {record.file_name}",
            remedy="Index the channel again with a current tool, or choose a newer version.",
        )
    return record.sha256.hex()


def contents(record: RepoDataRecord, fetcher: Fetcher) -> Bundle:
    """Return a package's files as conda would install them, and its metadata under `info/`."""
    digest = digest_of(record)

    def fetch() -> Bundle:
        # The channel's own address may hold credentials that the record's does not.
        mirrored = f"{channel().rstrip('/')}/{record.subdir}/{record.file_name}"
        url = mirrored if "@" in channel() else record.url
        blob = download(url, sha256=digest, fetcher=fetcher)
        return unpack(blob, label=record.file_name, fetcher=fetcher)

    return cached(("conda package", digest), fetch, fetcher)


def _subdirs(platform: str) -> list[Subdir]:
    from rattler import Subdir

    if platform not in _SUBDIRS:
        raise DunnageError(
            f"dunnage knows no conda packages for {platform}",
            remedy="Give 'source' and 'shasum' instead.",
        )
    return [Subdir(_SUBDIRS[platform]), Subdir("noarch")]


def _ask(question: Callable[[Gateway], Awaitable[T]], fetcher: Fetcher) -> T:
    import asyncio

    async def ask() -> T:
        return await question(gateway)

    relay = None
    try:
        gateway, relay = fetcher.once("conda", lambda: _open_gateway(fetcher))
        # On a thread of its own, because the caller's may be running an event loop already.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, ask()).result()
    except DunnageError:
        raise
    except Exception as error:  # rattler's errors share no root
        fetcher.stop.check()
        detail = relay.explain(error) if relay else str(error)
        raise DunnageError(
            f"cannot read the conda channel {channel_name()}",
            detail=without_credentials(detail).strip(),
            remedy=f"Check the network and HTTPS_PROXY, or set {_CHANNEL_VARIABLE} to the URL or "
            "directory of a mirror.",
        ) from None


def _open_gateway(fetcher: Fetcher) -> tuple[Gateway, Relay | None]:
    from rattler import Channel, Gateway

    url = Channel(channel()).base_url
    if not url.startswith(("http://", "https://")):
        return Gateway(fetcher.cache / "conda"), None
    from dunnage.sources.conda_relay import Relay

    relay = Relay(url, fetcher.stop)
    weakref.finalize(fetcher, relay.close).atexit = False
    return Gateway(fetcher.cache / "conda", client=relay.client()), relay
