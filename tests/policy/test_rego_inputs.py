"""Which input each rule is run on, and which data files a policy takes."""

import pytest

from dunnage import DunnageError
from dunnage.policy.files import check_has_rules, read_policy
from dunnage.policy.rego import Modules
from tests.bed.cli import write

PLAN, OBJECTS, WHOLE = "terraform-plan", "kubernetes-objects", "whole-plan"
LIBRARY = """
package lib.k8s
import future.keywords.if
default reviewed = false
reviewed if input.review.object
item := input.review.object if reviewed
item := input if not reviewed
containers[each] { each := item.spec.containers[_] }
"""


@pytest.mark.parametrize(
    ("code", "inputs"),
    [
        ('deny contains "no owner" if not input.metadata.labels.owner', {OBJECTS}),
        ('deny[msg] { input["resource_changes"][_]; msg := "input.kind" } # input.spec', {PLAN}),
        ('deny contains "x" if { not trail }\ntrail if input.planned_values.x', {PLAN}),
        (
            'import input as tf\ndeny contains "x" if tf.resource_changes[_].change.after.spec',
            {PLAN},
        ),
        (
            'import data.lib.k8s\nviolation[{"msg": "x"}] { not k8s.containers[_].limits }',
            {OBJECTS},
        ),
        ('warn_it contains "x" if data.lib.k8s.item.kind', {OBJECTS}),
        ('deny contains "x" if object.get(input, "resource_changes", [])', {PLAN}),
        ('deny contains "x" if { walk(input, [_, "0.0.0.0/0"]) }', {PLAN, OBJECTS}),
        ('deny contains "x" if { walk(input, [_, each]); each.spec.host_pid }', {PLAN, OBJECTS}),
        ('deny contains "x" if input.topLevelFieldOfACustomResource', {OBJECTS}),
        ("name := input.kind\ndeny contains name if { name := input.variables.x.value }", {PLAN}),
        ('deny := [m | input.nodes[_].destroy; m := "x"]', {WHOLE}),
        ('deny contains "frozen" if time.weekday(time.now_ns()) == "Friday"', {WHOLE}),
        ('deny contains "x" if input[_].contents.kind == "Pod"', {"combined"}),
        ('import input.tfplan as tfplan\ndeny contains "x" if tfplan.resource_changes', set()),
    ],
)
def test_a_rule_runs_on_what_it_reads(code, inputs):
    [check] = Modules({"lib.rego": LIBRARY, "it.rego": f"package main\n{code}\n"}).checks
    assert check.inputs == inputs


def test_rules_for_other_inputs_are_emptied_and_keep_their_lines():
    plan = 'deny contains msg if {\n\tinput.resource_changes[_]\n\tmsg := "}"\n}\n'
    objects = 'deny contains `{`\n\tif not input.kind\nwarn["w"] { input.kind } { input.spec }\n'
    text = f"package main\n{objects}{plan}allow if count(deny) == 0\n"
    emptied = Modules({"a.rego": text}).for_input(PLAN)["a.rego"]
    assert emptied.endswith(f"{plan}allow if count(deny) == 0\n")
    assert (emptied.count("\n"), "input.kind" in emptied) == (text.count("\n"), False)


@pytest.mark.parametrize(
    ("code", "inputs"),
    [
        ('deny contains "x" if input.resource_changes[_]', {PLAN}),
        ('deny contains "x" if input.spec.hostPID', {OBJECTS}),
        ('deny contains "x" if input.dropped[_]', {WHOLE}),
        ('deny contains "x" if { is_pod with input as input.nodes[_].native }', {WHOLE}),
    ],
)
def test_in_the_package_dunnage_too_a_rule_runs_on_what_it_reads(code, inputs):
    [check] = Modules({"it.rego": f"package dunnage\nis_pod if input.kind\n{code}\n"}).checks
    assert check.inputs == inputs


def test_a_constant_or_a_condition_with_a_checks_name_is_not_emptied():
    text = """package main
        deny_ports := {22, 3389}
        deny_enabled if not input.parameters.off
        deny contains "x" if { deny_enabled; input.resource_changes[_].change.port in deny_ports }
    """
    assert Modules({"a.rego": text}).for_input(PLAN) == {"a.rego": text}


def test_only_the_data_that_is_read_is_taken_from_beside_the_rules(tmp_path):
    files = {
        "it.rego": 'package main\ndeny contains "x" if input.kind in [data.kinds, data.by.team]',
        "kinds.yaml": {"kinds": "Pod"},
        "data/more.json": '{"kinds": "Job"}',
        "by/teams.yaml": {"team": "a"},
        "catalog.yaml": {"title": "unrelated"},
        "tests/pod.yaml": {"kinds": "a fixture"},
        "..data/it.rego": "a mounted ConfigMap's copy",
    }
    policy, warnings = read_policy(write(tmp_path, files), (), "rules")
    assert [*map(sorted, policy.data)] == [["by/teams.yaml", "kinds.yaml"], ["more.json"]]
    assert (list(policy.files), warnings) == (["it.rego"], [])
    [warning] = read_policy(tmp_path / "it.rego", (), "it.rego")[1]
    assert "reads data.by, data.kinds, and has no data" in warning.summary


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("allow if input.kind\ndeny_reason(x) := x", "has no rule that checks a plan"),
        ("deny_ports := {22}", "has no rule that checks a plan"),
        ('deny contains "x" if input.review.object', "no input has input.review"),
    ],
)
def test_a_policy_that_would_pass_everything_is_refused(code, why, tmp_path):
    policy = read_policy(write(tmp_path, {"it.rego": f"package main\n{code}\n"}), (), "rules")[0]
    with pytest.raises(DunnageError, match=why):
        check_has_rules(policy)
