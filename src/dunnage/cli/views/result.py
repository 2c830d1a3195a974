"""How a deploy or a removal ended."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.text import Text

from dunnage.cli.views.status import output_lines
from dunnage.cli.views.text import columns, line, listed, tally
from dunnage.deployment.results import Result
from dunnage.protocol.changes import Change

_STYLES = {"failed": "red", "interrupted": "yellow", "not-run": "dim"}


def result_lines(result: Result) -> Iterator[Text]:
    plan = result.plan
    made = tally(result.total, done=True) or f"no {'resource ' * plan.has_changes}changes"
    if plan.has_changes:
        yield line()
    if plan.destroy:
        names = ", ".join(dict.fromkeys(node.node.partition("/")[0] for node in result.nodes))
        what = f"{names} from {plan.deployment}" if plan.left_out else plan.deployment
        what = what if names else f"nothing from {plan.deployment}"
        yield line((f"Removed {what}", "bold green"), f": {made}.")
        return
    yield line((f"Deployed {plan.deployment}", "bold green"), f": {made}.")
    outputs = {
        f"{node.node}.{name}": value
        for node in result.nodes
        if node.status == "applied"
        for name, value in node.outputs.items()
    }
    yield from output_lines(outputs, indent="  ", brief=True)


def shortfall_lines(result: Result) -> Iterator[Text]:
    """What was and was not done."""
    verb = "removal" if result.plan.destroy else "fix" if result.plan.correction else "deploy"
    yield line((f"The {verb} of {result.plan.deployment} did not finish.", "bold"))
    rows = [
        (
            node.node,
            (node.status.replace("-", " "), _STYLES.get(node.status, "green")),
            tally(node.total, done=True),
        )
        for node in result.nodes
    ]
    for row, node in zip(columns(rows, indent="  "), result.nodes, strict=True):
        yield row
        if node.status in ("failed", "interrupted"):
            yield from _named("applied:    ", node.done)
            yield from _named("not applied:", node.not_done)


def _named(label: str, changes: Sequence[Change]) -> Iterator[Text]:
    names = [change.address for change in changes if change.action != "read"]
    if names:
        yield line((f"      {label} ", "dim"), listed(names, most=12))
