"""The plan as lines for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from dunnage.cli.views.notices import notice_lines
from dunnage.cli.views.text import count, line, listed, tally
from dunnage.deployment.suggested_commands import Access
from dunnage.display import UNKNOWN, line_difference, literal
from dunnage.protocol.capabilities import RunsActions
from dunnage.protocol.registry import built_in_has
from dunnage.verbs.report.notices import destroyed_in, plan_notices, planned_notices
from dunnage.verbs.report.verdicts import plan_title

if TYPE_CHECKING:
    from dunnage.deployment.results import Plan
    from dunnage.protocol.changes import AttributeChange, Change, NodePlan

_MARKS = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "replace": ("±", "red"),
    "delete": ("-", "red"),
    "import": ("←", "cyan"),
    "move": ("→", "cyan"),
    "forget": (".", "cyan"),
    "refresh": ("≈", "cyan"),
    "push": ("↑", "green"),
    "run": ("$", "cyan"),
    "read": ("?", "dim"),
    "unknown": ("!", "red"),
}
_WORDS = {"delete": "destroy", "read": "read during apply", "unknown": "unknown action"}
_NEW = ("create", "push", "run")
_LONGEST_VALUE = 400
_MOST_NEW_LINES = 30
_LONG_PLAN = 10
_INDENT = " " * 6


def plan_lines(plan: Plan, access: Access | None = None) -> Iterator[Text]:
    title = plan_title(plan)
    if plan.late:
        yield line((f"Plan for {plan.nodes[0].node}, whose turn has come", "bold"))
    else:
        yield line((f"{title} {plan.deployment}", "bold"), (f"  package {plan.package}", "dim"))
    if plan.cluster:
        yield line(("Cluster: ", "dim"), plan.cluster)
    if plan.inputs:
        yield line()
        yield line(("Inputs that change", "bold"))
        yield from _attribute_lines(plan.inputs, new=False)
    if plan.programs:
        yield line()
        yield line(("Versions that change", "bold"))
    for each in plan.programs:
        users = (f"  in {listed(each.nodes, most=5)}", "dim")
        yield line(f"{_INDENT}{each.name}: {each.before}", (" → ", "yellow"), each.after, users)
    forgotten = [
        n.node for n in plan.nodes if n.destroy and not (n.changes or n.notes or n.untracked)
    ]
    for node in plan.nodes:
        if (node.has_changes or node.failed_checks) and node.node not in forgotten:
            yield line()
            yield from _node_lines(node, access or {})
    yield line()
    if unchanged := unchanged_parts(plan):
        yield line(("Unchanged: ", "dim"), ", ".join(unchanged))
    if forgotten:
        yield line(("Only the record goes: ", "dim"), ", ".join(forgotten))
    if plan.left_out:
        left_out = ", ".join(f"{name} ({reason})" for name, reason in plan.left_out.items())
        yield line(("Left out: ", "dim"), left_out)
    if plan.policies:
        yield line(("Checked against: ", "dim"), ", ".join(plan.policies))
    yield from _target_lines(plan)
    yield from _destroyed_lines(plan)
    yield from notice_lines(plan_notices(plan), "")
    yield _total_line(plan)


def change_line(change: Change, indent: str = "  ") -> Text:
    mark, style = _MARKS[change.action]
    action = _WORDS.get(change.action, change.action)
    reason = f": {change.reason}" if change.reason else ""
    return line(indent, (f"{mark} {change.address}", style), (f"  {action}{reason}", "dim"))


def _node_lines(node: NodePlan, access: Access) -> Iterator[Text]:
    removed = "  will be removed" if node.destroy else ""
    yield line((node.node, "bold"), (f"  {node.layer} · {node.kind}", "dim"), (removed, "red"))
    if node.moved_from:
        yield line(("  renamed", "cyan"), f" from {node.moved_from}, whose state it keeps")
    if node.deferred:
        yield line(("  deferred: ", "magenta"), node.deferred)
    yield from (line(f"  {note}") for note in node.notes)
    yield from notice_lines(planned_notices(node, access), "  ")
    for change in node.changes:
        yield change_line(change)
        yield from _attribute_lines(change.attributes, new=change.action in _NEW)
    if node.outputs:
        yield line(("  outputs", "dim"))
        yield from _attribute_lines(node.outputs, new=all(o.before is None for o in node.outputs))


def _attribute_lines(attributes: Sequence[AttributeChange], *, new: bool) -> Iterator[Text]:
    # What a provider fills in by itself says little, so its names share one line.
    later = [a for a in attributes if a.unknown and not a.forces_replacement]
    later = [each for each in later if new or len(later) > 3]
    shown = [each for each in attributes if each not in later]
    width = min(max((len(each.path) for each in shown), default=0), 40)
    for each in shown:
        forces = ("  forces replacement" if each.forces_replacement else "", "red")
        name = f"{_INDENT}{each.path:{width}} = "
        if not each.unknown and (lines := line_difference(each.before, each.after)):
            yield line(name.rstrip(), forces)
            yield from _text_difference(lines, new=each.before is None)
            continue
        now = (UNKNOWN, "dim") if each.unknown else _brief(each.after, whole=not new)
        was = () if new else (_brief(each.before, whole=not each.unknown), (" → ", "yellow"))
        yield line(name, *was, now, forces)
    if later:
        names = listed([each.path for each in later], most=4 if new else 12)
        yield line((f"{_INDENT}known after apply: {names}", "dim"))


def _brief(data: Any, *, whole: bool) -> str:
    text = literal(data)
    if whole or len(text) <= _LONGEST_VALUE:
        return text
    return f"{text[:_LONGEST_VALUE]}… ({len(text):,} characters; --json has all)"


def _text_difference(lines: list[str], *, new: bool) -> Iterator[Text]:
    if new and len(lines) > _MOST_NEW_LINES:
        lines[_MOST_NEW_LINES:] = [f"  … {len(lines) - _MOST_NEW_LINES} more lines; --json has all"]
    for each in lines:
        yield line(f"{_INDENT}  ", (each, {"+": "green", "-": "red"}.get(each[0], "dim")))


def _target_lines(plan: Plan) -> Iterator[Text]:
    """List the cloud targets. They stand beside the total, where an approver looks."""
    by_target: dict[tuple[str, str], list[str]] = {}
    for node in plan.nodes:
        for target in node.targets:
            by_target.setdefault((target.provider, target.describe()), []).append(node.node)
    for (provider, place), nodes in by_target.items():
        yield line((f"Target of {', '.join(nodes)}: ", "dim"), (provider, "bold"), f" {place}")


def _destroyed_lines(plan: Plan) -> Iterator[Text]:
    """Repeat beside the total what a long plan destroys, since it has scrolled out of sight."""
    destroyed = [change.address for _, change in destroyed_in(plan)]
    is_long = sum(len(node.changes) for node in plan.nodes) > _LONG_PLAN
    if destroyed and is_long and not plan.destroy:
        yield line(("Destroyed or replaced: ", "bold red"), listed(destroyed, most=12))


def _total_line(plan: Plan) -> Text:
    if not plan.has_changes:
        return line(("No changes.", "bold green"))
    total = plan.total
    parts = [tally(total) or ("" if "deferred" in total else "no resource changes")]
    if deferred := {node.node.partition("/")[0] for node in plan.nodes if node.deferred}:
        parts.append(f"{count(len(deferred), 'component')} deferred")
    return line((f"Total: {'; '.join(filter(None, parts))}.", "bold"))


def unchanged_parts(plan: Plan) -> list[str]:
    """Actions always run, so a part of them with no changes only holds onFailure or onRemove."""
    upgraded = {name for each in plan.programs for name in each.nodes}
    quiet = (each for each in plan.nodes if not (each.has_changes or each.node in upgraded))
    return [each.node for each in quiet if not built_in_has(each.kind, RunsActions)]
