"""`--changed`: finding the nodes that are as their records say. It runs nothing."""

from __future__ import annotations

import json
import os
import re
from dataclasses import replace
from graphlib import TopologicalSorter

from dunnage.definition.placeholders import holds_placeholder
from dunnage.deployment.deploy_records import code_digest
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolved, Resolver
from dunnage.deployment.surveys import is_surveyed
from dunnage.deployment.variable_mentions import mentions_in_settings, mentions_in_tar
from dunnage.errors import DunnageError
from dunnage.protocol.kind import Stage
from dunnage.protocol.registry import kind_named
from dunnage.state.records import Desired

_HAS_TEMPLATES = re.compile(r'"template": true|"templatedValuesFiles"')


def unchanged_nodes(resolver: Resolver) -> tuple[str, ...]:
    """The selected nodes that have not changed, and that no change can reach.

    It resolves every node with the recorded outputs, so the resolver cannot plan afterwards.
    """
    resolver.destinations.choose(None)
    for node in resolver.nodes.values():
        if node.previous:
            resolver.applied(node.previous, node.name)
            resolver.destinations.keep(node, resolver.session.clusters.as_reached(node.previous))
    changed = {name for name, node in resolver.nodes.items() if not _is_unchanged(resolver, node)}
    pruned = {each.owner for each in resolver.outlived}
    pruned.update(each.owner for each in resolver.dropped if resolver.request.prune)
    # The marker of a data injection is made from all of its component, and the pods name it.
    injecting = {each.owner for each in resolver.graph.nodes.values() if each.part.background}
    while True:
        count, owners = len(changed), pruned | {resolver.nodes[name].owner for name in changed}
        for name in TopologicalSorter(resolver.needs).static_order():
            node = resolver.nodes[name]
            # Actions and health checks belong to all of their component.
            goes_along = not Stage.BEFORE < node.part.stage < Stage.AFTER or node.owner in injecting
            if (goes_along and node.owner in owners) or changed & _sources(resolver, node):
                changed.add(name)
        if len(changed) == count:
            return tuple(name for name in resolver.nodes if name not in changed)


def turns_out_unchanged(resolver: Resolver, node: Node, resolved: Resolved) -> bool:
    """Whether a node that a change might have reached gets the inputs that it had.

    Only a root module is left out this late. Other plans also say who owns which object.
    """
    is_known = not holds_placeholder([resolved.desired.inputs, resolved.desired.upstream])
    is_root = kind_named(node.kind).takes_aim
    return (
        resolver.aim.changed and is_root and is_known and _is_as_recorded(resolver, node, resolved)
    )


def _sources(resolver: Resolver, node: Node) -> set[str]:
    """The nodes from which it may take outputs, variables or its cluster."""
    recorded = node.previous.desired.upstream if node.previous else ()
    sources = {*resolver.graph.sources_of(node), *(f"{node.owner}/{each}" for each in recorded)}
    taken = node.previous.desired.taken if node.previous else ()
    sources.update(each.node for each in taken if not each.deployment)
    if kind_named(node.kind).templated:
        sources.update(each.name for each in resolver.scopes.setters(node))
    return sources


def _is_unchanged(resolver: Resolver, node: Node) -> bool:
    if (previous := node.previous) is None:
        return False
    surveyed = node
    if is_surveyed(node.kind):
        if previous.code_digest and previous.code_digest != code_digest(resolver, node):
            return False
        # A survey adds to the part. It would find the same in the same code and settings.
        packed = node.part.packed.model_copy(update={"data": previous.desired.packed.data})
        needs = tuple(previous.desired.upstream)
        if any(f"{node.owner}/{each}" not in resolver.graph.nodes for each in needs):
            return False
        surveyed = replace(node, part=replace(node.part, needs=needs, packed=packed))
    try:
        return _is_as_recorded(resolver, node, resolver.resolve(surveyed))
    except DunnageError:  # the plan reports it, unless a new output is all that it lacks
        return False


def _is_as_recorded(resolver: Resolver, node: Node, resolved: Resolved) -> bool:
    previous, desired, deployment = node.previous, resolved.desired, resolver.session.ledger.record
    if previous is None or deployment is None or resolved.waiting:
        return False
    is_owed = previous.partial or previous.fix_owes or node.name in deployment.pending
    if previous.status != "deployed" or is_owed or node.name in resolver.selection.resources:
        return False
    was = previous.desired
    return (
        (previous.name, previous.layer) == (node.name, node.layer)
        and (was.ignore_drift, was.pass_env) == (desired.ignore_drift, desired.pass_env)
        and not kind_named(node.kind).has_unrecorded_inputs(previous, os.environ)
        and was.fingerprint() == _without_siblings_edits(resolver, node, desired).fingerprint()
        and not _reads_new_definition(resolver, node, was, desired)
    )


def _reads_new_definition(resolver: Resolver, node: Node, was: Desired, desired: Desired) -> bool:
    """A Go template may print any of the definition, such as its version. No fingerprint has it."""
    before, now = was.context, desired.context
    if not (before and now) or before.definition == now.definition:
        return False
    if not _HAS_TEMPLATES.search(json.dumps(node.part.settings, default=str)):
        return False
    found = mentions_in_settings(node.part.settings)
    if tar := desired.content:
        resolver.session.pins.unpack(resolver.graph.top, [tar.digest])
        found |= mentions_in_tar(resolver.session.content.path(tar.digest))
    return found.package


def _without_siblings_edits(resolver: Resolver, node: Node, desired: Desired) -> Desired:
    """Put the recorded code in place of the new, if the node's own share of both is the same."""
    previous, tar = node.previous, desired.content
    if not (previous and previous.code_digest and tar) or tar == previous.desired.content:
        return desired
    resolver.session.pins.unpack(resolver.graph.top, [tar.digest])
    if code_digest(resolver, node) != previous.code_digest:
        return desired
    packed = desired.packed.model_copy(update={"data": previous.desired.packed.data})
    return desired.model_copy(update={"content": previous.desired.content, "packed": packed})
