"""Formatting users' text and values safely, for a terminal or a page."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from dunnage import limits
from dunnage.process.redaction import MASK

UNKNOWN = "(known after apply)"

_ACTIONS = {
    "create": ("to create", "created"),
    "update": ("to update", "updated"),
    "replace": ("to replace", "replaced"),
    "delete": ("to destroy", "destroyed"),
    "import": ("to import", "imported"),
    "move": ("to move", "moved"),
    "push": ("to push", "pushed"),
    "run": ("to run", "run"),
    "forget": ("to forget", "forgotten"),
    "refresh": ("to refresh", "refreshed"),
    "unknown": ("with an unknown action", "changed by an unknown action"),
}
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def visible(text: str) -> str:
    """Control characters are spelled out, so that they can neither hide nor reorder text."""
    return _INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """Escape newlines too, so that no part of the text passes for a line of dunnage's own."""
    return visible(text).replace("\n", "\\n")


def literal(data: Any) -> str:
    return MASK if data == MASK else json.dumps(data, ensure_ascii=False)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], *, most: int) -> str:
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"


def tally(total: Mapping[str, int], *, done: bool = False) -> str:
    return ", ".join(
        f"{total[key]} {words[done]}" for key, words in _ACTIONS.items() if key in total
    )


def moment(when: datetime) -> str:
    return when.astimezone().strftime("%Y-%m-%d %H:%M %Z")


def line_difference(before: Any, after: Any) -> list[str]:
    """Each line starts with `+`, `-` or a space. There are none if both values fit on a line."""
    old, new = _lines(before), _lines(after)
    if max(len(old), len(new)) <= 1:
        return []
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
    shown = ["  …" if each.startswith("@@") else f"{each[0]} {each[1:]}" for each in lines]
    is_masked = before == after and any(MASK in each for each in old)
    return shown or [f"  (only {'a sensitive value' if is_masked else 'white space'} differs)"]


def _lines(data: Any) -> list[str]:
    if isinstance(data, str) and len(data) > 80 and data.startswith(("{", "[")):
        with suppress(ValueError, limits.OverLimit):
            data = limits.load_json(data, "a value")
    if isinstance(data, dict | list) and len(literal(data)) > 80:
        return json.dumps(data, indent=2, ensure_ascii=False).split("\n")
    if isinstance(data, str) and "\n" in data.rstrip("\n"):
        return data.removesuffix("\n").split("\n")
    return [] if data is None else [literal(data)]
