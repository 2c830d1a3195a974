import pytest

from dunnage.definition.checks import check_definition
from dunnage.definition.dependencies import find_links
from dunnage.definition.document import dump_yaml, parse_document
from dunnage.definition.graph import waits_for
from dunnage.definition.load import load_definition, parse_definition
from dunnage.definition.selection import left_out
from dunnage.definition.variables import settle_variables
from dunnage.errors import DunnageError
from dunnage.protocol.registry import block_models, referring_keys

HEAD = "kind: ZarfPackageConfig\nmetadata: {name: demo}\n"


def parse(text):
    return parse_definition(parse_document(HEAD + text, "d.yaml"), blocks=block_models())


def problems(text):
    try:
        definition = parse(text)
    except DunnageError as error:
        return [str(each) for each in error.problems]
    found = [*check_definition(definition), *find_links(definition, referring_keys()).problems]
    return [str(each) for each in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("components:\n- nmae: a", ":4: unknown key 'nmae'\nDid you mean 'name'?"),
        ("components:\n- name: a\n  keep: [x]", "belongs in the 'terraform' block"),
        ("components:\n- name: A", ":4: 'name' is not valid: 'A' is not allowed"),
        ("components:\n- name: a\n  needs: b", ":5: 'needs' must be a list"),
        ("components:\n- name: a\n  terraform: {}", ":5: 'source' is missing"),
        ("components:\n- name: a\n- name: a", ":5: two components are named 'a'"),
        ("components:\n- {name: a, layer: ap}", "Did you mean 'app'?"),
        ("components:\n- {name: a, needs: [b]}", "there is no such component"),
        ("components:\n- {name: a, required: true, default: true}", "cannot have 'default'"),
        ("components:\n- {name: a}\n- {name: b, movedFrom: a}", "is still a component"),
        ("components: []", "has no components"),
        ("components: [{name: a}]\ntools: [{name: t, source: x, shasum: 12}]", "64 hexadecimal"),
        ("components: [{name: a}]\nvariables: [{name: V, pattern: '('}]", "regular expression"),
        ("components:\n- name: a\n  inputs:\n    x: ${{ vars.X }}", ":6: 'vars.X' refers to"),
        ("components:\n- name: a\n  inputs:\n    x: ${{ var.X }}", "Did you mean 'vars'?"),
        ("components:\n- name: a\n  inputs:\n    x: ${{ upper(x) }}", "no functions"),
        ("components:\n- name: a\n  terraform:\n    source: ${{ vars.X }}", "cannot hold"),
        (
            "components:\n- {name: a, inputs: {x: '${{ outputs.b.y }}'}}\n- {name: b}",
            "b has no 'needs', so it waits for a above it",
        ),
        (
            "components:\n- {name: a, layer: app}\n- {name: b, layer: infra, needs: [a]}",
            "in the higher layer app",
        ),
    ],
)
def test_each_mistake_is_one_message(text, expected):
    [message] = problems(text)
    assert expected in message


def test_all_schema_problems_come_together_in_order():
    found = problems("components:\n- name: a\n  terraform: {source: [x]}\n  colour: red\nzzz: 1")
    assert [each.split(":")[1] for each in found] == ["5", "6", "7"]


def test_private_keys_anchors_and_versions():
    definition = parse(
        "x-common: &common {source: a, x-note: '${{ nothing'}\n"
        "variables: [{name: A, default: 1.10}, {name: B, default: no}, {name: C, default: 0755}]\n"
        "components: [{name: a, terraform: {<<: *common, workspace: 1}}]"
    )
    assert [each.default for each in definition.package.variables] == ["1.10", "no", "0755"]
    assert definition.blocks["a"]["terraform"].workspace == "1"
    assert find_links(definition, referring_keys()).problems == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_windows_saves_it(encoding, tmp_path):
    text = f"---\n{HEAD}components:\n- name: ###ZARF_PKG_TMPL_N###x\n".replace("###Z", "'###Z")
    (tmp_path / "zarf.yaml").write_text(text.replace("#x", "#'"), encoding, newline="\r\n")
    definition = load_definition(tmp_path, blocks={}, templates={"n": "web"})
    assert definition.locate_in("web").line == 5


@pytest.mark.parametrize("value", ["no", "1.10", "0755", "1e3", "a: b", " x\n", "\x1b", "~", ""])
def test_text_survives_being_written(value):
    assert parse_document(dump_yaml({"k": value}), "x").data == {"k": value}


def test_a_chain_has_one_edge_each_and_needs_lets_components_run_together():
    text = "components: [{name: a}, {name: b}, {name: c, needs: [a]}, {name: d}, {name: e}]"
    definition = parse(text)
    graph = waits_for(definition.package.components, find_links(definition, {}).uses)
    assert graph == {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": ["d"]}


CHOICES = """components:
- {name: core, required: true}
- {name: usual, default: true, layer: app}
- {name: extra-1}
- {name: pg, group: db, default: true}
- {name: my, group: db}
"""


@pytest.mark.parametrize(
    ("patterns", "layers", "expected"),
    [
        ([], [], {"extra-1", "my"}),
        (["extra-*", "-usual", "my"], [], {"usual", "pg"}),
        ([], ["infra"], {"usual", "extra-1", "pg", "my"}),
        (["extar-1"], [], "Did you mean 'extra-1'?"),
        (["-core"], [], "is required"),
        (["pg", "my"], [], "exactly one"),
        ([], ["platform"], "no component is selected"),
    ],
)
def test_selection(patterns, layers, expected):
    package = parse(CHOICES).package
    if isinstance(expected, set):
        assert set(left_out(package, patterns, layers)) == expected
    else:
        with pytest.raises(DunnageError, match=expected):
            left_out(package, patterns, layers)


def test_a_pattern_is_go_syntax_and_a_secret_is_not_repeated():
    variable = r"{name: V, pattern: '^[[:digit:]]+\z', sensitive: true}"
    definition = parse(f"components: [{{name: a}}]\nvariables: [{variable}]")
    assert settle_variables(definition, {"V": "12"})["V"].value == "12"
    with pytest.raises(DunnageError, match="its value does not match") as refusal:
        settle_variables(definition, {"V": "hunter2"})
    assert "hunter2" not in str(refusal.value)
