"""Which components read a variable or a value, and refusing an input that none reads."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from dunnage.deployment.graph import Node
from dunnage.deployment.nested_variables import reads_inherited
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.variable_mentions import Mentions, mentions_in_files, mentions_in_settings
from dunnage.errors import Problem, suggest
from dunnage.packager.nested import PackageTree
from dunnage.state.leaves import leaves_of

_USES_VALUES = re.compile(r"\$\{\{\s*values\b|sourcePath|\.Values\b")


class Readers:
    """Searches a component's files only when its definition does not answer the question."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver, self._top = resolver, resolver.graph.top
        written = resolver.package.definition.document.data["components"]
        self._written = {each["name"]: each for each in written}
        self._mentioned: dict[str, Mentions] = {}

    def of_variable(self, name: str) -> Iterator[str]:
        return (each for each in self._written if self.reads_variable(each, name))

    def reads_variable(self, component: str, name: str) -> bool:
        if name in self._top.links.variables.get(component, ()):
            return True
        inner = self._top.inner(self._top.components[component])
        if inner and reads_inherited(inner, name, self._resolver.session):
            return True
        if name in map(str.upper, self._top.components[component].inputs):
            return False  # the input takes its place
        nodes = self._resolver.graph.own[component]
        if any(name in (n.part.variables or ()) and name not in n.part.overridden for n in nodes):
            return True
        is_templated = any(node.part.variables is None for node in nodes)
        return is_templated and self._mentions(component).has_variable(name)

    def reads_values(self, component: str) -> bool:
        written = json.dumps(self._written[component], default=str)
        return bool(_USES_VALUES.search(written)) or '"template": true' in written

    def value_paths(self) -> set[tuple[str, ...]]:
        """The paths in the values that anything reads. Each stands for all that is below it."""
        paths = [each.path for each, _ in self._top.links.references if each.root == "values"]
        paths += (path for each in self._written for path in self._mentions(each).values)
        return {tuple(map(str, path)) for path in paths}

    def known_variables(self) -> Collection[str]:
        """Every name that the package declares or mentions, to suggest from."""
        names = {each.name for each in self._resolver.package.definition.package.variables}
        for component in self._written:
            names |= self._mentioned.get(component, Mentions()).variables
            for node in self._resolver.graph.own[component]:
                names.update(node.part.variables or ())
        return names

    def _mentions(self, component: str) -> Mentions:
        """What its actions, templates, scripts and charts name."""
        if component not in self._mentioned:
            # A root module's `env` and `passEnv` name TF_VAR_ variables that they do not read.
            nodes = self._resolver.graph.own[component]
            untemplated = {node.kind for node in nodes if node.part.variables is not None}
            untemplated -= {node.kind for node in nodes if node.part.variables is None}
            written = self._written[component]
            found = mentions_in_settings({k: v for k, v in written.items() if k not in untemplated})
            found |= mentions_in_files(self._top, component, self._resolver.session)
            self._mentioned[component] = found
        return self._mentioned[component]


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
        is_read = any(readers.of_variable(name))
        nodes = resolver.nodes if is_read else resolver.graph.nodes
        if losing := [node for node in nodes.values() if _loses(node, name, is_read=is_read)]:
            yield from (_lost_in(node, name) for node in losing)
        elif not is_read and name not in declared:
            nearest = suggest(name, set(readers.known_variables()) - {name}, noun="variables")
            yield Problem(
                f"nothing in the package reads the variable {name}",
                remedy=f"{nearest} If a script outside the package reads it, declare it under "
                "'variables'.",
            )


def _loses(node: Node, name: str, *, is_read: bool) -> bool:
    """Whether its own files or environment beat a variable, and it takes that in no other way.

    If the variable `is_read` elsewhere, a `--var-file` may say that this node gets another value.
    """
    if not (own := _name_in(node.tree, name)) or own not in node.part.overridden:
        return False
    inputs = map(str.upper, (*node.component.inputs, *node.file_inputs))
    referred = node.tree.links.variables.get(node.component.name, ())
    return not is_read or own not in (*inputs, *referred)


def _name_in(tree: PackageTree, name: str) -> str | None:
    """The name under which a package gets a variable of the outermost one, if it does."""
    if not tree.outer:
        return name
    outer = _name_in(tree.outer, name)
    return outer and tree.inherited_as(outer)


def _lost_in(node: Node, name: str) -> Problem:
    own = name.rpartition(".")[2]
    key = next((each for each in node.part.input_types if each.upper() == own), own.lower())
    return Problem(
        f"--set {name} would have no effect on {node.name}: a variable file or its environment "
        f"sets '{key}'",
        remedy=f"Say which value it is to get with `--var-file {node.name}:FILE`, or give "
        f"{node.owner} the input '{key}: ${{{{ vars.{own} }}}}'. Both rank above those.",
    )
