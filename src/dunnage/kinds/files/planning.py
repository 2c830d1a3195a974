"""Which files a deploy would write, and how they would change."""

from __future__ import annotations

import hashlib
import json
import stat
from collections.abc import Sequence
from typing import Any

from dunnage.definition.resolving import NotKnownYet
from dunnage.errors import Problem
from dunnage.kinds.changes import Action, Change, NodePlan
from dunnage.kinds.diff import Versions, attribute_changes
from dunnage.kinds.files.placements import Placement, is_text, placements
from dunnage.kinds.steps import Planned, Run
from dunnage.kinds.templating import Templater
from dunnage.state.records import digest_of

_LARGEST_SHOWN = 64 * 1024


def plan_files(run: Run) -> Planned:
    templater = Templater(run)
    known: list[Placement] = []
    waiting: list[str] = []
    wanted: list[Any] = []
    for each in placements(run, templater):
        try:
            if each.template:
                templater.require_known(_text_of(each))
            # Before rendering, since a template may give a random value or the time.
            content = each.digest if each.type == "file" else each.link
        except NotKnownYet as reason:
            waiting.append(str(reason))
        else:
            known.append(each)
            wanted.append([str(each.path), each.mode, content])
    rendered = _render(known, templater)
    changes = tuple(change_of(run, each) for each in known if _is_listed(each))
    return Planned(
        plan=NodePlan(
            node=run.step.node,
            kind=run.step.kind,
            changes=changes,
            deferred=next(iter(waiting), None),
        ),
        artifact=json.dumps(rendered).encode(),
        # What is there now is left out: an earlier action may well clear or make the targets.
        effect=digest_of([wanted, [each.address for each in changes if each.destroys]]),
        reads_world=True,
        obstacles=tuple(_obstacles(run, known)),
    )


def _text_of(placement: Placement) -> str:
    return b"".join(placement.chunks()).decode(errors="surrogateescape")


def _render(known: Sequence[Placement], templater: Templater) -> dict[str, str]:
    templates = [each for each in known if each.template and is_text(each.source)]
    texts = templater.render({each.template: _text_of(each) for each in templates})
    for each in templates:
        each.render_as(texts[each.template])
    return {each.key: texts[each.template] for each in templates}


def _is_listed(placement: Placement) -> bool:
    """A folder with files in it goes without saying."""
    implied = placement.type == "folder" and any(placement.source.iterdir())
    return not (implied or placement.obstacle() or placement.is_in_place())


def _obstacles(run: Run, known: Sequence[Placement]) -> list[Problem]:
    return [
        error.about(location=run.locate("files", each.index, "target")).problems[0]
        for each in known
        if (error := each.obstacle())
    ]


def change_of(run: Run, placement: Placement) -> Change:
    found = placement.found()
    action: Action = "update" if found else "create"
    versions = Versions()
    if placement.type == "symlink":
        was_link = placement.path.is_symlink()
        action = "replace" if found and not was_link else action
        before = {"link": str(placement.path.readlink())} if was_link else {}
        versions = Versions(before, {"link": placement.link})
    elif placement.type == "file" and found:
        versions = _versions(run, placement, stat.S_IMODE(found.st_mode), found.st_size)
    elif placement.type == "file":
        versions = Versions({}, {"mode": f"{placement.mode:04o}", **_shown(placement)})
    attributes = attribute_changes(versions, run.redactor)
    return Change(
        address=placement.address, type=placement.type, action=action, attributes=attributes
    )


def _shown(placement: Placement) -> dict[str, str]:
    if placement.source.stat().st_size > _LARGEST_SHOWN or not is_text(placement.source):
        return {}
    content = b"".join(placement.chunks())
    return {"content": content.decode(errors="replace")} if len(content) <= _LARGEST_SHOWN else {}


def _versions(run: Run, placement: Placement, mode: int, size: int) -> Versions:
    before, after = {"mode": f"{mode:04o}"}, {"mode": f"{placement.mode:04o}"}
    if placement.has_its_content():
        return Versions(before, after)
    shown = _shown(placement)
    try:
        old = placement.path.read_bytes() if shown and size <= _LARGEST_SHOWN else None
    except PermissionError:
        old = None
    if old is None or not is_text(placement.path):
        return Versions(before | {"content": f"({size:,} bytes)"}, after | {"content": "(other)"})
    # A file that is to hold a secret may hold an older one now, which nothing here could mask.
    hidden = run.redactor.reveals(shown) and not _is_as_written(run, placement, old)
    before["content"] = old.decode(errors="replace")
    return Versions(before, after | shown, sensitive_before={"content": hidden})


def _is_as_written(run: Run, placement: Placement, content: bytes) -> bool:
    facts = run.step.previous.facts if run.step.previous else {}
    recorded = facts.get("files", {}).get(str(placement.path), {})
    return bool(recorded.get("sha256") == hashlib.sha256(content).hexdigest())
