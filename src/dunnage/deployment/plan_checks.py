"""The checks on a deploy's request, which run before it plans."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from dunnage.archive.package import BuiltPackage
from dunnage.deployment.aim import Aim
from dunnage.deployment.earlier_inputs import check_none_omitted, with_recorded_inputs
from dunnage.deployment.graph import Node
from dunnage.deployment.input_readers import (
    Readers,
    misspelled_values,
    unconnected_variables,
    unread_variables,
)
from dunnage.deployment.literal_secrets import literal_secrets
from dunnage.deployment.missing_images import missing_images
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.selection import Selection
from dunnage.deployment.session import Session
from dunnage.deployment.template_checks import check_templates
from dunnage.deployment.token_checks import check_module_tokens, check_tokens
from dunnage.deployment.unchanged import unchanged_nodes
from dunnage.deployment.value_checks import check_values
from dunnage.deployment.var_file_inputs import outranked_entries, var_file_problems
from dunnage.deployment.zarf.checks import check_one_namespace
from dunnage.errors import DunnageError, Problem, raise_errors, suggest
from dunnage.packager.request import DeployRequest
from dunnage.protocol.capabilities import HasState
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Planned
from dunnage.state.deployments import node_key
from dunnage.state.ledger import Ledger


def check_deploy(resolver: Resolver, *, compare_inputs: bool = True) -> None:
    """Check a new request. That of a rollback or a saved plan has passed these checks before."""
    settings, inputs = resolver.session.settings, resolver.session.settings.inputs
    raise_errors(literal_secrets(resolver))
    of_files = list(var_file_problems(resolver.graph, resolver.request))
    of_files += outranked_entries(resolver.graph, resolver.request, inputs)
    raise_errors(of_files)
    for warning in of_files:
        settings.warn(warning)
    raise_errors(_ignored_imports(resolver))
    raise_errors(
        resolver.scopes.files.missing(resolver.package.definition, resolver.request.variables)
    )
    check_one_namespace(resolver)
    if not settings.skip.ignore_local_state:
        raise_errors(_ignored_states(resolver))
    readers = Readers(resolver)
    # Zarf takes any name with --set, and remembers none.
    as_zarf = settings.acts_as_zarf(resolver.package)
    given = {name.upper() for name in inputs.variables}
    given -= resolver.ephemeral.variables.keys() - resolver.secrets.unread
    optional = given if as_zarf else set(inputs.optional_variables)
    raise_errors(unread_variables(resolver, readers, given - optional))
    raise_errors(unconnected_variables(resolver, readers, given - optional))
    if not as_zarf:
        raise_errors(misspelled_values(resolver, readers, inputs.set_values))
    for problem in unread_variables(resolver, readers, given & optional):
        settings.warn(problem)
    for problem in missing_images(resolver.nodes.values()):
        settings.warn(problem)
    if compare_inputs and not (as_zarf or inputs.reset_inputs or inputs.reuse_inputs):
        check_none_omitted(resolver, readers)


def check_same_package(ledger: Ledger, package: BuiltPackage) -> None:
    name = package.definition.package.metadata.name
    if ledger.record and ledger.nodes and (held := ledger.record.package.name) != name:
        raise DunnageError(
            f"the deployment {ledger.name} holds the package {held}, and this is {name}",
            detail="Its components would take over the state of those with the same names.",
            remedy="For a separate deployment, choose another --name. If the package was renamed, "
            "add --replace-package.",
        )


def outdated_consumers(resolver: Resolver, plans: Mapping[str, Planned]) -> Iterator[Problem]:
    """Deployed components that are not selected, and that use outputs which are to change."""
    changing = {resolver.nodes[n].slot: n for n, each in plans.items() if each.plan.outputs}
    for node in resolver.graph.nodes.values():
        uses = node.previous.uses if node.previous and node.name not in plans else ()
        for used in (changing[slot] for slot in uses if slot in changing):
            yield Problem(
                f"{node.owner} uses {used}, whose outputs change, and is not selected",
                remedy=f"It keeps the old values until {node.owner} is deployed again.",
                severity="warning",
            )


def _ignored_imports(resolver: Resolver) -> Iterator[Problem]:
    """State that was imported under a name which the package lacks, beside a first apply."""
    ledger, nodes = resolver.session.ledger, resolver.graph.nodes
    slots = {node.slot for node in nodes.values()}
    starting = [
        node.name
        for node in resolver.nodes.values()
        if isinstance(kind_named(node.kind), HasState)
        if not node.previous and node.slot not in ledger.unclaimed
    ]
    strays = sorted(set(ledger.unclaimed) - slots) if starting else []
    claimed = {data for slot in slots for data in _stored_in(ledger, slot)} if strays else set()
    for slot in strays:
        if not claimed.issuperset(_stored_in(ledger, slot)):
            name = slot.replace("+", "/")
            yield Problem(
                f"state was imported for '{name}', and the package has no such component",
                f"{', '.join(starting)} would start with no state, and may create it all again.",
                f"{suggest(name, starting, noun='components')} Import the same file under that "
                f"name: `dunnage state import {ledger.name} COMPONENT FILE`.",
            )


def _stored_in(ledger: Ledger, slot: str) -> list[bytes]:
    keys = ledger.store.keys(node_key(ledger.name, slot, "").rstrip("/"))
    return [each.data for each in ledger.store.get_many(keys) if each]


def checked_resolver(
    session: Session, package: BuiltPackage, request: DeployRequest, aim: Aim | None = None
) -> Resolver:
    """Run every check on a new request, and return a resolver that is ready to plan."""
    inputs = session.settings.inputs
    if not session.settings.skip.replace_package:
        check_same_package(session.ledger, package)
    if inputs.reuse_inputs:
        request = with_recorded_inputs(session.ledger, package, request, aim)
    request, aim = request.completed(package, inputs.ask_variable), aim or Aim()
    resolver, cluster = Resolver(session, package, request, aim=aim), None
    check_deploy(resolver)
    if aim.changed:
        aim = aim.model_copy(update={"unchanged": unchanged_nodes(resolver)})
        cluster = resolver.destinations.named
        resolver = Resolver(session, package, request, aim=aim)
    check_module_tokens(resolver)
    resolver.prepare(cluster)
    if resolver.surveys.new_edges and (aim.with_dependencies or aim.with_dependents):
        parts = Selection(resolver.graph, request, aim).parts
        if parts != resolver.selection.parts:  # a survey has found more that goes with them
            request = request.model_copy(update={"parts": parts})
            resolver = Resolver(session, package, request, aim=aim)
            check_deploy(resolver)
            resolver.prepare(cluster)
    check_tokens(resolver)
    check_templates(resolver)
    check_values(resolver)
    return resolver


def _ignored_states(resolver: Resolver) -> Iterator[Problem]:
    """Report state files that `create` saw beside the code, or in the working directory."""
    ledger = resolver.session.ledger
    stateful = [
        n for n in resolver.graph.nodes.values() if isinstance(kind_named(n.kind), HasState)
    ]
    for node in (each for each in resolver.nodes.values() if not each.previous):
        files = _files_of(node, alone=len(stateful) == 1)
        prefix = node_key(ledger.name, node.slot, "").rstrip("/")
        if not files or ledger.store_of(node.slot).keys(prefix):  # one has been imported
            continue
        commands = [
            f"`{shlex.join(['dunnage', 'state', 'import', ledger.name, node.name, file])}`"
            for file in files
        ]
        detail = "Without it, this first deploy would create everything again."
        if not all(map(os.path.exists, files)):
            detail += " The path is from the definition's directory, where the package was created."
        yield Problem(
            f"the deploy would ignore the existing state in {', '.join(files)}",
            detail,
            f"To adopt what exists, run {' or '.join(commands)}. "
            "For a separate copy of it all, deploy with --ignore-local-state.",
            node=node.name,
        )


def _files_of(node: Node, *, alone: bool) -> list[str]:
    tree = node.tree
    noted = tree.package.manifest.local_states.get(node.name.removeprefix(tree.prefix), ())
    if tree.outer:
        return list(noted)
    if source := tree.package.built_from:
        return [os.path.relpath(source / each) for each in noted]
    kind = kind_named(node.kind)
    here = (
        kind.local_states(node.part, Path.cwd(), alone=alone) if isinstance(kind, HasState) else ()
    )
    return [os.path.relpath(each) for each in here] or list(noted)
