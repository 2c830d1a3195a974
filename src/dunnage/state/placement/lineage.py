"""Comparing two copies of a node's state: whether one is only behind, or they have diverged."""

from __future__ import annotations

import hashlib
import json
import time
from contextlib import suppress

from dunnage import formats
from dunnage.frozen import Frozen
from dunnage.state.records import NodeRecord, digest_of
from dunnage.state.stores.base import (
    RECORD,
    Store,
    called,
    overwrite,
    read_folder,
    write_checked,
    write_folder,
)

LINEAGE = "lineage.json"
_STATE = "state.tfstate"
_VERSIONS_KEPT = 500


class _Lineage(Frozen):
    versions: tuple[str, ...] = ()
    """What dunnage has left here, oldest first."""
    incoming: str = ""
    """The version that is being copied over it."""


class Copy:
    """One node's record and state, as one store has them."""

    def __init__(self, store: Store, folder: str) -> None:
        self.store, self._folder = store, folder
        self.items = read_folder(store, folder)
        self._lineage = _Lineage()
        with suppress(ValueError):  # without it, nothing is provable
            self._lineage = _Lineage.model_validate_json(self.items.pop(LINEAGE, b"{}"))
        lasting = (item for item in self.items if not item.startswith(("journal", "replaced-")))
        self.digest = digest_of({i: hashlib.sha256(self.items[i]).hexdigest() for i in lasting})

    @property
    def record(self) -> NodeRecord | None:
        what = called(self.store, f"{self._folder}/{RECORD}")
        try:
            return formats.parse(NodeRecord, self.items.get(RECORD, b""), what)
        except ValueError:
            return None

    @property
    def has_changed(self) -> bool:
        """Whether the copy has changed since dunnage last recorded its digest."""
        return self._lineage.versions[-1:] != (self.digest,)

    def is_behind(self, other: Copy) -> bool:
        """Whether `other` was once equal to this, and only dunnage has changed it since."""
        record, versions = other.record, other._lineage.versions
        cut_short = record is not None and record.status != "deployed"
        vouched = not other.has_changed or cut_short
        once = (self._lineage.incoming or self.digest) in versions
        # After a change and its undoing, each was once the other. The longer story is the later.
        longer = len(versions) >= len(self._lineage.versions)
        return vouched and once and longer and not other._lineage.incoming

    def stamp(self) -> None:
        versions = self._lineage.versions
        if self.has_changed or self._lineage.incoming:
            self._note(_Lineage(versions=(*versions, self.digest)[-_VERSIONS_KEPT:]))

    def pass_to(self, other: Copy) -> None:
        self.stamp()
        if other.items != self.items:
            other._note(other._lineage.model_copy(update={"incoming": self.digest}))
            write_folder(other.store, other._folder, self.items, sparing=[LINEAGE])
        if other._lineage != self._lineage:
            other._note(self._lineage)
        other.items, other.digest = dict(self.items), self.digest

    def set_aside(self, loser: Copy) -> None:
        """Keep the state that this copy is about to replace, and remember that it came first."""
        if state := loser.items.get(_STATE):
            item = f"replaced-{time.time_ns()}.tfstate"
            write_checked(self.store, f"{self._folder}/{item}", state)
            self.items[item] = state
        versions = (*loser._lineage.versions, *self._lineage.versions, loser.digest)
        self._lineage = _Lineage(versions=tuple(dict.fromkeys(versions)))
        self._note(_Lineage(versions=(*self._lineage.versions, self.digest)[-_VERSIONS_KEPT:]))

    def describe(self) -> str:
        record = self.record
        parts = ["no record"]
        if record:
            parts = [f"{record.status} by {record.package} at {record.updated:%Y-%m-%d %H:%M:%S}"]
        with suppress(ValueError, KeyError, TypeError):
            state = json.loads(self.items[_STATE])
            parts.append(f"state serial {state['serial']}, resources {len(state['resources'])}")
        return f"{', '.join(parts)} ({self.digest[:12]})"

    def _note(self, lineage: _Lineage) -> None:
        overwrite(self.store, f"{self._folder}/{LINEAGE}", lineage.model_dump_json().encode())
        self._lineage = lineage
