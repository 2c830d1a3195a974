"""The interface of a provider source, and two sources: filesystem mirrors and conda-forge."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from dunnage.archive.content_store import Blob
from dunnage.errors import DunnageError
from dunnage.sources import conda, local
from dunnage.sources.bundles import Bundle, cached, fingerprint
from dunnage.sources.downloads import copy_in
from dunnage.sources.extract import unpack
from dunnage.sources.fetcher import Fetcher

DEFAULT_HOSTS = ("registry.opentofu.org", "registry.terraform.io")
_ADDRESS = re.compile(r"(\w[\w.-]*(?::\d+)?)/(\w[\w-]*)/(\w[\w-]*)")


@dataclass(frozen=True)
class Address:
    host: str
    namespace: str
    type: str

    @classmethod
    def parse(cls, text: str) -> Address:
        if not (match := _ADDRESS.fullmatch(text.lower())):
            raise DunnageError(
                f"'{text}' is not a provider's address", remedy="Write HOST/NAMESPACE/TYPE."
            )
        return cls(*match.groups())

    def __str__(self) -> str:
        return f"{self.host}/{self.namespace}/{self.type}"

    @property
    def program(self) -> str:
        return f"terraform-provider-{self.type}"

    def in_mirrors(self) -> list[Address]:
        """Return the addresses to try in a mirror: this one, then the other engine's."""
        others = DEFAULT_HOSTS if self.host in DEFAULT_HOSTS else ()
        return [self, *(replace(self, host=host) for host in others if host != self.host)]


class ProviderSource(Protocol):
    """One place to get one provider for one platform."""

    name: str

    def versions(self) -> Collection[str]: ...

    def fetch(self, version: str) -> Bundle | None:
        """Fetch a version, or return None if it does not exist for this platform."""


def unzip(blob: Blob, label: str, fetcher: Fetcher) -> Bundle:
    files = unpack(blob, label=label, fetcher=fetcher).flattened()
    return Bundle(files=files, zip_digest=blob.digest)


class FilesystemMirror:
    """A filesystem mirror, in the packed layout of `providers mirror` or in the unpacked one."""

    def __init__(self, folder: Path, address: Address, platform: str, fetcher: Fetcher) -> None:
        self.name = str(folder)
        self._fetcher = fetcher
        self._packages: dict[str, tuple[Path, str]] = {}
        """By version, the package and the registry under whose name it lies."""
        target = platform.replace("/", "_")
        for each in address.in_mirrors():
            # The engines ignore case in addresses, and a mirror may say DataDog.
            for home in sorted(folder.glob(f"{each.host}/*/*")):
                if home.relative_to(folder).as_posix().lower() != str(each):
                    continue
                for path in sorted(home.glob(f"{each.program}_*_{target}.zip")):
                    version = path.name[len(each.program) + 1 :].removesuffix(f"_{target}.zip")
                    self._packages.setdefault(version, (path, each.host))
                for path in sorted(home.glob(f"*/{target}")):
                    self._packages.setdefault(path.parent.name, (path, each.host))

    def versions(self) -> Collection[str]:
        return self._packages

    def fetch(self, version: str) -> Bundle:
        package, registry = self._packages[version]
        return self._read(package).model_copy(update={"mirror_of": registry})

    def _read(self, package: Path) -> Bundle:
        fetcher = self._fetcher
        if package.is_file():
            return cached(
                ("packed provider", fingerprint(package)),
                lambda: unzip(copy_in(package, fetcher=fetcher), package.name, fetcher),
                fetcher,
            )
        found = sorted(path for path in package.rglob("*") if path.is_file())
        paths = {path.relative_to(package).as_posix(): path for path in found}
        return Bundle(files={name: local.borrow(path, fetcher) for name, path in paths.items()})


class CondaForge:
    """conda-forge's own builds of public providers, which it knows by type alone."""

    name = conda.CONDA_FORGE

    def __init__(self, address: Address, platform: str, fetcher: Fetcher) -> None:
        self._address = address
        self._platform = platform
        self._fetcher = fetcher

    def versions(self) -> Collection[str]:
        if self._address.host not in DEFAULT_HOSTS:
            return ()
        builds = conda.search(self._address.program, platform=self._platform, fetcher=self._fetcher)
        return {str(build.version) for build in builds}

    def fetch(self, version: str) -> Bundle:
        address, fetcher = self._address, self._fetcher
        builds = conda.search(address.program, platform=self._platform, fetcher=fetcher)
        builds = [build for build in builds if str(build.version) == version]
        # A later rebuild of the same version must not displace the one that is pinned.
        pinned = {
            pin.digest
            for pin in fetcher.lock.pinned("provider", str(address))
            if (pin.version, pin.platform) == (version, self._platform)
        }
        for build in builds if pinned else ():
            if (bundle := self._provider_in(conda.contents(build, fetcher))).h1 in pinned:
                return bundle
        return self._provider_in(conda.contents(builds[0], fetcher))

    def _provider_in(self, package: Bundle) -> Bundle:
        address = self._address
        if address.namespace not in ("hashicorp", "opentofu") and not self._is_from_namespace(
            package
        ):
            raise DunnageError(
                f"conda-forge's {address.program} is not built from {address.namespace}'s source",
                remedy="List 'registry', or a mirror that has it, before conda-forge.",
            )
        files = {
            Path(name).name: blob
            for name, blob in package.flattened().items()
            if Path(name).name.startswith(address.program) and not name.startswith("info/")
        }
        return Bundle(files=files, rebuilt=True)

    def _is_from_namespace(self, package: Bundle) -> bool:
        # Every package installs under hashicorp/, so only its recipe tells whose it is.
        address = self._address
        owners = [address.namespace]
        if address.namespace in (address.type, address.program):
            owners.append("terraform-providers")  # their home before each moved to its own
        origins = [f"github.com/{owner}/{address.program}".encode() for owner in owners]
        return any(
            origin in self._fetcher.content.path(blob.digest).read_bytes().lower()
            for name, blob in package.files.items()
            if name == "info/about.json" or name.startswith("info/recipe/")
            for origin in origins
        )
