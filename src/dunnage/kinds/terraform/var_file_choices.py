"""`varFiles` entries with references: `create` packs every file that fits, and a deploy picks."""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Sequence
from pathlib import Path

from dunnage.definition.references import Reference, split_text
from dunnage.errors import DunnageError, suggest
from dunnage.frozen import Frozen

_SUFFIXES = (".tfvars", ".tfvars.json")


class VarFileChoice(Frozen):
    path: str
    """Where it is packed, from the root module."""
    assigned: tuple[str, ...] = ()
    """The variables that it gives a value."""


Choices = dict[str, VarFileChoice]
"""The files that one entry may stand for, by the name that it would resolve to."""


def has_reference(entry: str) -> bool:
    return "${{" in entry


def names_fitting(entry: str, folder: Path) -> list[str]:
    """The files in `folder` that an entry could name. No reference crosses a slash."""
    try:
        pieces = split_text(entry)
    except DunnageError:
        return []  # `lint` reports the reference
    pattern = "".join("*" if isinstance(p, Reference) else glob.escape(p) for p in pieces)
    found = {
        posixpath.normpath(name)
        for name in glob.glob(pattern, root_dir=folder)  # noqa: PTH207
        if (folder / name).is_file() and (name.endswith(_SUFFIXES) or not pattern.endswith("*"))
    }
    return sorted(found)


def always_assigned(entries: Sequence[Choices]) -> set[str]:
    """The variables that get a value whichever files a deploy takes."""
    by_entry = ([set(each.assigned) for each in choices.values()] for choices in entries)
    return {name for files in by_entry for name in set.intersection(*files)}


def chosen(name: str, choices: Choices) -> VarFileChoice:
    if (choice := choices.get(posixpath.normpath(name))) is None:
        raise DunnageError(
            f"the package has no variable file {name}",
            detail="It has the files that fitted this entry at `create`, and were not ignored.",
            remedy=suggest(name, choices, noun="files"),
        )
    return choice
