"""The base of all data that dunnage stores, sends or prints as JSON."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,  # a command pays only for the models that it uses
        hide_input_in_errors=True,  # the input may be a secret
    )
