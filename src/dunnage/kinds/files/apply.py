"""Writing a part's files, each whole or not at all."""

from __future__ import annotations

import errno
import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.errors import DunnageError, Problem
from dunnage.events import ResourceProgress
from dunnage.kinds.files.machine import MACHINE, machine_name
from dunnage.kinds.files.plan import change_of, secrets_in
from dunnage.kinds.files.targets import FileTarget, placements
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import needing_permission
from dunnage.protocol.steps import Applied, Run
from dunnage.state.records import Resource
from dunnage.state.stores.base import overwrite
from dunnage.system import native
from dunnage.templating.templater import Templater

RENDERED = "rendered"
"""In the store: what the Go templates gave, so that a fix draws no new random value."""


def write_files(run: Run) -> Applied:
    planned = run.planned
    rendered = json.loads(planned.artifact)
    if rendered:
        overwrite(run.store, run.step.key(RENDERED), planned.artifact)
    changes = planned.plan.by_address
    placed: list[FileTarget] = []
    problems: tuple[Problem, ...] = ()
    for each in placements(run, Templater(run)):
        if each.key in rendered:
            each.render_as(rendered[each.key])
        try:
            run.stop.check()
            place(run, each, changes.get(each.address))
        except DunnageError as error:
            problems = error.about(location=run.locate("files", each.index, "target")).problems
            break
        placed.append(each)
    kept = [each for each in placed if each.type != "folder"]
    return Applied(
        outputs={},
        resources=tuple(Resource(address=e.address, type=e.type, id=str(e.path)) for e in kept),
        facts={
            "files": {str(each.path): _facts_of(run, each) for each in kept},
            MACHINE: machine_name(),
        },
        done=tuple(changes[each.address] for each in placed if each.address in changes),
        problems=problems,
    )


def _facts_of(run: Run, placement: FileTarget) -> dict[str, Any]:
    """The facts about a written file that drift is measured against."""
    if placement.type == "symlink":
        return {"address": placement.address, "link": placement.link}
    return {
        "address": placement.address,
        "sha256": placement.digest,
        "mode": placement.mode,
        "secrets": secrets_in(run, placement),
    }


def place(run: Run, placement: FileTarget, change: Change | None) -> None:
    if obstacle := placement.obstacle():
        raise obstacle
    try:
        if placement.is_in_place():
            return
        disk.private_folder(placement.path.parent)
        if placement.type == "folder":
            placement.path.mkdir()
            placement.path.chmod(placement.mode)
        elif placement.type == "symlink":
            _link(run, placement, change)
        else:
            _write(placement)
    except OSError as error:
        raise DunnageError(
            f"cannot write {placement.path}: {error.strerror}",
            remedy="Check the path, its permissions and the free space, and deploy again.",
        ) from error
    if change:
        event = partial(ResourceProgress, node=run.step.node, address=change.address)
        run.emit(event(action=change.action, stage="finished"))


def _write(placement: FileTarget) -> None:
    path, before = Path(os.path.realpath(placement.path)), placement.found()
    try:
        with disk.replacing(path, mode=placement.mode) as stream:
            stream.writelines(placement.chunks())
            if before:
                with suppress(PermissionError):
                    native.set_owner(stream.fileno(), before)
    except OSError as error:
        if not before or error.errno not in (errno.EBUSY, errno.EACCES, errno.EROFS):
            raise
        # A mounted file, or one in a directory that is not ours, can only be written in place.
        path.chmod(placement.mode)
        with path.open("wb") as stream:
            stream.writelines(placement.chunks())


def _link(run: Run, placement: FileTarget, planned: Change | None) -> None:
    path = placement.path
    if path.exists() and not path.is_symlink():
        if needing_permission([change_of(run, placement)], [planned] if planned else ()):
            raise DunnageError(
                f"the link {path} would replace something that the plan did not list",
                remedy="Deploy again, to see it in the plan.",
            )
        disk.remove_tree(path)
    fresh = path.with_name(f".partial-{os.getpid()}-{path.name}")
    fresh.symlink_to(placement.link)
    fresh.replace(path)
