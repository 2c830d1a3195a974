import pytest

from dunnage.errors import DunnageError
from dunnage.templating.go_templates import render
from tests.bed.programs import HELM

DATA = {
    "Values": {
        "big": 1000000,
        "none": None,
        "raw": "{{ .x }} é\n",
        "list": [1, 2.5],
        "m": {"k": "v"},
    }
}


@pytest.fixture
def rendered(programs, tmp_path):
    programs.require(HELM)
    return lambda texts: render(texts, DATA, helm=programs.bin / "helm", tmpdir=tmp_path)


def test_output_arrives_byte_for_byte(rendered):
    long = "x" * 6_000_000
    cases = {
        "\ufeff  <no value>\r\n{{ .Values.big }}\n\n ": "\ufeff  <no value>\r\n1000000\n\n ",
        "{{ .Values.raw }}": "{{ .x }} é\n",
        "{{ .Values.none | default 3 }} {{ toJson .Values.list }}": "3 [1,2.5]",
        "{{ range $n := .Values.list }}{{ $.Values.m.k }}{{ $n }}{{ end }}": "v1v2.5",
        '{{ (semver "1.2.3").Minor }} {{ (.Values.m).k | upper }}': "2 V",
        '{{ $t := toDate "2006" "1999" }}{{ $t.Format "06" }} {{ "06" | $t.Format }}': "99 99",
        '{{/* .no }} .no */}}{{ ".no }}" }}{{ `.no` }} .no': ".no }}.no .no",
        "{{ if and .Values.none .Values.none.k }}a{{ else }}b{{ end }}": "b",
        '{{ define "d" }}one{{ end }}{{ template "d" }}': "one",
        '{{ define "d" }}two{{ end }}{{ template "d" }}': "two",
        long + "\n {{- 1 }}\n": long + "1\n",
        "\udcff{{ 1 }}": "\udcff1",
    }
    found = rendered({str(index): text for index, text in enumerate(cases)})
    assert list(found.values()) == list(cases.values())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{{ if .Values.bigg }}{{ end }}", ".Values.bigg, which has no value\nDid you mean 'big'"),
        ("{{ with .Values.m }}{{ .other | default 1 }}{{ end }}", ".other, which has no value"),
        ("{{ .State.Registry }}", ".State, which has no value"),
        ("{{ nonesuch }}", 'function "nonesuch" not defined'),
        ("{{ index .Values.list 9 }}", "out of range"),
    ],
)
def test_errors_name_the_file_and_line(rendered, text, words):
    with pytest.raises(DunnageError) as caught:
        rendered({"fine.txt": "{{ 1 }}", "bad.txt": "{{/*\n*/}}\n" + text})
    assert str(caught.value).startswith("bad.txt:3: ")
    assert words in str(caught.value)
