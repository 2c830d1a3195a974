"""What the main store may know of a node that is kept in another."""

from __future__ import annotations

from dunnage.archive.manifest import Packed
from dunnage.errors import Problem
from dunnage.state.findings import NodeDrift
from dunnage.state.records import CLAIM, HOST_KEYS, LEFT_IN, Desired, NodeRecord, Output

_OPEN_FACTS = (CLAIM, HOST_KEYS, LEFT_IN, "installedCharts")
_SET_BY_OTHERS = ("needs", "uses", "fix_owes")
"""Work on another layer changes these, and may only be able to write the summary."""


def summarise(node: NodeRecord, kept_in: str, digest: str) -> NodeRecord:
    """No settings or inputs, and of the sensitive outputs only those that a higher layer uses."""
    if node.kept_in:
        return node.model_copy(update={"kept_in": kept_in})
    full = node.desired
    withheld = [key for key, o in node.outputs.items() if o.sensitive and key not in node.shared]
    desired = Desired(
        settings=None,
        context=full.context,
        cluster=full.cluster,
        taken=full.taken,
        # These keep its programs from being freed by a run that sees only the summary.
        content=full.content,
        entries=full.entries,
        packed=Packed(carried=full.packed.carried),
        tools=full.tools,
    )
    update = {
        "desired": desired,
        "outputs": node.outputs | dict.fromkeys(withheld, Output(sensitive=True)),
        "withheld": tuple(withheld),
        "facts": {key: fact for key, fact in node.facts.items() if key.startswith(_OPEN_FACTS)},
        "kept_in": kept_in,
        "kept_as": digest,
    }
    return node.model_copy(update=update)


def amended(node: NodeRecord, summary: NodeRecord) -> NodeRecord:
    left = {name: fact for name, fact in summary.facts.items() if name.startswith(LEFT_IN)}
    update = {field: getattr(summary, field) for field in _SET_BY_OTHERS}
    return node.model_copy(update=update | {"facts": node.facts | left})


def without_values(drift: NodeDrift) -> NodeDrift:
    """Which resources drifted, without what their state or an engine's errors hold."""
    findings = tuple(each.model_copy(update={"differences": ()}) for each in drift.findings)
    problems = tuple(
        Problem("it could not be checked", remedy="`dunnage drift` says why.", node=drift.node)
        for _ in drift.problems[:1]
    )
    bare = {"id": None, "import_command": None}
    untracked = tuple(each.model_copy(update=bare) for each in drift.untracked)
    update = {"findings": findings, "problems": problems, "untracked": untracked}
    return drift.model_copy(update=update)
