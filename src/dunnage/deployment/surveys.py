"""Letting a component's own tool decide which of its parts run, and in what order."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from dunnage.deployment.graph import Node, NodeGraph
from dunnage.deployment.revisions import load_revision
from dunnage.errors import DunnageError, raise_errors
from dunnage.packager.nested import PackageTree
from dunnage.protocol.capabilities import Surveys
from dunnage.protocol.registry import built_in_has
from dunnage.protocol.steps import Step
from dunnage.protocol.survey import STATE_KEY, Survey, SurveyRequest, SurveyVerb
from dunnage.state.records import CLAIM, NodeRecord

if TYPE_CHECKING:
    from dunnage.deployment.resolve import Resolver
    from dunnage.deployment.session import Session


def is_surveyed(kind: str) -> bool:
    return built_in_has(kind, Surveys)


class DeploySurveys:
    """The surveys of one deploy. Each block gets one, as soon as its settings are known."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver, self._guard = resolver, threading.Lock()
        self._outcomes: dict[tuple[str, str], DunnageError | None] = {}
        self._absent: set[str] = set()
        self._early: set[str] = set()
        """The components whose survey failed while they were waiting for their inputs."""
        self.left_out: dict[str, str] = {}
        """The nodes that do not run, each with the reason."""
        self.new_edges = 0
        """How many dependencies they have found that the package did not list."""

    def ask(self, name: str, *, order_is_fixed: bool = False) -> Node:
        """The node, as its block's survey leaves it."""
        node = self._resolver.nodes[name]
        if not is_surveyed(node.kind):
            return node
        with self._guard:
            if (key := (node.owner, node.kind)) not in self._outcomes:
                try:
                    if self._survey(node, order_is_fixed):
                        self._outcomes[key] = None
                except DunnageError as error:
                    self._outcomes[key] = error
            if failure := self._outcomes.get(key):
                raise failure
        return self._resolver.nodes[name]

    def not_to_prune(self, left_out: Iterable[str]) -> dict[str, str]:
        """The names of the dropped records that may still be in use, each with the reason.

        A new node that is left out was never planned, so nothing tells whose state it has.
        """
        resolver, kept = self._resolver, dict[str, str]()
        new = [node for name in left_out if not (node := resolver.nodes[name]).previous]
        for record in resolver.dropped:
            if record.name in self._absent:
                kept[record.name] = "it is excluded, not dropped"
            elif record.facts.get(CLAIM) or record.facts.get(STATE_KEY):
                beside = {node.name for node in new if node.owner == record.owner}
                if beside and (unseen := beside - self._nodes_of(record.source)):
                    kept[record.name] = f"{min(unseen)} is new and left out, and may be it renamed"
        return kept

    def _nodes_of(self, source: str) -> set[str]:
        """The nodes of an earlier deploy's package, as far as the store still has that."""
        session = self._resolver.session
        try:
            package, request = load_revision(session.ledger, session.content, source)
            return set(NodeGraph(PackageTree(package, request.connected), session.ledger).nodes)
        except DunnageError:
            return set()

    def _survey(self, node: Node, order_is_fixed: bool) -> bool:
        resolver = self._resolver
        resolved = resolver.resolve(node)
        if not resolved.knows_settings or (node.owner in self._early and not resolved.knows_inputs):
            return False
        nodes = [each for each in resolver.graph.own[node.owner] if each.kind == node.kind]
        parts = {each.part.name: each.part.packed.data for each in nodes}
        step = resolver.step("survey", node, resolved).model_copy(update={"node": node.owner})
        try:
            survey = _run(resolver.session, step, SurveyRequest(verb="apply", parts=parts))
        except DunnageError:
            resolver.session.stop.check()
            if resolved.knows_inputs:
                raise
            # All of its parts are deferred, and its code may read what is yet to be made.
            self._early.add(node.owner)
            return False
        raise_errors(replace(each, node=node.owner) for each in survey.refusals)
        found = survey.parts
        self._absent.update(f"{node.owner}/{name}" for name in survey.absent)
        new = [(n, each) for n in nodes for each in {*found[n.part.name].needs} - {*n.part.needs}]
        if new and order_is_fixed:
            raise DunnageError(
                f"{new[0][0].name} turns out to depend on {new[0][1]}, which the plan did not know",
                detail=f"The settings of {node.owner} were not known until now.",
                remedy="Run the same command again.",
            )
        self.new_edges += len(new)
        surveyed = []
        for each in nodes:
            part, packed = found[each.part.name], each.part.packed
            packed = packed.model_copy(update={"data": packed.data | part.data})
            surveyed.append(replace(each, part=replace(each.part, needs=part.needs, packed=packed)))
            self.left_out |= {each.name: part.left_out} if part.left_out else {}
        resolver.replace_nodes(surveyed)
        return True


def survey_records(
    session: Session, records: Collection[NodeRecord], verb: SurveyVerb
) -> dict[str, str]:
    """The slots of those that their own tool leaves out, each with the reason.

    Each is judged by the code that its record names, beside the others of its component.
    """
    versions: dict[tuple[str, str, str], list[NodeRecord]] = {}
    for record in (each for each in records if is_surveyed(each.kind)):
        versions.setdefault((record.owner, record.kind, record.source), []).append(record)
    left_out: dict[str, str] = {}
    for (owner, kind, _), same in versions.items():
        # What is pruned is not protected by the dependents that it used to have.
        others = records if verb == "destroy" else list(session.ledger.nodes.values())
        block = (each for each in others if (each.owner, each.kind) == (owner, kind))
        parts = {_part_name(each): each.desired.packed.data for each in block}
        session.clusters.locate(session.ledger, same[:1])
        step = session.steps.recorded("survey", same[0]).model_copy(update={"node": owner})
        found = _run(session, step, SurveyRequest(verb=verb, parts=parts)).parts
        reasons = {each.slot: found[_part_name(each)].left_out for each in same}
        left_out |= {slot: reason for slot, reason in reasons.items() if reason}
    return left_out


def _part_name(record: NodeRecord) -> str:
    return record.name.removeprefix(record.owner).lstrip("/")


def _run(session: Session, step: Step, request: SurveyRequest) -> Survey:
    desired = step.desired.model_copy(update={"inputs": {}, "upstream": {}})
    step = step.model_copy(update={"desired": desired, "survey": request})
    survey = session.steps.run_or_raise(step).survey
    assert survey is not None
    return survey
