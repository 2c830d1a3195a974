"""The base model and field types of every block that users write."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic.alias_generators import to_camel


def as_text(value: object) -> object:
    # The YAML reader makes a number or a boolean only of text that this gives back exactly.
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


@dataclass(frozen=True)
class Matching:
    """An object, so that the JSON Schema can read its pattern."""

    pattern: str
    rule: str

    def __call__(self, value: str) -> str:
        if not re.fullmatch(self.pattern, value):
            raise ValueError(f"'{value}' is not allowed: {self.rule}")
        return value


def matching(pattern: str, rule: str) -> AfterValidator:
    return AfterValidator(Matching(pattern, rule))


Text = Annotated[str, BeforeValidator(as_text)]


class Settings(BaseModel):
    """A block that users write. Unknown keys are errors, unless they start with `x-`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        serialize_by_alias=True,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_private_and_empty_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {
            key: value
            for key, value in data.items()
            if not key.startswith("x-") and not (value is None and key in known)
        }


class IgnoredDrift(Settings):
    """Records hold it too, and are read without the rest of the schema."""

    resource: Text = "*"
    """A pattern for the addresses of the resources."""
    fields: tuple[Text, ...] = ()
    """Patterns for the fields. None at all means the whole resource."""
