"""The JSON Schema of a definition as people write it, for editors.

That is before imports and package templates, and by a YAML reader that makes a number of `1.10`.
So it takes more than the models do, and `lint` has the last word.
"""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from dunnage.definition import models
from dunnage.definition.blocks import Matching, Settings, as_text
from dunnage.definition.imports import Import
from dunnage.definition.migrations import Scripts

Schema = dict[str, Any]

_TEMPLATE = "###ZARF_"
_NULL = {"type": "null"}
# What an editor's regular expressions, which are JavaScript's, lack or read more narrowly.
_PYTHONS_OWN = re.compile(r"\(\?[a-zP]|\\[wAZ]")
_SWITCH = "[Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF"


class _Written(models.Component):
    """With the keys that are gone by the time that the model sees a component."""

    imported: Import | None = Field(None, alias="import")
    """Start from a component of another definition."""
    scripts: Scripts | None = Field(None, deprecated=True)
    """Deprecated. It is run as `actions`."""


def definition_schema(blocks: Mapping[str, tuple[Any, str]]) -> Schema:
    """`blocks` gives each kind's model and description by its key."""
    fields: dict[str, Any] = {
        f"block_{index}": (model, Field(None, alias=key, description=text or None))
        for index, (key, (model, text)) in enumerate(blocks.items())
    }
    component: Any = create_model("Component", __base__=_Written, **fields)
    package = create_model("Package", __base__=models.Package, components=tuple[component, ...])
    schema = package.model_json_schema(schema_generator=_AsWritten)
    named = schema["$defs"]
    _let_importers_give_parts(_target(schema["properties"]["components"], named), blocks, named)
    return {"$schema": _AsWritten.schema_dialect, "title": "dunnage.yaml", **schema}


def deployment_file_schema() -> Schema:
    from dunnage.definition.deployment_file import DeploymentFile

    schema = DeploymentFile.model_json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect, "title": "dunnage deployment file", **schema}


def _target(schema: Schema, named: Mapping[str, Schema]) -> Schema:
    """The model of a block, or of each entry of a list."""
    schema = schema.get("anyOf", [schema])[0]
    schema = schema.get("items", schema)
    return named[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else {}


def _let_importers_give_parts(
    component: Schema, blocks: Mapping[str, Any], named: Mapping[str, Schema]
) -> None:
    """A block's required keys may come from the imported component."""
    targets = {key: _target(component["properties"][key], named) for key in blocks}
    whole = {
        # Each keyword is ignored by the other sort of value.
        key: {"required": model["required"], "items": {"required": model["required"]}}
        for key, model in targets.items()
        if "required" in model
    }
    for model in targets.values():
        model.pop("required", None)
    component |= {"if": {"required": ["import"]}, "else": {"properties": whole}}


def _or_text(usual: Schema, pattern: str) -> Schema:
    return usual | {"type": [usual["type"], "string"], "pattern": f"^({pattern})$|{_TEMPLATE}"}


def _or_empty(schema: Schema) -> Schema:
    """A key with no value counts as left out."""
    if "type" in schema and not schema.keys() & {"enum", "const"}:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return schema | {"type": [*types, "null"]}
    if "anyOf" in schema:
        return schema | {"anyOf": [*(each for each in schema["anyOf"] if each != _NULL), _NULL]}
    if "$ref" in schema:
        return {"anyOf": [{"$ref": schema.pop("$ref")}, _NULL], **schema}
    return schema


class _AsWritten(GenerateJsonSchema):
    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}  # a plugin's type that only Python can check

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        found, model = super().model_schema(schema), schema["cls"]
        for_programmers = ("title", "description")
        found = {key: value for key, value in found.items() if key not in for_programmers}
        keys, texts = found.get("properties", {}), descriptions(model)
        for key, each in keys.items():
            if each.get("default") in (None, "", [], {}) or "$ref" in each:
                each.pop("default", None)
            if key in texts:
                each["description"] = " ".join(texts[key].split())
            if issubclass(model, Settings) and key not in found.get("required", ()):
                keys[key] = _or_empty(each)
        if "setVariables" in keys:
            older = {"description": "Deprecated. Write `setVariables`.", "deprecated": True}
            keys["setVariable"] = {"type": ["string", "null"], **older}
        return found | {"patternProperties": {"^x-": {}}} if issubclass(model, Settings) else found

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        values = self.generate_inner(schema["values_schema"]) if "values_schema" in schema else {}
        return {"type": "object"} | ({"additionalProperties": values} if values else {})

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        found = super().function_before_schema(schema)
        if schema["function"]["function"] is as_text:
            return found | {"type": ["string", "number", "boolean"]}
        return found

    def function_after_schema(self, schema: core_schema.AfterValidatorFunctionSchema) -> Schema:
        found, check = super().function_after_schema(schema), schema["function"]["function"]
        is_as_typed = schema["schema"]["type"] != "function-after"
        if isinstance(check, Matching) and is_as_typed and not _PYTHONS_OWN.search(check.pattern):
            pattern = rf"^({check.pattern})$|{_TEMPLATE}|\$\{{\{{"
            return found | {"pattern": pattern, "patternErrorMessage": f"Not allowed: {check.rule}"}
        return found

    def bool_schema(self, schema: core_schema.BoolSchema) -> Schema:
        return _or_text(super().bool_schema(schema), _SWITCH)

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return _or_text(super().int_schema(schema), "-?[0-9]+")

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return _or_text(super().float_schema(schema), "-?[0-9.]+")

    def literal_schema(self, schema: core_schema.LiteralSchema) -> Schema:
        return {"anyOf": [{"enum": schema["expected"]}, {"type": "string", "pattern": _TEMPLATE}]}


# pydantic's `use_attribute_docstrings` would read the source at every import.
def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """By the key as it is written. A field that is declared again keeps the text that it had."""
    found: dict[str, str] = {}
    for owner in reversed(model.__mro__):
        if issubclass(owner, BaseModel) and owner.model_fields:
            found |= _docstrings(owner)
    fields = model.model_fields
    return {fields[name].alias or name: text for name, text in found.items() if name in fields}


@cache
def _docstrings(model: type) -> dict[str, str]:
    try:
        [written] = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    except (OSError, TypeError):  # it was made by code, or installed without its source
        return {}
    found = {}
    for pair in pairwise(ast.iter_child_nodes(written)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
