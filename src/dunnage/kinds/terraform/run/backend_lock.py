"""The lock that a killed engine leaves in a backend, and the proof that it is that engine's."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from dunnage import host
from dunnage.frozen import Frozen
from dunnage.kinds.steps import Run
from dunnage.kinds.terraform.run.report import Report
from dunnage.state import holders
from dunnage.state.holders import Holder
from dunnage.state.remote import RemoteStore
from dunnage.system import native

_FIELD = re.compile(r"^\W*(ID|Operation|Who|Created): +(.+?)\s*$", re.MULTILINE)
_GO_TIME = re.compile(r"(\S+ \S+) ([+-]\d{4})")


class Engagement(Frozen):
    """Where and when an engine applied."""

    holder: Holder
    working: datetime | None = None
    """A moment at which it had the backend's lock."""
    ended: bool = False


def engage(run: Run) -> Engagement:
    pod = holders.this_pod()
    holder = Holder(
        id="",
        purpose=run.step.verb,
        who=host.who(),
        since=datetime.now(UTC),
        process=os.getpid(),
        machine=holders.this_machine(),
        engine_lock=str(run.step.places.engine_lock or ""),
        pod=run.store.locks.placed(pod) if pod and isinstance(run.store, RemoteStore) else pod,
    )
    return Engagement(holder=holder)


def lock_in(text: str) -> dict[str, str]:
    """The fields of the lock that an engine's message describes."""
    return dict(_FIELD.findall(text.partition("Lock Info:")[2]))


def lock_left_by(engine: Engagement, report: Report, run: Run) -> str | None:
    """The id of the lock that a command failed on, if it is provably that dead engine's.

    A lock that was made on its machine before it began to work, and is still there, is its own.
    """
    texts = (f"{each['summary']}\n{each.get('detail', '')}" for each in report.diagnostics("error"))
    text = "\n".join([*texts, report.plain_text()])
    lock, holder = lock_in(text.partition("Error acquiring the state lock")[2]), engine.holder
    created = _GO_TIME.match(lock.get("Created", ""))
    if not (created and engine.working and holder.machine):
        return None
    with suppress(ValueError):
        if (
            lock.get("Operation") == "OperationTypeApply"
            and lock.get("Who", "").rpartition("@")[2] == holder.machine.name
            and holder.since <= datetime.fromisoformat(created[1] + created[2]) <= engine.working
            and (engine.ended or _has_ended(holder, run))
        ):
            return lock.get("ID")
    return None


def _has_ended(holder: Holder, run: Run) -> bool:
    """That this run has the deployment's lock is no proof, since a lock can be forced."""
    if holder.pod:
        return isinstance(run.store, RemoteStore) and run.store.locks.pod_has_ended(holder)
    if holder.machine != holders.this_machine() or not holder.engine_lock:
        return False
    file = Path(holder.engine_lock)
    # A folder's lock is one file for every run, and the kernel lets nobody force it.
    return file == run.step.places.engine_lock or not (file.exists() and native.is_held(file))
