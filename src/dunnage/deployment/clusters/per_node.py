"""Which cluster each node of a deploy goes to, given what has been planned or applied so far."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.clusters.secret_location import reads_secrets
from dunnage.deployment.clusters.select import (
    check_same_cluster,
    cluster_of,
    describe,
    named_cluster,
)
from dunnage.deployment.graph import Node, NodeGraph
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError
from dunnage.protocol.steps import Planned
from dunnage.state.records import NodeRecord


class Destinations:
    def __init__(self, session: Session, graph: NodeGraph, selected: Mapping[str, Node]) -> None:
        self._session, self._graph, self._selected = session, graph, selected
        self.named: ClusterTarget | None = None
        """For the nodes that come after no `providesCluster`."""
        self._provided: dict[str, ClusterTarget | None] = {}
        """By the providing node's name."""
        self._by_flag: dict[str, ClusterTarget] = {}
        self._prepared: set[str] = set()

    @property
    def main(self) -> ClusterTarget | None:
        return next(filter(None, self._provided.values()), self.named)

    def choose(self, known: ClusterTarget | None) -> None:
        """Find every cluster that exists already, before anything is changed."""
        provider_of = self._graph.provider_of
        outside = [node for name, node in self._selected.items() if name not in provider_of]
        self.named = self._choose_named(known if known and not known.provider else None, outside)
        for name, node in self._selected.items():
            recorded = node.previous and node.previous.provides
            if recorded and (found := self._session.clusters.provided.named(recorded)):
                self._by_flag[name] = found
            provider = provider_of.get(name)
            if not provider or provider.name in self._selected:
                continue
            if provider.name not in self._provided:
                self._provided[provider.name] = self._deployed(provider, node)
        for node in self._selected.values():
            self.check(node)

    def of(self, node: Node) -> tuple[ClusterTarget | None, str | None]:
        """A node's cluster, or else why that is not known yet."""
        if node.part.provides_cluster:
            return self._by_flag.get(node.name), None
        if not (provider := self._graph.provider_of.get(node.name)):
            return self.named, None
        if not (target := self._provided.get(provider.name)):
            return None, f"its cluster is not there until {provider.owner} is applied"
        last = self._graph.last_of_cluster(provider)
        pending = last is not provider and last is not node and last.name in self._selected
        if pending and not target.initialised and last.name not in self._prepared:
            return None, f"its cluster is not ready until {last.name} is applied"
        return target, None

    def planned(self, node: Node, planned: Planned) -> None:
        if node.part.provides_cluster:
            self._learn(node, planned.provides)

    def saved(self, node: Node, planned: Planned) -> None:
        """Take a node's cluster from a saved plan, whose token may have expired since."""
        recorded = node.previous and node.previous.provides
        if recorded and planned.provides and planned.provides.identity == recorded.identity:
            with suppress(DunnageError):  # the plan may hold the only credentials that work
                self._session.clusters.reach(recorded)
        self.planned(node, planned)

    def keep(self, node: Node, record: NodeRecord) -> None:
        """Use the node's recorded cluster, as a fix does."""
        if provider := self._graph.provider_of.get(node.name):
            self._provided[provider.name] = cluster_of(record)
            self._prepared.add(self._graph.last_of_cluster(provider).name)

    def applied(self, node: Node, record: NodeRecord) -> None:
        provider = self._graph.provider_of.get(node.name)
        if node.part.provides_cluster:
            self._learn(node, record.provides)
        elif provider and self._graph.last_of_cluster(provider) is node:
            target = self._provided[provider.name]
            if target and not target.initialised:
                self._provided[provider.name] = self._session.clusters.provided.locate_again(target)
            self._prepared.add(node.name)

    def check(self, node: Node) -> None:
        target, _ = self.of(node)
        self._check_stays(node, target)
        if node.part.needs_init and target and not target.initialised:
            how = "'init: true' under providesCluster" if target.provider else "`dunnage init`"
            raise DunnageError(
                f"the cluster {describe(target)} is not initialised, so {node.name} has "
                "nowhere to go",
                detail="It has no Secret zarf-state in the namespace zarf.",
                remedy=f"Initialise it with {how}. If it can pull by itself, add --connected.",
            )

    def _check_stays(self, node: Node, target: ClusterTarget | None) -> None:
        """Refuse to move a node to another cluster, as a changed `providesCluster` would."""
        was = cluster_of(node.previous) if node.previous and node.previous.in_cluster else None
        if not (was and target) or self._session.settings.cluster.retarget:
            return
        if was.provider != target.provider and was.identity != target.identity:
            raise DunnageError(
                f"{node.name} would go to another cluster than the one that it was deployed to",
                detail=f"Deployed to: {describe(was)}\nNow:         {describe(target)}",
                remedy="Check which 'providesCluster' it comes after, or else --kubeconfig. If "
                "the move is meant, add --retarget. What is in the first cluster stays there.",
            )

    def _learn(self, provider: Node, target: ClusterTarget | None) -> None:
        self._provided[provider.name] = target
        if target:
            self._session.clusters.provided.learn(target)

    def _deployed(self, provider: Node, user: Node) -> ClusterTarget:
        if not (provider.previous and provider.previous.provides):
            raise DunnageError(
                f"{user.owner} goes to the cluster of {provider.owner}, which is neither selected "
                "nor deployed",
                remedy=f"Select {provider.owner} too, or deploy it first.",
            )
        return self._session.clusters.reach(provider.previous.provides)

    def _choose_named(self, known: ClusterTarget | None, nodes: list[Node]) -> ClusterTarget | None:
        flags, providers = self._session.settings.cluster, self._graph.providers
        # An action may use a cluster without saying so, and must get the one that was named.
        flag = flags.is_named
        needing = [node for node in nodes if node.part.needs_cluster or reads_secrets(node)]
        if providers and not needing:
            if flag and not any(each.previous and each.previous.provides for each in providers):
                raise DunnageError(
                    f"{providers[0].owner} provides this package's cluster, and is not deployed",
                    remedy="Leave out --kubeconfig and --context: they only name another way "
                    "to that cluster, once it is recorded.",
                )
            return None
        if providers and not (known or flag):
            node, definition = needing[0], needing[0].tree.package.definition
            raise DunnageError(
                f"{node.name} needs a cluster, and comes before {providers[0].owner} provides one",
                remedy="Move it to a component after that one. If it is meant for another "
                "cluster, name that with --kubeconfig or --context.",
                location=definition.locate("components", node.index, node.kind),
            )
        if not (known or flag or needing):
            return None
        target = known or named_cluster(flags)
        if not flags.retarget:
            check_same_cluster(target, self._session.ledger.in_order())
        return target
