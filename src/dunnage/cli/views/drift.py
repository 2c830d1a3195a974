"""What a drift check found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from dunnage.cli.views.notices import notice_lines, styled
from dunnage.cli.views.text import line
from dunnage.deployment.suggested_commands import completed
from dunnage.display import count, literal, tally
from dunnage.state.drift import DriftCheck, Finding
from dunnage.verbs.report.notices import drift_notices, problem_notices
from dunnage.verbs.report.verdicts import state

if TYPE_CHECKING:
    from dunnage.verbs.drift_fix import Fix

_MARKS = {"changed": "~", "missing": "-", "extra": "+"}
_LONGEST_VALUE = 200


def drift_lines(checks: Sequence[DriftCheck]) -> Iterator[Text]:
    if not checks:
        yield line("Nothing is deployed.")
    for index, check in enumerate(checks):
        if index:
            yield line()
        yield from _check_lines(check)
        if check.fix_command:
            command = completed(check.fix_command, check.access)
            yield line((f"Correct it with `{command}`.", "dim"))


def fix_lines(fix: Fix) -> Iterator[Text]:
    if fix.result is None:
        yield from _check_lines(fix.found)
        return
    yield line()
    made = tally(fix.result.total, done=True) or "no resource changes"
    if fix.remaining.status == "in-sync":
        yield line((f"Corrected {fix.found.deployment}", "bold green"), f": {made}.")
        for node in fix.remaining.nodes:
            yield from notice_lines(drift_notices(node, fix.remaining), "  ")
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


def _check_lines(check: DriftCheck) -> Iterator[Text]:
    failed = sum(len(node.failed_checks) for node in check.nodes)
    failing = f", with {count(failed, 'failed check')}" if failed else ""
    yield line((check.deployment, "bold"), "  ", styled(state(check.status)), (failing, "red"))
    yield from notice_lines(problem_notices(check.problems, check.access), "  ", named=True)
    for node in (each for each in check.nodes if each.status != "in-sync" or each.failed_checks):
        yield line()
        yield line("  ", (node.node, "bold"), "  ", styled(state(node.status)))
        yield from (each for finding in node.findings for each in finding_lines(finding, "    "))
        yield from notice_lines(drift_notices(node, check), "    ")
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
