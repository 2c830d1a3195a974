"""Listing and then watching one resource, through expired versions and outages."""

from __future__ import annotations

import json
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from dunnage.cluster.api import Api, ApiError, api_error
from dunnage.cluster.client import Object
from dunnage.errors import DunnageError

_PAGE = 250
_LIFETIME = (300, 600)
# The server sends a bookmark about once a minute, so a longer silence is a dead connection.
_SILENCE_SECONDS = 150
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0


@dataclass
class Watch:
    api: Api
    path: str
    selector: str
    listed: Callable[[Iterable[Object]], None]
    seen: Callable[[Object, bool], None]
    """Called with each changed object, and whether it was deleted."""
    log: Callable[[str], None]
    synced: threading.Event = field(default_factory=threading.Event)
    connected: bool = False
    lists: int = 0
    _version: str = ""

    def run(self, ending: threading.Event) -> None:
        pause, complaint = _FIRST_PAUSE, ""
        while not ending.is_set():
            began = time.monotonic()
            try:
                if not self._version:
                    self.listed(self._list())
                    self.lists += 1
                    self.synced.set()
                self._watch(ending)
                complaint = ""
            except DunnageError as error:
                if isinstance(error, ApiError) and _is_expired(error):
                    self._version = ""
                elif complaint != (complaint := error.problems[0].summary):
                    self.log(f"Cannot watch {self.path}, and will try again: {complaint}")
            finally:
                self.connected = False
            lasted = time.monotonic() - began > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if lasted else min(pause * 2, _LONGEST_PAUSE)
            ending.wait(pause * random.uniform(0.5, 1))

    def _list(self) -> Iterator[Object]:
        """List page by page, so that whole objects are never all in memory."""
        for page in self.api.pages(self.path, {"labelSelector": self.selector, "limit": _PAGE}):
            yield from page["items"] or ()
        self._version = page["metadata"]["resourceVersion"]

    def _watch(self, ending: threading.Event) -> None:
        for line in self._lines():
            try:
                event = json.loads(line)
            except ValueError:  # cut off in the middle
                return
            kind, changed = event["type"], event["object"]
            if kind == "ERROR":
                said = changed.get("message", "the watch failed")
                raise api_error(said, changed.get("code", 500), details=changed.get("details"))
            if kind != "BOOKMARK":
                self.seen(changed, kind == "DELETED")
            self._version = changed["metadata"]["resourceVersion"]
            if ending.is_set():
                return

    def _lines(self) -> Iterator[bytes]:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "labelSelector": self.selector,
            "timeoutSeconds": random.randint(*_LIFETIME),
        }
        with self.api.stream(self.path, query, silence=_SILENCE_SECONDS) as chunks:
            self.connected, rest = True, b""
            for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines


def _is_expired(error: ApiError) -> bool:
    """Whether the version is too old, or too new because etcd was restored from a backup."""
    return error.status == 410 or error.has_reason("ResourceVersionTooLarge")
