"""Refusing a manifest with no objects. An upgrade would delete all that it held before."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from dunnage import disk
from dunnage.errors import DunnageError, Location, Problem
from dunnage.kinds.changes import Change
from dunnage.kinds.helm.documents import load_objects
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.kinds.helm.values import filled_in
from dunnage.kinds.steps import Run
from dunnage.kinds.templating import Templater

# In a comment, a token only documents. At the start of a line it may bring whole objects.
_TOKEN_LINE = re.compile(r"(?m)^[ \t]*###ZARF_[A-Z0-9_]+###")
_CONDITION = re.compile(r"\{\{-?\s*(if|range|with)\b")
_OBJECT = re.compile(r"""(?m)^["']?metadata["']?:""")
_DANGER = "An upgrade would delete all that it held before."


def empty_problem(data: bytes, subject: str, location: Location | None = None) -> Problem | None:
    """For a file as it is packed. One that a token or a template may fill is left to the plan."""
    text = disk.decode(data)
    if _TOKEN_LINE.search(text) or not _is_empty(text):
        return None
    remedy = "Restore its content, or take it out of the definition."
    return Problem(f"{subject} has no Kubernetes objects", _DANGER, remedy, location)


def guard_deletions(
    entry: Chart | Manifest, run: Run, deletions: Iterable[Change], *, new: bool
) -> list[Change]:
    """Have the deletions that an empty file may cause need their own approval.

    A Go template's `if`, `range` or `with` leaves objects out on purpose, so it needs none. An
    entry whose files were all packed empty is refused, unless it is deployed like that already.
    """
    changes = list(deletions)
    if isinstance(entry, Chart) or not (new or changes):
        return changes
    folder = run.files()
    sources = [(entry.file_entry(i), name, entry.template) for i, name in enumerate(entry.files)]
    sources += [
        (entry.kustomization_entry(i), name, False) for i, name in enumerate(entry.kustomizations)
    ]
    found = [empty_problem((folder / path).read_bytes(), name) for path, name, _ in sources]
    if all(found):
        raise DunnageError.of(filter(None, found))
    for path, name, template in sources if changes else ():
        if template and _CONDITION.search(disk.read_text(folder / path, shown_as=name)):
            continue
        if _is_empty(filled_in(folder / path, name, Templater(run), template=template)):
            marks = {"holds_data": True, "reason": f"{name} has no Kubernetes objects"}
            return [each.model_copy(update=marks) if each.destroys else each for each in changes]
    return changes


def _is_empty(text: str) -> bool:
    if not _OBJECT.search(text):
        with suppress(DunnageError):  # it is a template, or the plan says what is wrong with it
            return not load_objects(text, "")
    return False
