"""Errors and warnings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.text import Text

from dunnage.cli.views.text import count, line
from dunnage.errors import Problem


def problem_lines(problems: Sequence[Problem]) -> list[Text]:
    lines: list[Text] = []
    for problem in problems:
        if lines:
            lines.append(line())
        style = "bold red" if problem.severity == "error" else "bold yellow"
        node = f"{problem.node}: " if problem.node else ""
        lines.append(line((f"{problem.severity}: ", style), (node + problem.summary, "bold")))
        if location := problem.location:
            source = f"  {location.text}" if location.text else ""
            lines.append(line("  at ", (str(location), "cyan"), (source, "dim")))
        lines += (line(f"  {each}".rstrip()) for each in problem.detail.splitlines())
        lines += (line((f"  {each}", "green")) for each in problem.remedy.splitlines())
        if problem.log:
            lines.append(line(("  Full log: ", "dim"), problem.log))
    return lines


def lint_report(problems: Sequence[Problem]) -> list[Text]:
    if not problems:
        return [line(("No problems found.", "green"))]
    errors = sum(problem.severity == "error" for problem in problems)
    total = f"{count(errors, 'error')}, {count(len(problems) - errors, 'warning')}."
    return [*problem_lines(problems), line(), line(total)]


def as_data(problems: Sequence[Problem]) -> list[dict[str, Any]]:
    return [asdict(problem) for problem in problems]
