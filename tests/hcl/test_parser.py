"""The reader and the writer, with the real engines as the judges."""

import json
import subprocess

import pytest

from dunnage.hcl.ast import HclError
from dunnage.hcl.json_syntax import parse_json
from dunnage.hcl.literals import parse_literal, quote, render
from dunnage.hcl.parser import parse_file
from dunnage.hcl.zarf_tokens import find_tokens, substitute

VALID = [
    'a = provider::aws::arn_parse("x")',
    "a = [1e3, 1.5E-3, -2, b.0.c, x[*].y[0], x.*.y, !z, f(a...), g(\n)]",
    "a = {\n  b = c\n  (d) = 3\n  -2 = 3\n  if = 1, for: 2\n  null = 1\n}",
    "a = {\n  for k, v in m :\n  k => v...\n  if v != null\n}",
    "a = (\n  b\n  ? c\n  : d ? e : f\n)",
    'a = ["$${x}", "$$${x}", "$", "%", "a$$b", "# x", "/* x", "\\u00e9", "${~ a ~}"]',
    'a = "%{~ if a ~}x%{ else }${"}"}%{ endif }${{ b = 1 }.b}"',
    'a = "${f(\n  1,\n)}"',
    "a = <<E\n# ${b}\nEx\n E y\n${a}E\n\\d 100%\n%{ for a in b }x%{ endfor }\n  E",
    "a = <<-E-F\r\n  x\r\n  E-F\r\nb = 1\r",
    "a = f(<<E\n${<<F\nx\nF\n}\nE\n, 2)",
    "a = <<E\nE",
    '\ufeffb "x" y { a = 1 } // c\n/* c\n */ c {}\nnäme-1 = 1 # c',
]
INVALID = [
    ("a = 1 b = 2", 1, "a new line"),
    ("a =\nb = 2", 1, "a value"),
    ("a = 1 +\n2", 1, "a value"),
    ('b "x"\n{\n}', 1, "on the same line"),
    ("b { a = 1, c = 2 }", 1, "one argument"),
    ('a = 1\nb = "x\ny"', 2, "not closed"),
    ('a = "\\d"', 1, "not an escape"),
    ("a = 'x'", 1, "double quotes"),
    ("a = [\n1\n2]", 3, "',' or ']'"),
    ("a = { b = 1 c = 2 }", 1, "a new line"),
    ("a = 1\nb {\n  c = 1\n", 2, "'{' is never closed"),
    ("a = <<E\nx\n", 1, "'<<E' is never closed"),
    ("a = 1\n/* x", 2, "never closed"),
    ("a = 1\na = 2", 2, "set twice"),
    ('a = "%{ if b }x"', 1, "no 'endif'"),
    ("a = 1\n}", 2, "a name"),
]
AWKWARD = [
    *("plain", "", 'a "b" \\ c', "${x}", "%{ if }", "$${x}", "$$${x}", "%%{x}", "$%{", "$", "%"),
    *("{x}", "one\n  two\nEOT\n", "EOT", "\r\n\t\x01", "  é😀", "###ZARF_VAR_V0###"),
]


def outputs_of(folder, engine):
    for arguments in (("apply", "-auto-approve"), ("output", "-json")):
        done = subprocess.run([engine, *arguments], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return {name: output["value"] for name, output in json.loads(done.stdout).items()}


def test_the_engine_agrees_on_what_is_hcl(programs, engine_name):
    def accepts(text):
        command = [programs.engine(engine_name), "fmt", "-"]
        return not subprocess.run(
            command, input=f"{text}\n".encode(), capture_output=True
        ).returncode

    assert [text for text in VALID if not accepts(text)] == []
    assert [text for text, _, _ in INVALID if accepts(text)] == []


@pytest.mark.parametrize("text", VALID)
def test_reads(text):
    file = parse_file(f"{text}\n")
    assert file.attributes


@pytest.mark.parametrize(("text", "line", "cause"), INVALID)
def test_refuses_with_the_line_and_the_cause(text, line, cause):
    with pytest.raises(HclError) as caught:
        parse_file(f"{text}\n")
    assert cause in str(caught.value)
    assert text.count("\n", 0, caught.value.start) + 1 == line


def test_a_file_cut_anywhere_is_read_or_refused():
    refused = 0
    for text in VALID:
        for length in range(len(text)):
            try:
                parse_file(text[:length])
            except HclError:
                refused += 1
    assert refused > 100


def test_bare_tokens_may_stand_for_values_names_and_statements():
    (block,) = parse_file(
        'resource "a" "b" {\n  count = ###ZARF_VAR_N### + 1\n  ###ZARF_VAR_MORE###\n'
        "  tags = { ###ZARF_VAR_TAGS### }\n  c = var.x_###ZARF_CONST_Y###\n}\n"
    ).blocks
    assert list(block.attributes) == ["count", "tags", "c"]


def test_json_blocks_follow_the_schema():
    text = '{"//": "note", "module": [{"a": {"source": "./${x}"}},\n{"b": [{"n": 1}]}]}'
    first, second = parse_json(text, {"": {"module": 1}}).blocks
    assert (first.labels, first.attributes["source"].data()) == (("a",), "./${x}")
    assert text.count("\n", 0, second.start) == 1


@pytest.mark.parametrize("text", ["", "{", '{"a": 1,}', '{"a" 1}', "{} x", "3", '{"module": 1}'])
def test_broken_json_is_refused(text):
    with pytest.raises(HclError):
        parse_json(text, {"": {"module": 1}})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('["a", "b",]', ["a", "b"]),
        (
            '{a = 1\n"b c": [-2.5, null, true], 3 = 1e3}',
            {"a": 1, "b c": [-2.5, None, True], "3": 1000},
        ),
        ('\n"$${x}\\n" # why\n', "${x}\n"),
        ("<<-E\n    a\n\n      b\n  E", "a\n\n  b\n"),
        ("12345678901234567890123", 12345678901234567890123),
    ],
)
def test_literals(text, value):
    assert parse_literal(text) == value


@pytest.mark.parametrize(
    "text", ["", "word", "var.x", "f(1)", '"${x}"', "1 + 1", "[1] 2", "{(a) = 1}", "[" * 5000]
)
def test_code_is_not_a_literal(text):
    with pytest.raises(HclError):
        parse_literal(text)


def test_rendered_data_comes_back_the_same(tmp_path, programs, engine_name):
    value = {"texts": AWKWARD, "for": {"${key}": [1, -2.5, True, None, [], {}]}}
    (tmp_path / "main.tf").write_text(f'output "value" {{\n  value = {render(value)}\n}}\n')
    assert outputs_of(tmp_path, programs.engine(engine_name)) == {"value": value}
    assert parse_literal(render(value)) == value
    assert quote("${a}") == '"$${a}"'


def test_substituted_values_stay_text(tmp_path, programs, engine_name):
    forms = {
        '"<@>"': "<@>",
        '"$@{x} @${1}@@"': "$@{x} @1@@",
        '"${format("%s", "@")}"': "@",
        "<<EOT\n@\n$@{x} @${1}\nEOT\n": "@\n$@{x} @1\n",
        "<<-EOT\n    a @\n    @\n  EOT\n": "a @\n@\n",
    }
    values = {f"ZARF_VAR_V{index}": value for index, value in enumerate(AWKWARD)}
    tokens = [f"###{name}###" for name in values]
    items = ",\n".join(form.replace("@", token) for token in tokens for form in forms)
    in_json = {
        "variable": {"plain": {"default": tokens}},
        "output": {
            "templates": {
                "value": [f'${token}{{ ${{format("%s", "{token}")}}' for token in tokens]
            },
            "plain": {"value": "${var.plain}"},
        },
    }
    native = f'output "native" {{\n  value = [{items}]\n}}\n'
    (tmp_path / "main.tf").write_text(substitute(native, values))
    (tmp_path / "more.tf.json").write_text(substitute(json.dumps(in_json), values, json=True))
    assert outputs_of(tmp_path, programs.engine(engine_name)) == {
        "native": [wanted.replace("@", value) for value in AWKWARD for wanted in forms.values()],
        "templates": [f"${value}{{ {value}" for value in AWKWARD],
        "plain": AWKWARD,
    }


def test_a_bare_token_becomes_code_and_the_rest_of_its_line_is_not_a_comment():
    text = 'a = [###ZARF_VAR_X###, "###ZARF_VAR_X###", "###ZARF_VAR_Y###"] # ###ZARF_VAR_Z###\n'
    assert substitute(text, {"ZARF_VAR_X": '"x"', "ZARF_VAR_Z": "secret\n"}) == (
        'a = ["x", "\\"x\\"", "###ZARF_VAR_Y###"] # ###ZARF_VAR_Z###\n'
    )
    assert dict(find_tokens(f"\n{text}")) == {"ZARF_VAR_X": 2, "ZARF_VAR_Y": 2}
    assert substitute('{"a": ###ZARF_CONST_N###}', {"ZARF_CONST_N": "3"}, json=True) == '{"a": 3}'
