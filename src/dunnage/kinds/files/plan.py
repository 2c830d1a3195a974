"""Which files a deploy would write, and how they would change."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from dunnage.definition.resolve import NotKnownYet
from dunnage.errors import Problem
from dunnage.kinds.files.diff import change_of, deletes_directory
from dunnage.kinds.files.machine import MACHINE, machine_name, placed_elsewhere
from dunnage.kinds.files.targets import FileTarget, is_text, placements
from dunnage.kinds.shared.drift_fix import is_fix
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import data_losses
from dunnage.protocol.steps import Planned, Run
from dunnage.state.records import digest_of
from dunnage.templating.templater import Templater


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
    """Whether the plan lists it. A directory is implied by the files in it."""
    implied = placement.type == "folder" and any(placement.source.iterdir())
    return not (implied or placement.obstacle() or placement.is_in_place())


def _obstacles(run: Run, known: Sequence[FileTarget]) -> list[Problem]:
    return [
        error.about(location=run.locate("files", each.index, "target")).problems[0]
        for each in known
        if (error := each.obstacle())
    ]
