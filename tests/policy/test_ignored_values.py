"""A rule whose value conftest ignores still denies, with the real conftest."""

import pytest

from dunnage.definition.policies import Policy
from dunnage.deployment.results import Plan
from dunnage.policy.conftest import Conftest
from dunnage.policy.verdicts import Checker
from dunnage.process.stop import Stop
from dunnage.protocol.native import NativeForm
from dunnage.state.records import PackageId
from tests.bed.programs import CONFTEST

pytestmark = pytest.mark.slow

# Each would also fire on a Terraform plan, which has no kind.
BAD = 'not input.kind == "Good"'
V1 = {
    f'deny = msg if {{ {BAD}; msg := "text" }}': "text",
    f"default deny := false\ndeny if {BAD}": "the rule is true",
    f'deny[msg] := true if {{ {BAD}; msg := "key" }}': "key",
    f'deny["key"] := "value" if {BAD}': "key: value",
    f'deny.pods contains "inner" if {BAD}': 'pods: {"inner"}',
    f'violation := {{"msg": "object"}} if {BAD}': "object",
    f'deny_it contains ["a", 1] if {BAD}': '["a", 1]',
    f"deny := count([1 | {BAD}])": "1",
    f'deny_if if {BAD}\ndeny_ports := {{22}}\ndeny contains "once" if deny_if': "once",
    f'deny_a if {BAD}\ndeny_b := "b" if {BAD}\nexception contains ["a"] if true': "b",
}
V0 = {
    f'deny = msg {{ {BAD}; msg := "text" }}': "text",
    f"deny {{ {BAD} }}": "the rule is true",
    f'deny[key] = 1 {{ {BAD}; key := "key" }}': "key: 1",
    f'deny[msg] {{ {BAD}; msg := "once" }}': "once",
}


@pytest.mark.parametrize("rules", [V1, V0], ids=["v1", "v0"])
def test_it_denies_what_it_finds_and_nothing_else(programs, tmp_path, rules):
    files = {f"{n}.rego": f"package p{n}\n{code}\n" for n, code in enumerate(rules)}
    body = "{ input.resource_changes[_] }"
    files["plan.rego"] = f"package plans\nwarn {'if' * (rules is V1)} {body}\n"
    conftest = Conftest(programs.beside(CONFTEST) / "conftest", tmp_path, Stop())
    checker = Checker(conftest, conftest.compile(Policy(name="it", files=files)))
    objects = [{"address": k, "role": "object", "after": {"kind": k}} for k in ("Good", "Bad")]
    plan = {"resource_changes": [{"address": "a.b"}]}
    forms = [
        ("app", NativeForm(format="kubernetes-objects", real=objects, masked=objects)),
        ("net", NativeForm(format="terraform-plan", real=plan, masked=plan)),
    ]
    whole = Plan(deployment="a", package=PackageId(name="a", digest="sha256:0"), nodes=())
    found = checker.check(whole, forms)
    denials = {(e.summary.split(".")[0], e.summary.partition(" ")[2]) for e in found[:-1]}
    assert denials == {(f"p{n}", f"denies Bad: {text}") for n, text in enumerate(rules.values())}
    assert [each.severity for each in found] == ["error"] * len(rules) + ["warning"]
    assert found[-1].summary == "plans.warn warns of a.b: the rule is true"
