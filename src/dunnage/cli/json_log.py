"""`--log-format json`: each message as one line of JSON, with the keys of Zarf's log."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Literal

from rich.text import Text

from dunnage.errors import Problem


def log_line(level: Literal["INFO", "WARN", "ERROR"], message: str, **more: str | None) -> Text:
    entry = {"time": datetime.now().astimezone().isoformat(), "level": level, "msg": message}
    return Text(json.dumps(entry | {key: text for key, text in more.items() if text}))


def problem_line(problem: Problem) -> Text:
    return log_line(
        "ERROR" if problem.severity == "error" else "WARN",
        problem.summary,
        node=problem.node,
        location=str(problem.location or ""),
        detail=problem.detail,
        remedy=problem.remedy,
    )
