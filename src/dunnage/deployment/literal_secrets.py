"""Refusing a secret that a deployment file spells out, since such a file is reviewed and kept."""

from __future__ import annotations

from collections.abc import Iterator

from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.document import KeyPath
from dunnage.deployment.ephemeral.trace import as_variable, overlap, references_in
from dunnage.deployment.resolve import Resolver
from dunnage.errors import Location, Problem
from dunnage.packager.nested import PackageTree
from dunnage.process.redaction import is_telling, without_url_secrets
from dunnage.protocol.changes import spell
from dunnage.secret_names import is_secret_name, named_secrets


def literal_secrets(resolver: Resolver) -> Iterator[Problem]:
    written, request = resolver.session.settings.inputs.written_inputs, resolver.request
    if not (written.variables or written.values):
        return
    names, paths = _secret_inputs(resolver, resolver.graph.top)
    files = {name for name, each in (request.settled or {}).items() if each.path}
    files |= {v.name for v in resolver.package.definition.package.variables if v.type == "file"}
    for name, place in written.variables.items():
        text, plain = request.variables.get(name, ""), name.rpartition(".")[2]
        looks_secret = (is_secret_name(plain) and is_telling(text)) or _has_login(text)
        is_declared = {name, plain} & {*names, *resolver.ephemeral.variables}
        if name not in files and (is_declared or looks_secret):
            yield _refusal(f"the variable {name}", as_variable(name).replace(".", "_"), place)
    named = set(filter(is_telling, named_secrets(request.values)))
    for path, place in written.values.items():
        value = part_at(request.values, path, None)
        is_marked = resolver.ephemeral.covers_value(path) or any(overlap(path, p) for p in paths)
        looks_secret = isinstance(value, str) and (value in named or _has_login(value))
        if value not in (None, "") and (is_marked or looks_secret):
            yield _refusal(f"the value {spell(path)}", as_variable(str(path[-1])), place)


def _secret_inputs(resolver: Resolver, tree: PackageTree) -> tuple[set[str], list[KeyPath]]:
    """The variables and values of a package that are sensitive, or that feed what is."""
    names = {each.name for each in tree.package.definition.package.variables if each.sensitive}
    paths = list[KeyPath]()
    for component in tree.components.values():
        parts = [node.part for node in resolver.graph.own[tree.prefix + component.name]]
        marked = {name for part in parts for name in part.secret_variables}
        read = {name for part in parts for name in part.variables or ()}
        names |= (marked & read) - set(map(as_variable, component.inputs))
        if inner := tree.inner(component):
            inside = _secret_inputs(resolver, inner)[0]
            marked |= inside
            names.update(source for name in inside for source in inner.inherited_from(name))
        secret = [each for name, each in component.inputs.items() if as_variable(name) in marked]
        names |= {str(each.path[0]) for each in references_in(secret) if each.root == "vars"}
        paths += (each.path for each in references_in(secret) if each.root == "values")
    return names, paths


def _has_login(text: str) -> bool:
    return without_url_secrets(text) != text


def _refusal(subject: str, name: str, place: Location) -> Problem:
    return Problem(
        f"{subject} is a secret, so a deployment file cannot hold it",
        remedy=f"Refer to it with {{fromEnv: {name}}} or {{fromFile: PATH}}.",
        location=place,
    )
