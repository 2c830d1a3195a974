"""The plan as a comment on a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from dunnage import display
from dunnage.cli.views.plan import unchanged_parts
from dunnage.cli.views.text import count, listed, tally
from dunnage.deployment.results import Plan
from dunnage.deployment.suggested_commands import Access, completed
from dunnage.errors import Problem
from dunnage.protocol.changes import AttributeChange, NodePlan, count_actions
from dunnage.verbs.report import verdicts

_MOST_BYTES = 60_000  # GitHub takes 65,536 characters, and a pipeline may add some of its own
_LONGEST_LINE, _LONGEST_NAME, _LONGEST_COMMAND = 400, 200, 4000
_MARKS = {"create": "+", "push": "+", "delete": "-", "replace": "-", "update": "!", "unknown": "-"}
_MEANINGFUL = re.compile(r"[\\`*_~\[\]<>&|$@#!]|:(?=//)|(?<=www)\.")  # a bare address is a link
_CUT = "*Some of the plan is left out, to fit in a comment. `plan --html FILE` has all of it.*"


class _Comment:
    """A comment of limited size, in which no long section crowds out the others."""

    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.room = _MOST_BYTES - _size(_CUT) - 1
        self.cut = False

    def add(self, block: str) -> None:
        if _size(block) + 1 > self.room:
            self.cut = True
        else:
            self.blocks.append(block)
            self.room -= _size(block) + 1

    def fitting(self, lines: Sequence[str], room: int, rest: str) -> list[str]:
        for index, each in enumerate(lines):
            room -= _size(each)
            if room < 0:
                self.cut = True
                return [*lines[:index], rest.format(len(lines) - index)]
        return list(lines)

    def add_table(self, columns: Sequence[str], rows: Sequence[str], room: int) -> None:
        rows = self.fitting(rows, room, "| and {} more" + " |" * len(columns))
        self.add("\n".join([f"| {' | '.join(columns)} |", "|" + "---|" * len(columns), *rows]))


def plan_markdown(
    plan: Plan, warnings: Sequence[Problem] = (), access: Access | None = None
) -> str:
    comment, changing = _Comment(), [node for node in plan.nodes if node.has_changes]
    comment.add(f"### {verdicts.plan_title(plan)} {_code(plan.deployment)}")
    comment.add(f"**{_total(plan)}**")
    cluster = f", on {_code(plan.cluster)}" if plan.cluster else ""
    package = f"{_code(str(plan.package))} ({_code(plan.package.digest[:19])})"
    comment.add(f"Package {package}{cluster}.")
    if plan.policies:
        comment.add(f"Checked against {', '.join(map(_code, plan.policies))}.")
    if denials := [f"> - {_problem(each)}" for each in warnings if each.severity == "error"]:
        lines = comment.fitting(denials, _MOST_BYTES // 4, "> - and {} more")
        comment.add("\n".join(["> [!CAUTION]", "> **A policy refuses this plan:**", *lines]))
    if untracked := [
        f"> - {_code(each.address)} in {_code(node.node)} {_text(each.describe())}"
        + (f": {_command(each.import_command, access)}" if each.import_command else "")
        for node in changing
        for each in node.untracked
    ]:
        lines = comment.fitting(untracked, _MOST_BYTES // 6, "> - and {} more")
        title = "> An engine was killed. These are not in the state:"
        comment.add("\n".join(["> [!CAUTION]", title, *lines]))
    if destroyed := [
        f"> - {verdicts.state(change.action).word} {_code(change.address)} in {_code(node.node)}"
        + (", which **holds data**" if change.holds_data else "")
        for node in changing
        for change in node.changes
        if change.destroys
    ]:
        lines = comment.fitting(destroyed, _MOST_BYTES // 6, "> - and {} more")
        title = f"> This destroys or replaces {count(len(destroyed), 'resource')}:"
        comment.add("\n".join(["> [!WARNING]", title, *lines]))
    if failed := [
        f"> - {_code(each.address)} in {_code(node.node)}: {_text(each.message)}"
        for node in plan.nodes
        for each in node.failed_checks
    ]:
        lines = comment.fitting(failed, _MOST_BYTES // 8, "> - and {} more")
        comment.add("\n".join(["> [!WARNING]", "> These checks fail:", *lines]))
    if warned := [f"> - {_problem(each)}" for each in warnings if each.severity != "error"]:
        lines = comment.fitting(warned, _MOST_BYTES // 8, "> - and {} more")
        comment.add("\n".join(["> [!WARNING]", *lines]))
    if plan.programs:
        rows = [
            f"| {_text(each.name)} | {_code(each.before)} | {_code(each.after)} "
            f"| {listed([_code(name) for name in each.nodes], most=5)} |"
            for each in plan.programs
        ]
        comment.add_table(("Version of", "Before", "After", "In"), rows, _MOST_BYTES // 8)
    if plan.inputs:
        rows = [
            f"| {_code(each.path)} | {_code(display.literal(each.before))} "
            f"| {_code(display.literal(each.after))} |"
            for each in plan.inputs
        ]
        comment.add_table(("Input", "Before", "After"), rows, _MOST_BYTES // 8)
    if changing:
        rows = [f"| {_code(n.node)} | {_code(n.layer)} | {_summary(n)} |" for n in changing]
        comment.add_table(("Component", "Layer", "Changes"), rows, _MOST_BYTES // 4)
    for label, names in {
        "Unchanged": unchanged_parts(plan),
        "Left out": list(plan.left_out),
        "No longer in the package, and left as deployed": list(plan.dropped),
        "Set in the shell but withheld": sorted({w for n in plan.nodes for w in n.withheld}),
    }.items():
        if names:
            comment.add(f"{label}: {listed([_code(each) for each in names], most=12)}.")
    _add_details(comment, changing)
    return "\n\n".join([*comment.blocks, *[_CUT] * comment.cut]) + "\n"


def _add_details(comment: _Comment, nodes: Sequence[NodePlan]) -> None:
    diffs = [[_one_line(each, _LONGEST_LINE) for each in _diff(node)] for node in nodes]
    sizes = [sum(map(_size, lines)) + 300 for lines in diffs]
    for index, (node, lines) in enumerate(zip(nodes, diffs, strict=True)):
        share = max(comment.room // (len(nodes) - index), 1000)
        room = max(share, comment.room - sum(min(size, share) for size in sizes[index + 1 :]))
        # Only a longer run of backticks could close the fence.
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(lines)))])
        head = f"<details><summary>{_code(node.node)}: {_summary(node)}</summary>\n\n{fence}diff"
        foot = f"{fence}\n\n</details>"
        shown = comment.fitting(lines, room - _size(head + foot) - 40, "# … {} more lines")
        comment.add("\n".join([head, *shown, foot]))


def _total(plan: Plan) -> str:
    if not plan.has_changes:
        return "No changes."
    deferred = len({node.node.partition("/")[0] for node in plan.nodes if node.deferred})
    parts = (tally(plan.total), deferred and f"{count(deferred, 'component')} deferred")
    return f"{'; '.join(each for each in parts if each) or 'No resource changes'}."


def _summary(node: NodePlan) -> str:
    parts = (
        "will be removed" * node.destroy,
        "renamed" * bool(node.moved_from),
        "deferred" * bool(node.deferred),
        tally(count_actions(node.changes)),
    )
    return ", ".join(filter(None, parts)) or "no resource changes"


def _diff(node: NodePlan) -> Iterator[str]:
    if node.moved_from:
        yield f"# renamed from {node.moved_from}, whose state it keeps"
    if node.deferred:
        yield f"# deferred: {node.deferred}"
    yield from (f"# target of {each.provider}: {each.describe()}" for each in node.targets)
    yield from (f"# {note}" for note in node.notes)
    for change in node.changes:
        action = ": ".join(filter(None, (verdicts.state(change.action).word, change.reason)))
        yield f"{_MARKS.get(change.action, '#')} {change.address}  ({action})"
        yield from _attributes(change.attributes)
    if node.outputs:
        yield "# outputs"
        yield from _attributes(node.outputs)


def _attributes(attributes: Sequence[AttributeChange]) -> Iterator[str]:
    later = []
    for each in attributes:
        before, after = each.before, each.after
        forces = "  # forces replacement" * each.forces_replacement
        if each.unknown and before is None and not forces:
            later.append(each.path)
        elif not each.unknown and (lines := display.line_difference(before, after)):
            yield f"      {each.path} ={forces}"
            yield from (f"{line[0]}      {line[1:]}" for line in lines)
        else:
            if before is not None:
                yield f"-     {each.path} = {display.literal(before)}{forces * (after is None)}"
            if each.unknown or after is not None or before is None:
                now = display.UNKNOWN if each.unknown else display.literal(after)
                yield f"+     {each.path} = {now}{forces}"
    if later:
        yield f"      known after apply: {listed(later, most=12)}"


def _one_line(text: str, most: int) -> str:
    text = display.one_line(text)
    return text if len(text) <= most else f"{text[:most]}… ({len(text):,} characters)"


def _code(text: str, most: int = _LONGEST_NAME) -> str:
    return f"<code>{_text(text, most)}</code>"


def _command(command: str, access: Access | None) -> str:
    return _code(completed(command, access or {}), _LONGEST_COMMAND)


def _text(text: str, most: int = _LONGEST_LINE) -> str:
    """Escape text as HTML entities. Markdown is read even between tags, and `|` ends a cell."""
    return _MEANINGFUL.sub(lambda found: f"&#{ord(found[0])};", _one_line(text, most))


def _size(line: str) -> int:
    return len(line.encode()) + 1


def _problem(problem: Problem) -> str:
    return _text(" ".join(str(problem).split()))
