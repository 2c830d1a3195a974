"""Kinds that other Python distributions add. Finding them imports none of their code."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from dunnage.archive.manifest import PluginId
from dunnage.errors import DunnageError, Problem

PROTOCOL = 1
"""This is increased when a plugin that was written for the last one could no longer work."""

# The protocol is in the group's name, so that code written for another one is never imported.
_GROUP = re.compile(r"dunnage\.kinds\.v([0-9]+)")


@dataclass(frozen=True)
class Plugin:
    key: str
    distribution: str
    version: str
    protocol: int
    target: str
    """The kind's class, as `module:name`."""
    rivals: tuple[str, ...] = ()
    """Other distributions that claim the same key."""

    @property
    def id(self) -> PluginId:
        return PluginId(distribution=self.distribution, version=self.version)

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"


@cache
def installed_plugins() -> Mapping[str, Plugin]:
    """The installed plugins, by the key of the kind that each adds."""
    offers: dict[str, dict[str, Plugin]] = {}
    # One distribution may serve several protocols, or stand on the import path twice.
    for each in sorted(_declared(), key=lambda each: each.protocol != PROTOCOL):
        offers.setdefault(each.key, {}).setdefault(_canonical(each.distribution), each)
    found = {}
    for key in sorted(offers):
        first, *others = offers[key].values()
        found[key] = replace(first, rivals=tuple(each.distribution for each in others))
    return found


def _declared() -> Iterator[Plugin]:
    from importlib.metadata import distributions

    for distribution in distributions():
        try:
            yield from [
                Plugin(entry.name, distribution.name, distribution.version, int(n[1]), entry.value)
                for entry in distribution.entry_points
                if (n := _GROUP.fullmatch(entry.group)) and distribution.name
            ]
        except (OSError, ValueError, TypeError, KeyError):
            continue  # damaged metadata must not stop packages that have no use for it


def check_usable(plugin: Plugin) -> None:
    if plugin.rivals:
        names = " and ".join(sorted((plugin.distribution, *plugin.rivals)))
        raise DunnageError(
            f"the plugins {names} each add the kind '{plugin.key}'", remedy="Keep only one of them."
        )
    if plugin.protocol != PROTOCOL:
        newer = plugin.protocol > PROTOCOL
        raise DunnageError(
            f"the plugin {plugin} is too {'new' if newer else 'old'} for this dunnage",
            detail=f"It speaks protocol {plugin.protocol}, and dunnage speaks {PROTOCOL}.",
            remedy="Upgrade dunnage, or install an earlier version of the plugin."
            if newer
            else "Upgrade the plugin.",
        )


def version_problem(key: str, needed: PluginId) -> Problem | None:
    """Why what is installed cannot stand in for the plugin that made a package or a record."""
    plugin = installed_plugins().get(key)
    if plugin is None:
        state = "which is not installed"
    elif _canonical(needed.distribution) not in map(
        _canonical, (plugin.distribution, *plugin.rivals)
    ):
        state = f"and here that kind comes from {plugin}"
    elif not plugin.rivals and _release(plugin.version) < _release(needed.version):
        state = f"and {plugin.version} is installed"
    else:
        return None
    return Problem(
        f"'{key}' needs the plugin {needed.distribution} {needed.version} or later, {state}",
        remedy="Install it in dunnage's Python environment, or add it with `dunnage kit --plugin`.",
    )


def _canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def _release(version: str) -> list[int]:
    """The leading numbers, so that 1.10 follows 1.9, and 1.0.0 is 1."""
    found = re.match(r"[0-9]+(\.[0-9]+)*", version)
    numbers = [int(each) for each in found[0].split(".")] if found else []
    while numbers and not numbers[-1]:
        numbers.pop()
    return numbers
