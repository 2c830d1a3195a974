"""A value that a token puts into YAML, JSON, TOML or HCL arrives whole."""

import json
import tomllib

import pytest
from hypothesis import given

from dunnage.cluster.go_yaml import load_documents
from dunnage.hcl.parser import parse_file
from dunnage.hcl.zarf_tokens import substitute
from dunnage.templating.formats import fill_for
from dunnage.templating.token import TOKEN, Token
from tests.properties.seeded import AWKWARD, examples

X = "###ZARF_VAR_X###"
TEXTS = [
    "Xy7 #k2", "029608264753", "012345670123", "1.10", "1e3", "0x1F", "12345678901234567890",
    r"Xy7\nk2", "it's", 'say "hi"', '"quoted"', "'single'", "*star", "&anchor", "!tag", "@at",
    "%x", "#hash", "host:", "-", "a,b]", "{name}", "{{ x }}", "[a] #b", "|", ">", " lead", "trail ",
    "two\nlines", "a\n\n  b", "  a\nb", "a\r\nb", "tab\there", "é🚢", "\x1b[0m", "a\u2028b", "---",
    "<<", "abc\nother: x", X, "Doe, Jane",
]  # fmt: skip
LOOKALIKES = ["12", "1.5", "true", "no", "null", "~", "0755", "[1]", '{"a": 1}', "a: b", "- a", ""]
PLACES = {
    "k: @": lambda v: {"k": v},
    "k: @  # note": lambda v: {"k": v},
    "k: &a @\nl: *a": lambda v: {"k": v, "l": v},
    "k:\n  @": lambda v: {"k": v},
    "k:\n- @\n- b": lambda v: {"k": [v, "b"]},
    "k: a@b": lambda v: {"k": f"a{v}b"},
    "k: @/@": lambda v: {"k": f"{v}/{v}"},
    "k: a\n  b@c": lambda v: {"k": f"a b{v}c"},
    'k: "@"': lambda v: {"k": v},
    'k: "\\t@\n  b"': lambda v: {"k": f"\t{v} b"},
    "k: 'é''@'": lambda v: {"k": f"é'{v}"},
    "k: [@]": lambda v: {"k": [v]},
    "k: [a, @, '@']": lambda v: {"k": ["a", v, v]},
    "k: [\n  a,\n  @\n ]": lambda v: {"k": ["a", v]},
    "k: {a: @, b: x@}": lambda v: {"k": {"a": v, "b": f"x{v}"}},
    "k:\n  @: 1": lambda v: {"k": {v: 1}},
    "k: {@: 1}": lambda v: {"k": {v: 1}},
    "k: |-\n  @": lambda v: {"k": v},
    "k:\n  l: | # note\n    a=@;\n\n    b\n": lambda v: {"k": {"l": f"a={v};\n\nb\n"}},
    "k: >-\n  a\n  b@c": lambda v: {"k": f"a b{v}c"},
    "# about @\nk: 1 # @": lambda v: {"k": 1},
}


def filled(name, text, value, **how):
    text = text.replace("@", X)
    return fill_for(name)(text, [Token(*t.span(), value, **how) for t in TOKEN.finditer(text)])


def read(text, value, **how):
    [document] = load_documents(filled("a.yaml", text, value, **how), "a.yaml")
    return document


@pytest.mark.parametrize("place", PLACES)
def test_text_arrives_whole_in_yaml(place):
    cases = [(each, False) for each in TEXTS] + [(each, True) for each in TEXTS + LOOKALIKES]
    for value, is_text in cases:
        for start, line_end in (("", "\n"), ("\ufeff# é🚢\n", "\r\n")):
            text = f"{start}{place}\nz: 0\n".replace("\n", line_end)
            assert read(text, value, is_text=is_text) == PLACES[place](value) | {"z": 0}, value


@examples(100)
@given(AWKWARD)
def test_any_secret_arrives_whole_in_yaml(value):
    for place, wanted in PLACES.items():
        if "|-" not in place:  # which asks for the last line break to go
            assert read(f"{place}\nz: 0\n", value, is_text=True) == wanted(value) | {"z": 0}, place


@pytest.mark.parametrize(
    ("text", "value", "indent", "wanted"),
    [
        ("k: @", "3", None, 3),
        ("k: @", "-0.25", None, -0.25),
        ("k: @", "0644", None, 0o644),
        ("k: @", "false", None, False),
        ("k: @", "no", None, False),
        ("k: @", "", None, None),
        ("k: a @", "", None, "a"),
        ("k: @", "[a, b]", None, ["a", "b"]),
        ("k: @", '{\n"a": [1]\n}', None, {"a": [1]}),
        ("k: @", "\n  - a\n  - b", None, ["a", "b"]),
        ("k: @", "|\n  a\n  b\n", None, "a\nb\n"),
        ("k: [@]", '"a", "b"', None, ["a", "b"]),
        ("k: [@]", "80, 443", None, [80, 443]),
        ("k: [@]", "", None, []),
        ("k:\n  @", "a: 1\nb:\n  - 2", 2, {"a": 1, "b": [2]}),
        ("k:\n  @", "a: 1", None, {"a": 1}),
        ("k:\n@", "- a\n- b", 0, ["a", "b"]),
        ("k:\n  - @", "a: 1\nb: 2", 4, [{"a": 1, "b": 2}]),
        ("k:\n  - @", "a\n  - b", None, ["a", "b"]),
        ("k:\n  a: 1\n  @\n  d: 4", "b: 2\nc: 3", 2, {"a": 1, "b": 2, "c": 3, "d": 4}),
        ("k:\n  @\n  d: 4", "b: 2", 2, {"b": 2, "d": 4}),
        ("k:\n  a: 1\n  @", "", 2, {"a": 1}),
        ("k: |\n  a:\n    @\n", "b\nc", 4, "a:\n  b\n  c\n"),
        ("k: |\n  @\n", "b\nc\n", None, "b\nc\n"),
    ],
)
def test_numbers_booleans_and_fragments_work_as_in_zarf(text, value, indent, wanted):
    assert read(text, value, indent=indent) == {"k": wanted}


def test_what_needs_no_quotes_keeps_its_bytes():
    text = "\ufeffa:  @ # c\r\nb: '@'\r\nc: |\r\n  @\r\nd: [x-@]"
    assert filled("a.yml", text, "web-1.example", is_text=True) == text.replace(
        "@", "web-1.example"
    )


def test_a_file_that_is_one_token_is_the_value():
    for name in ("config.yaml", "key.json", "a.tfvars"):
        assert filled(name, "@\n", "a: 1\nb: 2", is_text=True) == "a: 1\nb: 2\n"


def test_lines_that_are_not_yaml_do_not_hide_the_rest():
    text = "{% if a %}\nb: c: d\nk: @\n"
    assert filled("a.yaml", text, "a #b").endswith('k: "a #b"\n')


def test_text_arrives_whole_in_json_toml_and_hcl():
    for value in TEXTS + LOOKALIKES:
        wanted = {"a": f'"{value}', "b": value}
        text = filled("a.json", '{"a": "\\"@", "b": @}', value, is_text=True)
        assert json.loads(text) == wanted
        text = filled("a.toml", '# it\'s\na = "\\"@"\nb = """@"""', value, is_text=True)
        assert tomllib.loads(text) == wanted
        text = filled("a.tfvars", '# @\na = "\\"@"\nb = @\n', value, is_text=True)
        assert {name: each.data() for name, each in parse_file(text).attributes.items()} == wanted


@pytest.mark.parametrize(
    ("value", "wanted"),
    [("3", 3), ("true", True), ("[1]", [1]), ("029608264753", "029608264753"), ("a b", "a b")],
)
def test_a_bare_token_in_json(value, wanted):
    assert json.loads(filled("a.json", '{"a": @}', value)) == {"a": wanted}


@pytest.mark.parametrize(
    ("value", "wanted"), [("3", 3), ("1.5", 1.5), ("1.10", "1.10"), ("0296", "0296")]
)
def test_a_bare_number_in_a_module_keeps_its_spelling(value, wanted):
    values = {"ZARF_VAR_X": value}
    assert parse_file(substitute(f"a = {X}\n", values)).attributes["a"].data() == wanted
    assert json.loads(substitute(f'{{"a": {X}}}', values, json=True)) == {"a": wanted}
