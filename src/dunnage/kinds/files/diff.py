"""How a plan shows one file's change, with no secret in it."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from typing import Literal

from dunnage.kinds.files.targets import FileTarget, is_text
from dunnage.process.redaction import MASK
from dunnage.protocol.changes import Action, Change
from dunnage.protocol.diff import Versions, attribute_changes
from dunnage.protocol.steps import Run

_LARGEST_SHOWN = 64 * 1024
# What a token's value may be written otherwise for, in YAML, JSON or HCL.
_ESCAPED = re.compile(r"""[^ -~]|["'\\]|[$%](\{|\Z)""")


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
    if placement.source.stat().st_size > _LARGEST_SHOWN or not is_text(placement.source):
        return {}
    content = b"".join(placement.chunks())
    if len(content) > _LARGEST_SHOWN:
        return {}
    return {
        "content": MASK if _cannot_be_masked(run, placement) else content.decode(errors="replace")
    }


def _cannot_be_masked(run: Run, placement: FileTarget) -> bool:
    """Whether masking by value would miss a secret: one escaped, indented or inside a word."""
    source, variables = placement.source.read_text("utf-8", "replace"), run.step.desired.variables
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
    if recorded.get("secrets") == "hidden" or not is_text(placement.path):
        return None
    edited = recorded.get("sha256") != hashlib.sha256(content).hexdigest()
    return None if edited and recorded.get("secrets") else content.decode(errors="replace")


def secrets_in(run: Run, placement: FileTarget) -> Literal["", "masked", "hidden"]:
    """Whether the file holds none, or some that can be masked, or is not to be shown at all."""
    content = _shown(run, placement).get("content", MASK)
    return "hidden" if content == MASK else "masked" if run.redactor.reveals(content) else ""
