"""Giving the values of `--var-file` to the root modules that declare those variables.

They become inputs of the node, so its record holds them, and no later command needs the file.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dunnage.definition.selection import nothing_matches, parts_at
from dunnage.deployment.ephemeral.trace import as_variable, overlap, references_in
from dunnage.deployment.graph import FileInput, Node, NodeGraph
from dunnage.deployment.settings import InputFlags
from dunnage.errors import Problem
from dunnage.packager.request import DeployRequest
from dunnage.packager.var_files import VarFile
from dunnage.protocol.changes import spell
from dunnage.secret_names import named_secrets
from dunnage.state.leaves import leaves_of

_ABSENT = object()


def add_file_inputs(graph: NodeGraph, request: DeployRequest) -> None:
    """Replace the nodes' inputs by the files' values, except where --set or --values gives one."""
    found: dict[str, dict[str, FileInput]] = {}
    for file in request.var_files:
        for node, name in _takers(graph, file):
            if not any(_flags_above(node, name, request)):
                given = FileInput(file.values[name], file.locate(name))
                found.setdefault(node.name, {})[name] = given
    for name, inputs in found.items():
        node = graph.nodes[name]
        rest = {key: each for key, each in node.component.inputs.items() if key not in inputs}
        component = node.component.model_copy(update={"inputs": rest})
        graph.replace(replace(node, component=component, file_inputs=inputs))


def secret_entries(graph: NodeGraph, file: VarFile) -> dict[str, set[str]]:
    """The secret variables that a file sets, each with the layers that read it."""
    takers = list(_takers(graph, file))
    marked = {name for node, name in takers if as_variable(name) in node.part.secret_variables}
    return {
        name: {node.layer for node, taken in takers if taken == name}
        for name, value in file.values.items()
        if name in marked or any(named_secrets({name: value}))
    }


def var_file_problems(graph: NodeGraph, request: DeployRequest) -> Iterator[Problem]:
    """Report what a file sets in vain, and what it must not set."""
    for file in request.var_files:
        if file.scope and not parts_at(file.scope, graph.nodes):
            yield from nothing_matches(file.scope, graph.nodes).problems
            continue
        if not file.values:
            yield Problem("the file sets no variable", location=file.locate(""), severity="warning")
        takers = list(_takers(graph, file))
        for node, name in takers:
            yield from _refusals(node, name, file)
        declared = {name for node in _in_scope(graph, file) for name in node.part.input_types}
        given = {name for each in request.var_files for name in each.values}
        for name in (each for each in file.values if each not in declared):
            close = get_close_matches(name, declared - given, 1, cutoff=0.85)
            yield Problem(
                f"no root module{f' of {file.scope}' * bool(file.scope)} declares '{name}'",
                remedy=f"Did you mean '{close[0]}'?"
                if close
                else "Remove it, or name its component or nested package as in COMPONENT:FILE.",
                location=file.locate(name),
                # The engines only warn, and a file often serves several configurations.
                severity="error" if close or not takers else "warning",
            )


def outranked_entries(
    graph: NodeGraph, request: DeployRequest, inputs: InputFlags
) -> Iterator[Problem]:
    """Name each value of a file that another input ranks above.

    It is an error if the file is the later word: a flag against the deployment file or the
    environment, or either against what `--reuse-inputs` has kept.
    """
    variables = {name.upper() for name in inputs.variables}
    given = {f"--set {name}" for name in variables}
    given.update(f"--values {Path(each)}" for each in inputs.values)
    given.update(f"--set-values {spell(path)}" for path, _ in leaves_of(inputs.set_values))
    given.update(f"--var-file {os.fspath(each)}" for each in inputs.var_files)
    configured = {*inputs.written_inputs.flags, *(f"--set {n}" for n in inputs.optional_variables)}

    def rank(flag: str) -> int:
        return 0 if flag not in given else 1 if flag in configured else 2

    for file in request.var_files:
        for node, name in _takers(graph, file):
            if not (above := max(_flags_above(node, name, request), key=rank, default="")):
                continue
            is_lost = rank(f"--var-file {file.flag}") > rank(above)
            origin = "a config or the environment" if rank(above) else "a prompt or the last deploy"
            yield Problem(
                f"the file's '{name}' has no effect on {node.name}, since {above} ranks above it",
                remedy=f"That comes from {origin}. Give the value with that flag." * is_lost,
                location=file.locate(name),
                severity="error" if is_lost else "warning",
            )


def lost_file_inputs(nodes: Iterable[Node], file: VarFile) -> bool:
    """Whether one of these nodes had a value from an earlier deploy's file, and now gets none."""
    return any(
        name in node.part.input_types and node.previous.desired.inputs.get(name, _ABSENT) == value
        for node in nodes
        if node.previous and parts_at(file.scope or "*", [node.name])
        for name, value in file.values.items()
        if name not in node.file_inputs
    )


def file_inputs_by_name(graph: NodeGraph, request: DeployRequest) -> dict[str, Any]:
    """The files' values that reach some root module, under the names that a plan shows."""
    return {
        file.shown(name): file.values[name]
        for file in request.var_files
        for node, name in _takers(graph, file)
        if not any(_flags_above(node, name, request))
    }


def _in_scope(graph: NodeGraph, file: VarFile) -> list[Node]:
    """A nested package sees a file only if that names it, as it sees no outer variables."""
    if not file.scope:
        return [each for each in graph.nodes.values() if not each.tree.outer]
    names = parts_at(file.scope, graph.nodes)
    return [each for name, each in graph.nodes.items() if name in names]


def _takers(graph: NodeGraph, file: VarFile) -> Iterator[tuple[Node, str]]:
    for node in _in_scope(graph, file):
        yield from ((node, name) for name in file.values if name in node.part.input_types)


def _flags_above(node: Node, name: str, request: DeployRequest) -> Iterator[str]:
    """The flags, such as `--set REGION`, that reach a node's variable and rank above a file."""
    if node.tree.outer:
        return
    if name not in (inputs := node.tree.components[node.component.name].inputs):
        reads = set(node.part.variables or ()) - node.part.overridden
        if name.upper() in reads & request.variables.keys():
            yield f"--set {name.upper()}"
        return
    for each in references_in(inputs[name]):
        if each.root == "vars" and each.path[0] in request.variables:
            yield f"--set {each.path[0]}"
        for path, _ in leaves_of(request.values) if each.root == "values" else ():
            if overlap(each.path, path):
                file = request.value_files.get(shown := spell(path))
                yield f"--values {file}" if file else f"--set-values {shown}"


def _refusals(node: Node, name: str, file: VarFile) -> Iterator[Problem]:
    place, variable = file.locate(name), as_variable(name)
    written = node.tree.components[node.component.name].inputs.get(name)
    remedy = f"Take it out of the file, and give it with `--set-env {variable}` or --set-file."
    for wired in (each for each in references_in(written) if each.root in ("outputs", "packages")):
        yield Problem(
            f"the file sets '{name}', which {node.name} takes from {wired}",
            remedy="Take it out of the file, or give the file only to another component, as in "
            f"COMPONENT:{place.file}.",
            location=place,
        )
    if name in node.part.ephemeral:
        summary = f"'{name}' must never be stored, and the records keep a variable file's values"
        yield Problem(summary, remedy=remedy, location=place)
