"""How a state is put on a page."""

from __future__ import annotations

from dataclasses import dataclass

from dunnage.kinds.changes import NodePlan
from dunnage.lifecycle.plans import Plan
from dunnage.lifecycle.watching.status import NodeStatus

TONES = ("bad", "warn", "info", "good", "none")
"""Worst first."""


@dataclass(frozen=True)
class State:
    """Shown as a sign and a word as well as a colour."""

    word: str
    tone: str
    sign: str


_STATES = {
    **{w: State(w, "good", "✓") for w in ("deployed", "succeeded", "ready")},
    **{w: State(w, "bad", "✕") for w in ("failed", "unhealthy", "unreadable")},
    "in-sync": State("in sync", "good", "✓"),
    "drifted": State("drifted", "warn", "≠"),
    "awaiting-approval": State("awaiting approval", "warn", "!"),
    "not-deployed": State("not deployed", "none", "○"),
    "suspended": State("suspended", "none", "="),
    "stale": State("stale", "warn", "!"),
    "unknown": State("unknown", "bad", "?"),
    "interrupted": State("interrupted", "bad", "!"),
    "waiting": State("waiting", "warn", "!"),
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
    if node.stale:
        return state("stale")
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
