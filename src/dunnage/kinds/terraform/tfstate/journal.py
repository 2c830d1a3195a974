"""What is kept of the engine's events: a journal beside the state, and a log for people."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.kinds.terraform.run.json_ui import STATE_DUMP, EngineReport, parse_event
from dunnage.protocol.steps import Run
from dunnage.state.stores.base import overwrite
from dunnage.system import native

JOURNAL = "journal.jsonl"
_LOGS_KEPT = 20
_LEAST_ROOM, _ROOM_PER_RESOURCE = 1 << 20, 16 << 10


def reserve_journal(file: Path, resources: int) -> None:
    """Reserve space, so that the engine can print its events and state if the disk fills."""
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        native.reserve(descriptor, _LEAST_ROOM + resources * _ROOM_PER_RESOURCE)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
    finally:
        os.close(descriptor)


def rescue_printed_state(journal: Path, file: Path) -> None:
    """Save the state that the last run printed because it could write it to no file."""
    if not journal.exists():
        return
    printed = None
    with journal.open(errors="replace", encoding="utf-8") as lines:
        for line in lines:
            if '"type":"version"' in line and parse_event(line).get("type") == "version":
                printed = None
            elif STATE_DUMP in line and parse_event(line)["@message"] == STATE_DUMP:
                printed = line
    if printed:
        # As it was printed: a number may have more digits than a float.
        start = printed.index('"state":') + len('"state":')
        _, end = json.JSONDecoder().raw_decode(printed, start)
        os.truncate(journal, journal.stat().st_size)  # frees what was reserved and not used
        disk.write_private(file, printed[start:end].encode())


def store_journal(run: Run, file: Path) -> None:
    """Move the file that the engine wrote into the store, with secrets masked."""
    if file.exists():
        lines = file.read_text("utf-8", "replace").splitlines()
        text = "".join(f"{json.dumps(_safe(run, parse_event(line)))}\n" for line in lines)
        overwrite(run.store, run.step.key(JOURNAL), text.encode())
        file.unlink()


def write_log(run: Run, reports: Sequence[EngineReport]) -> Path:
    folder = run.step.places.workspace / "logs"
    path = folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{run.step.verb}.log"
    lines = [line for report in reports for line in _lines(run, report)]
    disk.write_private(path, "\n".join([*lines, ""]).encode(errors="replace"), durable=False)
    for old in sorted(folder.glob("*.log"))[:-_LOGS_KEPT]:
        old.unlink()
    return path


def _lines(run: Run, report: EngineReport) -> Iterable[str]:
    yield f"$ {run.redactor.text(report.command)}"
    for event in (_safe(run, event) for event in report.events):
        yield f"{event.get('@timestamp', '')} {event['@message']}".strip()
        if diagnostic := event.get("diagnostic"):
            if place := diagnostic.get("range"):
                yield f"  on {place['filename']} line {place['start']['line']}"
            yield from (f"  {line}" for line in diagnostic.get("detail", "").splitlines())
    yield f"exit code {report.code}"


def _safe(run: Run, event: dict[str, Any]) -> dict[str, Any]:
    if event["@message"] == STATE_DUMP:
        event = event | {"state": None}
    if diagnostic := event.get("diagnostic"):
        # A snippet of a variable file may hold a secret that dunnage never saw.
        event = event | {"diagnostic": diagnostic | {"snippet": None}}
    masked: dict[str, Any] = _texts_masked(run, event)
    return masked


def _texts_masked(run: Run, value: Any) -> Any:
    """Mask the secrets in an event's values. Its keys are the engine's own, and stay."""
    if isinstance(value, dict):
        return {key: _texts_masked(run, item) for key, item in value.items()}
    return run.redactor.data(value)
