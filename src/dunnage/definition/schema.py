"""Checking data against a model, and saying in the user's terms what does not fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Protocol, get_args, runtime_checkable

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from dunnage.definition.document import Document, KeyPath
from dunnage.errors import Problem, suggest

_EXPECTED = {
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "tuple_type": "a list",
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
}


@runtime_checkable
class WithPlugins(Protocol):
    """The kinds' models, where looking one up may import a plugin."""

    built_in: tuple[str, ...]

    def lacking(self, needed: Mapping[str, Any]) -> dict[str, Problem]:
        """Why each of a package's plugins cannot be used here, by kind."""


@cache
def adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


def validate(
    model: Any,
    data: Any,
    document: Document,
    at: KeyPath,
    blocks: Mapping[str, Any],
    context: Any = None,
) -> tuple[Any, list[Problem]]:
    """`data` as `model`, or None and the problems. `blocks` are the kinds' models, by key."""
    try:
        return adapter(model).validate_python(data, context=context), []
    except ValidationError as error:
        by_path: dict[KeyPath, list[ErrorDetails]] = {}
        for details in error.errors():
            by_path.setdefault(_path_in(data, details), []).append(details)
    problems, misspelt = [], set()
    for path, errors in by_path.items():
        # Of a union's alternatives, the one that came furthest says most.
        details = max(errors, key=lambda each: each["type"] not in _EXPECTED)
        if details["type"] in _EXPECTED and any(_below(other, path) for other in by_path):
            continue
        if details["type"] == "extra_forbidden":
            problem = _unknown_key((*at, *path), _keys_at(model, path[:-1]), document, blocks)
            misspelt.add((path[:-1], problem.remedy))
        else:
            problem = _misfit((*at, *path), details, document)
        problems.append((path, details["type"], problem))
    return None, [
        problem
        for path, kind, problem in problems
        if kind != "missing" or (path[:-1], f"Did you mean '{path[-1]}'?") not in misspelt
    ]


def unknown_keys(model: Any, data: Any) -> list[KeyPath]:
    try:
        adapter(model).validate_python(data)
    except ValidationError as error:
        return [_path_in(data, e) for e in error.errors() if e["type"] == "extra_forbidden"]
    return []


def dotted(path: KeyPath) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return text.removeprefix(".")


def _below(path: KeyPath, ancestor: KeyPath) -> bool:
    return len(path) > len(ancestor) and path[: len(ancestor)] == ancestor


def _path_in(data: Any, details: ErrorDetails) -> KeyPath:
    """The error's path without the names that pydantic gives a union's members."""
    path: list[str | int] = []
    for part in details["loc"]:
        if (isinstance(data, dict) and part in data) or (
            isinstance(data, list) and isinstance(part, int)
        ):
            path.append(part)
            data = data[part]  # type: ignore[index]
    if details["type"] == "missing" and path[-1:] != [details["loc"][-1]]:
        path.append(details["loc"][-1])
    return tuple(path)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _keys_at(annotation: Any, path: KeyPath) -> list[str]:
    fields = {
        field.alias or name: field.annotation
        for model in _models_in(annotation)
        for name, field in model.model_fields.items()
    }
    if not path:
        return list(fields)
    return _keys_at(fields.get(str(path[0]), annotation), path[1:])


def _unknown_key(
    path: KeyPath, known: list[str], document: Document, blocks: Mapping[str, Any]
) -> Problem:
    key, location = str(path[-1]), document.locate(*path)
    in_component = len(path) == 3 and path[0] == "components"
    remedy = suggest(
        key, [*known, *([*blocks, "import"] if in_component else ())], noun="keys here"
    )
    if in_component and not remedy.startswith("Did"):
        remedy += " If a plugin adds it, install that."
        for name in blocks.built_in if isinstance(blocks, WithPlugins) else blocks:
            if key in _keys_at(blocks[name], ()):
                remedy = f"It belongs in the '{name}' block: indent it under that."
                break
    return Problem(f"unknown key '{key}'", remedy=remedy, location=location)


def _misfit(path: KeyPath, details: ErrorDetails, document: Document) -> Problem:
    kind, location = details["type"], document.locate(*path)
    names = [index for index, part in enumerate(path) if isinstance(part, str)]
    subject = f"'{dotted(path[names[-1] :])}'" if names else "the definition"
    if kind == "missing":
        where = f" to {dotted(path[:-1])}" if path[:-1] else ""
        return Problem(f"{subject} is missing", remedy=f"Add it{where}.", location=location)
    if expected := _EXPECTED.get(kind):
        found = details["input"]
        if expected == "a list" and not isinstance(found, dict):
            remedy = "Put the value in brackets, or on a line of its own after '- '."
        elif found is None:
            remedy = 'Give it a value. Empty text is written "".'
        elif expected == "text":
            remedy = "Check the indentation, or put the value in quotes."
        else:
            remedy = "Check the value and its indentation."
        return Problem(f"{subject} must be {expected}", remedy=remedy, location=location)
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return Problem(f"{subject} is not valid: {message}", location=location)
