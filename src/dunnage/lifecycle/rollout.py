"""A package, a request and a deployment's records together: what each node is to become."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dunnage import host
from dunnage.archive.manifest import Carried, location_key
from dunnage.archive.package import BuiltPackage
from dunnage.definition.resolving import Resolver, Scope
from dunnage.definition.selection import left_out
from dunnage.definition.values import merge_values
from dunnage.definition.variables import constants_of, settle_variables
from dunnage.errors import DunnageError, Location, Problem, raise_errors, suggest
from dunnage.kinds.registry import kind_named
from dunnage.kinds.steps import Step, Verb
from dunnage.lifecycle.nodes import Layout, Node
from dunnage.lifecycle.outputs import Outputs
from dunnage.lifecycle.packages import identify
from dunnage.lifecycle.request import Request, check_passed, passed_to
from dunnage.lifecycle.session import Session
from dunnage.state.records import Desired


@dataclass(frozen=True)
class Resolved:
    desired: Desired
    waiting: tuple[str, ...]
    """Why some of its values are not known yet. `desired` holds None for those."""


class Rollout:
    def __init__(self, session: Session, package: BuiltPackage, request: Request) -> None:
        self.session, self.package, self.request = session, package, request
        self.id = identify(package)
        definition = package.definition
        _check_platform(package)
        check_passed(request.pass_env, definition.blocks)
        self.layout = Layout(package, session.ledger)
        self.left_out = left_out(definition.package, request.components, request.layers)
        self.graph = self.layout.graph(definition.blocks.keys() - self.left_out.keys())
        self.nodes = {name: self.layout.nodes[name] for name in self.graph}
        self.dropped = [
            record
            for record in self.layout.dropped
            if not request.layers or record.layer in request.layers
        ]
        self.outputs = Outputs(self.layout.nodes, self.nodes, session.ledger.store)
        self._scope = Scope(
            session.name,
            settle_variables(definition, request.variables),
            constants_of(definition),
            merge_values(package.values(), request.values),
            self.outputs.find,
        )
        self._locations: dict[int | str, dict[str, Location]] = {}
        for path, location in definition.document.locations.items():
            if path[0] == "components" and 2 < len(path) <= 4:
                self._locations.setdefault(path[1], {})[location_key(path[2:])] = location

    def prepare(self) -> None:
        """Find all that is missing, and only then unpack what the selected nodes need."""
        problems, digests = list(self._absent_needs()), set()
        for node in self.nodes.values():
            try:
                desired = self.resolve(node).desired
                found = kind_named(node.kind).check(desired, os.environ)
                digests |= desired.digests()
            except DunnageError as error:
                found = error.problems
            problems += (replace(each, node=node.name) for each in found)
        raise_errors(problems)
        self.session.keep(digests)
        self.package.unpack(digests, self.session.content, self.session.emit)

    def resolve(self, node: Node) -> Resolved:
        definition, scope, part = self.package.definition, self._scope, node.part
        resolver = Resolver(scope, lambda path: definition.locate("components", node.index, *path))
        inputs = resolver.resolve(node.component.inputs, ("inputs",))
        settings = part.settings
        for key in kind_named(node.kind).referring:
            if key in settings:
                settings = settings | {key: resolver.resolve(settings[key], (node.kind, key))}
        raise_errors(replace(each, node=node.name) for each in resolver.problems)
        variables = {
            name: variable
            for name, variable in scope.variables.items()
            if part.variables is None or name in part.variables
        }
        secrets = [*resolver.secrets, *(v.value for v in variables.values() if v.sensitive)]
        desired = Desired(
            settings=settings,
            inputs=inputs,
            variables=variables,
            constants=dict(scope.constants),
            secrets=tuple(secrets),
            pass_env=passed_to(node.name, self.request.pass_env),
            content=self.package.component_tar(node.component.name),
            packed=part.packed.model_copy(update={"carried": _for_here(part.packed.carried)}),
            tools=_for_here(self.package.manifest.tools),
            locations=self._locations.get(node.index, {}),
        )
        return Resolved(desired, tuple(dict.fromkeys(resolver.waiting)))

    def step(self, verb: Verb, node: Node, desired: Desired, **fields: Any) -> Step:
        own = {"node": node.name, "kind": node.kind, "previous": node.previous}
        inherited = self.inherited(node, desired)
        return self.session.step(
            verb, slot=node.slot, desired=desired, inherited=inherited, **(own | fields)
        )

    def inherited(self, node: Node, desired: Desired) -> tuple[Carried, ...]:
        """A provider that the new version drops is still needed to destroy what it made."""
        if node.previous is None:
            return ()
        now = {each.name for each in desired.packed.carried}
        before = (*node.previous.inherited, *node.previous.desired.packed.carried)
        return tuple(
            each
            for each in before
            if each.name not in now
            and all(self.session.content.has(blob.digest) for blob in each.files.values())
        )

    def warnings(self) -> Iterator[Problem]:
        record, given = self.session.ledger.record, self.request.variables
        reads = [node.part.variables for node in self.layout.nodes.values()]
        if None not in reads:
            known = {each.name for each in self.package.definition.package.variables}
            known.update(name for names in reads for name in names or ())
            for name in sorted(given.keys() - known):
                yield _warning(f"nothing uses --set {name}", suggest(name, known, noun="variables"))
        if record and record.package.name != self.id.name:
            yield _warning(
                f"{record.name} holds the package {record.package.name}, not {self.id.name}",
                "If this is meant to be a separate deployment, choose another --name.",
            )
        earlier = set(record.set_variables if record else ())
        if forgotten := sorted(earlier - given.keys()):
            yield _warning(
                f"the last deploy was given {', '.join(forgotten)} with --set, and this one is not",
                "Defaults apply again. Repeat --set to keep the earlier values.",
            )
        slots = {node.slot for node in self.layout.nodes.values()}
        for slot in sorted(set(self.session.ledger.unclaimed) - slots):
            yield _warning(
                f"state was imported for '{slot}', and the package has no such component",
                f"{suggest(slot, self.layout.nodes, noun='components')} Import it under that name.",
            )

    def _absent_needs(self) -> Iterator[Problem]:
        for node in self.nodes.values():
            for need in node.component.needs or ():
                wanted = [self.layout.nodes[name] for name in self.layout.of_component[need]]
                if need in self.left_out and not all(each.previous for each in wanted):
                    yield Problem(
                        f"it needs {need}, which is neither selected nor deployed",
                        remedy=f"Select {need} too, or deploy it first.",
                        location=self.layout.links.uses[node.component.name][need],
                        node=node.component.name,
                    )


def _warning(summary: str, remedy: str) -> Problem:
    return Problem(summary, remedy=remedy, severity="warning")


def _for_here(programs: tuple[Carried, ...]) -> tuple[Carried, ...]:
    return tuple(each for each in programs if each.platform == host.this_platform())


def _check_platform(package: BuiltPackage) -> None:
    manifest, here = package.manifest, host.this_platform()
    if here not in manifest.platforms and manifest.carried():
        raise DunnageError(
            f"the package has programs for {', '.join(manifest.platforms)}, and this is {here}",
            remedy=f"Add {here} to 'platforms' in its definition, and create it again.",
        )
