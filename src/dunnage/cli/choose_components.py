"""Offering a package's optional components, one at a time."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.cli.terminal import Terminal
from dunnage.cli.views.text import line, prose
from dunnage.definition.models import Component, Package
from dunnage.definition.selection import groups_of, runs_here


def choose_components(terminal: Terminal, package: Package) -> list[str]:
    """Ask about each optional component, and return the answers as `--components` takes them."""
    groups, chosen = groups_of(package), []
    for component in filter(runs_here, package.components):
        if members := groups.get(component.group):
            if component is members[0]:
                chosen.append(_one_of(terminal, members))
        elif not component.required:
            chosen.append(component.name if _wanted(terminal, component) else f"-{component.name}")
    return chosen


def _wanted(terminal: Terminal, component: Component) -> bool:
    if component.description:
        terminal.say(line((prose(component.description), "dim")))
    hint = "[Y/n]" if component.default else "[y/N]"
    answers = {"": component.default, "y": True, "yes": True, "n": False, "no": False}
    return terminal.choose(f"Deploy the component {component.name}? {hint} ", answers)


def _one_of(terminal: Terminal, members: Sequence[Component]) -> str:
    answers = {str(number): each.name for number, each in enumerate(members, 1)}
    answers |= {each.name: each.name for each in members}
    if default := next((each.name for each in members if each.default), None):
        answers[""] = default
    for number, each in enumerate(members, 1):
        terminal.say(
            line(f"  {number}. ", (each.name, "bold"), (f"  {prose(each.description)}", "dim"))
        )
    hint = f" [{default}]" if default else ""
    return terminal.choose(f"Which one of the group {members[0].group}?{hint} ", answers)
