"""Tracing ephemeral inputs back to the variables and values that feed them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.document import KeyPath
from dunnage.definition.references import Reference, split_text, texts_with_references
from dunnage.errors import DunnageError
from dunnage.packager.nested import PackageTree
from dunnage.protocol.kind import Part


@dataclass
class Traced:
    """What must not be stored of one package. Each maps to the input that it is, if any."""

    variables: dict[str, str] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    values: dict[tuple[str, ...], str] = field(default_factory=dict)
    inputs: dict[str, set[str]] = field(default_factory=dict)
    """The names of each component's ephemeral inputs."""

    def covers_value(self, path: KeyPath) -> bool:
        return any(overlap(path, each) for each in self.values)

    def add(self, written: Any, feeds: str) -> None:
        for reference in references_in(written):
            is_whole = isinstance(written, str) and written.strip("${} ") == reference.text
            feeds = (
                feeds if is_whole and (reference.root == "values" or not reference.path[1:]) else ""
            )
            if reference.root == "values":
                self.values.setdefault(tuple(map(str, reference.path)), feeds)
            elif reference.root in ("vars", "constants"):
                names = self.variables if reference.root == "vars" else self.constants
                names.setdefault(str(reference.path[0]), feeds)


def trace(
    top: PackageTree, parts: list[tuple[PackageTree, str, Part]]
) -> dict[PackageTree, Traced]:
    """Trace each package in the tree. `parts` has every part, with its package and component."""
    trees = list(top.with_inner())
    found = {tree: Traced() for tree in trees}
    for tree, component, part in parts:
        for name in sorted(part.ephemeral):
            if not _through_input(found[tree], tree, component, name, name):
                found[tree].variables.setdefault(name.upper(), name)
        for path in part.ephemeral_settings:
            written = part_at(part.settings, path, None)
            found[tree].add(written, str(path[-1]).removeprefix("TF_VAR_"))
    for tree in reversed(trees):  # each comes after the one that holds it
        if tree.outer and tree.holder and tree.nesting:
            outer = found[tree.outer]
            for name, feeds in found[tree].variables.items():
                _through_input(outer, tree.outer, tree.holder.name, name, feeds)
                outer.variables |= dict.fromkeys(tree.inherited_from(name), feeds)
            for path, feeds in found[tree].values.items():
                outer.add(_written_at(tree.nesting.values, path), feeds)
    return found


def references_in(written: Any) -> Iterator[Reference]:
    for _, text in texts_with_references(written):
        with suppress(DunnageError):  # it is the user's own text, or is reported elsewhere
            yield from (each for each in split_text(text) if isinstance(each, Reference))


def overlap(one: KeyPath, other: KeyPath) -> bool:
    """Whether one path lies within the other."""
    return all(str(a) == str(b) for a, b in zip(one, other, strict=False))


def as_variable(name: str) -> str:
    return name.upper().replace("-", "_")


def _through_input(
    traced: Traced, tree: PackageTree, component: str, name: str, feeds: str
) -> bool:
    inputs = tree.components[component].inputs
    matching = [each for each in inputs if as_variable(each) == as_variable(name)]
    for each in matching:
        traced.inputs.setdefault(component, set()).add(each)
        traced.add(inputs[each], feeds)
    return bool(matching)


def _written_at(values: Any, path: tuple[str, ...]) -> Any:
    """What is written for a path, which a reference may give at any level above it."""
    for index, key in enumerate(path):
        if isinstance(values, str) and values.rstrip().endswith("}}") and "${{ values" in values:
            steps = "".join(f"['{each}']" for each in path[index:])
            return f"{values.rstrip().removesuffix('}}').rstrip()}{steps} }}}}"
        if not isinstance(values, dict):
            break
        values = values.get(key)
    return values
