"""A verb's keyword options, parsed once: how a package is fetched, built, verified and opened."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.events import Emit, ignore
from dunnage.oci.options import RegistryOptions

if TYPE_CHECKING:
    from dunnage.archive.frame_cache import FrameCache
    from dunnage.archive.keyless import KeylessSigner
    from dunnage.definition.templates import AskTemplate
    from dunnage.packager.options import Options, PackageOptions, StrPath
    from dunnage.sources.fetcher import Fetcher
    from dunnage.sources.lock import LockFile

_MODES = ("never", "if-possible", "always")


@dataclass(frozen=True)
class FetchSettings:
    """How to reach registries, where temporary files go, and who is told of progress."""

    emit: Emit = ignore
    tmpdir: StrPath | None = None
    registry: RegistryOptions = field(default_factory=RegistryOptions)
    architecture: str = ""

    @classmethod
    def of(cls, options: Options) -> Self:
        given = cast("PackageOptions", options)
        registry = RegistryOptions(
            given.get("plain_http", False),
            given.get("insecure_skip_tls_verify", False),
            registry_overrides=given.get("registry_overrides") or {},
        )
        emit = given.get("on_event", ignore)
        return cls(emit, given.get("tmpdir"), registry, given.get("architecture") or "")

    def temp_root(self) -> Path:
        """The directory for temporary files, which is created if it is missing."""
        if not self.tmpdir:
            return Path(tempfile.gettempdir())
        try:
            return disk.private_folder(host.typed_path(self.tmpdir).absolute())
        except OSError as error:
            raise DunnageError(
                f"cannot use {self.tmpdir} for temporary files: {error.strerror}",
                remedy="Check --tmpdir.",
            ) from error

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary directory, which is deleted afterwards."""
        path = Path(tempfile.mkdtemp(dir=self.temp_root(), prefix="dunnage-")).resolve()
        try:
            yield path
        finally:
            disk.remove_tree(path)

    def fetcher(
        self, scratch: Path, lock: LockFile | None = None, frames: FrameCache | None = None
    ) -> Fetcher:
        from dunnage.sources.fetcher import Fetcher

        cache = host.cache_folder()
        return Fetcher(cache=cache, scratch=scratch, lock=lock, emit=self.emit, frames=frames)


@dataclass(frozen=True)
class BuildSettings(FetchSettings):
    """How a definition is read and built."""

    templates: Mapping[str, str] = field(default_factory=dict)
    ask_template: AskTemplate | None = None
    provider_mirrors: tuple[str, ...] = ()
    flavor: str = ""
    parallel: int | None = None
    zarf_spelling: bool = False
    skip_validate: bool = False

    @classmethod
    def of(cls, options: Options) -> Self:
        given = cast("PackageOptions", options)
        return cls(
            **vars(FetchSettings.of(given)),
            templates=given.get("templates", {}),
            ask_template=given.get("ask_template"),
            provider_mirrors=tuple(given.get("provider_mirrors", ())),
            flavor=given.get("flavor") or "",
            parallel=given.get("parallel"),
            zarf_spelling=given.get("zarf_spelling", False),
            skip_validate=given.get("skip_validate", False),
        )


@dataclass(frozen=True)
class SignaturePolicy:
    """Which public key must have signed a package, and whether a signature is required."""

    key: StrPath | KeylessSigner | None = None
    mode: str = "if-possible"

    def __post_init__(self) -> None:
        if self.mode not in _MODES:
            remedy = f"Use {', '.join(_MODES)}."
            raise DunnageError(f"'{self.mode}' is not a verification mode", remedy=remedy)


@dataclass(frozen=True)
class OpenSettings(BuildSettings):
    """How a package is opened. A directory is built on the fly, hence the build settings."""

    shasum: str | None = None
    bases: tuple[StrPath, ...] = ()
    skip_version_check: bool = False
    signature: SignaturePolicy = SignaturePolicy()
    values_files: tuple[StrPath, ...] = ()
    """Kept only so that no output is written over one."""

    @classmethod
    def of(cls, options: Options) -> Self:
        given = cast("PackageOptions", options)
        return cls(
            **vars(BuildSettings.of(given)),
            shasum=given.get("shasum"),
            skip_version_check=given.get("skip_version_check", False),
            bases=tuple(given.get("base", ())),
            signature=SignaturePolicy(given.get("key"), given.get("verification") or "if-possible"),
            values_files=tuple(given.get("values", ())),
        )
