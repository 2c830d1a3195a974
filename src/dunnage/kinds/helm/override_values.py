"""The values that an outer package's overrides give a chart, with the variables filled in."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from dunnage import limits
from dunnage.definition.document import KeyPath
from dunnage.definition.values import merge_values
from dunnage.kinds.helm.overrides import PLACEHOLDER, ChartPart, split_path, typed_as_set
from dunnage.process.redaction import is_telling
from dunnage.protocol.steps import Run
from dunnage.secret_names import is_secret_name
from dunnage.templating.templater import Templater


def override_values(chart: ChartPart, run: Run, templater: Templater) -> dict[str, Any]:
    """The files first, then the fixed values, then the variables."""
    override, variables = chart.override, _PassedVariables(run, templater)
    filled = partial(_with_texts, change=variables.filled)
    values: dict[str, Any] = filled(override.file_values)
    for fixed in override.values:
        values = with_value(values, split_path(fixed.path), filled(fixed.value))
    for each in override.variables:
        if (text := variables.text(each.name)) is not None:
            value = text if each.type == "string" else variables.typed(each.name, text)
            values = with_value(values, split_path(each.path), value)
        elif each.default is not None:
            values = with_value(values, split_path(each.path), filled(each.default))
    return values


def with_value(data: Any, path: KeyPath, value: Any) -> Any:
    """A copy with `value` at `path`. Maps merge, and a short list is padded with nulls."""
    if not path:
        both_maps = isinstance(data, dict) and isinstance(value, dict)
        return merge_values(data, value) if both_maps else value
    key, rest = path[0], path[1:]
    if isinstance(key, str):
        mapping = data if isinstance(data, dict) else {}
        return mapping | {key: with_value(mapping.get(key), rest, value)}
    items = list(data) if isinstance(data, list) else []
    items += [None] * (key + 1 - len(items))
    items[key] = with_value(items[key], rest, value)
    return items


class _PassedVariables:
    """Those that the outer package gave. The inner package's own defaults do not count."""

    def __init__(self, run: Run, templater: Templater) -> None:
        self._run, self._templater = run, templater

    def text(self, name: str) -> str | None:
        is_passed = name in self._run.context.passed_variables
        return self._templater.variable(name) if is_passed else None

    def typed(self, name: str, text: str) -> Any:
        is_sensitive, value = self._templater.variables[name].sensitive, typed_as_set(text)
        if text.startswith(("[", "{")):
            with suppress(ValueError):
                value = limits.load_json(text, name, limits.MAX_DEPTH)
        if is_sensitive and type(value) is int and is_telling(text):  # a password of digits
            return text
        if is_sensitive:
            self._run.redactor.add(value)
        elif is_secret_name(name):
            self._run.named_secrets.add_named({name: value})
        return value

    def filled(self, written: str) -> Any:
        """`${NAME}` stays if it is not given, since the application may expand it itself."""
        if (whole := PLACEHOLDER.fullmatch(written)) and (text := self.text(whole[1])) is not None:
            return self.typed(whole[1], text)
        pieces = PLACEHOLDER.split(written)
        for index, piece in enumerate(pieces):
            if index % 2:
                pieces[index] = f"${{{piece}}}" if (text := self.text(piece)) is None else text
            else:
                pieces[index] = self._templater.replace(piece)
        return "".join(pieces)


def _with_texts(data: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(data, dict):
        return {key: _with_texts(each, change) for key, each in data.items()}
    if isinstance(data, list):
        return [_with_texts(each, change) for each in data]
    return change(data) if isinstance(data, str) else data
