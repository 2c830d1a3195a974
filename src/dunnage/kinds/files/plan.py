"""Which files a deploy would write, and how they would change."""

from __future__ import annotations

import hashlib
import json
import os
import re
import stat
from collections.abc import Sequence
from typing import Any, Literal

from dunnage.definition.resolve import NotKnownYet
from dunnage.errors import Problem
from dunnage.kinds.files.machine import MACHINE, machine_name, placed_elsewhere
from dunnage.kinds.files.targets import FileTarget, is_text, on_disk, placements
from dunnage.kinds.shared.drift_fix import is_fix
from dunnage.process.redaction import MASK
from dunnage.protocol.changes import Action, Change, Versions, attribute_changes
from dunnage.protocol.destroy_rule import data_losses
from dunnage.protocol.steps import Planned, Run
from dunnage.state.records import digest_of
from dunnage.templating.templater import Templater

_LARGEST_SHOWN = 64 * 1024
# What a token's value may be written otherwise for, in YAML, JSON or HCL.
_ESCAPED = re.compile(r"""[^ -~]|["'\\]|[$%](\{|\Z)""")


def plan_files(run: Run) -> Planned:
    templater = Templater(run)
    known: list[FileTarget] = []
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
        plan=run.node_plan(changes, deferred=next(iter(waiting), None)),
        artifact=json.dumps(rendered).encode(),
        # What is there now is left out: an earlier action may well clear or make the targets.
        effect=digest_of([wanted, [each.address for each in changes if each.destroys]]),
        reads_world=True,
        facts={MACHINE: machine_name()} if placed_elsewhere(run) else {},
        obstacles=tuple(_obstacles(run, known)),
    )


def unplanned_losses(run: Run) -> list[Change]:
    """Return the directories that a saved plan would delete without saying so."""
    planned = run.step.planned
    if planned is None or planned.plan.destroy or is_fix(run):
        return []
    links = (each for each in placements(run, Templater(run)) if deletes_directory(each))
    return data_losses((change_of(run, each) for each in links), planned.plan.changes)


def _text_of(placement: FileTarget) -> str:
    return b"".join(placement.chunks()).decode(errors="surrogateescape")


def _render(known: Sequence[FileTarget], templater: Templater) -> dict[str, str]:
    templates = [each for each in known if each.template and is_text(each.source)]
    texts = templater.render({each.template: each.template_text() for each in templates})
    rendered = {each.key: each.finished(texts[each.template]) for each in templates}
    for each in templates:
        each.render_as(rendered[each.key])
    return rendered


def _is_listed(placement: FileTarget) -> bool:
    return not (placement.is_implied or placement.obstacle() or placement.is_in_place())


def _obstacles(run: Run, known: Sequence[FileTarget]) -> list[Problem]:
    return [
        error.about(location=run.locate("files", each.index, "target")).problems[0]
        for each in known
        if (error := each.obstacle())
    ]


def change_of(run: Run, placement: FileTarget) -> Change:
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
        versions = Versions({}, {"mode": f"{placement.mode:04o}", **_shown(run, placement)})
    attributes = attribute_changes(versions, run.redactor)
    change = Change(
        address=placement.address, type=placement.type, action=action, attributes=attributes
    )
    return with_data_loss(change, placement)


def with_data_loss(change: Change, placement: FileTarget) -> Change:
    """Say on a change whether it deletes a directory that has something in it."""
    if not deletes_directory(placement):
        return change
    reason = "the directory that is there is deleted, with everything in it"
    return change.model_copy(update={"holds_data": True, "reason": reason})


def deletes_directory(placement: FileTarget) -> bool:
    """Only a link takes a directory's place. A file is refused there."""
    found = placement.found()
    if placement.type != "symlink" or not (found and stat.S_ISDIR(found.st_mode)):
        return False
    return not os.access(placement.path, os.R_OK) or any(placement.path.iterdir())


def _shown(run: Run, placement: FileTarget) -> dict[str, str]:
    if placement.source.member.size > _LARGEST_SHOWN or not is_text(placement.source):
        return {}
    content = b"".join(placement.chunks())
    if len(content) > _LARGEST_SHOWN:
        return {}
    return {
        "content": MASK if _cannot_be_masked(run, placement) else content.decode(errors="replace")
    }


def _cannot_be_masked(run: Run, placement: FileTarget) -> bool:
    """Whether masking by value would miss a secret: one escaped, indented or inside a word."""
    source, variables = placement.source.read().decode(errors="replace"), run.step.desired.variables
    secrets = {
        name: each.value for name, each in variables.items() if each.sensitive and each.value
    }
    if placement.template and (
        any(name in source for name in secrets) or (run.context.state_access and "State" in source)
    ):
        return True
    used = (value for name, value in secrets.items() if f"###ZARF_VAR_{name}###" in source)
    return any(
        _ESCAPED.search(value) or run.redactor.text(f"a{value}a") != f"a{MASK}a" for value in used
    )


def _versions(run: Run, placement: FileTarget, mode: int, size: int) -> Versions:
    before, after = {"mode": f"{mode:04o}"}, {"mode": f"{placement.mode:04o}"}
    if placement.has_its_content():
        return Versions(before, after)
    shown, old = _shown(run, placement), _showable(run, placement, size)
    if old is None or not shown or shown["content"] == MASK:
        return Versions(
            before | {"content": f"({size:,} bytes)"}, after | {"content": "(other)"} | shown
        )
    before["content"] = old
    return Versions(before, after | shown)


def _showable(run: Run, placement: FileTarget, size: int) -> str | None:
    """What is at the target now, unless it may hold a secret that nothing here could mask."""
    recorded = run.facts.get("files", {}).get(str(placement.path))
    if not recorded or size > _LARGEST_SHOWN or not os.access(placement.path, os.R_OK):
        return None
    content = placement.path.read_bytes()
    if recorded.get("secrets") == "hidden" or not is_text(on_disk(placement.path)):
        return None
    edited = recorded.get("sha256") != hashlib.sha256(content).hexdigest()
    return None if edited and recorded.get("secrets") else content.decode(errors="replace")


def secrets_in(run: Run, placement: FileTarget) -> Literal["", "masked", "hidden"]:
    """Whether the file holds none, or some that can be masked, or is not to be shown at all."""
    content = _shown(run, placement).get("content", MASK)
    return "hidden" if content == MASK else "masked" if run.redactor.reveals(content) else ""
