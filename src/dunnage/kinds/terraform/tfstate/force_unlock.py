"""Releasing the state lock of a killed engine, once it is proven to be that engine's."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage import disk, host
from dunnage.frozen import Frozen
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.state.stores import lock_holders
from dunnage.state.stores.lock_holders import Holder
from dunnage.state.stores.remote import RemoteStore
from dunnage.system import native

if TYPE_CHECKING:
    from dunnage.protocol.steps import Run

_FIELD = re.compile(r"^\W*(ID|Operation|Who|Created): +(.+?)\s*$", re.MULTILINE)
_GO_TIME = re.compile(r"(\S+ \S+) ([+-]\d{4})")
_NOT_TAKEN, NOT_RELEASED = "Error acquiring the state lock", "Error releasing the state lock"
_ONLY_WITH_THE_LOCK = ("refresh_start", "apply_start", "planned_change", "change_summary")
_SUSPECTS_KEPT = 10


class Engagement(Frozen):
    """Where and when an engine ran."""

    holder: Holder
    working: datetime | None = None
    """A moment by which it had the backend's lock, if it ever had."""
    ended: bool = False
    operation: str | None = "OperationTypeApply"
    """As its lock has it, where that is known."""


class _Suspected(Frozen):
    engines: tuple[Engagement, ...] = ()


class Suspects:
    """The commands in a workspace that may have left a lock. The store may be away just then."""

    def __init__(self, run: Run, private: Path) -> None:
        self._run, self._file = run, private / "lock-suspects.json"

    def all(self) -> tuple[Engagement, ...]:
        with suppress(FileNotFoundError, ValueError):
            return _Suspected.model_validate_json(self._file.read_bytes()).engines
        return ()

    def consider(self, ended: EngineReport) -> None:
        if ended.command.split()[1] == "init":  # it takes no lock
            return
        text = _errors_of(ended)
        unanswered = _NOT_TAKEN in text and not lock_in(text)  # the lock may have been made
        if not (ended.code < 0 or NOT_RELEASED in text or unanswered):
            return
        stamps = (e.get("@timestamp") for e in ended.events if e.get("type") in _ONLY_WITH_THE_LOCK)
        first = next(filter(None, stamps), None)
        engine = Engagement(
            holder=current_engine_run(self._run).holder.model_copy(update={"since": ended.started}),
            working=datetime.fromisoformat(first) if first else datetime.now(UTC),
            ended=True,
            operation=None,
        )
        found = _Suspected(engines=(*self.all(), engine)[-_SUSPECTS_KEPT:])
        with suppress(OSError):  # the next run then gives the command that frees it
            disk.write_private(self._file, found.model_dump_json().encode(), durable=False)

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)


def current_engine_run(run: Run) -> Engagement:
    pod = lock_holders.this_pod()
    holder = Holder(
        id="",
        purpose=run.step.verb,
        who=host.who(),
        since=datetime.now(UTC),
        process=os.getpid(),
        machine=lock_holders.this_machine(),
        engine_lock=str(run.step.places.engine_lock or ""),
        pod=run.store.locks.placed(pod) if pod and isinstance(run.store, RemoteStore) else pod,
    )
    return Engagement(holder=holder)


def lock_in(text: str) -> dict[str, str]:
    """The fields of the lock that an engine's message describes."""
    return dict(_FIELD.findall(text.partition("Lock Info:")[2]))


def lock_left_by(engine: Engagement, report: EngineReport, run: Run) -> str | None:
    """The id of the lock that a command failed on, if it is provably that dead engine's.

    A lock that was made on its machine before it began to work, and is still there, is its own.
    """
    lock, holder = lock_in(_errors_of(report).partition(_NOT_TAKEN)[2]), engine.holder
    created = _GO_TIME.match(lock.get("Created", ""))
    if not (created and engine.working and holder.machine):
        return None
    with suppress(ValueError):
        if (
            engine.operation in (None, lock.get("Operation"))
            and lock.get("Who", "").rpartition("@")[2] == holder.machine.name
            and holder.since <= datetime.fromisoformat(created[1] + created[2]) <= engine.working
            and (engine.ended or _has_ended(holder, run))
        ):
            return lock.get("ID")
    return None


def _errors_of(report: EngineReport) -> str:
    texts = (f"{each['summary']}\n{each.get('detail', '')}" for each in report.diagnostics("error"))
    return "\n".join([*texts, report.plain_text()])


def _has_ended(holder: Holder, run: Run) -> bool:
    """That this run has the deployment's lock is no proof, since a lock can be forced."""
    if holder.pod:
        return isinstance(run.store, RemoteStore) and run.store.locks.pod_has_ended(holder)
    if holder.machine != lock_holders.this_machine() or not holder.engine_lock:
        return False
    file = Path(holder.engine_lock)
    # A directory's lock is one file for every run, and the kernel lets nobody force it.
    return file == run.step.places.engine_lock or not (file.exists() and native.is_held(file))
