"""The word, sign and colour by which a page shows each status."""

from __future__ import annotations

from dataclasses import dataclass

from dunnage.deployment.results import Plan
from dunnage.protocol.changes import NodePlan
from dunnage.verbs.status import NodeStatus

TONES = ("bad", "warn", "info", "good", "none")
"""Worst first."""


@dataclass(frozen=True)
class Badge:
    """Shown as a sign and a word as well as a colour."""

    word: str
    tone: str
    sign: str


_STATES = {
    **{w: Badge(w, "good", "✓") for w in ("deployed", "succeeded", "ready")},
    **{w: Badge(w, "bad", "✕") for w in ("failed", "unhealthy", "unreadable")},
    "in-sync": Badge("in sync", "good", "✓"),
    "drifted": Badge("drifted", "warn", "≠"),
    "awaiting-approval": Badge("awaiting approval", "warn", "!"),
    "not-deployed": Badge("not deployed", "none", "○"),
    "suspended": Badge("suspended", "none", "="),
    "stale": Badge("stale", "warn", "!"),
    "unknown": Badge("unknown", "bad", "?"),
    "interrupted": Badge("interrupted", "bad", "!"),
    "waiting": Badge("waiting", "warn", "!"),
    "unchecked": Badge("unchecked", "none", "○"),
    "unchanged": Badge("unchanged", "none", "="),
    "changed": Badge("changed", "warn", "≠"),
    "missing": Badge("missing", "bad", "-"),
    "extra": Badge("extra", "warn", "+"),
    "delete": Badge("destroy", "bad", "-"),
    "replace": Badge("replace", "bad", "±"),
    "update": Badge("update", "warn", "~"),
    "create": Badge("create", "good", "+"),
    "import": Badge("import", "info", "←"),
    "move": Badge("move", "info", "→"),
    "forget": Badge("forget", "info", "."),
    "push": Badge("push", "good", "↑"),
    "run": Badge("run", "info", "$"),
    "read": Badge("read", "none", "?"),
}
ACTIONS = (
    "unknown", "delete", "replace", "update", "create", "import", "move", "forget", "push", "run"
)  # fmt: skip
"""Gravest first."""


def state(name: str) -> Badge:
    """Whatever is not listed is still under way."""
    return _STATES.get(name) or Badge(name, "info", "…")


def node_state(node: NodeStatus) -> Badge:
    """Return the worst status that is known of it."""
    health = node.health.state if node.health else "ready"
    if node.status != "deployed":
        return state(node.status)
    if health == "failed" or node.failed_checks:
        return state("unhealthy")
    if node.drift and node.drift.status != "in-sync":
        return state(node.drift.status)
    if node.stale:
        return state("stale")
    if health != "ready":
        return state(health)
    return state("in-sync") if node.drift else Badge("deployed", "none", "○")


def planned_state(node: NodePlan) -> Badge:
    """Return the most destructive action that is planned for it."""
    if node.destroy:
        return state("delete")
    if node.deferred:
        return state("deferred")
    actions = {change.action for change in node.changes}
    otherwise = "move" if node.moved_from else "update" if node.has_changes else "unchanged"
    return state(next((each for each in ACTIONS if each in actions), otherwise))


def planned_as(action: str) -> str:
    return "Unknown action" if action == "unknown" else f"To {state(action).word}"


def plan_title(plan: Plan) -> str:
    return "Plan to remove" if plan.destroy else "Plan to fix" if plan.correction else "Plan for"
