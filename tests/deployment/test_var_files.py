"""`--var-file`: what it outranks, where its secrets are kept, and how a Package carries it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from dunnage.controller.client.input_secrets import Inputs, InputSecrets
from dunnage.controller.job.secrets import Secrets, var_files_of
from dunnage.crd.package import PackageSpec
from dunnage.errors import DunnageError
from dunnage.packager.request import DeployRequest
from dunnage.packager.var_files import read_var_file
from dunnage.process.redaction import Redactor
from tests.bed.cli import package, write
from tests.deployment.fake_kind import FakeKind, fake


@pytest.fixture(autouse=True)
def _declared_variables(monkeypatch):
    """Give the fake kind a root module's variables."""
    expand = FakeKind.expand
    declared = {
        "input_types": dict.fromkeys(("value", "secret"), "any"),
        "secret_variables": frozenset({"SECRET"}),
    }
    monkeypatch.setattr(FakeKind, "expand", lambda *a: [replace(*expand(*a), **declared)])


def test_it_wins_over_the_package_and_loses_to_set(define, run, cloud, tmp_path):
    inputs = {"value": "${{ vars.SIZE }}"}
    define(fake("a", inputs=inputs), fake("b", inputs=inputs), variables=[{"name": "SIZE"}])
    write(tmp_path, {"all.tfvars": 'value = "$${{ x }}"\nother = 1', "b.tfvars": "value = -2"})
    files = ("--var-file", "all.tfvars", "--var-file", "b:b.tfvars")

    def values():
        return [cloud.things["demo", name]["value"] for name in "ab"]

    assert "declares 'other'" in run("deploy", "src", *files, "--confirm").text
    assert values() == ["${{ x }}", -2]
    assert "--var-file b:b.tfvars" in run("plan", "src", "--set", "SIZE=3", code=1).text
    run("deploy", "src", *files, "--set", "SIZE=3", "--confirm")
    assert values() == ["3", "3"]

    for name in ("all.tfvars", "b.tfvars"):
        (tmp_path / name).unlink()
    run("rollback", "demo", "--confirm")
    assert values() == ["${{ x }}", -2]
    assert not run.json("plan", "src", "--reuse-inputs")["hasChanges"]


@pytest.fixture
def packed_files(monkeypatch):
    """The part `own` has a file that sets `value`, and `picks` chooses one that does in prod."""
    expand = FakeKind.expand

    def with_files(kind, settings, context):
        [part] = expand(kind, settings, context)
        overridden = frozenset(["VALUE"] * (context.component == "own"))
        return [replace(part, variables=frozenset({"VALUE", "ENV"}), overridden=overridden)]

    def overridden_with(_kind, desired):
        return frozenset(["VALUE"] * (desired.settings.get("version") == "prod"))

    monkeypatch.setattr(FakeKind, "expand", with_files)
    monkeypatch.setattr(FakeKind, "overridden_with", overridden_with)
    monkeypatch.setattr(FakeKind, "referring", ("version",))


@pytest.mark.parametrize("name", ["own", "picks"])
def test_set_is_refused_where_a_packed_file_beats_it(
    packed_files, define, run, cloud, tmp_path, name
):
    reader = fake("reader", inputs={"value": "${{ vars.VALUE }}"})
    variables = [{"name": "VALUE"}, {"name": "ENV"}]
    define(fake(name, {"version": "${{ vars.ENV }}"}), reader, variables=variables)
    given = ("src", "--set", "VALUE=typed", "--set", "ENV=prod")
    assert f"--set VALUE would have no effect on {name}" in run("plan", *given, code=1).err
    run("plan", *given, "--components", "reader/")

    write(tmp_path, {"it.tfvars": 'value = "filed"'})
    run("deploy", *given, "--var-file", f"{name}:it.tfvars", "--confirm")
    assert [cloud.things["demo", each]["value"] for each in (name, "reader")] == ["filed", "typed"]


def test_set_is_refused_where_a_nested_packages_file_beats_it(packed_files, define, run):
    nested = {"name": "in", "required": True, "package": {"source": "inner"}}
    nested["package"]["inheritVariables"] = True
    files = {"inner/dunnage.yaml": package(fake("own"), name="inner")}
    define(fake("reader"), nested, files=files)
    assert "no effect on in/own" in run("plan", "src", "--set", "VALUE=typed", code=1).err


def test_a_file_is_not_lost_to_an_earlier_or_configured_input(define, run, tmp_path):
    define(fake("a", inputs={"value": "${{ vars.SIZE }}"}), variables=[{"name": "SIZE"}])
    write(tmp_path, {"it.tfvars": "value = 2", "prod.yaml": "variables: {SIZE: '1'}"})
    run("deploy", "src", "--set", "SIZE=1", "--confirm")
    said = "the file's 'value' has no effect on a, since --set SIZE ranks above it"
    for flag, code in (("--reuse-inputs", 1), ("--config=prod.yaml", 1), ("--set=SIZE=3", 0)):
        assert said in run("plan", "src", "--var-file", "it.tfvars", flag, code=code).err


def test_a_secret_stays_in_the_store_of_the_layer_that_reads_it(define, run, cloud, tmp_path):
    define(fake("low", layer="infra"), fake("high", layer="app"))
    stores = ("--store", "main", "--store", "infra=infra", "--store", "app=app")
    for secret in ("first-secret", "second-secret"):
        write(tmp_path, {"high.tfvars": f'secret = "{secret}"'})
        done = run("deploy", "src", *stores, "--var-file", "high:high.tfvars", "--confirm")
        assert "-secret" not in done.text
    holders = {
        file.relative_to(tmp_path).parts[0]
        for store in ("main", "infra", "app")
        for file in (tmp_path / store).rglob("*.json")
        if "first-secret" in file.read_text()
    }
    assert holders == {"app"}
    run("rollback", "demo", "--store", "main", "--confirm")
    assert cloud.things["demo", "high"]["secret"] == "first-secret"


def test_a_package_resource_carries_them_in_a_secret(tmp_path):
    written = {}
    cluster = SimpleNamespace(
        get=lambda _version, _kind, name, _namespace: written.get(name),
        write=lambda secret, new: written.setdefault(secret["metadata"]["name"], secret),
    )
    write(tmp_path, {"prod.tfvars": "value = { size = 3 }"})
    request = DeployRequest.of({"var_files": [f"net:{tmp_path}/prod.tfvars"]})
    inputs, secrets = Inputs(request, {}, {}, frozenset()), InputSecrets(cluster, "ns", "p", None)
    secrets.write(inputs)
    source = {"url": "oci://example.test/p:1"}
    spec = PackageSpec.model_validate({"source": source, **secrets.spec_keys(inputs)})
    [found] = var_files_of(spec, Secrets(cluster, "ns"), Redactor())
    assert (found.scope, found.values) == ("net", {"value": {"size": 3}})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a = hunter2", "not a constant"),
        ('a = upper("hunter2")', "not a constant"),
        ('a { b = "hunter2" }', "cannot hold a block"),
        ('a = "hunter2', "not valid HCL"),
    ],
)
def test_what_the_engines_refuse_is_refused_without_its_text(tmp_path, text, said):
    write(tmp_path, {"bad.tfvars": f"# first\n{text}\n"})
    with pytest.raises(DunnageError, match=rf"bad.tfvars:2: .*{said}") as caught:
        read_var_file(tmp_path / "bad.tfvars")
    assert "hunter2" not in repr(caught.value.problems)
