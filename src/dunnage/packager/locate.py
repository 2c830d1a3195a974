"""Resolves a PKG argument to a definition or a built package, and opens a built one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage.archive.differential import completed
from dunnage.archive.package import Contents
from dunnage.archive.parts import Parts, as_stored, is_part, part_of, whole_of
from dunnage.archive.reader import Archive
from dunnage.definition.locate import is_definition
from dunnage.errors import DunnageError, suggest
from dunnage.events import Emit, Note
from dunnage.packager.options import StrPath
from dunnage.packager.settings import FetchSettings, OpenSettings
from dunnage.sources.http import shown
from dunnage.sources.packages import open_stored

if TYPE_CHECKING:
    from dunnage.oci.packages import RemotePackage


def label_of(source: StrPath) -> str:
    """Return `source` for use in a message, without any credentials in a URL."""
    return shown(str(source)) if "://" in str(source) else str(source)


def definition_path(source: StrPath, shasum: str | None = None) -> Path | None:
    """Return the path if `source` is a definition, or None if it is a built package."""
    if "://" in str(source):
        return None
    path = Path(source)
    if not path.exists() and not is_part(path):  # a missing part is named as one
        nearby = [each.name for each in path.parent.glob("*.tar*")]
        remedy = "Name an archive, or a directory that holds dunnage.yaml."
        if nearby:
            remedy = suggest(path.name, nearby, noun="archives there")
        raise DunnageError(f"{path} does not exist", remedy=remedy)
    if not is_definition(path):
        return None
    if shasum is not None:
        raise DunnageError(
            f"{path} is not an archive, so it has no checksum", remedy="Drop --shasum."
        )
    return path


def join_split(source: StrPath, emit: Emit) -> None:
    """Replace a split archive with the whole, as Zarf does. On read-only media the parts stay."""
    if "://" in str(source) or not is_part(path := as_stored(Path(source))):
        return
    try:
        Parts(path).join()
    except OSError as error:
        emit(Note(text=f"The parts are read in place, and not joined: {error.strerror}"))
    else:
        emit(Note(text=f"Joined the parts into {whole_of(path)}"))


@contextmanager
def open_built(
    source: StrPath, settings: FetchSettings, shasum: str | None = None
) -> Iterator[Archive | RemotePackage]:
    if path := definition_path(source):
        raise DunnageError(
            f"{path} is not a built package", remedy="Name an archive, or an oci:// reference."
        )
    with open_stored(
        str(source),
        fetcher=settings.fetcher(settings.temp_root()),
        shasum=shasum,
        architecture=settings.architecture,
        registry=settings.registry,
    ) as contents:
        yield contents


def open_base(
    source: StrPath, settings: FetchSettings
) -> AbstractContextManager[Archive | RemotePackage]:
    """Open a differential package's base. A URL is refused, since it would need a checksum."""
    if "://" in str(source) and not str(source).startswith("oci://"):
        raise DunnageError(
            f"a base cannot be at a URL, and {shown(str(source))} is",
            remedy="Save it with `dunnage pull URL --shasum SHA256`, and name the archive.",
        )
    return open_built(source, settings)


def refuse_overwriting_inputs(target: StrPath, source: StrPath, settings: OpenSettings) -> None:
    """Refuse to write over a file that the command was given to read."""
    written = Path(target).resolve()
    for each in (source, settings.signature.key, *settings.bases, *settings.values_files):
        if not isinstance(each, str | os.PathLike):
            continue
        read = as_stored(Path(each)).resolve()
        are_parts = is_part(read) and is_part(written)
        if read == written or (are_parts and part_of(read, 0) == part_of(written, 0)):
            raise DunnageError(
                f"writing {target} would overwrite an input, {each}", remedy="Choose another file."
            )


@contextmanager
def with_bases(contents: Contents, settings: OpenSettings) -> Iterator[Contents]:
    """Add what a differential package leaves out. A base is opened only if it is needed."""
    with ExitStack() as opened:

        @cache
        def bases() -> list[Contents]:
            return [opened.enter_context(open_base(each, settings)) for each in settings.bases]

        yield completed(contents, bases)
