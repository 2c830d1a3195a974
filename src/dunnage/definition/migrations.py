"""Zarf's deprecated keys, rewritten as their successors before the schema sees them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dunnage.definition.document import Document
from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.models import Settings, Text
from dunnage.definition.schema import validate
from dunnage.errors import Problem, raise_errors

SCRIPTS, SET_VARIABLE = MIGRATIONS = ("scripts-to-actions", "pluralize-set-variable")
PHASES = ("onCreate", "onDeploy", "onRemove")
MOMENTS = ("before", "after", "onSuccess", "onFailure")

_ENDLESS_RETRIES = 10_000
_SCRIPTS_BECOME = {
    "prepare": ("onCreate", "before"),
    "before": ("onDeploy", "before"),
    "after": ("onDeploy", "after"),
}


class Scripts(Settings):
    show_output: bool = False
    """Show what the commands print."""
    timeout_seconds: int = 0
    """The time limit of each command."""
    retry: bool = False
    """Run a command again until it succeeds."""
    prepare: tuple[Text, ...] = ()
    """Commands to run as `actions.onCreate.before`."""
    before: tuple[Text, ...] = ()
    """Commands to run as `actions.onDeploy.before`."""
    after: tuple[Text, ...] = ()
    """Commands to run as `actions.onDeploy.after`."""


def migrate(package: LocatedTree) -> list[Problem]:
    """Returns warnings. What Zarf built holds both forms, and names the migrations that it ran."""
    done = {each.text() for each in package.items("build", "migrations")}
    warnings: list[Problem] = []
    for component in package.items("components"):
        scripts = component.entries.pop("scripts", None)
        if scripts and scripts.value is not None and SCRIPTS not in done:
            warnings += _scripts_to_actions(component, scripts)
        for action in actions_of(component):
            name = action.entries.pop("setVariable", None)
            if name and name.value and SET_VARIABLE not in done:
                warnings.append(_pluralize(action, name))
    return warnings


def actions_of(component: LocatedTree, phases: tuple[str, ...] = PHASES) -> list[LocatedTree]:
    lists = (component.items("actions", phase, moment) for phase in phases for moment in MOMENTS)
    return [action for each in lists for action in each]


def _scripts_to_actions(component: LocatedTree, scripts: LocatedTree) -> Iterator[Problem]:
    document = LocatedTree({"scripts": scripts}, scripts.location).document()
    settings, problems = validate(Scripts, document.data["scripts"], document, ("scripts",), {})
    raise_errors(problems)
    defaults: dict[str, Any] = {
        "mute": not settings.show_output,
        "maxTotalSeconds": settings.timeout_seconds,
        "maxRetries": _ENDLESS_RETRIES if settings.retry else 0,
    }
    place = scripts.location
    for key, (phase, moment) in _SCRIPTS_BECOME.items():
        if commands := scripts.items(key):
            written = LocatedTree.of(
                Document(place.file, defaults, {(key,): place for key in defaults})
            )
            component.put(("actions", phase, "defaults"), LocatedTree(written.value, place))
            actions = [LocatedTree({"cmd": each}, each.location) for each in commands]
            component.extend(("actions", phase, moment), LocatedTree(actions, place))
    yield Problem(
        "'scripts' is deprecated, and is run as 'actions'",
        remedy="Move 'prepare' to actions.onCreate.before, and the others to actions.onDeploy.",
        location=place,
        severity="warning",
    )


def _pluralize(action: LocatedTree, name: LocatedTree) -> Problem:
    remedy = "Remove it: this action's 'setVariables' is used instead."
    if not action.items("setVariables"):
        action.put(
            ("setVariables",),
            LocatedTree([LocatedTree({"name": name}, name.location)], name.location),
        )
        remedy = f"Write 'setVariables: [{{name: {name.text()}}}]'."
    return Problem("'setVariable' is deprecated", "", remedy, name.location, "warning")
