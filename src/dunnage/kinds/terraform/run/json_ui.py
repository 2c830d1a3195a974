"""The engine's stream of events, read as it comes."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from dunnage.events import ChildOutput, Event, ResourceProgress

STATE_DUMP = "Emergency state dump"
_STAGES: dict[str, Any] = {
    "apply_start": "started",
    "apply_complete": "finished",
    "apply_errored": "failed",
    "action_start": "started",
    "action_complete": "finished",
    "action_errored": "failed",
}


@dataclass
class EngineReport:
    """The output and exit code of one engine command."""

    command: str
    code: int = 0
    cut_short: bool = False
    """The engine ended with no chance to save its state."""
    events: list[dict[str, Any]] = field(default_factory=list)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))

    def read(self, line: str, node: str) -> Event | None:
        event = parse_event(line)
        self.events.append(event)
        kind, hook = event.get("type"), event.get("hook") or {}
        if kind == "provision_progress":
            return ChildOutput(node=node, text=hook.get("output", ""))
        if kind == "action_progress":
            return ChildOutput(node=node, text=hook.get("message", "").strip())
        if kind in _STAGES and hook.get("action") != "read":
            address, action = _subject(hook)
            return ResourceProgress(
                node=node,
                address=address,
                action=action,
                stage=_STAGES[kind],
                seconds=hook.get("elapsed_seconds", 0),
            )
        return None

    def diagnostics(self, severity: str) -> list[dict[str, Any]]:
        found = (event["diagnostic"] for event in self.events if "diagnostic" in event)
        return [each for each in found if each.get("severity") == severity]

    def plain_text(self) -> str:
        """The output that is not JSON events: a crash, or a command that has no JSON form."""
        lines = (event["@message"] for event in self.events if event.get("type") == "text")
        return "\n".join(lines).strip()

    def finished(self) -> set[tuple[str, str]]:
        """Each address and action that the engine completed."""
        ended = (each for each in self.events if _STAGES.get(each.get("type", "")) == "finished")
        return {_subject(each["hook"]) for each in ended}

    def warns_of_a_check(self) -> bool:
        """Whether a `check` block may have failed. An error in its data source is a warning too."""
        return any(
            each["summary"].startswith("Check block")
            or ((each.get("snippet") or {}).get("context") or "").startswith("check")
            for each in self.diagnostics("warning")
        )

    def read_data(self) -> bool:
        return any((event.get("hook") or {}).get("action") == "read" for event in self.events)


def _subject(hook: dict[str, Any]) -> tuple[str, str]:
    """An event's address and action. For an `action` block, the key `action` holds the address."""
    if "resource" in hook:
        return hook["resource"]["addr"], hook["action"]
    return hook["action"]["addr"], "run"


def parse_event(line: str) -> dict[str, Any]:
    try:
        event = json.loads(line)
    except ValueError:
        event = None
    if isinstance(event, dict) and "@message" in event:
        return event
    return {"type": "text", "@message": line}
