"""Refusing a selection that would work from outputs which are missing or out of date."""

from __future__ import annotations

from collections.abc import Iterator

from dunnage.deployment.resolve import Resolver
from dunnage.errors import DunnageError, Problem, suggest
from dunnage.protocol.changes import Change
from dunnage.protocol.destroy_rule import some_of


def check_selection(resolver: Resolver) -> Iterator[Problem]:
    """Call it once the resolver is prepared, since a survey may find more dependencies."""
    yield from _absent_siblings(resolver)
    yield from _partly_applied_producers(resolver)


def left_by_rollback(resolver: Resolver) -> Iterator[Problem]:
    """Refuse to go back to a deploy of some parts, if the latest one changed others too."""
    ledger = resolver.session.ledger
    latest = [each for each in ledger.history if each.source][-1]
    touched = {each.name for each in ledger.in_order() if each.source == latest.source}
    left = sorted(touched.intersection(resolver.graph.nodes) - resolver.nodes.keys())
    if resolver.selection.is_narrowed and latest.verb == "deploy" and left:
        yield Problem(
            f"the revision to go back to did not deploy {some_of(left)}, so it would undo only "
            f"part of revision {latest.number}",
            remedy=f"`dunnage history {ledger.name}` lists the revisions. Name one with "
            f"`dunnage rollback {ledger.name} REVISION`.",
        )


def replacements_in_advance(resolver: Resolver, name: str) -> tuple[Change, ...]:
    """What `--replace` asks of a deferred node. Listing it lets the approval cover it."""
    aim, previous = resolver.selection.resources.get(name), resolver.nodes[name].previous
    types = {each.address: each.type for each in previous.resources} if previous else {}
    for address in (each for each in aim.replace if each not in types) if aim else ():
        remedy = suggest(address, types, noun="resources")
        raise DunnageError(f"--replace {address} would replace nothing", remedy=remedy).about(
            node=name
        )
    reason = "--replace asks for it"
    return tuple(
        Change(address=address, type=types[address], action="replace", reason=reason)
        for address in (aim.replace if aim else ())
    )


def _absent_siblings(resolver: Resolver) -> Iterator[Problem]:
    """Without this check, Terragrunt would apply a dependency's mock outputs."""
    graph = resolver.graph
    for node in resolver.nodes.values():
        needed = [graph.nodes[f"{node.owner}/{need}"] for need in node.part.needs]
        needed += graph.feeding(node.tree, node.component, node.part.stage)
        for need in needed if node.name not in resolver.surveys.left_out else ():
            is_there = need.previous or need.name in resolver.nodes
            if not is_there and need.name not in resolver.surveys.left_out:
                yield Problem(
                    f"it needs {need.name}, which is neither selected nor deployed",
                    remedy="Add --with-dependencies, or deploy that first.",
                    node=node.name,
                )


def _partly_applied_producers(resolver: Resolver) -> Iterator[Problem]:
    """The engine updates only some outputs in a targeted apply, and does not say which."""
    aims, partial = resolver.selection.resources, set[str]()
    for name, node in resolver.graph.nodes.items():
        aim = aims.get(name)
        stays = node.previous and node.previous.partial and name not in resolver.nodes
        partial.update([name] if stays or (aim and aim.targets) else ())
    for name, node in resolver.nodes.items() if partial else ():
        if (aim := aims.get(name)) and aim.limits:
            continue  # it will not count as whole either
        taken = resolver.resolve(node, with_tools=False, strict=False).desired.taken
        sources = {each.node for each in taken if not each.deployment}
        sources.update(f"{node.owner}/{need}" for need in node.part.needs)
        for producer in sorted(sources & partial):
            if resolver.graph.nodes[producer].part.outputs:
                yield Problem(
                    f"it takes outputs of {producer}, which is only partly applied",
                    "Those outputs may be out of date.",
                    f"Deploy {producer} in full, before or with it.",
                    node=name,
                )
