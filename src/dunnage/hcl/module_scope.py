"""Evaluating the expressions of one Terraform module, with its variables, locals and paths."""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any, Self

from dunnage.hcl import types, values
from dunnage.hcl.ast import Expression
from dunnage.hcl.evaluator import Evaluator, Names
from dunnage.hcl.functions import Function
from dunnage.hcl.module import Argument, Declaration, Module
from dunnage.hcl.parser import parse_expression
from dunnage.hcl.values import UNKNOWN
from dunnage.limits import OverLimit


class ModuleScope(Evaluator):
    def __init__(
        self, root: Module, given: Names, names: Names, functions: Mapping[str, Function]
    ) -> None:
        """`given` holds the values of the root module's variables."""
        super().__init__("the module", {}, names, functions)
        self._root: Path = root.folder
        self._enter(root, given)

    def child(self, module: Module, call: Declaration) -> Self:
        """The scope of the module that this `module` block calls."""
        scope = copy(self)
        scope._enter(module, {key: self.value(v.expression) for key, v in call.settings.items()})
        return scope

    def value(self, expression: Expression, names: Names | None = None) -> Any:
        """As `evaluate`, but what is over a limit is unknown, as is a map with unknown keys."""
        try:
            return _without_unknown_keys(self.evaluate(expression, names))
        except (OverLimit, RecursionError):
            return UNKNOWN

    def reference(self, root: str, name: str) -> Any:
        if root == "var" and name in self._module.variables:
            return self.once(f"var.{name}", lambda: self.variable(name))
        if root == "path" and name in ("module", "root"):
            return os.path.relpath(self._module.folder, self._root) if name == "module" else "."
        return super().reference(root, name)

    def variable(self, name: str) -> Any:
        settings = self._module.variables[name].settings
        default = settings["default"].data(UNKNOWN) if "default" in settings else UNKNOWN
        value = self._given.get(name, default)
        if value is None and "nullable" in settings and settings["nullable"].data() is False:
            value = default
        return values.attempt(_typed, value, settings["type"]) if "type" in settings else value

    def _enter(self, module: Module, given: Names) -> None:
        self._module, self._given, self.cache = module, given, {}
        self.locals = {name: each.expression for name, each in module.locals.items()}


def _typed(value: Any, constraint: Argument) -> Any:
    written = constraint.data()  # a string in JSON
    return types.convert(value, parse_expression(written) if written else constraint.expression)


def _without_unknown_keys(value: Any) -> Any:
    if isinstance(value, dict):
        known = values.is_known(list(value))
        return {k: _without_unknown_keys(v) for k, v in value.items()} if known else UNKNOWN
    return type(value)(map(_without_unknown_keys, value)) if isinstance(value, list) else value
