"""What a drift check found."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from dunnage.cli.views.problems import failed_check_lines, problem_lines
from dunnage.cli.views.text import count, line, tally
from dunnage.display import literal
from dunnage.state.drift import DriftCheck, Finding, StaleInput

if TYPE_CHECKING:
    from dunnage.verbs.drift_fix import Fix

DRIFT_STYLES = {"in-sync": "green", "stale": "yellow", "drifted": "yellow", "unknown": "red"}
_MARKS = {"changed": "~", "missing": "-", "extra": "+"}
_LONGEST_VALUE = 200


def drift_lines(checks: Sequence[DriftCheck]) -> Iterator[Text]:
    if not checks:
        yield line("Nothing is deployed.")
    for index, check in enumerate(checks):
        if index:
            yield line()
        yield from _check_lines(check)
        if any(node.findings for node in check.nodes):
            yield line((f"Correct it with `dunnage drift {check.deployment} --fix`.", "dim"))


def fix_lines(fix: Fix) -> Iterator[Text]:
    if fix.result is None:
        yield from _check_lines(fix.found)
        return
    yield line()
    made = tally(fix.result.total, done=True) or "no resource changes"
    if fix.remaining.status == "in-sync":
        yield line((f"Corrected {fix.found.deployment}", "bold green"), f": {made}.")
        for node in fix.remaining.nodes:
            yield from failed_check_lines(node.failed_checks, "  ")
        return
    yield line((f"Corrected part of {fix.found.deployment}", "bold yellow"), f": {made}.")
    yield line("This remains:")
    yield from _check_lines(fix.remaining)


def finding_lines(finding: Finding, indent: str) -> Iterator[Text]:
    reason = f": {finding.reason}" if finding.reason else ""
    name = f"{_MARKS[finding.state]} {finding.address}"
    yield line(indent, (name, "yellow"), (f"  {finding.state}{reason}", "dim"))
    for each in finding.differences:
        by = f"  (changed by {each.manager})" if each.manager else ""
        wanted, found = (("wanted ", "dim"), _cut(each.wanted)), (", found ", "dim")
        yield line(f"{indent}    {each.path}: ", *wanted, found, _cut(each.found), (by, "dim"))


def stale_lines(inputs: Iterable[StaleInput], indent: str) -> Iterator[Text]:
    for each in inputs:
        yield line(indent, (f"! {each.input}", "yellow"), f"  {each.describe()}")


def _check_lines(check: DriftCheck) -> Iterator[Text]:
    from dunnage.cli.views.plan import untracked_lines  # which `status` can do without

    state = (check.status.replace("-", " "), DRIFT_STYLES[check.status])
    failed = sum(len(node.failed_checks) for node in check.nodes)
    failing = f", with {count(failed, 'failed check')}" if failed else ""
    yield line((check.deployment, "bold"), "  ", state, (failing, "red"))
    yield from (Text("  ") + each for each in problem_lines(check.problems))
    for node in (each for each in check.nodes if each.status != "in-sync" or each.failed_checks):
        state = (node.status.replace("-", " "), DRIFT_STYLES[node.status])
        yield line()
        yield line("  ", (node.node, "bold"), "  ", state)
        yield from failed_check_lines(node.failed_checks, "    ")
        yield from (each for finding in node.findings for each in finding_lines(finding, "    "))
        yield from stale_lines(node.stale, "    ")
        yield from untracked_lines(node.untracked, "    ")
        yield from (Text("    ") + each for each in problem_lines(node.problems))
    for note in dict.fromkeys(note for node in check.nodes for note in node.notes):
        yield line("  ", (note, "dim"))
    if check.nodes:
        states = [node.status for node in check.nodes]
        findings = count(sum(len(node.findings) for node in check.nodes), "finding")
        rest = "".join(f", {states.count(s)} {s}" for s in ("stale", "unknown") if s in states)
        yield line()
        yield line(f"{findings}. {states.count('in-sync')} of {len(states)} in sync{rest}.")


def _cut(data: object) -> str:
    text = "nothing" if data is None else literal(data)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}… (--json has all)"
