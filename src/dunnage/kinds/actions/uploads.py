"""The files that actions upload. They are bundled in the component's tar."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from dunnage.archive.manifest import location_key
from dunnage.errors import Problem, blaming, raise_errors
from dunnage.kinds.actions.settings import LocatedAction
from dunnage.protocol.pack import LintContext, PackContext


def packed_at(folder: Path, listed: LocatedAction, index: int) -> Path:
    return folder / "uploads" / location_key((*listed.path, index))


def missing_uploads(listed: Iterable[LocatedAction], context: LintContext) -> Iterator[Problem]:
    for each in listed:
        for index, upload in enumerate(each.action.upload):
            source = context.definition.folder / upload.source
            location = context.locate(*each.path, "upload", index, "source")
            if source.is_file() or source.is_dir():
                yield from context.walker(upload.source).problems(location, follow_links=True)
            else:
                yield Problem(
                    f"there is no file or directory {upload.source} to upload",
                    remedy="The path is relative to the definition.",
                    location=location,
                )


def pack_uploads(listed: list[LocatedAction], context: PackContext) -> None:
    """Copy the uploads, following links, since a link's target may not be on the other host."""
    raise_errors(missing_uploads(listed, context))
    for each in listed:
        for index, upload in enumerate(each.action.upload):
            packed = packed_at(context.folder, each, index)
            with blaming(context.locate(*each.path, "upload", index, "source")):
                context.walker(upload.source).copy(packed, follow_links=True)
