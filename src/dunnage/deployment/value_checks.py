"""Refusing, before any change, a template that reads a value which nothing gives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dunnage.archive.component_tar import ComponentTar
from dunnage.definition.placeholders import holds_placeholder
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.session import Session
from dunnage.errors import Problem, raise_errors, suggest
from dunnage.protocol.capabilities import UsesValues
from dunnage.protocol.registry import kind_named
from dunnage.protocol.value_uses import ValueUse
from dunnage.state.records import NodeRecord

Reader = tuple[str, Mapping[str, Any], Iterable[ValueUse]]
"""A node's name, the values that it is given, and its uses in order."""


def check_values(resolver: Resolver) -> None:
    """Check a deploy, after `prepare`. Zarf also refuses one in a branch that may not be taken."""
    strict = resolver.session.settings.acts_as_zarf(resolver.package)
    for tree in resolver.graph.trees:
        nodes = [each for each in resolver.nodes.values() if each.tree is tree]
        uses = {node.name: list(_uses_of(resolver, node)) for node in nodes}
        # A nested package's values may come from an output.
        if any(uses.values()) and not resolver.scopes.of(nodes[0]).unknown_values:
            readers = [(n.name, resolver.scopes.of(n).values, uses[n.name]) for n in nodes]
            raise_errors(dict.fromkeys(_undefined(readers, strict=strict)))


def check_values_to_remove(session: Session, records: Sequence[NodeRecord]) -> None:
    """`records` are in the order of their removal."""
    readers = [
        (each.name, each.desired.values, kind.values_to_remove(each.desired.settings))
        for each in map(session.steps.with_overrides, records)
        if isinstance(kind := kind_named(each.kind), UsesValues)
    ]
    raise_errors(dict.fromkeys(_undefined(readers, strict=False)))


def _uses_of(resolver: Resolver, node: Node) -> Iterable[ValueUse]:
    content, tar = resolver.session.content, node.tree.package.component_tar(node.component.name)
    packed = ComponentTar(content, tar if tar and content.has(tar.digest) else None)
    kind = kind_named(node.kind)
    return kind.values_in_part(node.part.settings, packed) if isinstance(kind, UsesValues) else ()


def _undefined(readers: Iterable[Reader], *, strict: bool) -> Iterator[Problem]:
    uses = [(name, values, use) for name, values, found in readers for use in found]
    set_so_far: list[tuple[str, ...]] = []
    # What runs after a failure may find all that the other actions set.
    for name, values, use in sorted(uses, key=lambda each: each[2].use == "on-failure"):
        if use.use == "sets":
            set_so_far.append(use.path)
        elif use.use == "needs" or strict:
            is_set = any(use.path[: len(each)] == each[: len(use.path)] for each in set_so_far)
            if not is_set and (problem := _lacking(use, values)):
                yield replace(problem, node=name)


def _lacking(use: ValueUse, values: Any) -> Problem | None:
    for key in use.path:
        if not isinstance(values, Mapping) and holds_placeholder(values):
            break
        known = values if isinstance(values, Mapping) else {}
        if key not in known:
            path = ".".join(use.path)
            return Problem(
                f"{use.where} reads .Values.{path}, and the package's values have no '{key}'",
                suggest(key, known, noun="keys there"),
                f"Give it in a values file, or with `--set-values {path}=…`.",
            )
        values = known[key]
    return None
