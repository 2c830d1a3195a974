"""Zarf's package templates: text in a definition that `create --set` replaces."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dunnage.errors import Problem, raise_errors

if TYPE_CHECKING:
    from dunnage.definition.document import Document, KeyPath

AskTemplate = Callable[[str], str | None]
"""Asks a person for the value of the template with this name."""

_TOKEN = re.compile(r"###ZARF_(?:PKG_(?:TMPL|VAR)_([A-Z0-9_]+?)|(PKG_ARCH|COMPONENT_NAME))###")


def fill_templates(
    document: Document, given: Mapping[str, str], architecture: str, ask: AskTemplate | None = None
) -> Document:
    """Replace tokens inside values, so that what is given can never change the structure."""
    values = {name.upper(): value for name, value in given.items()}
    missing: dict[str, Problem] = {}
    templated: set[KeyPath] = set()

    def fill_text(text: str, path: KeyPath, component: str) -> str:
        def value_of(token: re.Match[str]) -> str:
            name, built_in = token.groups()
            if built_in:
                return architecture if built_in == "PKG_ARCH" else component or token[0]
            templated.add(path)
            is_new = name not in values and name not in missing
            if is_new and ask and (answer := ask(name)) is not None:
                values[name] = answer
            elif is_new:
                missing[name] = Problem(
                    f"the package template {name} has no value",
                    remedy=f"Give it with `--set {name}=…` to lint and create, "
                    f"or `--set-template {name}=…` to plan and deploy.",
                    location=document.locate(*path),
                )
            return values.get(name, "")

        return _TOKEN.sub(value_of, text)

    def fill(data: Any, path: KeyPath, component: str) -> Any:
        if isinstance(data, str):
            return fill_text(data, path, component)
        if isinstance(data, list):
            return [fill(item, (*path, index), component) for index, item in enumerate(data)]
        if not isinstance(data, dict):
            return data
        if len(path) == 2 and path[0] == "components":
            component = fill_text(str(data.get("name", "")), path, "")
        return {
            fill_text(key, (*path, key), component): fill(value, (*path, key), component)
            for key, value in data.items()
        }

    filled = fill(document.data, (), "")
    raise_errors(missing.values())
    return replace(document, data=filled, templated=frozenset(templated))
