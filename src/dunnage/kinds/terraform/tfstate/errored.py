"""errored.tfstate, which an engine writes when its backend fails. A pod's goes to the store."""

from __future__ import annotations

import json
import time
from pathlib import Path

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.process.environment import in_pod
from dunnage.protocol.steps import Run
from dunnage.state.stores.base import overwrite

ERRORED = "errored.tfstate"
PRINTED = "printed.tfstate"
"""In the workspace's private directory: what the engine printed in place of that file."""
_FETCHED = "errored-fetched"


def mend_errored_state(file: Path, private: Path) -> None:
    """Repair an errored.tfstate that a full disk truncated, since it could never be pushed."""
    try:
        if file.exists():
            json.loads(file.read_bytes())  # not as a `State`: a backend's first has no lineage yet
    except ValueError:
        file.rename(private / f"unstored-{time.time_ns()}.tfstate")
    if (private / PRINTED).exists():
        (private / PRINTED).replace(file)


def keep_errored_state(run: Run, file: Path) -> None:
    if file.exists():
        file.chmod(0o600)
        if in_pod():
            overwrite(run.store, run.step.key(ERRORED), file.read_bytes())


def hand_over_errored_state(run: Run, folder: Path, private: Path) -> None:
    """Move the file from this machine to the store, or a pod would create its resources again."""
    # Terragrunt runs its engine in a directory of its own choosing.
    for file in [each for each in folder.rglob(ERRORED) if (each.parent / ".terraform").is_dir()]:
        key, data = run.step.key(ERRORED), file.read_bytes()
        if not (stored := run.store.get(key)):
            run.store.put(key, data, expected=None)
        elif stored.data != data:
            raise DunnageError(
                "two earlier runs could not save their states, and those differ",
                detail=f"One is at {file}, and one is {key} in the store {run.store.label}.",
                remedy="Run it with --runner local, which saves the first. Or move that file away.",
            )
        (private / _FETCHED).unlink(missing_ok=True)
        file.rename(private / f"unstored-{time.time_ns()}.tfstate")


def fetch_errored_state(run: Run, file: Path, private: Path) -> None:
    """Fetch the file that a pod stored, unless the user has moved it away from here."""
    stored, marker = run.store.get(run.step.key(ERRORED)), private / _FETCHED
    if stored is None or file.exists():
        return
    if marker.exists() and marker.read_text() == stored.version:
        overwrite(run.store, run.step.key(f"replaced-{time.time_ns()}.tfstate"), stored.data)
        run.store.delete(run.step.key(ERRORED), expected=stored.version)
    else:
        disk.write_private(file, stored.data)
        disk.write_private(marker, stored.version.encode())


def drop_errored_state(run: Run, file: Path) -> None:
    """Delete the file once it is pushed. The store may hold another, from a run elsewhere."""
    stored = run.store.get(run.step.key(ERRORED))
    if stored and stored.data == file.read_bytes():
        run.store.delete(run.step.key(ERRORED), expected=stored.version)
    file.unlink()
