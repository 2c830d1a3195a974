"""Refusing a `--set` or `--set-values` that would leave the intended input at its default."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from dunnage.deployment.input_readers import Readers
from dunnage.deployment.resolve import Resolver
from dunnage.errors import Problem, suggest
from dunnage.packager.request import leaves_of


def misspelled_values(
    resolver: Resolver, readers: Readers, given: Mapping[str, Any]
) -> Iterator[Problem]:
    """Yield each path that nothing reads, and that is close to one that the deploy leaves out."""
    defaults = {path for path, _ in leaves_of(resolver.package.values())}
    new = [path for path, _ in leaves_of(given) if path not in defaults]
    if not new:
        return
    read = readers.value_paths()
    requested = {path for path, _ in leaves_of(resolver.request.values)}
    left_out = sorted(".".join(each) for each in (defaults | read) - requested)
    for path in new:
        is_read = any(path[: len(each)] == each[: len(path)] for each in read)
        if not is_read and (close := get_close_matches(".".join(path), left_out, 1, cutoff=0.8)):
            yield Problem(
                f"nothing in the package reads the value {'.'.join(path)}",
                remedy=f"Did you mean '{close[0]}'?",
            )


def unconnected_variables(
    resolver: Resolver, readers: Readers, names: Collection[str]
) -> Iterator[Problem]:
    """Yield each variable that nothing reads, although a module has one of that name.

    A Terragrunt unit takes only the component's `inputs`.
    """
    nodes = [each for each in resolver.graph.nodes.values() if not each.tree.outer]
    inputs = {key: node.owner for node in nodes for key in node.part.input_types}
    for key, owner in sorted(inputs.items()):
        if (name := key.upper()) in names and not any(readers.of_variable(name)):
            yield Problem(
                f"--set {name} would have no effect: it does not reach '{key}' in {owner}",
                remedy=f"Give {owner} the input '{key}: ${{{{ vars.{name} }}}}', and declare "
                f"{name} under 'variables'.",
            )


def unread_variables(resolver: Resolver, readers: Readers, names: set[str]) -> Iterator[Problem]:
    declared = {each.name for each in resolver.package.definition.package.variables}
    for name in sorted(names):
        overriding = [n.owner for n in resolver.graph.nodes.values() if name in n.part.overridden]
        if (name in declared and not overriding) or any(readers.of_variable(name)):
            continue
        if overriding:
            yield Problem(
                f"--set {name} would have no effect: a variable file or the `env` of "
                f"{overriding[0]} sets it",
                remedy=f"Take it out there, or give {overriding[0]} the input "
                f"'{name.lower()}: ${{{{ vars.{name} }}}}', which ranks above both.",
            )
        else:
            nearest = suggest(name, set(readers.known_variables()) - {name}, noun="variables")
            yield Problem(
                f"nothing in the package reads the variable {name}",
                remedy=f"{nearest} If a script outside the package reads it, declare it under "
                "'variables'.",
            )
