"""Values are read as Helm reads them, unless the schema or a Terraform variable says otherwise."""

import json
import subprocess

import pytest

import dunnage
from dunnage.cli import flag_parsers
from dunnage.definition.value_types import typed
from dunnage.definition.values import read_values_file
from dunnage.errors import DunnageError
from dunnage.hcl.types import type_at
from dunnage.kinds.helm.chart import large_integers
from tests.bed.cli import package, write
from tests.bed.programs import HELM

AS_HELM = """\
a: [no, "no", Off, y, YES, True, nO, ~, null, '', 0755, 0o644, 12, -3, 1.5, 1.2.3, 1:30, 2024-01-01]
b: &b {one: 1, two: 2}
c: {one: 0, <<: *b, two: 3}
d:\t!!str 1.10
e: |
  1.10
---
b: {three: off}
"""
CHART = {"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}"}


def read(tmp_path, text, schema=None):
    return typed(read_values_file(write(tmp_path, {"v.yaml": text}) / "v.yaml").data, schema)


def rendered(programs, tmp_path, template, *flags):
    programs.require(HELM)
    write(tmp_path, CHART | {"c/templates/t.yaml": f"out: {template}"})
    command = [programs.bin / "helm", "template", "c", "--values=v.yaml", *flags]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    return json.loads(out.partition("out: ")[2])


def test_a_values_file_reads_as_in_helm(programs, tmp_path):
    found = read(tmp_path, AS_HELM)
    assert json.dumps(found, sort_keys=True) == json.dumps(
        rendered(programs, tmp_path, "{{ toJson .Values }}"), sort_keys=True
    )
    assert (found["a"][0], found["a"][10]) == (False, 0o755)


def test_a_large_integer_prints_in_full(programs, tmp_path):
    values = read(tmp_path, "a.b: [{o: 123456789012, m: x}, 5]\npassword: 12345678\n")
    flags = [f"--set={path}={number}" for path, number in large_integers(values)]
    assert len(flags) == 1
    template = '{{ index .Values "a.b" | toString | quote }}'
    assert rendered(programs, tmp_path, template, *flags) == "[map[m:x o:123456789012] 5]"


@pytest.mark.parametrize("text", ["1.10", "2.0", "029608264753", "012345670123", "1e3", "0x1F"])
def test_a_number_that_would_change_is_refused_and_not_shown(text, tmp_path):
    with pytest.raises(
        DunnageError, match=r"v.yaml:2: b.0 is a number.*(?s:.*)in quotes"
    ) as raised:
        read(tmp_path, f"a: 1\nb: [{text}]\n")
    assert raised.value.problems[0].location.text is None


def test_the_schema_decides(tmp_path):
    schema = {
        "$defs": {"text": {"type": "string"}},
        "properties": {
            "texts": {"items": {"$ref": "#/$defs/text"}},
            "numbers": {"additionalProperties": {"type": "number"}},
            "either": {"items": {"anyOf": [{"type": "string"}, {"type": ["integer", "boolean"]}]}},
        },
        "patternProperties": {"^mode": {"enum": ["on", "off"]}},
    }
    text = "texts: [1.10, 1.5, no, 0755, true]\nnumbers: {a: 1.10}\neither: [1.10, 3, no]\nmode: on"
    assert read(tmp_path, text, schema) == {
        "texts": ["1.10", "1.5", "no", "0755", "true"],
        "numbers": {"a": 1.1},
        "either": ["1.10", 3, False],
        "mode": "on",
    }
    given = {"texts": "7", "mode": "off", "numbers.a": "1.5", "a": "no", "b": "1.10", "c": "y"}
    wanted = {"texts": 7, "mode": "off", "numbers": {"a": 1.5}, "a": False, "b": "1.10", "c": "y"}
    assert typed(flag_parsers.typed_values(given), schema) == wanted


def test_json_with_an_emoji_and_tabs(tmp_path):
    data = {"a": ["🚢", "\\ud83d\\udea2", 1.5]}
    assert read(tmp_path, json.dumps(data, indent="\t")) == data


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", ":3: the key 'a' is given twice, first on line 1"),
        ("a:\n\tb: 1", "does not allow a tab here"),
        ("a: *hunter2", "no anchor"),
        ("a: !hunter2", "put it in quotes"),
        ("a: {{ hunter2 }}", "needs quotes"),
        ("- hunter2", "must be a mapping"),
    ],
)
def test_a_faulty_file_is_refused_without_its_text(text, message, tmp_path):
    with pytest.raises(DunnageError, match=message) as raised:
        read(tmp_path, text)
    assert "hunter2" not in repr(raised.value.problems)


def test_the_type_within_a_constraint():
    constraint = "object({a=list(string),b=optional(map(number),{x=1}),c=tuple([bool,string])})"
    paths = [("a", 3), ("b", "k"), ("c", 0), ("c", 1), ("c", 2), ("a",), ("d",)]
    wanted = ["string", "number", "boolean", "string", None, None, None]
    assert [type_at(constraint, path) for path in paths] == wanted


def test_lint_refuses_the_packages_own_number(tmp_path):
    definition = package({"name": "a"}, values={"files": ["v.yaml"]})
    [problem] = dunnage.lint(write(tmp_path, {"dunnage.yaml": definition, "v.yaml": "v: 1.10"}))
    assert (str(problem.location), problem.severity) == ("v.yaml:1", "error")


def test_a_nested_packages_schema_decides_too(tmp_path):
    inputs = {"all": "${{ values.app }}"}
    files = [{"source": "all", "target": str(tmp_path / "all")}]
    inner = {"name": "a", "required": True, "inputs": inputs, "files": files}
    nesting = {"source": "inner", "values": {"app": "${{ values.site }}"}}
    schema = {"properties": {"app": {"properties": {"tag": {"type": "string"}}}}}
    source = {
        "dunnage.yaml": package({"name": "outer", "required": True, "package": nesting}),
        "inner/dunnage.yaml": package(inner, values={"schema": "schema.json"}),
        "inner/schema.json": json.dumps(schema),
        "inner/all": "###ZARF_VAR_ALL###",
        "v.yaml": "site: {tag: 1.10, public: no}",
    }
    folder = write(tmp_path / "src", source)
    dunnage.deploy(folder, values=[folder / "v.yaml"], confirm=True)
    assert json.loads((tmp_path / "all").read_text()) == {"tag": "1.10", "public": False}
