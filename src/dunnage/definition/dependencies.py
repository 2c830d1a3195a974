"""The references in a definition: whether each leads somewhere, and the order that they imply."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from operator import getitem
from typing import Any

from dunnage.definition.definition import Definition
from dunnage.definition.document import KeyPath
from dunnage.definition.graph import find_cycle, layers_of, waits_for
from dunnage.definition.references import (
    Reference,
    Referring,
    places_at,
    split_text,
    texts_with_references,
)
from dunnage.definition.schema import dotted
from dunnage.errors import DunnageError, Location, Problem, suggest

_NOUNS = {"vars": "variable", "constants": "constant", "outputs": "component"}


@dataclass
class Links:
    uses: dict[str, dict[str, Location]] = field(default_factory=dict)
    """For each component, those that it needs or refers to, and where it first does so."""
    variables: dict[str, set[str]] = field(default_factory=dict)
    """For each component, the variables that it refers to."""
    references: list[tuple[Reference, Location]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def check_outputs(self, outputs: Mapping[str, Collection[str]]) -> Iterator[Problem]:
        """`outputs` lists those of each component whose outputs are known."""
        for reference, location in self.references:
            if reference.root == "outputs" and reference.path[0] in outputs:
                component, name = map(str, reference.path[:2])
                if name not in outputs[component]:
                    yield Problem(
                        f"'{reference}' refers to nothing: {component} has no output '{name}'",
                        remedy=suggest(name, outputs[component], noun="outputs"),
                        location=location,
                    )


def find_links(definition: Definition, referring: Mapping[str, Referring]) -> Links:
    """`referring` gives, for each kind, the places that may hold references."""
    links = Links()
    names, targets = set(definition.blocks), reference_targets(definition)
    for index, component in enumerate(definition.package.components):
        at = ("components", index)
        uses = links.uses[component.name] = {
            need: definition.locate(*at, "needs", position)
            for position, need in enumerate(component.needs or ())
            if need in names
        }
        written = definition.document.data["components"][index]
        for path, text, allowed in _texts_in(written, referring):
            location = definition.locate(*at, *path)
            try:
                for reference in _references_in(text, path, allowed, referring):
                    _check_target(reference, targets)
                    links.references.append((reference, location))
                    if reference.root == "vars":
                        named = links.variables.setdefault(component.name, set())
                        named.add(str(reference.path[0]))
                    if reference.root != "outputs":
                        continue
                    if reference.path[0] == component.name and _is_late(written, path, referring):
                        continue
                    uses.setdefault(str(reference.path[0]), location)
            except DunnageError as error:
                links.problems += (replace(each, location=location) for each in error.problems)
    links.problems += _cycle(definition, links) or _upward(definition, links)
    return links


def _texts_in(
    component: dict[str, Any], referring: Mapping[str, Referring]
) -> Iterator[tuple[KeyPath, str, bool]]:
    for path, text in texts_with_references(component):
        if path[0] == "inputs":
            yield path, text, True
        elif (rule := referring.get(str(path[0]))) and rule.paths:
            if _is_within(component, path, rule.paths):
                yield path, text, True
            elif not (rule.text_elsewhere or str(path[1]).startswith("x-")):
                yield path, text, False


def _is_within(component: dict[str, Any], path: KeyPath, patterns: Collection[str]) -> bool:
    places = (place for each in patterns for place, _ in places_at(component[str(path[0])], each))
    return any(path[1 : len(place) + 1] == place for place in places)


def _is_late(component: dict[str, Any], path: KeyPath, referring: Mapping[str, Referring]) -> bool:
    """Whether the component's own outputs are there by the time that this place is resolved."""
    rule = referring.get(str(path[0]))
    if not rule or not rule.own_outputs:
        return False
    if not _is_within(component, path, rule.own_outputs):
        places = ", ".join(f"{path[0]}.{each}" for each in rule.own_outputs)
        raise DunnageError(
            f"{dotted(path)} is settled before its own component has outputs",
            remedy=f"Move it to another component. Its own outputs work in {places}.",
        )
    return True


def _references_in(
    text: str, path: KeyPath, allowed: bool, referring: Mapping[str, Referring]
) -> list[Reference]:
    if not allowed:
        keys = ", ".join(f"{path[0]}.{key}" for key in referring[str(path[0])].paths)
        raise DunnageError(
            f"{dotted(path)} cannot hold a reference: it is settled when the package is created",
            remedy=f"Use a package template here. References work in inputs, {keys}.",
        )
    return [piece for piece in split_text(text) if isinstance(piece, Reference)]


def reference_targets(definition: Definition) -> dict[str, Collection[str]]:
    """The names that may follow each root of a reference."""
    package = definition.package
    variables = [*(each.name for each in package.variables), *_set_by_actions(definition)]
    return {
        "vars": dict.fromkeys(variables),
        "constants": dict.fromkeys(each.name for each in package.constants),
        "outputs": definition.blocks,
    }


def _check_target(reference: Reference, targets: Mapping[str, Collection[str]]) -> None:
    if reference.root not in targets:
        return
    noun, known = _NOUNS[reference.root], targets[reference.root]
    if (name := str(reference.path[0])) not in known:
        raise DunnageError(
            f"'{reference}' refers to nothing: there is no {noun} '{name}'",
            remedy=suggest(name, known, noun=f"{noun}s"),
        )


def _set_by_actions(definition: Definition) -> Iterator[str]:
    for path in definition.document.locations:
        if path[-3:-2] == ("setVariables",) and path[-1] == "name":
            with suppress(LookupError, TypeError):
                yield str(reduce(getitem, path, definition.document.data))


def _cycle(definition: Definition, links: Links) -> list[Problem]:
    components = definition.package.components
    if len(links.uses) != len(components):
        return []  # two share a name, which is reported by itself
    cycle = find_cycle(waits_for(components, links.uses))
    if cycle is None:
        return []
    edges = [(a, b, links.uses[a].get(b)) for a, b in pairwise(cycle)]
    reasons = [
        f"{a} waits for {b} ({location})"
        if location
        else f"{a} has no 'needs', so it waits for {b} above it"
        for a, b, location in edges
    ]
    written = [location for _, _, location in edges if location]
    remedy = "Remove one of these references or needs."
    if len(written) < len(edges):
        remedy = "Reorder the components, or give the lower one 'needs: []'."
    summary = f"these components wait for each other in a cycle: {' -> '.join(cycle)}"
    first = min(written, key=lambda location: location.line or 0)
    return [Problem(summary, "\n".join(reasons), remedy, first)]


def _upward(definition: Definition, links: Links) -> list[Problem]:
    layer_of = layers_of(definition.package)
    height = {layer: index for index, layer in enumerate(definition.package.layers)}
    return [
        Problem(
            f"{name} in layer {layer_of[name]} uses {used} in the higher layer {layer_of[used]}",
            remedy="References point only downward. Move one of the two to the other's layer.",
            location=location,
        )
        for name, uses in links.uses.items()
        for used, location in uses.items()
        if {layer_of[name], layer_of[used]} <= height.keys()
        and height[layer_of[used]] > height[layer_of[name]]
    ]
