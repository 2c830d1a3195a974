"""Deleting the clear state and inputs that a run leaves in a workspace, for an encrypted store."""

from __future__ import annotations

import glob
import time
from pathlib import Path

from dunnage import disk
from dunnage.kinds.terraform.run.stage import STEP_FILES, Workspace
from dunnage.kinds.terraform.run.variable_files import remove_automatic_files
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.managed import STATE_ITEM, saved_working_copy
from dunnage.protocol.working_copies import WorkingCopies
from dunnage.state.encryption.envelope import is_envelope
from dunnage.state.encryption.files import encrypt_file


def wipe_working_copies(copies: WorkingCopies) -> None:
    if not (copies.workspace / "private").is_dir():
        return
    workspace = Workspace(copies.workspace, copies.content)
    if file := saved_working_copy(workspace):
        _wipe_state(file, workspace, copies)
    for file in workspace.private.glob("unstored-*.tfstate"):  # kept for a person to look at
        if not is_envelope(data := file.read_bytes()):
            disk.write_private(file, encrypt_file(data, [copies.store]))
    workspace.wipe_filled_files()
    for name in STEP_FILES:  # a killed command leaves them
        (workspace.private / name).unlink(missing_ok=True)
    remove_automatic_files(workspace.root)
    # What `init` remembers of a backend includes its credentials. The next run repeats `init`.
    for file in workspace.folder.rglob(".terraform/terraform.tfstate"):
        file.with_name("dunnage-initialised").unlink(missing_ok=True)
        file.unlink()


def _wipe_state(file: Path, workspace: Workspace, copies: WorkingCopies) -> None:
    data = file.read_bytes() if file.exists() else b""
    if data and not _store_has(data, copies):
        file.rename(workspace.private / f"unstored-{time.time_ns()}.tfstate")
    for each in (file, *file.parent.glob(f"{glob.escape(file.name)}*.backup")):
        each.unlink(missing_ok=True)


def _store_has(data: bytes, copies: WorkingCopies) -> bool:
    """Whether it has this state or a later one. It may have been lost, damaged or put back."""
    found = copies.store.get(copies.key(STATE_ITEM))
    if not found or found.data == data:
        return bool(found)
    ours, stored = TerraformState.parse(data), TerraformState.parse(found.data)
    return bool(ours and stored and ours.lineage == stored.lineage and ours.serial < stored.serial)
