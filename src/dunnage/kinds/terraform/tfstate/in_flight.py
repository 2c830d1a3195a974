"""Recording the resources being created, since a kill loses those that are not yet in state.

Only addresses and ids go to the store this early. Any other event may repeat a password that this
very run made, which is not known, and so cannot be masked, until the state is.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.kinds.terraform.run.json_ui import STATE_DUMP, parse_event
from dunnage.kinds.terraform.tfstate.force_unlock import (
    NOT_RELEASED,
    Engagement,
    current_engine_run,
)
from dunnage.protocol.steps import Run
from dunnage.state.pod_runs import LOST_APPLY
from dunnage.state.stores.base import overwrite
from dunnage.state.stores.lock_holders import this_machine

_HEAD = "journal-run.json"
_PER_PAGE = 100
"""Only the last page is ever rewritten, so an event costs a few kilobytes in a run of any size."""
_STAGES = {"apply_start": False, "apply_complete": True}

Model = TypeVar("Model", bound=Frozen)


class Creation(Frozen):
    address: str
    type: str
    finished: bool
    id: str | None = None


class ApplyMarker(Frozen):
    """A marker in the store, from before an apply until all that it created is accounted for."""

    run: str
    engine: Engagement
    earlier: dict[str, str] = {}
    """What the state had at the addresses to be created, to tell that from its replacement."""
    planned: dict[str, str] = {}
    """The type at each address that the plan creates."""
    workspace: str = ""
    """On the engine's machine."""
    read_to_end: bool = False
    """The pages hold all that the engine printed."""


class _Page(Frozen):
    run: str
    creations: tuple[Creation, ...]


class _Bookmark(Frozen):
    """Where a run's events start in the workspace's journal."""

    run: str
    offset: int


class Creations:
    def __init__(self, run: Run, journal: Path, private: Path) -> None:
        self._run, self._journal, self._bookmark = run, journal, private / "journal-run.json"
        self.head = self._stored_head = self._load(_HEAD, ApplyMarker)
        self._rewind(0)

    @property
    def is_behind(self) -> bool:
        """The workspace's journal has events that the next run has yet to catch up with."""
        return self._bookmark.exists()

    @property
    def unseen(self) -> ApplyMarker | None:
        """An apply whose end nobody saw. Its engine may have gone on, and made all of its plan."""
        head = self.head
        return head if head and head.run and not (head.read_to_end or head.engine.ended) else None

    def lost_with_a_pod(self) -> dict[str, str]:
        """What an apply was to create whose pod's namespace was deleted, with all it had saved."""
        stored = self._run.store.get(self._run.step.key(LOST_APPLY))
        return dict(json.loads(stored.data)) if stored else {}

    def is_from_here(self, head: ApplyMarker) -> bool:
        machine, here = head.engine.holder.machine, this_machine()
        same = machine is not None and (machine.name, machine.id) == (here.name, here.id)
        return same and head.workspace == str(self._journal.parent)

    def stored(self) -> list[Creation]:
        """The latest stored entry for each address."""
        found = {each.address: each for page in self._pages() for each in page.creations}
        return list(found.values())

    def begin(self, earlier: Mapping[str, str], planned: Mapping[str, str] | None = None) -> None:
        """Start recording, before the engine starts. This drops the record of any earlier run."""
        name = secrets.token_hex(8)
        self._rewind(self._journal.stat().st_size if self._journal.exists() else 0)
        bookmark = _Bookmark(run=name, offset=self._offset)
        disk.write_private(self._bookmark, bookmark.model_dump_json().encode(), durable=False)
        self.head = ApplyMarker(
            run=name,
            engine=current_engine_run(self._run),
            earlier=dict(earlier),
            planned=dict(planned or {}),
            workspace=str(self._journal.parent),
        )
        self._store()
        overwrite(self._run.store, self._run.step.key(LOST_APPLY), None)

    def follow(self) -> None:
        self._read()
        self._store()

    def end(self, code: int | None) -> bool:
        """Stop recording, once the engine has ended and its state is saved. True if cut short."""
        assert self.head is not None
        self._read()
        # With a journal that breaks off, a failure may have been one to write the state too.
        concluded = code == 0 or (code == 1 and not self._seen)
        concluded |= self._concluded and code in (None, 1)
        orderly = concluded and not self._gave_up
        self._update_engine(ended=code is not None)
        self.head = self.head.model_copy(update={"read_to_end": True})
        if not orderly:
            self._store()
        elif self._left_locked:  # nothing is missing, but the next run has a lock to free
            self.head = self.head.model_copy(update={"run": ""})
            self._rewind(self._offset)
            self._store()
        else:
            self.clear()
        self._bookmark.unlink(missing_ok=True)
        return not orderly

    def catch_up(self) -> None:
        """Read the events that an engine wrote to this workspace after dunnage had exited."""
        bookmark = None
        with suppress(FileNotFoundError, ValueError):
            bookmark = _Bookmark.model_validate_json(self._bookmark.read_bytes())
        if bookmark and self.head and bookmark.run == self.head.run:  # or else another has gone on
            self._rewind(bookmark.offset)
            self.end(None)
        self._bookmark.unlink(missing_ok=True)

    def clear(self) -> None:
        """Delete the record. The marker goes first, since pages mean nothing without it."""
        if self.head:
            store, key = self._run.store, self._run.step.key
            overwrite(store, key(_HEAD), None)
            self.head = self._stored_head = None
            for number in count():
                if not (page := store.get(key(_page_item(number)))):
                    break
                store.delete(key(_page_item(number)), expected=page.version)

    def _rewind(self, offset: int) -> None:
        self._offset, self._sent = offset, 0
        self._seen: list[Creation] = []
        self._concluded = self._gave_up = self._left_locked = self._printed = False

    def _read(self) -> None:
        with suppress(FileNotFoundError), self._journal.open("rb") as stream:
            stream.seek(self._offset)
            for line in stream:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    self._note(parse_event(line.decode(errors="replace")))

    def _note(self, event: dict[str, Any]) -> None:
        kind, hook = event.get("type"), event.get("hook") or {}
        diagnostic = event.get("diagnostic") or {}
        if kind in ("planned_change", "apply_start") and self.head and not self.head.engine.working:
            with suppress(KeyError, ValueError):
                self._update_engine(working=datetime.fromisoformat(event["@timestamp"]))
        if kind in _STAGES and hook.get("action") in ("create", "replace"):
            mask, resource = self._run.redactor.text, hook["resource"]
            known = hook.get("id_value") if _STAGES[kind] and hook.get("id_key") == "id" else None
            self._seen.append(
                Creation(
                    address=mask(resource["addr"]),
                    type=resource["resource_type"],
                    finished=_STAGES[kind],
                    id=mask(known) if known else None,
                )
            )
        # The engine prints its errors, or else its totals, only once it has written its state.
        totals = kind == "change_summary" and event["changes"].get("operation") != "plan"
        self._concluded |= totals or diagnostic.get("severity") == "error"
        self._gave_up |= "Two interrupts received" in event["@message"] and kind == "log"
        self._printed |= event["@message"] == STATE_DUMP
        unwritten = diagnostic.get("summary") == "Failed to create local state file"
        self._gave_up |= unwritten and not self._printed
        self._left_locked |= diagnostic.get("summary") == NOT_RELEASED

    def _update_engine(self, **update: Any) -> None:
        assert self.head is not None
        engine = self.head.engine.model_copy(update=update)
        self.head = self.head.model_copy(update={"engine": engine})

    def _store(self) -> None:
        assert self.head is not None
        while self._sent < len(self._seen):
            number = self._sent // _PER_PAGE
            creations = self._seen[number * _PER_PAGE : (number + 1) * _PER_PAGE]
            self._save(_page_item(number), _Page(run=self.head.run, creations=tuple(creations)))
            self._sent = number * _PER_PAGE + len(creations)
        if self.head != self._stored_head:
            self._save(_HEAD, self.head)
            self._stored_head = self.head

    def _pages(self) -> Iterator[_Page]:
        for number in count():
            page = self.head and self._load(_page_item(number), _Page)
            if not (self.head and page and page.run == self.head.run):
                return
            yield page

    def _save(self, item: str, model: Frozen) -> None:
        overwrite(self._run.store, self._run.step.key(item), model.model_dump_json().encode())

    def _load(self, item: str, model: type[Model]) -> Model | None:
        stored = self._run.store.get(self._run.step.key(item))
        try:
            return model.model_validate_json(stored.data) if stored else None
        except ValueError as error:
            raise DunnageError(
                f"{self._run.step.key(item)} in the store {self._run.store.label} is damaged",
                detail="It lists what an unfinished run was creating.",
                remedy="Look there for resources that are not in the state, and then delete it.",
            ) from error


def _page_item(number: int) -> str:
    return f"journal-{number}.json"
