"""The file that an engine leaves when its backend fails. A pod's has to outlive the pod."""

from __future__ import annotations

import time
from pathlib import Path

from dunnage import disk
from dunnage.kinds.steps import Run
from dunnage.state.retrying import grace_seconds
from dunnage.state.store import overwrite

ERRORED = "errored.tfstate"


def keep_errored_state(run: Run, file: Path) -> None:
    if file.exists():
        file.chmod(0o600)
        if grace_seconds():
            overwrite(run.store, run.step.key(ERRORED), file.read_bytes())


def fetch_errored_state(run: Run, file: Path, private: Path) -> None:
    """Lay out the one that a pod stored, unless the user has moved it away from here."""
    stored, marker = run.store.get(run.step.key(ERRORED)), private / "errored-fetched"
    if stored is None or file.exists():
        return
    if marker.exists() and marker.read_text() == stored.version:
        overwrite(run.store, run.step.key(f"replaced-{time.time_ns()}.tfstate"), stored.data)
        run.store.delete(run.step.key(ERRORED), expected=stored.version)
    else:
        disk.write_private(file, stored.data)
        disk.write_private(marker, stored.version.encode())


def drop_errored_state(run: Run, file: Path) -> None:
    """Once it is pushed. The store may hold another, from a run elsewhere."""
    stored = run.store.get(run.step.key(ERRORED))
    if stored and stored.data == file.read_bytes():
        run.store.delete(run.step.key(ERRORED), expected=stored.version)
    file.unlink()
