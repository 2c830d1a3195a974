"""The outputs that references may use, given what has been planned or applied so far."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from dunnage.definition.consumed_outputs import ConsumedOutput, part_at
from dunnage.definition.document import KeyPath
from dunnage.definition.references import Reference
from dunnage.definition.resolve import Found, ReferenceResolver
from dunnage.deployment.graph import Node
from dunnage.errors import DunnageError, suggest
from dunnage.protocol.steps import Planned
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord, Output, digest_of


@dataclass(frozen=True)
class _NodeOutputs:
    values: Mapping[str, Output]
    unknown: Mapping[str, Any] = field(default_factory=dict)
    unfinished: bool = False
    """Its last deploy did not end well, so a null may stand for a value never made."""


class Outputs:
    def __init__(
        self,
        nodes: Mapping[str, Node],
        selected: Collection[str],
        open_other: Callable[[str], Ledger],
    ) -> None:
        self._nodes, self._ledger_of = nodes, cache(open_other)
        self._records_of = cache(lambda name: self._ledger_of(name).by_name())
        self._by_node: dict[str, _NodeOutputs] = {}
        for name, node in nodes.items():
            if name in selected:
                unknown = dict.fromkeys(node.part.outputs, True)
                self._by_node[name] = _NodeOutputs(dict.fromkeys(unknown, Output()), unknown)
            elif node.previous:
                self._by_node[name] = _recorded(node.previous)

    def planned(self, name: str, planned: Planned) -> None:
        if not planned.plan.deferred:
            self._by_node[name] = _NodeOutputs(planned.outputs, planned.unknown_outputs)

    def applied(self, name: str, outputs: Mapping[str, Output]) -> None:
        self._by_node[name] = _NodeOutputs(outputs)

    def all_of(self, name: str) -> dict[str, Found]:
        offer = self._by_node.get(name, _NodeOutputs({}))
        return {
            key: Found(each.value, (), each.sensitive, offer.unknown.get(key, False), name)
            for key, each in offer.values.items()
        }

    def upstream_of(self, node: Node, resolver: ReferenceResolver) -> dict[str, dict[str, Output]]:
        """The outputs of the parts that it needs. The resolver notes what is secret or unknown."""
        upstream = {}
        for need in node.part.needs:
            name = f"{node.owner}/{need}"
            if not (offer := self._by_node.get(name)) or not offer.values:
                continue
            if offer.unknown:
                resolver.waiting.append(f"the outputs of {name} are not known until it is applied")
            resolver.secrets += (each.value for each in offer.values.values() if each.sensitive)
            upstream[need] = dict(offer.values)
        return upstream

    def find(self, prefix: str, reference: Reference) -> Found:
        """Look up a reference. `prefix` is that of the package in which it is written."""
        deployment = str(reference.path[0]) if reference.root == "packages" else ""
        if deployment:
            records = self._records_of(deployment)
            name, rest = split_reference(reference, reference.path[1:], records)
            ledger, slot = self._ledger_of(deployment), records[name].slot
            ledger.load([slot] if rest[0] in records[name].withheld else [])
            if ledger.nodes[slot].partial:
                raise DunnageError(
                    f"{reference} may be out of date, since {name} is only partly applied",
                    remedy=f"Deploy {name} of {deployment} in full first.",
                )
            offer = _recorded(ledger.nodes[slot])
        else:
            name, rest = split_reference(
                reference, (*prefix.split("/")[:-1], *reference.path), self._nodes
            )
            if name not in self._by_node:
                raise DunnageError(
                    f"{reference} needs {name}, which is neither selected nor deployed",
                    remedy=f"Select {self._nodes[name].owner} too, or deploy it first.",
                )
            offer, slot = self._by_node[name], self._nodes[name].slot
        key = str(rest[0])
        if key not in offer.values:
            raise DunnageError(
                f"'{reference}' refers to nothing: {name} has no output '{key}'",
                remedy=suggest(key, offer.values, noun="outputs"),
            )
        output = offer.values[key]
        if offer.unfinished and output.value is None:
            raise DunnageError(
                f"{reference} has no value, since the last deploy of {name} did not finish",
                remedy=f"Deploy {name} first.",
            )
        taken = ConsumedOutput(
            reference=str(reference),
            deployment=deployment,
            node=name,
            slot=slot,
            path=(key, *rest[1:]),
            digest=digest_of(part_at(output.value, rest[1:], None)),
        )
        unknown = offer.unknown.get(key, False)
        return Found(output.value, rest[1:], output.sensitive, unknown, name, taken)


def _recorded(record: NodeRecord) -> _NodeOutputs:
    return _NodeOutputs(record.outputs, unfinished=record.status != "deployed")


def split_reference(
    reference: Reference, path: KeyPath, nodes: Collection[str]
) -> tuple[str, KeyPath]:
    """The node with the longest name that starts `path`, and the rest, which is never empty."""
    for length in range(len(path) - 1, 0, -1):
        if (name := "/".join(map(str, path[:length]))) in nodes:
            return name, path[length:]
    raise DunnageError(
        f"'{reference}' refers to nothing: no component there has such outputs",
        remedy=suggest(str(path[0]), nodes, noun="components"),
    )
