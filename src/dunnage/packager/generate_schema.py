"""`dev generate-schema`: a JSON Schema for a package's values, from them and from its charts."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from dunnage import disk
from dunnage.definition.definition import Definition
from dunnage.definition.edit import DefinitionFile
from dunnage.definition.locate import find_definition
from dunnage.definition.value_types import without_loss
from dunnage.definition.values import merge_values
from dunnage.definition.values_schema import Schema, packaged_schema
from dunnage.errors import DunnageError
from dunnage.packager.offline import open_offline
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.request import DeployRequest
from dunnage.packager.typed_values import untyped_values
from dunnage.protocol.offline import MappedValue, Renders

_FILE = "values.schema.json"
_DRAFT = "http://json-schema.org/draft-07/schema#"
# Not `required` and the like, since Helm adds a chart's defaults before it checks those.
_RULES = {
    "type", "const", "enum", "pattern", "minLength", "maxLength", "minItems", "maxItems", "minimum",
    "maximum", "exclusiveMinimum", "exclusiveMaximum",
}  # fmt: skip
_CHILDREN = ("items", "additionalProperties")
_NOT_ITS_OWN = ("properties", "definitions", "$defs", "default", "examples", *_CHILDREN)
_REFERENCES = {"$ref", "$dynamicRef", "$recursiveRef"}


@explaining_os_errors()
def generate_schema(
    path: StrPath = ".",
    *,
    update: bool = False,
    delete_not_found: bool = False,
    **options: Unpack[PackageOptions],
) -> Schema:
    """Return the schema. An existing one keeps its own rules, and takes the types that are found.

    With `update`, it is written to the file that the definition names, or to a new one.
    """
    mapped: list[MappedValue] = []
    with open_offline(path, options) as package:
        definition, values = package.definition, _as_written(package.definition, options)
        for component, kind, block in package.blocks():
            if isinstance(kind, Renders):
                with package.run(component, kind, block) as run:
                    mapped += kind.mapped_values(block, run)
    schema = {"$schema": _DRAFT} | _inferred(_with_defaults(values, mapped))
    for each in mapped:
        if (place := _at(schema, each.path)) is not None:
            place |= merge_values(place, _rules_of(each.schema))
        for *parents, last in each.excluded:
            (_at(schema, parents) or {}).get("properties", {}).pop(last, None)
    if existing := packaged_schema(definition):
        schema = _reconciled(existing, schema, delete_not_found)
    if update:
        _save(schema, find_definition(Path(path)), definition.package.values.json_schema)
    return schema


def _as_written(definition: Definition, options: PackageOptions) -> dict[str, Any]:
    """The values, without the types of the existing schema, which may be out of date."""
    values: dict[str, Any] = without_loss(
        untyped_values(definition, DeployRequest.of(options).values)
    )
    return values


def _with_defaults(values: dict[str, Any], mapped: Sequence[MappedValue]) -> dict[str, Any]:
    """Put the charts' defaults under the package's own values, which must fit the result."""
    for each in mapped:
        default = each.default
        for key in reversed(each.path):
            default = {key: default}
        values = merge_values(default, values) if isinstance(default, dict) else values
    return values


def _inferred(value: Any) -> Schema:
    if isinstance(value, dict):
        return {"type": "object", "properties": {k: _inferred(v) for k, v in value.items()}}
    if isinstance(value, list):
        return {"type": "array"} | ({"items": _inferred(value[0])} if value else {})
    if isinstance(value, bool):
        return {"type": "boolean"}
    return {"type": "number" if isinstance(value, int | float) else "string"}


def _at(schema: Schema, path: Sequence[str]) -> Schema | None:
    for key in path:
        if key not in schema.get("properties", {}):
            return None
        schema = schema["properties"][key]
    return schema


def _rules_of(schema: Any) -> Schema:
    """The types and limits of a chart's schema. A part that refers to another is left out."""
    if not isinstance(schema, dict) or _refers(
        {k: v for k, v in schema.items() if k not in _NOT_ITS_OWN}
    ):
        return {}
    rules = {key: schema[key] for key in schema.keys() & _RULES}
    for key in _CHILDREN:
        if schema.get(key) is False:
            rules[key] = False
        elif child := _rules_of(schema.get(key)):
            rules[key] = child
    named = schema["properties"].items() if isinstance(schema.get("properties"), dict) else ()
    if properties := {name: child for name, each in named if (child := _rules_of(each))}:
        rules["properties"] = properties
    return rules


def _refers(data: Any) -> bool:
    if isinstance(data, dict):
        return not _REFERENCES.isdisjoint(data) or _refers(list(data.values()))
    return isinstance(data, list) and any(map(_refers, data))


def _reconciled(existing: Any, found: Schema, delete_not_found: bool) -> Schema:
    if not isinstance(existing, dict):
        return found
    merged = found | existing | {key: found[key] for key in found.keys() & {"type"}}
    if "properties" in found:
        old, new = existing.get("properties", {}), found["properties"]
        merged["properties"] = ({} if delete_not_found else old) | {
            name: _reconciled(old.get(name), each, delete_not_found) for name, each in new.items()
        }
    if "items" in found:
        merged["items"] = _reconciled(existing.get("items"), found["items"], delete_not_found)
    return merged


def _save(schema: Schema, path: Path, named: str) -> None:
    target, file = (path.parent / (named or _FILE)).resolve(), DefinitionFile(path)
    if not named:
        if target.exists():
            raise DunnageError(
                f"{_FILE} exists, and the definition does not name it",
                remedy="Name it under 'values.schema' to build on it, or move it away.",
            )
        if file.has(("values",)):
            file.set(("values", "schema"), _FILE)
        else:
            file.set(("values",), {"schema": _FILE})
    with disk.replacing(target, mode=0o644) as written:
        written.write(json.dumps(schema, indent=2, sort_keys=True).encode() + b"\n")
    file.save()
