"""The files that actions upload. They travel in the component's tar."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from dunnage.archive.manifest import location_key
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.kinds.actions.settings import Listed
from dunnage.kinds.packing import LintContext, PackContext


def packed_at(folder: Path, listed: Listed, index: int) -> Path:
    return folder / "uploads" / location_key((*listed.path, index))


def missing_uploads(listed: Iterable[Listed], context: LintContext) -> Iterator[Problem]:
    for each in listed:
        for index, upload in enumerate(each.action.upload):
            source = context.definition.folder / upload.source
            if not (source.is_file() or source.is_dir()):
                yield Problem(
                    f"there is no file or folder {upload.source} to upload",
                    remedy="The path starts from the definition's folder.",
                    location=context.locate(*each.path, "upload", index, "source"),
                )


def pack_uploads(listed: list[Listed], context: PackContext) -> None:
    raise_errors(missing_uploads(listed, context))
    for each in listed:
        for index, upload in enumerate(each.action.upload):
            source = context.definition.folder / upload.source
            packed = packed_at(context.folder, each, index)
            packed.parent.mkdir(exist_ok=True)
            try:
                _copy(source, packed, ())
            except OSError as error:
                raise DunnageError(
                    f"cannot pack {error.filename or source}: {error.strerror or error}",
                    remedy="Mend it, or move it out of what is uploaded.",
                    location=context.locate(*each.path, "upload", index, "source"),
                ) from error


def _copy(source: Path, packed: Path, above: tuple[Path, ...]) -> None:
    """Links are followed, since what they lead to may not be on the other host."""
    if not source.is_dir():
        shutil.copy(source, packed)
        return
    if source.resolve() in above:
        raise OSError(0, "it is a link to a folder that holds it", str(source))
    packed.mkdir()
    for each in source.iterdir():
        _copy(each, packed / each.name, (*above, source.resolve()))
