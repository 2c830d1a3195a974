"""Refusing a manifest with no objects. An upgrade would delete all that it held before."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from dunnage import disk
from dunnage.cluster.documents import load_objects
from dunnage.errors import DunnageError, Location, Problem
from dunnage.kinds.helm.chart import entry_of, filled_in
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Run
from dunnage.templating.templater import Templater

# In a comment, a token only documents. At the start of a line it may bring whole objects.
_TOKEN_LINE = re.compile(r"(?m)^[ \t]*###ZARF_[A-Z0-9_]+###")
_CONDITION = re.compile(r"\{\{-?\s*(if|range|with)\b")
_OBJECT = re.compile(r"""(?m)^kind: *(?!\w*List\b)\w""")
_DANGER = "An upgrade would delete all that it held before."


def empty_problem(data: bytes, subject: str, location: Location | None = None) -> Problem | None:
    """For a file as it is packed. One that a token or a template may fill is left to the plan."""
    text = disk.decode(data)
    if _TOKEN_LINE.search(text) or not _is_empty(text):
        return None
    remedy = "Restore its content, or take it out of the definition."
    return Problem(f"{subject} has no Kubernetes objects", _DANGER, remedy, location)


def check_has_objects(run: Run) -> None:
    """Refuse an entry whose files were all packed empty, unless it is deployed like that."""
    entry, step = entry_of(run), run.step
    is_deployed = step.previous and step.previous.desired.content == step.desired.content
    if isinstance(entry, Manifest) and not is_deployed:
        files = ((run.files() / path, name) for path, name, _ in entry.packed_files())
        found = [empty_problem(file.read_bytes(), name) for file, name in files]
        if all(found):
            raise DunnageError.of(filter(None, found))


def guard_deletions(entry: Chart | Manifest, run: Run, deletions: Iterable[Change]) -> list[Change]:
    """Have the deletions that an empty file may cause need their own approval.

    A Go template's `if`, `range` or `with` leaves objects out on purpose, so it needs none.
    """
    changes = list(deletions)
    if isinstance(entry, Chart) or not changes:
        return changes
    for path, name, template in entry.packed_files():
        file = run.files() / path
        if template and _CONDITION.search(disk.read_text(file, shown_as=name)):
            continue
        if _is_empty(filled_in(file, name, Templater(run), template=template)):
            marks = {"holds_data": True, "reason": f"{name} has no Kubernetes objects"}
            return [each.model_copy(update=marks) if each.destroys else each for each in changes]
    return changes


def _is_empty(text: str) -> bool:
    if not _OBJECT.search(text):
        with suppress(DunnageError):  # it is a template, or the plan says what is wrong with it
            return not load_objects(text, "")
    return False
