"""Deployments, their outputs, and the Packages that the controller manages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from dunnage.cli.views.drift import finding_lines, stale_lines
from dunnage.cli.views.problems import failed_check_lines
from dunnage.cli.views.text import Part, columns, count, headed, line, moment, tally
from dunnage.display import literal
from dunnage.errors import DunnageError, suggest
from dunnage.process.redaction import MASK

if TYPE_CHECKING:
    from dunnage.crd.summary import Managed
    from dunnage.verbs.status import DeploymentStatus, DriftSummary, HistoryEntry, NodeStatus

_LONGEST_OUTPUT = 100
_BAD = ("failed", "unknown", "unreadable")
_OUTCOMES = {
    "ready": ("is Ready.", "bold green"),
    "awaiting-approval": ("waits for approval.", "bold yellow"),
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
            _overall(each),
            _drift(each.drift) if each.drift else ("unchecked", "dim"),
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
    yield line((deployment.name, "bold"), "  ", _overall(deployment), (package, "dim"))
    yield from columns([((label, "dim"), text) for label, text in _facts(deployment)])
    layers: dict[str, dict[str, list[NodeStatus]]] = {}
    for node in deployment.nodes:
        layers.setdefault(node.layer, {}).setdefault(node.component, []).append(node)
    for layer, components in layers.items():
        yield line()
        yield line((layer, "bold cyan"))
        yield from _branches([_component(*each, deployment) for each in components.items()])
    if deployment.not_deployed:
        yield line()
        yield line(("Not deployed: ", "dim"), ", ".join(deployment.not_deployed))


def history_lines(revisions: Sequence[HistoryEntry]) -> list[Text]:
    rows = [
        (
            (f"{each.number}{'*' * each.restorable}", "bold"),
            moment(each.started),
            each.who,
            each.verb,
            str(each.package),
            each.package.digest[:19],
            _styled(each.result),
            tally(each.changes, done=True),
        )
        for each in revisions
    ]
    head = headed("REVISION", "WHEN", "WHO", "WHAT", "PACKAGE", "DIGEST", "RESULT", "CHANGES")
    return [*columns([head, *rows]), line(("* `dunnage rollback` can go back to it.", "dim"))]


def _facts(deployment: DeploymentStatus) -> Iterator[tuple[str, Part]]:
    if deployment.managed:
        yield from managed_facts(deployment.managed)
    elif deployment.deployed_by != "dunnage":
        yield "deployed by", deployment.deployed_by
    if deployment.cluster:
        yield "cluster", deployment.cluster
    if deployment.layer_stores or deployment.outside_copy:
        yield "store", deployment.store or ""
        yield from ((f"store of {layer}", each) for layer, each in deployment.layer_stores.items())
    if deployment.outside_copy:
        yield "outside copy", deployment.outside_copy
    if last := deployment.last:
        outcome = ": ".join(filter(None, (last.result, tally(last.changes, done=True))))
        yield f"last {last.verb}", f"{moment(last.started)}, by {last.who}; {outcome}"
    if drift := deployment.drift:
        found = f": {count(drift.findings, 'finding')}" if drift.findings else ""
        yield "last drift check", f"{moment(drift.checked)}; {_drift(drift)[0]}{found}"
    if deployment.locked_by:
        yield "locked by", (deployment.locked_by, "yellow")


def _component(name: str, nodes: Sequence[NodeStatus], deployment: DeploymentStatus) -> list[Text]:
    if [node.node for node in nodes] == [name]:
        return _node(name, nodes[0], deployment)
    parts = [_node(n.node.removeprefix(name)[1:] or n.kind, n, deployment) for n in nodes]
    return [line((name, "bold")), *_branches(parts)]


def _node(title: str, node: NodeStatus, deployment: DeploymentStatus) -> list[Text]:
    about = " · ".join(filter(None, (node.kind, node.release and f"release {node.release}")))
    remarks: list[Part] = ["  ", _styled(node.drift.status)] if node.drift else []
    if node.stale and not (node.drift and node.drift.status == "stale"):
        remarks.append(("  stale", "yellow"))
    if node.package != deployment.package:
        remarks.append((f"  from {node.package}", "yellow"))
    if node.dropped:
        remarks.append(("  no longer in the package", "yellow"))
    findings = node.drift.findings if node.drift else ()
    rows = [
        (
            each.address,
            _styled(each.health.state) if each.health else (_cut(each.id or ""), "dim"),
            (_cut(each.health.reason) if each.health else "", "dim"),
        )
        for each in node.resources
    ]
    return [
        line((title, "bold"), "  ", _styled(node.status), *remarks, (f"  {about}", "dim")),
        *stale_lines(node.stale, "  "),
        *failed_check_lines(node.failed_checks, "  "),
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


def _overall(deployment: DeploymentStatus) -> tuple[str, str]:
    text, style = _styled(deployment.status)
    if managed := deployment.managed:
        state, tone = _styled(managed.state)
        text = f"{text}, managed in {managed.namespace}: {state}"
        style = tone if style == "green" or tone == "red" else style
    troubles = {
        "stale inputs": any(node.stale for node in deployment.nodes),
        "failed checks": any(node.failed_checks for node in deployment.nodes),
    }
    if found := " and ".join(name for name, present in troubles.items() if present):
        return f"{text}, with {found}", "red" if style == "red" else "yellow"
    return text, style


def _drift(drift: DriftSummary) -> tuple[str, str]:
    text, style = _styled(drift.status)
    return (f"{text} ({drift.unchecked} not checked)" if drift.unchecked else text), style


def _styled(status: str) -> tuple[str, str]:
    good = status in ("deployed", "succeeded", "in-sync", "ready")
    style = "green" if good else "red" if status in _BAD else "yellow"
    return status.replace("-", " "), style


def _cut(text: str) -> str:
    first = text.partition("\n")[0][:_LONGEST_OUTPUT]
    return text if first == text else f"{first}…"


def outcome_lines(package: Managed) -> Iterator[Text]:
    words, style = _OUTCOMES.get(package.state, ("is with the controller.", "bold"))
    yield line((f"The Package {package.namespace}/{package.name} {words}", style))
    if plan := package.pending_plan:
        yield line(f"Its plan: {plan.summary}. See it with `{package.approve_command}`.")


def managed_facts(package: Managed) -> Iterator[tuple[str, Part]]:
    yield "managed as", f"{package.namespace}/{package.name}; {package.policy}"
    yield "source", package.source
    for each in package.conditions:
        if each.status == "True" or each.type == "Ready":
            first, *rest = f"{each.status}, {each.reason}: {each.message}".strip(": ").splitlines()
            yield each.type, first
            yield from (("", text) for text in rest)
    if plan := package.pending_plan:
        yield "waiting plan", (f"{plan.summary}; see `{package.approve_command}`", "yellow")
        yield "its digest", plan.digest
    yield from (("may exist", (each, "yellow")) for each in package.untracked)
    if package.pod:
        yield "running in", package.pod
    elif package.next_attempt:
        yield "next run", moment(package.next_attempt)
