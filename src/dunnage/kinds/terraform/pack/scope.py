"""As much of an expression's text as can be known before a plan."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from dunnage.hcl.ast import Expression
from dunnage.hcl.lexer import ZARF_TOKEN
from dunnage.hcl.module import Module

UNKNOWN = "\0"
"""Stands in a text for each part that only the deploy knows."""

_LONGEST = 100_000
_DEEPEST = 50
_UNCHANGING = ("abspath", "pathexpand", "tostring", "trimspace", "chomp", "sensitive", "try")

Lookup = Callable[[str], str | None]


class ModuleScope:
    """A module's locals and paths, and its variables as `given` by whoever calls it."""

    def __init__(self, module: Module, root: Path, given: Lookup) -> None:
        self._module, self._root, self._given = module, root, given
        self._known: dict[tuple[str, ...], str] = {}
        self._depth = 0

    def child(self, module: Module, arguments: Mapping[str, Expression]) -> ModuleScope:
        return ModuleScope(
            module,
            self._root,
            lambda name: self.text(arguments[name]) if name in arguments else None,
        )

    def text(self, expression: Expression) -> str:
        """Paths come out relative to the root, as they do from the engine."""
        if self._depth > _DEEPEST:
            return UNKNOWN
        self._depth += 1
        try:
            text = self._text(expression)
        finally:
            self._depth -= 1
        return text if len(text) <= _LONGEST else UNKNOWN

    def _text(self, expression: Expression) -> str:
        if expression.kind == "literal":
            return as_text(expression.value)
        if expression.kind == "template":
            return "".join(map(self.text, expression.parts))
        if expression.kind == "call" and expression.parts:
            return self._call(expression.value, *expression.parts)
        if expression.kind == "operation" and expression.value in ("~", "if", "else", "endif"):
            return self.text(expression.parts[0]) if expression.value == "~" else " "
        if len(name := expression.traversal()) != 2:
            return UNKNOWN
        if name not in self._known:
            self._known[name] = UNKNOWN  # what a local that refers to itself gets
            self._known[name] = self._named(*name)
        return self._known[name]

    def _named(self, family: str, name: str) -> str:
        if family == "path":
            return os.path.relpath(self._module.folder, self._root) if name == "module" else "."
        if family == "local" and name in self._module.locals:
            return self.text(self._module.locals[name].expression)
        if family != "var":
            return UNKNOWN
        if (given := self._given(name)) is not None:
            return given
        variable = self._module.variables.get(name)
        default = variable.settings.get("default") if variable else None
        return as_text(default.data()) if default else UNKNOWN

    def _call(self, function: str, first: Expression, *others: Expression) -> str:
        if function in _UNCHANGING:
            return self.text(first)
        if function == "dirname":
            text = self.text(first)
            # The engine is then given an absolute path, whose folder lies one step up.
            if first.kind == "call" or first.traversal() == ("path", "cwd"):
                return posixpath.normpath(f"{text}/..") if UNKNOWN not in text else UNKNOWN
            return posixpath.dirname(text) or "."
        if function == "join" and len(others) == 1 and others[0].kind == "tuple":
            return self.text(first).join(map(self.text, others[0].parts))
        if function == "format":
            values = map(self.text, others)
            return re.sub(r"%[-+#\d.]*[a-zA-Z]", lambda _: next(values, UNKNOWN), self.text(first))
        return UNKNOWN


def as_text(value: object) -> str:
    if isinstance(value, str):
        return re.sub(rf"{ZARF_TOKEN}|\$\{{\{{.*?\}}\}}", UNKNOWN, value)
    return str(value) if type(value) is int else UNKNOWN
