"""Which components one command works on."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from dunnage import host
from dunnage.definition.graph import layers_of
from dunnage.errors import DunnageError, suggest

if TYPE_CHECKING:
    from dunnage.definition.models import Component, Package


class _MayMatchNothing(str):
    """A pattern for which it is no mistake to match nothing."""

    __slots__ = ()


def may_match_nothing(patterns: Iterable[str]) -> list[str]:
    return list(map(_MayMatchNothing, patterns))


def names_parts(patterns: Iterable[str]) -> bool:
    """Whether `--components` has a path, and so selects only what it matches."""
    return any("/" in each and not each.startswith("-") for each in patterns)


def for_records(patterns: Sequence[str]) -> list[str]:
    """Turn the patterns of a deploy into those that select the records of all that it deploys."""
    wanted = [each for each in patterns if names_parts(patterns) and not each.startswith("-")]
    # What a deploy excludes has usually never been deployed.
    return [*wanted, *may_match_nothing(each for each in patterns if each.startswith("-"))]


def split_scope(text: str) -> tuple[str, str]:
    """Split `[COMPONENT:]REST`, where COMPONENT may be a part's path or a pattern."""
    found = re.fullmatch(r'([a-z0-9*][^:"]*):(.*)', text, re.DOTALL)
    return (found[1], found[2]) if found else ("", text)


def parts_at(glob: str, names: Iterable[str]) -> set[str]:
    """The nodes whose path matches, and those below such a path."""
    wanted = glob.rstrip("/")
    return {
        name
        for name in names
        if fnmatchcase(name, wanted) or fnmatchcase(name, f"{wanted}/*")
        if "/" in glob or fnmatchcase(name.partition("/")[0], glob)
    }


def nothing_matches(glob: str, names: Collection[str]) -> DunnageError:
    noun = "part" if "/" in glob.rstrip("/") else "component"
    known = names if noun == "part" else {name.partition("/")[0] for name in names}
    remedy = suggest(glob.rstrip("/"), known, noun=f"{noun}s")
    return DunnageError(f"no {noun} matches '{glob}'", remedy=remedy)


def matching_parts(patterns: Sequence[str], names: Collection[str]) -> set[str]:
    """The nodes that `--components` selects among these. With only exclusions, it is the rest."""
    wanted, excluded = match_components(patterns, names)
    return set(names) - excluded if all(each.startswith("-") for each in patterns) else wanted


class NothingSelected(DunnageError):
    """Every component of the package is left out."""


def match_components(patterns: Sequence[str], names: Collection[str]) -> tuple[set[str], set[str]]:
    """Those that `--components` asks for, and those that it excludes with a leading `-`."""
    wanted: set[str] = set()
    excluded: set[str] = set()
    for pattern in patterns:
        glob = pattern.removeprefix("-")
        if not (matches := parts_at(glob, names)) and not isinstance(pattern, _MayMatchNothing):
            raise nothing_matches(glob, names)
        (wanted if glob == pattern else excluded).update(matches)
    return wanted - excluded, excluded


def check_layers(layers: Iterable[str], known: Collection[str]) -> None:
    for layer in layers:
        if layer not in known:
            raise DunnageError(
                f"there is no layer '{layer}'", remedy=suggest(layer, known, noun="layers")
            )


def left_out(package: Package, patterns: Sequence[str], layers: Sequence[str]) -> dict[str, str]:
    """The components that are not to be deployed, each with the reason. The rules are Zarf's."""
    wanted, excluded = match_components(patterns, [each.name for each in package.components])
    check_layers(layers, package.layers)
    chosen = _choose_in_groups(groups_of(package), wanted, excluded)
    layer_of = layers_of(package)
    reasons = {}
    for component in package.components:
        name = component.name
        if component.required and name in excluded and f"-{name}" in patterns:
            raise DunnageError(
                f"the component {name} is required, so it cannot be excluded",
                remedy="Use --layer to deploy part of a package.",
            )
        if not runs_here(component):
            reasons[name] = f"only for {component.only.local_os}"
        elif layers and layer_of[name] not in layers:
            reasons[name] = f"in layer {layer_of[name]}"
        elif component.required:
            continue
        elif chosen.get(component.group, name) != name:
            reasons[name] = f"group {component.group} uses {chosen[component.group]}"
        elif name in excluded:
            reasons[name] = "excluded"
        elif not (component.default or name in wanted):
            reasons[name] = "optional"
    if len(reasons) == len(package.components):
        raise NothingSelected(
            "no component is selected",
            detail="\n".join(f"{name}: {reason}" for name, reason in reasons.items()),
            remedy="Choose with --components or --layer, or mark components 'required: true'.",
        )
    return reasons


def runs_here(component: Component) -> bool:
    return component.only.local_os in ("", host.operating_system())


def groups_of(package: Package) -> dict[str, list[Component]]:
    """The groups that leave a choice on this machine."""
    groups: dict[str, list[Component]] = {}
    for component in package.components:
        if component.group and runs_here(component):
            groups.setdefault(component.group, []).append(component)
    return {group: members for group, members in groups.items() if len(members) > 1}


def _choose_in_groups(
    groups: Mapping[str, Sequence[Component]], wanted: set[str], excluded: set[str]
) -> dict[str, str]:
    chosen = {}
    for group, members in groups.items():
        names = [each.name for each in members if each.name in wanted] or [
            each.name for each in members if each.default and each.name not in excluded
        ]
        if len(names) != 1:
            choices = ", ".join(each.name for each in members)
            raise DunnageError(
                f"the group {group} needs exactly one component, and {len(names)} are selected",
                remedy=f"Name one of these with --components: {choices}.",
            )
        chosen[group] = names[0]
    return chosen
