"""Resolving `${{ … }}` references to their values."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dunnage import limits
from dunnage.definition.consumed_outputs import ConsumedOutput, part_of
from dunnage.definition.document import KeyPath
from dunnage.definition.placeholders import as_placeholder
from dunnage.definition.references import Reference, split_text
from dunnage.definition.variables import VariableValue, unset_variable
from dunnage.errors import DunnageError, Location, Problem, suggest
from dunnage.secret_names import named_secrets_at


class NotKnownYet(Exception):
    """A value is not known until something else has been applied. The message says what."""


@dataclass(frozen=True)
class Found:
    """A value that a reference starts from, and the part of the path that goes into it."""

    value: Any
    rest: KeyPath = ()
    sensitive: bool = False
    unknown: Any = False
    """True, or a structure like the value's with True at each part that is not known yet."""
    pending: str = ""
    """What has to be applied to make it known."""
    taken: ConsumedOutput | None = None
    """For an output."""
    is_variable: bool = False
    """A nested package exports it. Unlike a Terraform string, a token may give it another type."""


@dataclass(frozen=True)
class Scope:
    deployment: str
    variables: Mapping[str, VariableValue]
    constants: Mapping[str, VariableValue]
    values: Mapping[str, Any]
    find_output: Callable[[Reference], Found]
    """For `outputs.…` and `packages.…`."""
    unknown: Mapping[str, str] = field(default_factory=dict)
    """Variables that have no value until something has run, each with that reason."""
    unknown_values: str | None = None
    secrets: tuple[Any, ...] = ()
    """What was secret where an outer package gave it to this one."""
    named_secrets: tuple[str, ...] = ()
    """Likewise, what stood under a secret-like name there."""
    taken: tuple[ConsumedOutput, ...] = ()
    """The outputs that went into what an outer package gave."""
    strings: frozenset[str] = frozenset()
    """The variables that an outer package gave from a Terraform string."""
    passed: frozenset[str] = frozenset()
    """All the variables that an outer package gave, known or not."""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass
class ReferenceResolver:
    """Resolves one node's data, and notes on the way what was secret, unknown or wrong."""

    scope: Scope
    locate: Callable[[KeyPath], Location]
    secrets: list[Any] = field(default_factory=list)
    named_secrets: list[str] = field(default_factory=list)
    """What it took from under a secret-like name, which the place that takes it may lack."""
    waiting: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    taken: list[ConsumedOutput] = field(default_factory=list)
    strings: list[KeyPath] = field(default_factory=list)
    """The places that took a Terraform string, which a token must not turn into another type."""

    def resolve(self, data: Any, path: KeyPath) -> Any:
        """A value that has none yet becomes None, and is noted in `waiting` or `problems`."""
        if isinstance(data, dict):
            return {key: self.resolve(value, (*path, key)) for key, value in data.items()}
        if isinstance(data, list):
            return [self.resolve(item, (*path, index)) for index, item in enumerate(data)]
        if not isinstance(data, str) or "${{" not in data:
            return data
        try:
            return self._resolve_text(data, path)
        except NotKnownYet as reason:
            self.waiting.append(str(reason))
        except DunnageError as error:
            self.problems += (replace(each, location=self.locate(path)) for each in error.problems)
        return None

    def _resolve_text(self, text: str, path: KeyPath) -> Any:
        pieces = split_text(text)
        if len(pieces) == 1 and isinstance(pieces[0], Reference):
            return self._value_of(pieces[0], path)
        texts = []
        for piece in pieces:
            value = piece if isinstance(piece, str) else self._value_of(piece, path)
            if value is None:
                raise DunnageError(
                    f"{piece} is null, so it cannot be part of a text",
                    remedy="Give it a value, or make the reference the whole value.",
                )
            texts.append(as_text(value))
        return "".join(texts)

    def _value_of(self, reference: Reference, path: KeyPath) -> Any:
        found = self._find(reference)
        value, unknown = found.value, found.unknown
        for part in found.rest:
            if unknown is True:
                break
            if placeholder := as_placeholder(value):
                value = str(placeholder.part((part,)))
                continue
            if isinstance(value, list) and str(part).isdecimal():
                part = int(part)
            elif isinstance(value, dict):
                part = str(part)
            unknown = part_of(unknown, part, False)
            if unknown is not True:
                value = _descend(value, part, reference, secret=found.sensitive)
        if has_unknown(unknown):
            raise NotKnownYet(f"{reference} is not known until {found.pending} is applied")
        if found.sensitive:
            self.secrets.append(value)
        elif reference.root not in ("outputs", "packages"):
            self.named_secrets += named_secrets_at(reference.path, value)
        is_passed_on = reference.root == "vars" and reference.path[0] in self.scope.strings
        is_output = reference.root in ("outputs", "packages") and not found.is_variable
        if isinstance(value, str) and (is_passed_on or is_output):
            self.strings.append(path)
        if found.taken:
            self.taken.append(found.taken.model_copy(update={"input": ".".join(map(str, path))}))
        return value

    def _find(self, reference: Reference) -> Found:
        scope = self.scope
        if reference.root == "deployment":
            return Found(scope.deployment)
        if reference.root == "values":
            if scope.unknown_values:
                raise NotKnownYet(scope.unknown_values)
            return Found(scope.values, reference.path)
        if reference.root in ("outputs", "packages"):
            return scope.find_output(reference)
        name, rest = str(reference.path[0]), reference.path[1:]
        if reference.root == "vars" and name in scope.unknown:
            raise NotKnownYet(scope.unknown[name])
        variable = (scope.variables if reference.root == "vars" else scope.constants).get(name)
        if variable is None:
            raise DunnageError.of([unset_variable(name)])
        value: Any = variable.value
        if rest and not as_placeholder(value):
            try:
                value = limits.load_json(value, name, limits.MAX_DEPTH)
            except ValueError as error:
                raise DunnageError(
                    f"{reference} goes into {name}, which does not hold JSON",
                    remedy=f'Give {name} a value such as ["a", "b"] or {{"key": 1}}.',
                ) from error
        return Found(value, rest, variable.sensitive)


def has_unknown(mask: Any) -> bool:
    if isinstance(mask, dict):
        return any(map(has_unknown, mask.values()))
    return any(map(has_unknown, mask)) if isinstance(mask, list) else mask is True


def _descend(value: Any, part: str | int, reference: Reference, *, secret: bool) -> Any:
    absent = object()
    if (inner := part_of(value, part, absent)) is not absent:
        return inner
    if isinstance(value, Mapping) and not secret:
        remedy = suggest(str(part), value, noun="keys there")
    elif isinstance(value, list):
        remedy = f"That is a list of {len(value)}, counted from 0."
    else:
        remedy = "Check the shape of the value."
    if reference.root == "values":
        remedy += " Values come from the package's values files and from --values."
    raise DunnageError(f"'{reference}' refers to nothing: there is no '{part}'", remedy=remedy)
