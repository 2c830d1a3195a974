"""Finding ephemeral inputs in code, and the placeholders that stand for their values."""

import json

import pytest

from dunnage.definition.placeholders import Placeholder, fill, holds_placeholder
from dunnage.hcl.json_syntax import parse_json
from dunnage.hcl.module import MODULE_SCHEMA
from dunnage.hcl.parser import parse_file
from dunnage.kinds.terraform.ephemeral import EphemeralInputs
from dunnage.kinds.terraform.pack.ephemeral import find_ephemeral
from dunnage.kinds.terraform.recorded import with_ephemeral
from dunnage.kinds.terragrunt.packed import PackedUnit

TOKEN = str(Placeholder("variable", ("TOKEN",), "TOKEN"))


@pytest.mark.parametrize("value", ['a "quoted"\\ line\n', {"key": [1, None]}, 7])
def test_a_placeholder_is_filled_as_its_value_would_have_been_written(value):
    text = value if isinstance(value, str) else json.dumps(value)
    written = [TOKEN, f'say "{TOKEN}"', json.dumps({"whole": TOKEN, "part": f"x{TOKEN}"})]
    whole, within, in_json = fill(written, lambda _: value)
    assert (whole, within) == (value, f'say "{text}"')
    assert json.loads(in_json) == {"whole": value, "part": f"x{text}"}


def test_text_that_only_looks_like_a_placeholder_stays_text():
    text = '<not-stored:"anything">'
    assert not holds_placeholder(text)
    assert fill(text, lambda _: "filled") == text


def test_encryption_is_followed_through_locals_tokens_and_json():
    native = """
    variable "token" {
      ephemeral = true
      default   = "###ZARF_VAR_PRESET###"
    }
    variable "plain" { ephemeral = false }
    locals {
      outer  = "${local.inner}-###ZARF_VAR_SALT###"
      inner  = var.keys["state"]
      unused = var.plain
    }
    """
    provider = {"key_provider": {"pbkdf2": {"key": {"passphrase": "${local.outer}"}}}}
    in_json = parse_json(json.dumps({"terraform": {"encryption": provider}}), MODULE_SCHEMA)
    assert find_ephemeral([parse_file(native), in_json]) == EphemeralInputs(
        variables=("token",), encryption=("keys",), tokens=("PRESET", "SALT"), encrypts=True
    )


def test_a_unit_is_followed_to_the_environment_that_it_reads():
    module = parse_file('variable "token" { ephemeral = true }')
    included = parse_file('locals { api = get_env("API") }')
    unit = """
    inputs = merge({ token = include.root.locals.api }, { region = get_env("REGION") })
    generate "key" {
      contents = "terraform { encryption { a = var.key, b = \\"${get_env("KEY")}\\" } }"
    }
    """
    assert find_ephemeral([module], [included, parse_file(unit)]) == EphemeralInputs(
        variables=("token",), encryption=("key",), environment=("API", "KEY"), encrypts=True
    )


def test_a_unit_with_nothing_ephemeral_is_recorded_as_it_always_was():
    place = {"file": "terragrunt.hcl"}
    unit = PackedUnit(name="a", root="a", origin="", config=place, module_origin="", overlay="a")
    data = unit.model_dump(mode="json")
    assert with_ephemeral(data, unit, EphemeralInputs()).keys() == data.keys() - {"ephemeral"}
