"""Deployments and their outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from dunnage.cli.views.text import Part, columns, headed, line, moment, tally, value
from dunnage.errors import DunnageError, suggest
from dunnage.process.redaction import MASK

if TYPE_CHECKING:
    from dunnage.lifecycle.status import DeploymentStatus

_LONGEST_OUTPUT = 100


def overview_lines(deployments: Sequence[DeploymentStatus]) -> list[Text]:
    if not deployments:
        return [line("Nothing is deployed. Start with `dunnage deploy PKG`.")]
    rows: list[Sequence[Part]] = [
        headed("NAME", "PACKAGE", "STATUS", "COMPONENTS", "RESOURCES", "LAST RUN")
    ]
    rows += (
        (
            (each.name, "bold"),
            str(each.package),
            _styled(each.status),
            str(len({node.component for node in each.nodes})),
            str(sum(len(node.resources) for node in each.nodes)),
            moment(each.last.started) if each.last else "",
        )
        for each in deployments
    )
    return columns(rows)


def deployment_lines(deployment: DeploymentStatus) -> Iterator[Text]:
    package = f"  package {deployment.package} ({deployment.package.digest[:19]})"
    yield line((deployment.name, "bold"), "  ", _styled(deployment.status), (package, "dim"))
    if last := deployment.last:
        made = tally(last.changes, done=True)
        text = f"Last {last.verb}: {moment(last.started)}, by {last.who}"
        yield line((f"{text}; {made}" if made else text, "dim"))
    if deployment.locked_by:
        yield line(("Locked by ", "yellow"), deployment.locked_by)
    for node in deployment.nodes:
        yield line()
        about = f"  {node.layer} · {node.kind} · {moment(node.updated)}"
        older = f"  from {node.package}" if node.package != deployment.package else ""
        remark = older + (", no longer in the package" if node.dropped else "")
        yield line(
            (node.node, "bold"), "  ", _styled(node.status), (about, "dim"), (remark, "yellow")
        )
        rows = [(each.address, (_cut(each.id or ""), "dim")) for each in node.resources]
        yield from columns(rows, indent="  ")
        if node.outputs:
            yield line(("  outputs", "dim"))
            yield from output_lines(node.outputs, indent="    ", brief=True)
    if deployment.not_deployed:
        yield line()
        yield line(("Not deployed: ", "dim"), ", ".join(deployment.not_deployed))


def output_lines(
    outputs: Mapping[str, Any], *, indent: str = "", brief: bool = False
) -> list[Text]:
    width = max(map(len, outputs), default=0)
    return [
        line(f"{indent}{name:{width}} = ", _cut(value(data)) if brief else value(data))
        for name, data in outputs.items()
    ]


def one_output(outputs: Mapping[str, Any], name: str, *, shown: bool) -> Any:
    if name not in outputs:
        raise DunnageError(
            f"there is no output '{name}'", remedy=suggest(name, outputs, noun="outputs")
        )
    if outputs[name] == MASK and not shown:
        # A script must not take the mask for the value.
        raise DunnageError(f"{name} is sensitive", remedy="Add --show-sensitive to print it.")
    return outputs[name]


def _styled(status: str) -> Part:
    return status, {"deployed": "green", "failed": "red"}.get(status, "yellow")


def _cut(text: str) -> str:
    first = text.partition("\n")[0][:_LONGEST_OUTPUT]
    return text if first == text else f"{first}…"
