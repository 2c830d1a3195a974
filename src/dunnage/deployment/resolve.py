"""Resolving a package, a request and the records into the desired state of each node."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from dunnage import host
from dunnage.archive.content_store import Blob
from dunnage.archive.package import BuiltPackage
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.pods import RunnerChoice
from dunnage.definition.references import with_part
from dunnage.definition.variables import VariableValue
from dunnage.deployment.aim import Aim
from dunnage.deployment.clusters.per_node import Destinations
from dunnage.deployment.clusters.secret_location import check_secrets, secret_place
from dunnage.deployment.ephemeral.conceal import Concealer
from dunnage.deployment.ephemeral.trace import references_in
from dunnage.deployment.ephemeral.values import MissingValue
from dunnage.deployment.graph import Node, NodeGraph, holders
from dunnage.deployment.input_origins import InputOrigins
from dunnage.deployment.outputs import Outputs
from dunnage.deployment.revisions import source_key
from dunnage.deployment.selection import Selection
from dunnage.deployment.session import Session
from dunnage.deployment.stores.layer_secrets import LayerSecrets, open_layers
from dunnage.deployment.stores.locate import check_not_in_shell_cluster
from dunnage.deployment.surveys import DeploySurveys, is_surveyed
from dunnage.deployment.tools import NodeTools, for_platform
from dunnage.deployment.var_file_inputs import add_file_inputs
from dunnage.deployment.variable_mentions import mentions_in_settings
from dunnage.deployment.variables import Given, Scopes, template_variables
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.packager.nested import PackageTree
from dunnage.packager.open import identify
from dunnage.packager.request import DeployRequest, check_passed, passed_to
from dunnage.process.environment import passed_on
from dunnage.protocol.capabilities import missing_prerequisites
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Step, Verb
from dunnage.state.records import Context, Desired, NodeRecord, RunsOn


@dataclass(frozen=True)
class Resolved:
    desired: Desired
    waiting: tuple[str, ...] = ()
    """Why it cannot be planned yet. `desired` holds None for the values concerned."""
    unknown: dict[str, str] = field(default_factory=dict)
    unknown_values: str | None = None
    problems: tuple[Problem, ...] = ()
    """The references that lead nowhere, unless they were raised."""
    knows_settings: bool = True
    """Whatever it waits for, it is not its settings or its cluster."""
    knows_inputs: bool = True


class Resolver:
    def __init__(
        self,
        session: Session,
        package: BuiltPackage,
        request: DeployRequest,
        renames: Sequence[tuple[str, str]] = (),
        aim: Aim | None = None,
    ) -> None:
        self.session, self.package, self.aim = session, package, aim or Aim()
        self.request = request
        """Once it is set up, with a placeholder for each ephemeral value."""
        self.digests: set[str] = set()
        self.id = identify(package)
        check_passed(request.pass_env, package.definition.blocks)
        graph = NodeGraph(PackageTree(package, request.connected), session.ledger, renames)
        self.selection = selection = Selection(graph, request, self.aim)
        self.left_out, self.owners = selection.left_out, selection.owners
        request = request.model_copy(update={"parts": selection.parts})
        if open_layers(session, graph, self.owners):
            graph = NodeGraph(graph.top, session.ledger, renames)
        add_file_inputs(graph, request)
        self.graph, self.secrets = graph, LayerSecrets(session, graph, request)
        self.needs = selection.edges(graph)
        """What each selected node waits for."""
        self.nodes = {name: graph.nodes[name] for name in self.needs}
        deployed = [node.owner for node in graph.nodes.values() if node.previous]
        present = {str(path) for owner in deployed for path in (owner, *Path(owner).parents)}
        self._present = self.owners | present
        self.order = graph.edges(self._present)
        """Like `needs`, with what is deployed and not selected too."""
        dropped = [r for r in graph.dropped if not request.layers or r.layer in request.layers]
        dropped = [r for r in dropped if r.name in selection.names]
        self.outlived = [r for r in dropped if r.fleeting and r.owner in self.owners]
        """Parts that their component no longer has, and that leave nothing to destroy."""
        self.dropped = [r for r in dropped if not (r.fleeting and r.owner in graph.own)]
        self.outputs = Outputs(graph.nodes, self.nodes, session.other_deployment)
        self.ephemeral = Concealer(session, graph, self.secrets.unread)
        request = self.ephemeral.completed(request, self.nodes.values())
        self.request = self.ephemeral.request(request)
        self.source = source_key(package.digest, self.secrets.for_digest(self.request))
        as_zarf = session.settings.acts_as_zarf(package)
        self.scopes = Scopes(
            graph, self.order, self.nodes, self.outputs, request, self.ephemeral, as_zarf=as_zarf
        )
        self._origins = InputOrigins(session, graph, self.scopes, self.outputs)
        self.destinations = Destinations(session, graph, self.nodes)
        self.programs = NodeTools(package, session.content, session.pins)
        self.surveys = DeploySurveys(self)
        self._find_overrides()

    def _find_overrides(self) -> None:
        """Learn what the files that references choose, and `--pass-env`, keep `--set` from."""
        given = {name.rpartition(".")[2] for name in self.request.variables}
        for node in list(self.nodes.values()):
            if given.isdisjoint(node.part.variables or ()):
                continue
            if references_in(node.part.settings) or self.request.pass_env:
                with suppress(DunnageError):  # preparing reports it, with all else that is wrong
                    desired = self.resolve(node, with_tools=False, strict=False).desired
                    more = kind_named(node.kind).overridden_with(desired)
                    part = replace(node.part, overridden=node.part.overridden | more)
                    self.graph.replace(replace(node, part=part))
        add_file_inputs(self.graph, self.request)
        self.nodes.update({name: self.graph.nodes[name] for name in self.nodes})

    def prepare(self, cluster: ClusterTarget | None = None) -> None:
        """Report all missing inputs and clusters, and then unpack what the selected nodes need."""
        session = self.session
        if self.graph.providers:
            check_not_in_shell_cluster(session.ledger, session.settings)
        self.destinations.choose(cluster)
        problems, digests = list(self._absent_needs()), self.digests
        lacking: dict[str, list[Problem]] = {}
        for node in self.nodes.values():
            try:
                desired = session.revealer.desired(self.resolve(node).desired, node.previous)
                ambient = self._ambient(node, desired)
                missing = missing_prerequisites(kind_named(node.kind), desired, ambient)
                if is_surveyed(node.kind):  # it lacks nothing if it turns out not to run
                    lacking[node.name] = [replace(each, node=node.owner) for each in missing]
                else:
                    raise_errors(missing)
                check_secrets(node, desired)
                digests |= desired.digests() - session.pins.unneeded([desired])
            except DunnageError as error:
                is_shared = isinstance(error, MissingValue)  # once for all the nodes that need it
                problems += (error if is_shared else error.about(node=node.owner)).problems
        if problems:
            raise_errors(dict.fromkeys(chain(problems, *lacking.values())))
        session.ephemeral.reveal([self.request.variables[name] for name in self.secrets.unread])
        session.pins.unpack(self.graph.top, digests)
        try:
            for name in lacking:
                self.surveys.ask(name)
        except DunnageError:
            session.stop.check()
            raise_errors(dict.fromkeys(chain(*lacking.values())))  # the likely cause
            raise
        running = (lacking[name] for name in lacking if name not in self.surveys.left_out)
        raise_errors(dict.fromkeys(chain(*running)))

    def replace_nodes(self, nodes: Iterable[Node]) -> None:
        """Take these in place of the selected nodes of their names, and order them all again."""
        for node in nodes:
            self.graph.replace(node)
            if node.name in self.nodes:
                self.nodes[node.name] = node
            self.dropped = [record for record in self.dropped if record.slot != node.slot]
        self.needs, self.order = self.selection.edges(self.graph), self.graph.edges(self._present)

    def follow_rename(self, node: Node, record: NodeRecord) -> Node:
        """Make a new node the successor of a dropped one, and return it."""
        renamed = replace(node, slot=record.slot, previous=record)
        self.replace_nodes([renamed])
        return renamed

    def resolve(self, node: Node, *, with_tools: bool = True, strict: bool = True) -> Resolved:
        kind, part, tree = kind_named(node.kind), node.part, node.tree
        scope = self.scopes.of(node)
        given = self.scopes.given(tree, node.component, part.stage, scope)
        resolver = given.resolver
        settings = self.ephemeral.settings(node, resolver)
        for_inputs = len(resolver.waiting)
        for path, written_at in kind.references(part.settings):
            settings = with_part(settings, path, partial(resolver.resolve, path=written_at))
        for_settings = resolver.waiting[for_inputs:]
        upstream = self.outputs.upstream_of(node, resolver)
        problems = tuple(resolver.problems)
        raise_errors(problems if strict else ())
        variables, unknown = dict(scope.variables), dict(scope.unknown)
        if kind.templated:
            variables, unknown = template_variables(tree, scope, given)
            for name in self.scopes.secret_to_others(node, given) & variables.keys():
                variables[name] = variables[name].model_copy(update={"sensitive": True})
        withheld = {n: why for n, why in self.scopes.withheld.items() if unknown.get(n) == why}
        for name, why in self.secrets.hidden_from(node, variables).items():
            if name in variables and name not in given.variables:
                del variables[name]
                unknown |= {name: why} if kind.templated else {}
                withheld[name] = why
        if withheld and kind.templated and strict:
            # A command would find it unset, and go on.
            named = mentions_in_settings(part.settings).variables
            raise_errors(Problem(why) for name, why in withheld.items() if name in named)
        if part.variables is not None:
            variables = {name: each for name, each in variables.items() if name in part.variables}
            unknown = {name: why for name, why in unknown.items() if name in part.variables}
        secrets = [*scope.secrets, *resolver.secrets, *node.file_secrets]
        secrets += (each.value for each in variables.values() if each.sensitive)
        contents = tree.package.contents
        cluster, no_cluster_yet = self.destinations.of(node)
        for_cluster = [no_cluster_yet] if no_cluster_yet else []
        runner = self._runner(node)
        platform = (
            self.programs.pods_platform(node) if runner and runner.in_pod else host.this_platform()
        )
        carried = for_platform(platform, part.packed.carried)
        desired = Desired(
            settings=settings,
            inputs=given.inputs | {name: each.value for name, each in node.file_inputs.items()},
            upstream=upstream,
            variables=variables,
            constants=dict(scope.constants),
            values=self.secrets.values_for(node, scope.values) if kind.templated else {},
            context=self._context(node, cluster, given) if kind.templated else None,
            cluster=cluster if cluster and cluster.provider and not kind.templated else None,
            secrets=tuple(secrets),
            named_secrets=(*scope.named_secrets, *resolver.named_secrets),
            taken=tuple(dict.fromkeys([*scope.taken, *resolver.taken, *self._origins.of(node)])),
            pass_env=passed_to(node.name, self.request.pass_env),
            secret_place=secret_place(node, cluster, runner),
            content=tree.package.component_tar(node.component.name),
            entries={
                name: Blob(digest=contents.checksums[name], size=contents.size(name))
                for name in part.entries
            },
            packed=part.packed.model_copy(update={"carried": carried}),
            tools=self.programs.tools(node, platform) if with_tools else (),
            ignore_drift=tuple(rule for _, holder in holders(node) for rule in holder.ignore_drift),
            runner=runner,
            locations=self.ephemeral.locations(node),
        )
        if kind.templated:
            waiting = for_cluster or resolver.waiting[for_inputs:]
            return Resolved(desired, tuple(waiting), unknown, scope.unknown_values, problems)
        # A variable that an action will set counts as given, and holds the node back until then.
        placeholders = {name: VariableValue(value="null") for name in unknown}
        desired = desired.model_copy(update={"variables": variables | placeholders})
        waiting = list(dict.fromkeys([*resolver.waiting, *unknown.values(), *for_cluster]))
        return Resolved(
            desired,
            tuple(waiting),
            problems=problems,
            knows_settings=not (for_settings or for_cluster),
            knows_inputs=not for_inputs,
        )

    def applied(self, record: NodeRecord, name: str = "") -> None:
        """Let later nodes use a deployed node's outputs and variables. `name` is its name here."""
        self.outputs.applied(name or record.name, record.outputs)
        self.scopes.applied(record)

    def step(self, verb: Verb, node: Node, resolved: Resolved, **fields: Any) -> Step:
        own = {
            "node": node.name,
            "kind": node.kind,
            "previous": node.previous,
            "desired": resolved.desired,
            "inherited": self.programs.inherited(node, resolved.desired),
            "aim": self.selection.resources.get(node.name),
            "unknown": resolved.unknown,
            "unknown_values": resolved.unknown_values,
            "reset_inputs": self.session.settings.inputs.reset_inputs,
        }
        return self.session.steps.new(verb, slot=node.slot, **(own | fields))

    def _context(self, node: Node, cluster: ClusterTarget | None, given: Given) -> Context:
        request, settings = self.request, self.session.settings
        metadata = node.tree.package.definition.package.metadata
        provider = None if cluster else self.graph.provider_of.get(node.name)
        as_zarf = settings.acts_as_zarf(self.package)
        files = (v for v in self.package.definition.package.variables if v.type == "file")
        typed = {each.name: request.variables.get(each.name, each.default or "") for each in files}
        nesting, seconds = node.tree.nesting, node.tree.timeout_seconds
        passed = given.resolver.scope.passed & nesting.override_variables if nesting else ()
        timeouts = ({"timeout_seconds": seconds} if seconds else {}) | settings.steps.timeouts
        return Context(
            package=metadata.name,
            component=node.component.name,
            definition=node.tree.definition_blob,
            folder=request.folder,
            cluster=cluster,
            has_own_cluster=bool(self.graph.providers),
            awaits=provider.slot if provider else "",
            connected=request.connected or metadata.yolo or not (cluster and cluster.initialised),
            namespace=node.tree.namespace or request.namespace,
            registry_url=request.registry_url,
            take_ownership=request.take_ownership,
            force_conflicts=request.force_conflicts,
            plain_http=settings.opening.registry.plain_http,
            insecure_skip_tls_verify=settings.opening.registry.insecure_skip_tls_verify,
            state_access=node.component.state_access,
            as_zarf=as_zarf,
            typed_paths=typed if as_zarf else {},
            string_variables=tuple(sorted(given.strings)),
            passed_variables=tuple(sorted(passed)),
        ).model_copy(update=timeouts)

    def _runner(self, node: Node) -> RunsOn | None:
        if not kind_named(node.kind).runs_in_pods:
            return None
        provided = node.name in self.graph.provider_of
        possible = provided or not self.graph.providers
        written = _runner_keys(node)
        return self.session.runners.choose(
            written, node.previous, provided=provided, possible=possible
        )

    def _ambient(self, node: Node, desired: Desired) -> Mapping[str, str]:
        """The environment that its engine may be passed. For a pod, this finds the cluster too."""
        runners, runs_on = self.session.runners, desired.runner
        if runs_on and runs_on.in_pod:
            if node.name not in self.graph.provider_of:
                runners.find_cluster()
            return passed_on(os.environ, desired.pass_env)
        if runs_on and runners.wants_pod(_runner_keys(node)):
            runners.note_runs_locally(node.name)
        return os.environ

    def _absent_needs(self) -> Iterator[Problem]:
        for node in self.nodes.values():
            tree = node.tree
            for need in node.component.needs or ():
                wanted = list(self.graph.below(tree, tree.components[need]))
                absent = wanted and not any(each.previous for each in wanted)
                if absent and tree.prefix + need in self.left_out:
                    yield Problem(
                        f"it needs {need}, which is neither selected nor deployed",
                        remedy=f"Select {need} too, or deploy it first.",
                        location=tree.links.uses[node.component.name][need],
                        node=node.owner,
                    )


def _runner_keys(node: Node) -> list[RunnerChoice | None]:
    """The `runner` keys that apply to a node, from its component outward."""
    places = ((component, tree.package.definition.package) for tree, component in holders(node))
    return [each.runner for place in places for each in place]
