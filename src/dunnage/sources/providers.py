"""Chooses a provider's version, fetches it, and checks it against `.terraform.lock.hcl`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dunnage.archive.manifest import Carried
from dunnage.errors import DunnageError, Problem
from dunnage.sources import conda
from dunnage.sources.bundles import Bundle, carry, is_pinned, recall, remember, warn
from dunnage.sources.downloads import as_url, local_path
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.http import shown
from dunnage.sources.lock import Pin
from dunnage.sources.provider_servers import Logins, NetworkMirror, ProviderRegistry
from dunnage.sources.provider_sources import Address, CondaForge, FilesystemMirror, ProviderSource
from dunnage.sources.versions import Constraints, newest_first, summarise

REGISTRY = "registry"


@dataclass(frozen=True)
class Requirement:
    address: str
    """`HOST/NAMESPACE/TYPE`."""
    constraints: str = ""
    locked_version: str | None = None
    locked_hashes: tuple[str, ...] = ()
    locked_under: str = ""
    """The other engine's registry, if that engine wrote the lock file."""
    engine: str = "opentofu"
    """The engine whose logins apply."""


@dataclass(frozen=True)
class FetchedProvider:
    carried: Carried
    h1: str
    """What a lock file must list before an engine accepts these files."""


def fetch_provider(
    requirement: Requirement, *, platform: str, mirrors: Sequence[str], fetcher: Fetcher
) -> FetchedProvider:
    """Fetch a provider. Paths in `mirrors` are relative to the working directory."""
    listed = tuple(mirrors) or (REGISTRY,)
    return fetcher.once(
        (requirement, platform, listed),
        lambda: _Search(requirement, platform, listed, fetcher).run(),
    )


class _Search:
    def __init__(
        self, requirement: Requirement, platform: str, mirrors: tuple[str, ...], fetcher: Fetcher
    ) -> None:
        self._requirement = requirement
        self._address = Address.parse(requirement.address)
        self._constraints = Constraints(requirement.constraints)
        self._platform = platform
        self._mirrors = mirrors
        self._fetcher = fetcher
        self._sources = [self._open(mirror) for mirror in mirrors]

    def run(self) -> FetchedProvider:
        version = self._decided_version()
        bundle = self._recall(version) if version else None
        if bundle is None:
            # Once for all platforms, since one lock file serves them all.
            key = ("newest", self._address, self._constraints.text, self._mirrors)
            bundle = self._fetch(version or self._fetcher.once(key, self._newest_version))
        if not self._matches_lock_file(bundle):
            warn(self._unverifiable_rebuild(bundle), self._fetcher)
        carried = carry(
            bundle,
            role="provider",
            name=self._requirement.address,
            platform=self._platform,
            fetcher=self._fetcher,
        )
        return FetchedProvider(carried, bundle.h1)

    def _open(self, mirror: str) -> ProviderSource:
        wanted = (self._address, self._platform, self._fetcher)
        logins = Logins(self._requirement.engine, self._fetcher)
        if mirror == REGISTRY:
            return ProviderRegistry(*wanted, logins)
        if mirror == conda.CONDA_FORGE:
            return CondaForge(*wanted)
        if mirror.startswith("https://"):
            return NetworkMirror(mirror, *wanted, logins)
        if (folder := local_path(as_url(mirror, Path.cwd()))) and folder.is_dir():
            return FilesystemMirror(folder, *wanted)
        raise DunnageError(
            f"the provider mirror '{shown(mirror) if '://' in mirror else mirror}' is not "
            + ("a directory" if folder else "an HTTPS address"),
            remedy="A mirror is a directory, an https:// URL, or the word registry or conda-forge.",
        )

    def _decided_version(self) -> str | None:
        locked = self._requirement.locked_version
        if locked and not self._constraints.allows(locked):
            raise DunnageError(
                f"the module's lock file has {self._address} {locked}, and its code asks for "
                f"{self._constraints.text or 'a release'}",
                remedy="Run the engine's `init -upgrade` in the module, and commit the lock file.",
            )
        pins = self._fetcher.lock.pinned("provider", str(self._address))
        pinned = self._constraints.newest(pin.version for pin in pins)
        return locked or pinned or self._constraints.exact

    def _key(self, version: str) -> tuple[object, ...]:
        channel = conda.channel() if conda.CONDA_FORGE in self._mirrors else ""
        return ("provider", str(self._address), version, self._platform, self._mirrors, channel)

    def _recall(self, version: str) -> Bundle | None:
        """Return the cached provider, if it matches one of the two lock files."""
        if not (bundle := recall(self._key(version), self._fetcher)):
            return None
        if self._requirement.locked_hashes and not bundle.rebuilt:
            return bundle if self._matches_lock_file(bundle) else None
        return bundle if is_pinned(bundle, self._fetcher) else None

    def _newest_version(self) -> str:
        offered = (version for source in self._sources for version in source.versions())
        if version := self._constraints.newest(offered):
            return version
        raise self._not_found(f"({self._constraints})")

    def _fetch(self, version: str) -> Bundle:
        for source in self._sources:
            if version in source.versions() and (found := source.fetch(version)):
                bundle = self._checked(found, version, source)
                if not isinstance(source, FilesystemMirror):  # which is as quick to look at again
                    remember(self._key(version), bundle, self._fetcher)
                return bundle
        raise self._not_found(version)

    def _checked(self, found: Bundle, version: str, source: ProviderSource) -> Bundle:
        package = f"{self._address} {version} for {self._platform} from {source.name}"
        program = self._address.program
        programs = sorted(name for name in found.files if name.startswith(program))
        if not programs:
            raise DunnageError(
                f"{package} holds no file named {program}*",
                remedy="Replace that package with a complete one.",
            )
        if not (found.rebuilt or self._matches_lock_file(found)):
            raise self._mismatch(found, package)
        name, platform = str(self._address), self._platform
        pin = Pin(role="provider", name=name, platform=platform, version=version, digest=found.h1)
        return found.model_copy(
            update={"version": version, "executable": programs[0], "pins": (pin,)}
        )

    def _matches_lock_file(self, bundle: Bundle) -> bool:
        hashes, other = self._requirement.locked_hashes, self._requirement.locked_under
        # OpenTofu builds HashiCorp's providers itself. All others are the same in both registries.
        if other and self._address.namespace == "hashicorp" and bundle.mirror_of != other:
            return True
        return not hashes or bundle.h1 in hashes or f"zh:{bundle.zip_digest}" in hashes

    def _mismatch(self, bundle: Bundle, package: str) -> DunnageError:
        # A registry's zh: hashes cover every platform, and each h1: covers one, unnamed.
        has_zh = any(each.startswith("zh:") for each in self._requirement.locked_hashes)
        relock = f"run the engine's `providers lock -platform={self._platform.replace('/', '_')}`"
        if has_zh and bundle.zip_digest:
            detail = f"Its hashes are {bundle.h1} and zh:{bundle.zip_digest}."
            remedy = f"It is not the package that was locked. Only if you trust it, {relock}."
        else:
            detail = f"Its hash is {bundle.h1}. It was changed, or the lock file's h1: hashes are "
            detail += "for other platforms."
            remedy = f"In the module, {relock}."
            if has_zh:
                remedy += " Or use a mirror of zip files, which the zh: hashes can check."
        return DunnageError(
            f"{package} matches no hash in the module's lock file", detail=detail, remedy=remedy
        )

    def _unverifiable_rebuild(self, bundle: Bundle) -> Problem:
        return Problem(
            f"{self._address} {bundle.version} is conda-forge's build, which the hashes in the "
            "module's lock file do not cover",
            "It has the locked version and matches the channel's checksum. dunnage.lock pins it.",
            "To get the locked bytes, list 'registry' or a mirror of it before conda-forge.",
            severity="warning",
        )

    def _not_found(self, wanted: str) -> DunnageError:
        lines = []
        for source in self._sources:
            others = [version for version in newest_first(source.versions()) if version != wanted]
            elsewhere = f" It has {wanted} for other platforms." * (wanted in source.versions())
            lines.append(f"{source.name} has {summarise(others)}.{elsewhere}")
        remedy = "Check the provider's source and version, or list a mirror that has it."
        if self._requirement.locked_version:
            remedy += " The module's lock file chose this version."
        elif self._decided_version() and not self._constraints.exact:
            remedy += " dunnage.lock chose this version, and `create --upgrade` chooses again."
        return DunnageError(
            f"cannot find the provider {self._address} {wanted} for {self._platform}",
            detail="\n".join(lines),
            remedy=remedy,
        )
