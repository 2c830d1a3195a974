"""The JSON Schema of a package's values: reading, merging and checking against it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dunnage import disk, limits
from dunnage.definition.definition import Definition
from dunnage.definition.placeholders import holds_placeholder
from dunnage.definition.schema import dotted
from dunnage.definition.variables import compile_pattern
from dunnage.errors import DunnageError, Location, Problem

Schema = dict[str, Any]

_SCHEMAS_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependentSchemas")
_NAME_ONLY_KEYS = ("required", "dependentRequired", "dependencies", "additionalProperties")


def packaged_schema(definition: Definition) -> Schema | None:
    """The package's own, filled in from those of its imports."""
    own = definition.package.values.json_schema
    files = [(own, definition.locate("values", "schema"))] if own else []
    merged: Schema | None = None
    for name, place in [*files, *definition.imported_schemas]:
        try:
            schema = parse_schema(disk.read_text(definition.folder / name, shown_as=name), name)
        except DunnageError as error:
            raise error.about(location=place) from error
        if merged is not None and _dialect(merged) is not _dialect(schema):
            raise DunnageError(
                f"{name} is in another draft of JSON Schema than the schemas that it joins",
                remedy="Give them all the same '$schema'.",
                location=place,
            )
        merged = schema if merged is None else _merged(merged, schema)
    return merged


def parse_schema(text: str, name: str) -> Schema:
    from jsonschema import SchemaError

    remedy = "Correct the schema."
    try:
        schema = limits.load_json(text, name, limits.MAX_DEPTH)
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise SchemaError("it must be an object, with a URL in '$schema'")
        # Patterns are written for Go, so Python does not get to judge their format.
        _dialect(schema).check_schema(schema, format_checker=None)
    except json.JSONDecodeError as error:
        summary, place = f"this is not valid JSON: {error.msg}", Location(name, error.lineno)
        raise DunnageError(summary, remedy=remedy, location=place) from error
    except ValueError:
        raise limits.over_limit(name, "has a number with thousands of digits") from None
    except RecursionError:
        raise limits.over_limit(name, "is nested too deeply to be checked") from None
    except SchemaError as error:
        detail = ": ".join(filter(None, (dotted(tuple(error.path)), error.message)))
        raise DunnageError(f"{name} is not a JSON Schema", detail=detail, remedy=remedy) from error
    if outside := next(_outside_references(schema), None):
        raise DunnageError(
            f"{name} refers to {outside}, which would not travel with the package",
            remedy="Copy it under '$defs', and refer to it as '#/$defs/NAME'.",
        )
    return schema


def misfits(schema: Schema, values: Mapping[str, Any], *, whole: bool = True) -> list[Problem]:
    """Check values against the schema, quoting none. Those that are not `whole` may lack keys."""
    from jsonschema.validators import extend
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    dialect = _dialect(schema)
    checker = extend(dialect, {"pattern": _pattern})
    validator = checker(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)
    try:
        errors = list(validator.iter_errors(dict(values)))
    except (Unresolvable, re.error, RecursionError, ArithmeticError, ValueError) as error:
        return [
            Problem(
                "the values schema cannot be applied",
                getattr(error, "ref", None) or str(error),
                "Correct its references and patterns.",
            )
        ]
    problems = []
    for misfit in errors:
        if not whole and misfit.validator == "required":
            continue
        if holds_placeholder(misfit.instance) and isinstance(misfit.instance, str):
            continue  # it stands for an ephemeral value
        rule = json.dumps({misfit.validator: misfit.validator_value})
        rule = rule if misfit.validator else "no such key"
        path = dotted(tuple(misfit.absolute_path))
        problems.append(
            Problem(
                f"the value {path} does not fit the package's schema"
                if path
                else "the values do not fit the package's schema",
                misfit.message if misfit.validator in _NAME_ONLY_KEYS else f"It asks for {rule}.",
                "Change it in a values file, or with --set-values.",
            )
        )
    return problems


def _pattern(validator: Any, pattern: str, instance: Any, schema: Schema) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not compile_pattern(pattern).search(instance):
        yield ValidationError("it does not match the pattern")


def _dialect(schema: Schema) -> Any:
    from jsonschema.validators import Draft7Validator, validator_for

    return validator_for(schema, default=Draft7Validator)


def _outside_references(data: Any) -> Iterator[str]:
    for key, each in data.items() if isinstance(data, dict) else enumerate(data):
        if isinstance(each, dict | list):
            yield from _outside_references(each)
        elif key in ("$ref", "$dynamicRef", "$recursiveRef") and not str(each).startswith("#"):
            yield str(each)


def _merged(first: Any, second: Any) -> Any:
    """Properties and `required` add up. On any other keyword, the first wins."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return first
    merged = second | first
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if key in _SCHEMAS_BY_NAME:
            merged[key] = other | {name: _merged(one[name], other.get(name)) for name in one}
        elif key == "required":
            merged[key] = list(dict.fromkeys([*one, *other]))
    return merged
