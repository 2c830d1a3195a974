"""Limits on what is read into memory, so that an oversized file is refused without a crash.

docs/dev/limits.md lists these, with those of the archive's format.
"""

from __future__ import annotations

import gzip
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dunnage.errors import DunnageError, Location

MAX_SOURCE = 32 << 20
"""A definition, values, a config file or HCL."""
MAX_TEXT = 128 << 20
"""Manifests, and any other file that is read as text."""
MAX_STATE = 1 << 30
"""An engine's state, a saved plan, and a value in the cluster's store."""

MAX_DEPTH = 100
"""The nesting of a hand-written file. A record wraps it, so generated data may go deeper."""
MAX_GENERATED_DEPTH = 200
MAX_VALUES = 500_000
MAX_MANIFEST_VALUES = 5_000_000
MAX_ALIASED_VALUES = 250_000
MAX_ALIASED_TEXT = 32 << 20

_CHUNK = 1 << 20


class OverLimit(DunnageError):
    """Input that may be valid, and is more than dunnage takes."""


def over_limit(name: str, what: str, line: int | None = None) -> OverLimit:
    """`what` follows "it", as in "is larger than 4 MiB"."""
    return OverLimit(
        f"{name} is over a limit: it {what}",
        remedy="Check that it is what you meant to give. If so, split it or make it simpler.",
        location=Location(name, line) if line else None,
    )


def in_units(size: int) -> str:
    units = ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB"), (0, "bytes"))
    return next(f"{size >> bits} {unit}" for bits, unit in units if size >> bits or not bits)


def check_size(size: int, most: int, name: str) -> None:
    if size > most:
        raise over_limit(name, f"is larger than {in_units(most)}")


def read_file(path: Path, most: int, name: str = "") -> bytes:
    """A pipe or a device has no size, and is read only as far as the limit."""
    with path.open("rb") as stream:
        check_size(path.stat().st_size, most, name or str(path))
        return b"".join(_within(stream, most, name or str(path), "is larger than"))


def gunzip(packed: bytes, most: int, name: str) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
        return b"".join(_within(stream, most, name, "expands to more than"))


def _within(stream: IO[bytes] | gzip.GzipFile, most: int, name: str, verb: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK):
        if (size := size + len(chunk)) > most:
            raise over_limit(name, f"{verb} {in_units(most)}")
        yield chunk


def too_deep(name: str, deepest: int = MAX_DEPTH, line: int | None = None) -> OverLimit:
    return over_limit(name, f"is nested more than {deepest} levels deep", line)


def check_depth(data: Any, name: str, deepest: int = MAX_DEPTH) -> None:
    """Refuse data that is nested too deeply, so that later code may recurse over it."""
    level = [data] if isinstance(data, dict | list) else []
    for _ in range(deepest):
        level = [
            child
            for holder in level
            for child in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise too_deep(name, deepest)


def check_expansion(data: Any, name: str) -> None:
    """For a computed value, whose parts may be shared as an alias's are."""
    level, values, text = [data], 0, 0
    for _ in range(MAX_GENERATED_DEPTH):
        holders = [each for each in level if isinstance(each, dict | list)]
        values += sum(map(len, holders))
        text += sum(len(each) for each in level if isinstance(each, str))
        if values > MAX_VALUES or text > MAX_SOURCE:
            raise over_limit(
                name, f"expands to over {MAX_VALUES:,} values or {in_units(MAX_SOURCE)}"
            )
        if not holders:
            return
        level = [part for h in holders for part in (h.values() if isinstance(h, dict) else h)]
    raise too_deep(name, MAX_GENERATED_DEPTH)


def load_json(text: str | bytes, name: str, deepest: int = MAX_GENERATED_DEPTH) -> Any:
    """Parse JSON within the depth limit. Invalid text raises ValueError."""
    try:
        data = json.loads(text)
    except RecursionError:
        raise too_deep(name, deepest) from None
    check_depth(data, name, deepest)
    return data


class YamlMeter:
    """Counts a YAML parser's events, with what aliases expand to, and raises past a limit."""

    def __init__(self, name: str, *, manifests: bool = False) -> None:
        self._name = name
        self._most = MAX_MANIFEST_VALUES if manifests else MAX_VALUES
        self._deepest = MAX_GENERATED_DEPTH if manifests else MAX_DEPTH
        self._values = self._text = self._aliased_values = self._aliased_text = 0
        # For each open collection: its anchor, the counts at its start, and the levels below it.
        self._open: list[list[Any]] = []
        # Values, characters and levels. None until the anchored collection has ended.
        self._anchored: dict[str, tuple[int, int, int] | None] = {}

    def see(self, event: Any) -> None:
        kind = type(event).__name__
        if kind == "ScalarEvent":
            self._add(event, 1, len(event.value), 0)
            if event.anchor:
                self._anchored[event.anchor] = (1, len(event.value), 0)
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            self._add(event, 1, 0, 1)
            self._open.append([event.anchor, self._values - 1, self._text, 0])
            if event.anchor:
                self._anchored[event.anchor] = None
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            anchor, values, text, below = self._open.pop()
            self._add(event, 0, 0, below + 1)
            if anchor and self._anchored[anchor] is None:  # or else the name was taken again
                self._anchored[anchor] = (self._values - values, self._text - text, below + 1)
        elif kind == "AliasEvent":
            self._expand(event)

    def _expand(self, event: Any) -> None:
        # An alias with no anchor is for the parser to report.
        if (size := self._anchored.get(event.anchor, (1, 0, 0))) is None:
            raise self._over("has an alias that refers to itself", event)
        self._aliased_values += size[0]
        self._aliased_text += size[1]
        if self._aliased_values > MAX_ALIASED_VALUES:
            raise self._over(f"has aliases that repeat over {MAX_ALIASED_VALUES:,} values", event)
        if self._aliased_text > MAX_ALIASED_TEXT:
            raise self._over(f"has aliases that repeat over {in_units(MAX_ALIASED_TEXT)}", event)
        self._add(event, *size)

    def _add(self, event: Any, values: int, text: int, levels: int) -> None:
        self._values += values
        self._text += text
        if self._values > self._most:
            raise self._over(f"has more than {self._most:,} keys and values", event)
        if levels and len(self._open) + levels > self._deepest:
            raise too_deep(self._name, self._deepest, event.start_mark.line + 1)
        if levels and self._open:
            self._open[-1][3] = max(self._open[-1][3], levels)

    def _over(self, what: str, event: Any) -> OverLimit:
        return over_limit(self._name, what, event.start_mark.line + 1)


def check_manifests(text: str, name: str) -> None:
    """Before PyYAML builds anything: libyaml recurses in C, and would end the process."""
    import yaml

    check_size(len(text), MAX_TEXT, name)
    meter = YamlMeter(name, manifests=True)
    for event in yaml.parse(text, yaml.CBaseLoader):
        meter.see(event)
