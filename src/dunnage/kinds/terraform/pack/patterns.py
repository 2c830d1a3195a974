"""A module's expressions before the deploy, as patterns: text with a GAP for each unknown part."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any

from dunnage.hcl.ast import Expression
from dunnage.hcl.evaluator import Names
from dunnage.hcl.functions import FUNCTIONS, Function
from dunnage.hcl.lexer import ZARF_TOKEN
from dunnage.hcl.module import Module
from dunnage.hcl.module_scope import ModuleScope
from dunnage.hcl.values import GAP, UNKNOWN, Unknown, concatenate, derived, pattern

_LONGEST = 100_000
_SET_AT_DEPLOY = re.compile(rf"{ZARF_TOKEN}|\$\{{\{{.*?\}}\}}")


class PatternScope(ModuleScope):
    """An absolute path is unknown until the deploy. Its pattern is the path from the root."""

    directive_gap = Unknown((" ",))  # keeps the words of a command apart

    def __init__(self, root: Module, given: Mapping[str, Any]) -> None:
        super().__init__(root, given, {"path": {"cwd": Unknown((".",))}}, PATTERN_FUNCTIONS)

    def text(self, expression: Expression) -> str:
        text = pattern(self.value(expression))
        return text if len(text) <= _LONGEST else GAP

    def evaluate(self, expression: Expression, names: Names | None = None) -> Any:
        value = super().evaluate(expression, names)
        return before_deploy(value) if expression.kind == "literal" else value

    def variable(self, name: str) -> Any:
        return before_deploy(super().variable(name))


def before_deploy(value: Any, fill: Callable[[str], str] = str) -> Any:
    """`value`, with those Zarf tokens and `${{ }}` references unknown that `fill` leaves."""
    if isinstance(value, dict):
        return {before_deploy(k, fill): before_deploy(v, fill) for k, v in value.items()}
    if isinstance(value, list):
        return type(value)(before_deploy(each, fill) for each in value)
    if isinstance(value, str) and _SET_AT_DEPLOY.search(value):
        texts = _SET_AT_DEPLOY.split(fill(value))
        return concatenate([p for text in texts for p in (UNKNOWN, text)][1:])
    return value


def _absolute(path: Any) -> Unknown:
    return Unknown((pattern(path),))


def _dirname(path: Any) -> Any:
    if not isinstance(path, Unknown):
        return FUNCTIONS["dirname"](path)
    if GAP not in (text := pattern(path)):
        return Unknown((posixpath.normpath(f"{text}/.."),))
    return Unknown((posixpath.dirname(text),)) if "/" in text else UNKNOWN


def _keeping_pattern(function: Function) -> Function:
    return lambda text: text if isinstance(text, Unknown) else function(text)


PATTERN_FUNCTIONS: dict[str, Function] = {
    "abspath": _absolute,
    "pathexpand": _absolute,
    **{name: _keeping_pattern(FUNCTIONS[name]) for name in ("trimspace", "chomp")},
    "dirname": _dirname,
    "regex": derived,  # a downloaded module's pattern could make Python backtrack for hours
}
