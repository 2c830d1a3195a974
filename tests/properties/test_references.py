"""What holds for every `${{ … }}`."""

import json

from hypothesis import given
from hypothesis import strategies as st

from dunnage.definition.resolve import ReferenceResolver, Scope, as_text
from dunnage.definition.variables import VariableValue
from dunnage.errors import Location
from tests.properties.seeded import AWKWARD, DATA, examples


def resolve(data, values=None, **variables):
    variables = {name: VariableValue(value=text) for name, text in variables.items()}
    scope = Scope("dev", variables, {}, values or {}, None)
    resolver = ReferenceResolver(scope, lambda path: Location("dunnage.yaml"))
    resolved = resolver.resolve(data, ())
    assert not resolver.problems
    return resolved


def escaped(text):
    return text.replace("${{", "$${{")


def step(key):
    if isinstance(key, int):
        return f"[{key}]"
    return '["' + key.replace("\\", "\\\\").replace('"', '\\"') + '"]'


@examples(60)
@given(AWKWARD)
def test_any_text_can_be_escaped(text):
    assert resolve(escaped(text)) == text


@examples(40)
@given(st.lists(AWKWARD | st.integers(0, 2), max_size=3), DATA)
def test_a_reference_alone_gives_the_value_at_any_path_with_its_type(path, value):
    holder = value
    for key in reversed(path):
        holder = [None] * key + [holder] if isinstance(key, int) else {key: holder}
    found = resolve("${{ values.top" + "".join(map(step, path)) + " }}", {"top": holder})
    assert json.dumps(found) == json.dumps(value)


@examples(40)
@given(AWKWARD, AWKWARD, DATA.filter(lambda value: value is not None))
def test_values_in_a_text_are_joined_and_never_read_again(around, variable, value):
    text = escaped(around) + "|${{ vars.A }}${{ values.v }}|" + escaped(around)
    assert (
        resolve(text, {"v": value}, A=variable) == f"{around}|{variable}{as_text(value)}|{around}"
    )
