"""Which components a deploy or a removal acts on."""

import pytest

import dunnage
from tests.deployment.fake_kind import fake


@pytest.mark.parametrize(
    ("flags", "deployed"),
    [
        ((), ["net", "usual", "app"]),
        (("--components=extra",), ["net", "usual", "extra", "app"]),
        (("--components=-usual",), ["net", "app"]),
        (("--layer=infra",), ["net", "usual"]),
    ],
)
def test_flags_choose_the_components(flags, deployed, define, cloud, run):
    optional = fake("usual", required=False, default=True), fake("extra", required=False)
    run("deploy", define(fake("net"), *optional, fake("app", layer="app")), "-c", *flags)
    assert cloud.changes() == [f"create {name}" for name in deployed]


def test_a_dropped_component_goes_only_with_prune(define, cloud, run):
    run("deploy", define(fake("a"), fake("b")), "-c")
    source = define(fake("a"))
    assert "No longer in the package: b" in run("deploy", source, "-c").out
    assert run.json("status", "demo")["nodes"][1]["dropped"]
    assert cloud.changes() == ["create a", "create b"]

    assert run.json("deploy", source, "-c", "--prune")["total"] == {"delete": 1}
    assert cloud.changes() == ["delete b"]
    assert [node.node for node in dunnage.status("demo").nodes] == ["a"]


def test_removing_some_components(define, run):
    user = fake("b", inputs={"value": "${{ outputs.a.id }}"})
    run("deploy", define(fake("a"), user, fake("c")), "-c")
    before = run.json("status", "demo")
    assert "no component matches 'cc'" in run("remove", "demo", "-c", "--components=cc", code=1).err
    assert "while b uses it" in run("remove", "demo", "-c", "--components=a", code=1).err
    assert "--confirm" in run("remove", "demo", code=1).err
    assert run.json("plan", "demo", "--destroy")["total"] == {"delete": 3}
    assert run.json("status", "demo") == before

    run("remove", "demo", "-c", "--components=b")
    assert run.json("status", "demo")["notDeployed"] == ["b"]
    assert [each["node"] for each in run.json("remove", "demo", "-c")["nodes"]] == ["c", "a"]


def test_prune_spares_what_an_older_layer_still_uses(define, run):
    user = fake("app", layer="app", inputs={"value": "${{ outputs.net.id }}"})
    run("deploy", define(fake("base"), fake("net"), user), "-c")
    changed = define(fake("base"), fake("net", inputs={"value": 2}), user)
    assert "app uses net, whose outputs change" in run("plan", changed, "--layer=infra").err
    source = define(fake("base"), fake("app", layer="app"))
    assert (
        "while app uses it" in run("deploy", source, "-c", "--layer=infra", "--prune", code=1).err
    )


def test_each_layer_remembers_what_it_was_given_with_set(define, run):
    base = fake("base", layer="infra", inputs={"value": "${{ vars.SIZE }}"})
    variables = [{"name": "SIZE", "default": "small"}]
    source = define(base, fake("app", layer="app"), variables=variables)
    run("deploy", source, "-c", "--layer=infra", "--set=SIZE=large")
    assert "SIZE" not in run("deploy", source, "-c", "--layer=app").err
    assert "--set SIZE" in run("plan", source, "--layer=infra", code=1).err
