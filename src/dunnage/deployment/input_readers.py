"""Which components of a package read a variable or the values."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator

from dunnage.deployment.resolve import Resolver
from dunnage.deployment.variable_mentions import Mentions, mentions_in_files, mentions_in_settings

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
        if name in map(str.upper, self._top.components[component].inputs):
            return False  # the input takes its place
        parts = [node.part for node in self._resolver.graph.own[component]]
        if any(name in (part.variables or ()) and name not in part.overridden for part in parts):
            return True
        is_templated = any(part.variables is None for part in parts)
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
            found = mentions_in_settings(self._written[component])
            found |= mentions_in_files(self._top, component, self._resolver.session)
            self._mentioned[component] = found
        return self._mentioned[component]
