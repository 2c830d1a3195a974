"""The commands, flags, JSON, keys, resource and Python names are those that were promised."""

import ast

import pytest

from tests.bed.cli import CHECKOUT
from tests.promises import interface
from tests.promises.json_shapes import SHAPES


def test_the_interface_is_as_recorded():
    breaks, additions = interface.compare(interface.recorded(), interface.describe())
    said = []
    if breaks:
        said += ["These BREAK what users rely on. See docs/dev/compatibility.md:", *breaks]
    if additions:
        said += ["These are only additions:", *additions]
    if said:
        pytest.fail("\n".join([*said, f"To record them, run `{interface.REWRITE}`."]), False)


@pytest.mark.parametrize(
    ("removed", "added", "is_break"),
    [
        ([], ["command plan --new: a switch"], False),
        ([], ["command plan --out: may be x"], False),
        ([], ["command new: exists", "command new #1: required"], False),
        ([], ["key a.c: object", "key a.c.d: required", "key a.c: only with maxItems 1"], False),
        (["key a.b: required"], [], False),
        (["command plan --out: a value"], [], True),
        (["key a.b: string"], ["key a.b: integer"], True),
        ([], ["command plan #1: required"], True),
        ([], ["key a.c: string", "key a.c: required"], True),
        ([], ["key a.b: only with maxLength 9"], True),
    ],
)
def test_a_break_is_told_from_an_addition(removed, added, is_break):
    before = {"command plan: exists", "command plan --out: a value", "key a: object"}
    before |= {"key a.b: string", "key a.b: required"}
    breaks, additions = interface.compare(before, before - set(removed) | set(added))
    assert (bool(breaks), bool(breaks or additions)) == (is_break, True)


def test_each_command_with_json_has_its_shape_in_the_table():
    printing = {
        name
        for name, command in interface.commands()
        if any("--json" in each.opts for each in command.params)
    }
    variants = {name for name in SHAPES if " --" in name or name.endswith(("NAME", "failure"))}
    assert printing ^ (SHAPES.keys() - variants) <= {
        "connect list",
        "inspect inputs",
    }  # by an argument


def test_the_table_has_the_keys_that_commands_write_out():
    """Those that print a model are covered by the signatures of the verbs."""
    found = set()
    for path in (CHECKOUT / "src" / "dunnage" / "cli").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case (
                    ast.Call(ast.Attribute(attr="result"), [ast.Dict(keys), _])
                    | ast.Assign([ast.Name("data")], ast.Dict(keys))
                    | ast.Return(ast.Tuple([ast.Dict(keys), _]))
                ):
                    found.add(frozenset(key.value for key in keys))
    assert found == {frozenset(each) for each in SHAPES.values() if isinstance(each, dict)}
