"""How a state, a value and a difference are put on a page."""

from __future__ import annotations

import difflib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dunnage.kinds.changes import NodePlan
from dunnage.lifecycle.plans import Plan
from dunnage.lifecycle.status import NodeStatus
from dunnage.process.redaction import MASK

TONES = ("bad", "warn", "info", "good", "none")
"""Worst first."""
UNKNOWN = "(known after apply)"

_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class State:
    """Shown as a sign and a word as well as a colour."""

    word: str
    tone: str
    sign: str


_STATES = {
    **{w: State(w, "good", "✓") for w in ("deployed", "succeeded", "ready")},
    **{w: State(w, "bad", "✕") for w in ("failed", "unhealthy")},
    "in-sync": State("in sync", "good", "✓"),
    "drifted": State("drifted", "warn", "≠"),
    "unknown": State("unknown", "bad", "?"),
    "interrupted": State("interrupted", "bad", "!"),
    "unchecked": State("unchecked", "none", "○"),
    "unchanged": State("unchanged", "none", "="),
    "changed": State("changed", "warn", "≠"),
    "missing": State("missing", "bad", "-"),
    "extra": State("extra", "warn", "+"),
    "delete": State("destroy", "bad", "-"),
    "replace": State("replace", "bad", "±"),
    "update": State("update", "warn", "~"),
    "create": State("create", "good", "+"),
    "import": State("import", "info", "←"),
    "move": State("move", "info", "→"),
    "forget": State("forget", "info", "."),
    "push": State("push", "good", "↑"),
    "run": State("run", "info", "$"),
    "read": State("read", "none", "?"),
}
ACTIONS = ("delete", "replace", "update", "create", "import", "move", "forget", "push", "run")
"""Gravest first."""


def state(name: str) -> State:
    """Whatever is not listed is still under way."""
    return _STATES.get(name) or State(name, "info", "…")


def node_state(node: NodeStatus) -> State:
    """The worst that is known of it."""
    health = node.health.state if node.health else "ready"
    if node.status != "deployed":
        return state(node.status)
    if health == "failed":
        return state("unhealthy")
    if node.drift and node.drift.status != "in-sync":
        return state(node.drift.status)
    if health != "ready":
        return state(health)
    return state("in-sync") if node.drift else State("deployed", "none", "○")


def planned_state(node: NodePlan) -> State:
    """The gravest thing that will happen to it."""
    if node.destroy:
        return state("delete")
    if node.deferred:
        return state("deferred")
    actions = {change.action for change in node.changes}
    otherwise = "move" if node.moved_from else "update" if node.has_changes else "unchanged"
    return state(next((each for each in ACTIONS if each in actions), otherwise))


def plan_title(plan: Plan) -> str:
    return "Plan to remove" if plan.destroy else "Plan to fix" if plan.correction else "Plan for"


def visible(text: str) -> str:
    """Control characters are spelled out, so that they can neither hide nor reorder text."""
    return _INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def literal(data: Any) -> str:
    return MASK if data == MASK else json.dumps(data, ensure_ascii=False)


def sides(before: Any, after: Any, sensitive: bool) -> list[Any]:
    return [MASK if sensitive and each is not None else each for each in (before, after)]


def line_difference(before: Any, after: Any) -> list[str]:
    """Each line starts with `+`, `-` or a space. There are none if both values fit on a line."""
    old, new = _lines(before), _lines(after)
    if max(len(old), len(new)) <= 1:
        return []
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
    shown = ["  …" if each.startswith("@@") else f"{each[0]} {each[1:]}" for each in lines]
    return shown or ["  (only white space differs)"]


def _lines(data: Any) -> list[str]:
    if isinstance(data, str) and len(data) > 80 and data.startswith(("{", "[")):
        with suppress(ValueError):
            data = json.loads(data)
    if isinstance(data, dict | list) and len(literal(data)) > 80:
        return json.dumps(data, indent=2, ensure_ascii=False).split("\n")
    if isinstance(data, str) and "\n" in data.rstrip("\n"):
        return data.removesuffix("\n").split("\n")
    return [] if data is None else [literal(data)]
