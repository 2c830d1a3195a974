"""What the main store may know of a node that is kept in another store."""

from __future__ import annotations

from dunnage.archive.manifest import Packed
from dunnage.definition.consumed_outputs import ConsumedOutput
from dunnage.errors import Problem
from dunnage.secret_names import is_secret_name
from dunnage.state.digests import input_digest
from dunnage.state.drift import NodeDrift
from dunnage.state.leaves import only_leaves
from dunnage.state.records import CLAIM, HOST_KEYS, LEFT_IN, Desired, NodeRecord, Output, digest_of

_OPEN_FACTS = (CLAIM, HOST_KEYS, LEFT_IN, "installedCharts")
_SET_BY_OTHERS = ("needs", "uses", "fix_owes")
"""Work on another layer changes these, and may only be able to write the summary."""
SET_VARIABLE, SET_VALUES = "vars.", "values."
"""In `shared` and `withheld`, these start the name or the dotted path of what an action set."""


def summarise(node: NodeRecord, kept_in: str, digest: str) -> NodeRecord:
    """Reduce a record: no settings or inputs, and only the secrets that another layer uses."""
    if node.kept_in:
        return node.model_copy(update={"kept_in": kept_in})
    full = node.desired
    withheld = [key for key, o in node.outputs.items() if o.sensitive and key not in node.shared]
    variables = {
        name: each
        for name, each in node.variables.items()
        if SET_VARIABLE + name in node.shared or not (each.sensitive or is_secret_name(name))
    }
    unshared = [SET_VARIABLE + name for name in node.variables if name not in variables]

    def is_shared(path: tuple[str, ...]) -> bool:
        own = f"{SET_VALUES}{'.'.join(path)}."
        read = (f"{each.rstrip('.')}." for each in node.shared if each.startswith(SET_VALUES))
        if not (found := any(own.startswith(each) or each.startswith(own) for each in read)):
            unshared.append(own[:-1])
        return found

    values = only_leaves(node.values, is_shared)
    desired = Desired(
        settings=None,
        context=full.context,
        cluster=full.cluster,
        taken=tuple(_without_fast_digest(each, full) for each in full.taken),
        # These keep its programs from being freed by a run that sees only the summary.
        content=full.content,
        entries=full.entries,
        packed=Packed(carried=full.packed.carried),
        tools=full.tools,
    )
    update = {
        "desired": desired,
        "outputs": node.outputs | dict.fromkeys(withheld, Output(sensitive=True)),
        "variables": variables,
        "values": values,
        "withheld": (*withheld, *unshared),
        "facts": {key: fact for key, fact in node.facts.items() if key.startswith(_OPEN_FACTS)},
        "kept_in": kept_in,
        "kept_as": digest,
    }
    return node.model_copy(update=update)


def _without_fast_digest(taken: ConsumedOutput, desired: Desired) -> ConsumedOutput:
    """Replace a secret's fast digest, against which a reader could test guesses."""
    for secret in (each for each in desired.secrets if digest_of(each) == taken.digest):
        return taken.model_copy(
            update={"digest": input_digest(secret, taken.reference, secret=True)}
        )
    return taken.model_copy(update={"digest": ""}) if taken.origin == "values" else taken


def amended(node: NodeRecord, summary: NodeRecord) -> NodeRecord:
    left = {name: fact for name, fact in summary.facts.items() if name.startswith(LEFT_IN)}
    update = {field: getattr(summary, field) for field in _SET_BY_OTHERS}
    return node.model_copy(update=update | {"facts": node.facts | left})


def without_values(drift: NodeDrift) -> NodeDrift:
    """Keep which resources drifted, and drop their values and the engine's errors."""
    findings = tuple(each.model_copy(update={"differences": ()}) for each in drift.findings)
    problems = tuple(
        Problem("it could not be checked", remedy="`dunnage drift` says why.", node=drift.node)
        for _ in drift.problems[:1]
    )
    bare = {"id": None, "import_command": None}
    untracked = tuple(each.model_copy(update=bare) for each in drift.untracked)
    update = {"findings": findings, "problems": problems, "untracked": untracked}
    return drift.model_copy(update=update)
