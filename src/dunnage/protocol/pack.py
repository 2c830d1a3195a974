"""What a kind is given to lint and pack its block, and to list its items for the SBOM."""

from __future__ import annotations

import hashlib
import os
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from dunnage.archive import errors, extract
from dunnage.archive.manifest import Carried, Packed, component_entry
from dunnage.archive.package import Contents
from dunnage.archive.sbom_items import Ingredient
from dunnage.definition.definition import Definition
from dunnage.definition.models import Component
from dunnage.errors import Location, Problem
from dunnage.oci.options import RegistryOptions

if TYPE_CHECKING:
    from dunnage.sources.fetcher import Fetcher
    from dunnage.sources.walker import Walker


@dataclass(frozen=True)
class LintContext:
    definition: Definition
    component: Component

    def locate(self, *path: str | int) -> Location:
        """Where a key of this component is written, such as `locate("terraform", "source")`."""
        return self.definition.locate_in(self.component, *path)

    def walker(self, source: str | Path) -> Walker:
        """What is packed of a file or directory that the block names.

        Report its `problems()` from `lint`, and have `pack` call its `copy(target)`.
        """
        from dunnage.sources.walker import Walker

        return Walker.of(self.definition, source, self._working_folders())

    def _working_folders(self) -> tuple[Path, ...]:
        return ()


@dataclass(frozen=True)
class Linted:
    problems: tuple[Problem, ...] = ()
    outputs: tuple[str, ...] | None = None
    """The outputs that others may refer to, or None when that takes a network to learn."""


@dataclass(frozen=True)
class PackContext(LintContext):
    folder: Path
    """The directory that becomes the component's tar."""
    scratch: Path
    """An empty directory, which is deleted afterwards."""
    fetcher: Fetcher
    platforms: tuple[str, ...]
    provider_mirrors: tuple[str, ...]
    """The mirrors of the command line, then those of the definition. Directories are absolute."""
    architecture: str = "amd64"
    """The cluster's architecture, which chooses images."""
    fetching: RegistryOptions = field(default_factory=RegistryOptions)
    tools: tuple[Carried, ...] = ()
    """The package's own tools, fetched already."""
    nest: Callable[[Path], Contents] | None = None
    """Builds another definition with this build's settings."""
    downloaded: list[Ingredient] = field(default_factory=list)
    """Add to it, for the SBOM, what `Kind.ingredients` could not tell from the packed files."""
    local_states: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """State files by part name. `note_local_states` adds to it."""
    validate: bool = False
    """Have the kind's own tool check what is packed, if it can."""
    as_zarf: bool = False
    """It is a plain Zarf package, built under Zarf's spelling."""

    def note_local_states(self, files: Iterable[Path], part: str = "") -> None:
        """Have a first deploy refuse to go on without these state files, which are not packed."""
        folder = self.definition.folder.resolve()
        if names := tuple(Path(os.path.relpath(file, folder)).as_posix() for file in files):
            self.local_states[f"{self.component.name}/{part}".rstrip("/")] = names

    def _working_folders(self) -> tuple[Path, ...]:
        return self.folder, self.scratch, self.fetcher.cache, self.fetcher.scratch


@dataclass(frozen=True)
class Inventory:
    component: str
    packed: Packed
    """Empty in a package that uses no extension."""
    contents: Contents
    """The package, whose entries are all in the fetcher's store."""
    fetcher: Fetcher
    fetch_scanner: bool = False
    """Fetch syft if this machine lacks it."""
    reports: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Add to it syft's JSON for each thing that was scanned, by Zarf's name for that."""

    @contextmanager
    def packed_file(self, name: str) -> Iterator[IO[bytes] | None]:
        """A file of the component's tar. None if it has no regular file of that name."""
        if (member := self._members.get(f"{self.component}/{name}")) is None:
            yield None
            return
        with self._open() as (tar, _):
            yield tar.extractfile(member)

    def sha256_of(self, name: str) -> str:
        """The SHA-256 of a file in the component's tar, or empty if there is none."""
        with self.packed_file(name) as file:
            return (
                hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
                if file
                else ""
            )

    @cached_property
    def _members(self) -> dict[str, tarfile.TarInfo]:
        if component_entry(self.component) not in self.contents.checksums:
            return {}
        with self._open() as (_, entries):
            return {each.name: each for each in entries if each.isreg()}

    @contextmanager
    def _open(self) -> Iterator[tuple[tarfile.TarFile, Iterator[tarfile.TarInfo]]]:
        entry = component_entry(self.component)
        path = self.fetcher.content.path(self.contents.checksums[entry])
        with errors.naming(entry), path.open("rb") as stream, extract.open_tar(stream) as opened:
            yield opened


def public_address(address: str) -> str:
    """The URL without its login and its query, which may be a token. Empty for a local path."""
    if "://" not in address or address.startswith("file://"):
        return ""
    return re.sub(r"(?<=://)[^/]*@", "", address).partition("?")[0]
