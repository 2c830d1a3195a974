import pytest

from dunnage.definition.resolve import Found, ReferenceResolver, Scope
from dunnage.definition.variables import VariableValue
from dunnage.errors import Location

OUTPUTS = {
    "net": ({"ids": ["a", None], "name": "n"}, {"ids": [False, True], "later": True}, False),
    "key": ({"pem": "secret"}, False, True),
}


def resolve(data):
    def find_output(reference):
        value, unknown, sensitive = OUTPUTS[reference.path[1]]
        return Found(value, reference.path[2:], sensitive, unknown, "up")

    variables = {"A": VariableValue(value="${{ vars.B }}"), "J": VariableValue(value='{"k": [1]}')}
    scope = Scope("dev", variables, {}, {"n": None, "list": [1, True]}, find_output)
    resolver = ReferenceResolver(scope, lambda path: Location("d.yaml", len(path)))
    return resolver.resolve(data, ()), resolver


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${{ values.list }}", [1, True]),
        ("${{values.list[1]}}", True),
        ("is ${{ values.list }}", "is [1, true]"),
        ("${{ deployment.name }}/${{ vars.J.k[0] }}", "dev/1"),
        ("${{ vars.A }}", "${{ vars.B }}"),
        ("$${{ vars.A }} $x ${y}", "${{ vars.A }} $x ${y}"),
        ("${{ values['n'] }}", None),
        ("${{ outputs.up.net.ids[0] }}", "a"),
    ],
)
def test_values(text, expected):
    value, resolver = resolve(text)
    assert (value, resolver.problems, resolver.waiting) == (expected, [], [])


@pytest.mark.parametrize("path", ["", ".ids", ".ids[1]", ".later", ".later.deeper[3]"])
def test_what_is_partly_unknown_waits(path):
    _, resolver = resolve({"x": [f"${{{{ outputs.up.net{path} }}}}"]})
    assert resolver.waiting == [f"outputs.up.net{path} is not known until up is applied"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${{ outputs.up.net.nmae }}", "Did you mean 'name'?"),
        ("${{ values.list[2] }}", "a list of 2"),
        ("x${{ values.n }}", "is null"),
        ("${{ vars.B }}", "--set B="),
        ("${{ vars.A.k }}", "does not hold JSON"),
    ],
)
def test_mistakes(text, expected):
    [problem] = resolve({"x": text})[1].problems
    assert expected in str(problem)
    assert problem.location.line == 1


def test_sensitivity_travels():
    value, resolver = resolve("pem=${{ outputs.up.key.pem }}")
    assert (value, resolver.secrets) == ("pem=secret", ["secret"])
