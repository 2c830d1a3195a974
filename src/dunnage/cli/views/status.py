"""Deployments, their outputs, and the Packages that the controller manages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from dunnage.cli.views.drift import finding_lines
from dunnage.cli.views.notices import STYLES, notice_lines, styled
from dunnage.cli.views.text import Part, columns, headed, line
from dunnage.deployment.suggested_commands import Access, completed
from dunnage.display import literal, moment
from dunnage.errors import DunnageError, suggest
from dunnage.process.redaction import MASK
from dunnage.verbs.report.facts import deployment_facts
from dunnage.verbs.report.notices import deployment_notices, node_notices
from dunnage.verbs.report.verdicts import deployment_verdicts, drift_verdict, node_verdicts, state

if TYPE_CHECKING:
    from dunnage.crd.summary import Managed
    from dunnage.verbs.status import DeploymentStatus, NodeStatus

_LONGEST_OUTPUT = 100
_OUTCOMES = {
    "ready": ("is Ready.", "bold green"),
    "awaiting-approval": ("waits for approval.", "bold yellow"),
    "awaiting-window": ("waits for its maintenance window.", "bold yellow"),
    "drifted": ("has drifted.", "bold yellow"),
    "suspended": ("is suspended, and takes this up once it is resumed.", "bold yellow"),
}


def overview_lines(deployments: Sequence[DeploymentStatus]) -> list[Text]:
    if not deployments:
        return [line("There are no deployments to show.")]
    rows: list[Sequence[Part]] = [
        headed("NAME", "PACKAGE", "STATUS", "DRIFT", "COMPONENTS", "RESOURCES", "LAST RUN")
    ]
    rows += (
        (
            (each.name, "bold"),
            str(each.package),
            styled(*deployment_verdicts(each)),
            styled(drift_verdict(each)),
            str(len({node.component for node in each.nodes})) if each.is_readable else "?",
            str(sum(len(node.resources) for node in each.nodes)) if each.is_readable else "?",
            moment(each.last.started) if each.last else f"by {each.deployed_by}",
        )
        for each in deployments
    )
    return columns(rows)


def deployment_lines(deployment: DeploymentStatus) -> Iterator[Text]:
    digest = deployment.package.digest[:19]
    package = f"  package {deployment.package}" + f" ({digest})" * bool(digest)
    overall = styled(*deployment_verdicts(deployment))
    yield line((deployment.name, "bold"), "  ", overall, (package, "dim"))
    yield from columns(
        [
            (("" if index else fact.label, "dim"), (text, STYLES[fact.tone]))
            for fact in deployment_facts(deployment)
            for index, text in enumerate(fact.text.splitlines())
        ]
    )
    yield from notice_lines(deployment_notices(deployment), "", named=True)
    layers: dict[str, dict[str, list[NodeStatus]]] = {}
    for node in deployment.nodes:
        layers.setdefault(node.layer, {}).setdefault(node.component, []).append(node)
    for layer, components in layers.items():
        yield line()
        yield line((layer, "bold cyan"))
        yield from _branches([_component(*each, deployment) for each in components.items()])


def _component(name: str, nodes: Sequence[NodeStatus], deployment: DeploymentStatus) -> list[Text]:
    if [node.node for node in nodes] == [name]:
        return _node(name, nodes[0], deployment)
    parts = [_node(n.node.removeprefix(name)[1:] or n.kind, n, deployment) for n in nodes]
    return [line((name, "bold")), *_branches(parts)]


def _node(title: str, node: NodeStatus, deployment: DeploymentStatus) -> list[Text]:
    about = " · ".join(filter(None, (node.kind, node.release and f"release {node.release}")))
    verdicts: list[Part] = []
    for each in node_verdicts(node):
        verdicts += ("  ", styled(each))
    if node.drift and deployment.drift and node.drift.checked != deployment.drift.checked:
        about += f" · checked {moment(node.drift.checked)}" if node.drift.checked else ""
    findings = node.drift.findings if node.drift else ()
    rows = [
        (
            each.address,
            styled(state(each.health.state)) if each.health else (_cut(each.id or ""), "dim"),
            (_cut(each.health.reason) if each.health else "", "dim"),
        )
        for each in node.resources
    ]
    return [
        line((title, "bold"), *verdicts, (f"  {about}", "dim")),
        *notice_lines(node_notices(node, deployment), "  "),
        *columns(rows, indent="  "),
        *(each for finding in findings for each in finding_lines(finding, "  ")),
        *output_lines(node.outputs, indent="  output ", brief=True),
    ]


def _branches(children: Sequence[Sequence[Text]]) -> Iterator[Text]:
    for index, (head, *rest) in enumerate(children, start=1):
        fork, stem = ("└─ ", "   ") if index == len(children) else ("├─ ", "│  ")
        yield line((fork, "dim")) + head
        yield from (line((stem, "dim")) + each for each in rest)


def output_lines(
    outputs: Mapping[str, Any], *, indent: str = "", brief: bool = False
) -> list[Text]:
    width = max(map(len, outputs), default=0)
    return [
        line(f"{indent}{name:{width}} = ", _cut(literal(data)) if brief else literal(data))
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


def _cut(text: str) -> str:
    first = text.partition("\n")[0][:_LONGEST_OUTPUT]
    return text if first == text else f"{first}…"


def outcome_lines(package: Managed, access: Access | None = None) -> Iterator[Text]:
    words, style = _OUTCOMES.get(package.state, ("is with the controller.", "bold"))
    yield line((f"The Package {package.namespace}/{package.name} {words}", style))
    if plan := package.pending_plan:
        command = completed(package.approve_command, access or {})
        yield line(f"Its plan: {plan.summary}. See it with `{command}`.")
