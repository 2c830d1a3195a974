"""The mistakes in what a deploy was asked to do, which stop it before it plans."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from dunnage.archive.manifest import MANIFEST_ENTRY
from dunnage.archive.package import BuiltPackage
from dunnage.deployment.earlier_inputs import check_none_omitted
from dunnage.deployment.input_readers import Readers
from dunnage.deployment.local_state import ignored_states
from dunnage.deployment.resolve import Resolver
from dunnage.errors import DunnageError, Problem, raise_errors, suggest
from dunnage.events import Warned
from dunnage.packager.options import PackageOptions
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Planned
from dunnage.state.deployments import node_key
from dunnage.state.ledger import Ledger


def check_deploy(resolver: Resolver, options: PackageOptions) -> None:
    """For a new request. That of a rollback or a saved plan has passed these checks before."""
    raise_errors(_ignored_imports(resolver))
    if not options.get("ignore_local_state"):
        raise_errors(ignored_states(resolver))
    readers = Readers(resolver)
    # Zarf takes any name with --set, and remembers none.
    is_plain = MANIFEST_ENTRY not in resolver.package.contents.checksums
    as_zarf = is_plain and options.get("zarf_spelling")
    given = {name.upper() for name in options.get("variables", {})}
    given -= resolver.ephemeral.variables.keys() - resolver.secrets.unread
    optional = given if as_zarf else set(options.get("optional_variables", ()))
    raise_errors(unread_variables(resolver, readers, given - optional))
    for problem in unread_variables(resolver, readers, given & optional):
        warning = Problem(problem.summary, remedy=problem.remedy, severity="warning")
        resolver.session.emit(Warned(problem=warning))
    if not (as_zarf or options.get("reset_inputs") or options.get("reuse_inputs")):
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


def unread_variables(resolver: Resolver, readers: Readers, names: set[str]) -> Iterator[Problem]:
    declared = {each.name for each in resolver.package.definition.package.variables}
    for name in sorted(names):
        overriding = [n.owner for n in resolver.layout.nodes.values() if name in n.part.overridden]
        if (name in declared and not overriding) or any(readers.of_variable(name)):
            continue
        if overriding:
            yield Problem(
                f"--set {name} would have no effect: a variable file of {overriding[0]} sets it",
                remedy=f"Take it out of that file, or give {overriding[0]} the input "
                f"'{name.lower()}: ${{{{ vars.{name} }}}}', which ranks above the file.",
            )
        else:
            nearest = suggest(name, set(readers.known_variables()) - {name}, noun="variables")
            yield Problem(
                f"nothing in the package reads the variable {name}",
                remedy=f"{nearest} If a script outside the package reads it, declare it under "
                "'variables'.",
            )


def left_behind(resolver: Resolver, plans: Mapping[str, Planned]) -> Iterator[Problem]:
    """Deployed components that are not selected, and that use outputs which are to change."""
    changing = {resolver.nodes[n].slot: n for n, each in plans.items() if each.plan.outputs}
    for node in resolver.layout.nodes.values():
        uses = node.previous.uses if node.previous and node.name not in plans else ()
        for used in (changing[slot] for slot in uses if slot in changing):
            yield Problem(
                f"{node.owner} uses {used}, whose outputs change, and is not selected",
                remedy=f"It keeps the old values until {node.owner} is deployed again.",
                severity="warning",
            )


def _ignored_imports(resolver: Resolver) -> Iterator[Problem]:
    """State that was imported under a name which the package lacks, beside a first apply."""
    ledger, nodes = resolver.session.ledger, resolver.layout.nodes
    slots = {node.slot for node in nodes.values()}
    starting = [
        node.name
        for node in resolver.nodes.values()
        if kind_named(node.kind).keeps_journal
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
