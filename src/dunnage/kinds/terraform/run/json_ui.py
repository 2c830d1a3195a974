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
        if kind in _STAGES and hook.get("action") != "read":
            return ResourceProgress(
                node=node,
                address=hook["resource"]["addr"],
                action=hook["action"],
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
        hooks = (event["hook"] for event in self.events if event.get("type") == "apply_complete")
        return {(hook["resource"]["addr"], hook["action"]) for hook in hooks}

    def read_data(self) -> bool:
        return any((event.get("hook") or {}).get("action") == "read" for event in self.events)


def parse_event(line: str) -> dict[str, Any]:
    try:
        event = json.loads(line)
    except ValueError:
        event = None
    if isinstance(event, dict) and "@message" in event:
        return event
    return {"type": "text", "@message": line}
