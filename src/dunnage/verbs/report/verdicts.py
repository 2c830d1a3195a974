"""The word, sign and tone of each state, and the verdicts on a deployment, a node and a plan.

The tone `good`, which is green, is given only to what was checked in full and has no caveat.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from dunnage.state.revision_details import GRAVEST_FIRST

if TYPE_CHECKING:
    from dunnage.deployment.results import Plan
    from dunnage.protocol.changes import NodePlan
    from dunnage.verbs.status import DeploymentStatus, NodeStatus

TONES = ("bad", "warn", "info", "good", "none")
"""Worst first."""


@dataclass(frozen=True)
class Verdict:
    """Shown as a sign and a word as well as a colour."""

    word: str
    tone: str
    sign: str
    when: datetime | None = None
    """When it was found to be so."""

    def with_caveat(self) -> Verdict:
        return replace(self, tone="none", sign="○") if self.tone == "good" else self


_STATES = {
    **{w: Verdict(w, "good", "✓") for w in ("deployed", "succeeded", "ready")},
    **{w: Verdict(w, "bad", "✕") for w in ("failed", "unhealthy", "unreadable", "refused")},
    "in-sync": Verdict("in sync", "good", "✓"),
    "drifted": Verdict("drifted", "warn", "≠"),
    "awaiting-approval": Verdict("awaiting approval", "warn", "!"),
    "awaiting-window": Verdict("awaiting its window", "warn", "!"),
    "not-deployed": Verdict("not deployed", "none", "○"),
    "suspended": Verdict("suspended", "none", "="),
    "stale": Verdict("stale", "warn", "!"),
    "partial": Verdict("partly applied", "warn", "!"),
    "unknown": Verdict("unknown", "bad", "?"),
    "interrupted": Verdict("interrupted", "bad", "!"),
    "waiting": Verdict("waiting", "warn", "!"),
    "unchecked": Verdict("unchecked", "none", "○"),
    "unchanged": Verdict("unchanged", "none", "="),
    "changed": Verdict("changed", "warn", "≠"),
    "missing": Verdict("missing", "bad", "-"),
    "extra": Verdict("extra", "warn", "+"),
    "delete": Verdict("destroy", "bad", "-"),
    "replace": Verdict("replace", "bad", "±"),
    "update": Verdict("update", "warn", "~"),
    "create": Verdict("create", "good", "+"),
    "import": Verdict("import", "info", "←"),
    "move": Verdict("move", "info", "→"),
    "forget": Verdict("forget", "info", "."),
    "refresh": Verdict("refresh", "info", "≈"),
    "push": Verdict("push", "good", "↑"),
    "run": Verdict("run", "info", "$"),
    "read": Verdict("read", "none", "?"),
}


def state(name: str, when: datetime | None = None) -> Verdict:
    """Whatever is not listed is still under way."""
    found = _STATES.get(name) or Verdict(name.replace("-", " "), "info", "…")
    return replace(found, when=when) if when else found


def deployment_verdicts(deployment: DeploymentStatus) -> list[Verdict]:
    """Its status, its Package's, and then each caveat."""
    last, nodes = deployment.last, deployment.nodes
    verdicts = [state(deployment.status, (last.finished or last.started) if last else None)]
    if managed := deployment.managed:
        found = state(managed.state)
        verdicts.append(replace(found, word=f"managed in {managed.namespace}: {found.word}"))
    stopped = deployment.refusal and deployment.refusal.result
    caveats = {
        Verdict("unhealthy", "bad", "✕"): any(map(_is_unhealthy, nodes)),
        Verdict("failed checks", "bad", "✕"): any(node.failed_checks for node in nodes),
        Verdict("stale inputs", "warn", "!"): any(node.stale for node in nodes),
        Verdict("last run refused", "warn", "!"): stopped == "refused",
        Verdict("last plan failed", "warn", "!"): stopped == "failed",
        state("partial"): any(node.partial for node in nodes),
        Verdict("warnings", "warn", "!"): deployment.problems and deployment.is_readable,
    }
    return _green_only_if_all(verdicts + [each for each, holds in caveats.items() if holds])


def drift_verdict(deployment: DeploymentStatus) -> Verdict:
    """The result of its drift checks, which names the parts that the last one did not cover."""
    if not (drift := deployment.drift):
        return state("unchecked" if deployment.is_readable else "unknown")
    verdict = state(drift.status, drift.checked)
    gaps = {
        "not checked": drift.unchecked,
        "checked earlier": drift.checked_earlier,
        "deployed since": drift.applied_since,
    }
    if missed := ", ".join(f"{number} {what}" for what, number in gaps.items() if number):
        verdict = replace(verdict, word=f"{verdict.word} ({missed})")
    return verdict.with_caveat() if missed or deployment.problems else verdict


def node_verdicts(node: NodeStatus) -> list[Verdict]:
    """Its status, and then all else that is known of it."""
    verdicts = [state(node.status, node.updated)]
    seen = node.drift.checked if node.drift else node.updated
    if _is_unhealthy(node) or node.failed_checks:
        verdicts.append(state("unhealthy", seen))
    if node.drift and (node.drift.status != "stale" or not node.stale):
        verdicts.append(state(node.drift.status, seen))
    if node.stale:
        verdicts.append(state("stale"))
    if node.partial:
        verdicts.append(state("partial"))
    if node.health and node.health.state == "progressing":
        verdicts.append(state("progressing", seen))
    return _green_only_if_all(verdicts)


def node_state(node: NodeStatus) -> Verdict:
    """The one verdict that stands for a node: the first that is not good, or else the last."""
    verdicts = node_verdicts(node)
    troubles = [each for each in verdicts if each.tone not in ("good", "none")]
    return troubles[0] if troubles else verdicts[-1] if node.drift else verdicts[0].with_caveat()


def planned_state(node: NodePlan) -> Verdict:
    """Return the most destructive action that is planned for it."""
    if node.destroy:
        return state("delete")
    if node.deferred:
        return state("deferred")
    actions = {change.action for change in node.changes}
    otherwise = "move" if node.moved_from else "update" if node.has_changes else "unchanged"
    return state(next((each for each in GRAVEST_FIRST if each in actions), otherwise))


def planned_as(action: str) -> str:
    return "Unknown action" if action == "unknown" else f"To {state(action).word}"


def plan_title(plan: Plan) -> str:
    return "Plan to remove" if plan.destroy else "Plan to fix" if plan.correction else "Plan for"


def _is_unhealthy(node: NodeStatus) -> bool:
    return bool(node.health and node.health.state == "failed")


def _green_only_if_all(verdicts: list[Verdict]) -> list[Verdict]:
    all_good = all(each.tone == "good" for each in verdicts)
    return verdicts if all_good else [each.with_caveat() for each in verdicts]
