"""Checks across a definition's keys and components, which no schema can express."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dunnage.definition.definition import Definition
from dunnage.definition.unsupported import refusal
from dunnage.definition.variables import compile_pattern
from dunnage.errors import Problem, suggest


def check_definition(definition: Definition) -> list[Problem]:
    if definition.package.kind == "ZarfInitConfig":  # it can be read, and not built
        return list(refusal("Zarf's init packages", definition.locate("kind")).problems)
    checks = (_unique_names, _patterns, _selection_rules, _named_components, _yolo)
    return [problem for check in checks for problem in check(definition)]


def _unique_names(definition: Definition) -> Iterator[Problem]:
    if not definition.package.components:
        yield Problem(
            "the package has no components",
            remedy="Add at least one.",
            location=definition.locate("components"),
        )
    for key in ("components", "tools"):
        first: dict[str, int] = {}
        for index, item in enumerate(getattr(definition.package, key)):
            if first.setdefault(item.name, index) != index:
                yield Problem(
                    f"two {key} are named '{item.name}'",
                    f"The first is at {definition.locate(key, first[item.name])}.",
                    "Rename or remove one of them.",
                    definition.locate(key, index, "name"),
                )


def _patterns(definition: Definition) -> Iterator[Problem]:
    for key in ("variables", "constants"):
        for index, item in enumerate(getattr(definition.package, key)):
            location = definition.locate(key, index, "pattern")
            try:
                pattern = compile_pattern(item.pattern)
            except re.error as error:
                summary = f"the pattern of {item.name} is not a regular expression: {error.msg}"
                yield Problem(summary, remedy="Correct or remove it.", location=location)
                continue
            if key == "constants" and not pattern.search(item.value):
                summary = f"the constant {item.name} does not match its pattern"
                yield Problem(summary, remedy="Correct the value.", location=location)


def _selection_rules(definition: Definition) -> Iterator[Problem]:
    components = definition.package.components
    for index, component in enumerate(components):
        for key in ("default", "group"):
            if component.required and getattr(component, key):
                yield Problem(
                    f"{component.name} is required, so it cannot have '{key}'",
                    remedy="Remove one of the two keys.",
                    location=definition.locate("components", index, key),
                )
        if not component.group:
            continue
        members = [each for each in components if each.group == component.group]
        if component is members[0] and (len(members) < 2 or sum(m.default for m in members) > 1):
            yield Problem(
                f"the group {component.group} needs two or more members, and at most one default",
                remedy="Add a member, keep one default, or remove 'group'.",
                location=definition.locate("components", index, "group"),
            )


def _yolo(definition: Definition) -> Iterator[Problem]:
    if not definition.package.metadata.yolo:
        return
    for index, component in enumerate(definition.package.components):
        blocks, cluster = definition.blocks[component.name], component.only.cluster
        used = [key for key in ("images", "imageArchives", "repos") if blocks.get(key)]
        for key in [*used, *["only.cluster"] * bool(cluster.architecture or cluster.distros)]:
            yield Problem(
                f"a package with 'metadata.yolo' cannot have '{key}'",
                remedy="Remove 'yolo', and deploy with --connected.",
                location=definition.locate("components", index, *key.split(".")),
            )


def _named_components(definition: Definition) -> Iterator[Problem]:
    package = definition.package
    names = {component.name for component in package.components}
    claimed: dict[str, str] = {}
    for index, component in enumerate(package.components):
        at = ("components", index)
        if component.layer is not None and component.layer not in package.layers:
            yield Problem(
                f"there is no layer '{component.layer}'",
                remedy=suggest(component.layer, package.layers, noun="layers"),
                location=definition.locate(*at, "layer"),
            )
        for position, need in enumerate(component.needs or ()):
            if need not in names:
                yield Problem(
                    f"{component.name} needs '{need}', and there is no such component",
                    remedy=suggest(need, names - {component.name}, noun="other components"),
                    location=definition.locate(*at, "needs", position),
                )
        old = component.moved_from
        if old and (old in names or claimed.setdefault(old, component.name) != component.name):
            rival = "is still a component" if old in names else f"also moves to {claimed[old]}"
            yield Problem(
                f"{component.name} cannot take the state of {old}, which {rival}",
                remedy="One state belongs to one component. Remove this 'movedFrom'.",
                location=definition.locate(*at, "movedFrom"),
            )
