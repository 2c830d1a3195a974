"""Whatever is filled in reads back as it was given, and changes nothing around it."""

import json
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from dunnage.definition.document import dump_yaml, parse_document
from dunnage.definition.templates import fill_templates
from dunnage.definition.variables import VariableValue
from dunnage.hcl.literals import escape, parse_literal, render
from dunnage.hcl.parser import parse_file
from dunnage.hcl.zarf_tokens import substitute
from dunnage.templating.go_syntax import with_key_checks
from dunnage.templating.templater import Templater
from tests.properties.seeded import AWKWARD, DATA, examples, text_of

A = "###ZARF_VAR_A###"
AROUND = text_of("$", "%", "{", "}", "\\", '"', " ", max_size=3).filter(lambda t: "#" not in t)


@examples(40)
@given(AWKWARD, AWKWARD, st.integers(0, 8), st.booleans())
def test_tokens_are_replaced_in_one_pass(first, second, indent, auto_indent):
    variables = {"A": VariableValue(value=first, auto_indent=auto_indent)}
    variables["B"] = VariableValue(value=second)
    step = SimpleNamespace(
        desired=SimpleNamespace(variables=variables, values={}, context=None), unknown={}
    )
    margin = " " * indent
    filled = Templater(SimpleNamespace(step=step)).replace(
        f"{margin}{A}\n###ZARF_VAR_B### ###ZARF_VAR_UNSET###"
    )
    first = first.replace("\n", "\n" + margin * auto_indent)
    assert filled == f"{margin}{first}\n{second} ###ZARF_VAR_UNSET###"


@examples(60)
@given(AROUND, AWKWARD, AROUND)
def test_a_token_in_an_hcl_string_stays_text(before, value, after):
    source = f'a = "{escape(before)}{A}{escape(after)}"\nb = 1\n'
    file = parse_file(substitute(source, {"ZARF_VAR_A": value}))
    read = {name: each.data() for name, each in file.attributes.items()}
    assert read == {"a": before + value + after, "b": 1}


@examples(60)
@given(AWKWARD, st.sampled_from(["<<EOT\n{}\nEOT", "<<-EOT\n  {}\n  EOT"]))
def test_a_token_in_a_heredoc_stays_text(value, form):
    file = parse_file(substitute(f"a = {form.format(A)}\nb = 1\n", {"ZARF_VAR_A": value}))
    read = {name: each.data() for name, each in file.attributes.items()}
    assert read == {"a": value + "\n", "b": 1}


@examples(40)
@given(DATA)
def test_data_reads_back_from_hcl_and_from_yaml(data):
    written = json.dumps(data)
    assert json.dumps(parse_literal(render(data))) == written
    assert json.dumps(parse_document(dump_yaml({"a": data}), "values.yaml").data["a"]) == written


@examples(20)
@given(AWKWARD)
def test_a_package_template_cannot_change_the_structure(value):
    document = parse_document("a: ['<###ZARF_PKG_TMPL_X###>', 1]\n", "dunnage.yaml")
    assert fill_templates(document, {"x": value}, "amd64").data == {"a": [f"<{value}>", 1]}


@examples(60)
@given(
    text_of("{{", "}}", "{{ ", " }}", ".a.b", "(", ")", "$x", "|", '"', "\n", "if ", max_size=12)
)
def test_key_checks_keep_every_line_of_a_go_template_in_its_place(template):
    checked = with_key_checks(template)
    assert checked.count("\n") == template.count("\n")
    assert checked.partition("{{")[0] == template.partition("{{")[0]
