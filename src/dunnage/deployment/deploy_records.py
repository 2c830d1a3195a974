"""The records that a deploy writes before it changes anything: its source, and each node's."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from dunnage.archive.component_tar import ComponentTar
from dunnage.deployment.deployment_key import key_to_remember
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.revisions import describe_source, save_source
from dunnage.protocol.registry import kind_named
from dunnage.state.records import DeploymentRecord, Desired, NodeRecord, now


def store_source(resolver: Resolver) -> None:
    """Store what a rollback needs. Each secret goes to the stores of the layers that read it."""
    session, contents, layers = resolver.session, resolver.package.contents, _layers(resolver)
    request, secrets = resolver.secrets.split(resolver.request, layers)
    # A rollback also applies what --changed left out.
    skipped = [resolver.graph.nodes[name] for name in resolver.aim.unchanged]
    tars = (each.tree.package.component_tar(each.component.name) for each in skipped)
    digests = resolver.digests.union(
        (tar.digest for tar in tars if tar), *(n.previous.digests() for n in skipped if n.previous)
    )
    source = describe_source(contents, request, digests, layers)
    session.pins.pin(source.digests)
    save_source(session.ledger, session.content, resolver.source, source, contents, secrets)


def deployment_record(resolver: Resolver, running: Iterable[Node]) -> DeploymentRecord:
    """The deployment's record at the start. `running` are the nodes that are to be applied."""
    before, request = resolver.session.ledger.record, resolver.request
    earlier = before.pending if before else {}
    pending = {n: at for n, at in earlier.items() if request.layers and at not in request.layers}
    if resolver.selection.is_by_part:
        nodes = resolver.graph.nodes
        pending |= {n: at for n, at in earlier.items() if n in nodes and n not in resolver.nodes}
    return DeploymentRecord(
        name=resolver.session.name,
        package=resolver.id,
        components=tuple(resolver.graph.top.components),
        set_by_layer=(before.set_by_layer if before else {})
        | dict.fromkeys(_layers(resolver), tuple(sorted(request.variables))),
        verified_by=key_to_remember(resolver.package, resolver.session.guards),
        policies=resolver.session.policies.to_remember(),
        history=before.history if before else (),
        pending=pending | {node.name: node.layer for node in running},
    )


def node_record(
    resolver: Resolver,
    node: Node,
    desired: Desired,
    facts: dict[str, Any],
    unrecorded: Collection[str] = (),
) -> NodeRecord:
    """A node's record as it is applied. `unrecorded` were left out, and never deployed."""
    graph, previous = resolver.graph, node.previous
    return NodeRecord(
        name=node.name,
        slot=node.slot,
        component=node.name.partition("/")[0],
        owner=node.owner,
        kind=node.kind,
        plugin=node.tree.package.manifest.plugins.get(node.kind),
        layer=node.layer,
        position=node.position,
        needs=tuple(graph.nodes[name].slot for name in _needs(resolver, node, unrecorded)),
        uses=tuple(each.slot for each in graph.used_by(node)),
        status="applying",
        updated=now(),
        package=resolver.id,
        source=resolver.source,
        desired=desired,
        code_digest=code_digest(resolver, node),
        inherited=resolver.programs.inherited(node, desired),
        outputs=previous.outputs if previous else {},
        resources=previous.resources if previous else (),
        variables=previous.variables if previous else {},
        values=previous.values if previous else {},
        shared=resolver.session.ledger.shares.get(node.slot, ()),
        fleeting=node.part.fleeting,
        handles_failure=node.part.handles_failure,
        in_cluster=node.part.needs_cluster,
        provides=previous.provides if previous else None,
        partial=_limits(resolver, node, desired),
        facts=(previous.facts if previous else {}) | facts,
    )


def code_digest(resolver: Resolver, node: Node) -> str:
    """The digest of a node's own share of its component's tar, if its kind can tell that."""
    blob = node.tree.package.component_tar(node.component.name)
    tar = ComponentTar(resolver.session.content, blob)
    return kind_named(node.kind).code_digest(node.part, tar) if blob else ""


def _layers(resolver: Resolver) -> list[str]:
    names = {*resolver.nodes, *resolver.aim.unchanged}
    return list(dict.fromkeys(n.layer for n in resolver.graph.nodes.values() if n.name in names))


def _limits(resolver: Resolver, node: Node, desired: Desired) -> tuple[str, ...]:
    """The flags that keep this apply from making the node whole."""
    aim, previous = resolver.selection.resources.get(node.name), node.previous
    if aim is None:
        return ()
    is_applied = previous and previous.status == "deployed"
    if aim.refresh_only and not aim.targets and previous and is_applied:
        # A refresh with the recorded code and inputs leaves it as whole as it was.
        return (
            previous.partial
            if previous.desired.fingerprint() == desired.fingerprint()
            else aim.limits
        )
    return aim.limits


def _needs(resolver: Resolver, node: Node, unrecorded: Collection[str]) -> list[str]:
    """The nodes that it follows. An anchored one lists all, as some may never be recorded.

    For one that has no record, what that one follows is listed too.
    """
    order, nodes = resolver.order, resolver.graph.nodes
    found = dict.fromkeys(order[node.name])
    for name in (pending := list(found)):
        if name in unrecorded or not (name in resolver.nodes or nodes[name].previous):
            pending += (each for each in order[name] if each not in found)
            found |= dict.fromkeys(order[name])
    needs = [name for name in found if name not in unrecorded]
    if node.part.anchored:
        earlier = resolver.graph.below(node.tree, node.component)
        needs += (each.name for each in earlier if each.position < node.position)
    return list(dict.fromkeys(needs))
