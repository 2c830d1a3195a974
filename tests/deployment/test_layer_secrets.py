"""A secret reaches a layer's store only if that layer refers to it."""

import pytest

import dunnage
from dunnage.errors import DunnageError
from tests.bed.cli import package, write

LAYERS = ("infra", "platform", "app")


def test_each_store_has_only_the_secrets_that_its_layer_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def component(layer, *actions):
        steps = {"onDeploy": {"after": list(actions)}}
        return {"name": layer, "layer": layer, "required": True, "actions": steps}

    def sets(name, **more):
        cmd = f"echo {name.lower()}-$(echo secret)"
        return {
            "cmd": cmd,
            "mute": True,
            "setVariables": [{"name": name, "sensitive": True}],
        } | more

    definition = package(
        component(
            "infra",
            sets("ROOT"),
            sets("LOGIN"),
            sets("CA", setVariables=[], setValues=[{"key": ".ca.pem"}]),
            {"cmd": "echo $ZARF_VAR_CLOUD {{ .Values.db.password }} > infra.out", "template": True},
        ),
        component("platform", {"cmd": "echo $ZARF_VAR_MESH > platform.out"}),
        component(
            "app",
            {"cmd": "echo $ZARF_VAR_LOGIN {{ .Values.db.host }} > app.out", "template": True},
            {"cmd": "sh outside.sh >> app.out"},
        ),
        variables=[{"name": name, "sensitive": True} for name in ("CLOUD", "MESH", "UNSEEN")],
    )
    write(tmp_path, {"src/dunnage.yaml": definition, "outside.sh": "echo $ZARF_VAR_UNSEEN"})
    stores = {"store": "app", "layer_stores": {name: name for name in LAYERS[:2]}}

    def deploy(word, **more):
        variables = {name: f"{name.lower()}-{word}" for name in ("CLOUD", "MESH", "UNSEEN")}
        values = {"db": {"host": "db.internal", "password": f"db-{word}"}}
        dunnage.deploy("src", confirm=True, variables=variables, set_values=values, **stores | more)

    def holders(secret):
        files = (each for name in LAYERS for each in (tmp_path / name).rglob("*") if each.is_file())
        return {each.relative_to(tmp_path).parts[0] for each in files if secret in each.read_text()}

    def written():
        return [word for name in LAYERS for word in (tmp_path / f"{name}.out").read_text().split()]

    deploy("first")
    first = ["cloud-first", "db-first", "mesh-first", "login-secret", "db.internal", "unseen-first"]
    assert written() == first
    deploy("second")
    for secret in ("cloud-first", "cloud-second", "db-first", "root-secret", "ca-secret"):
        assert holders(secret) == {"infra"}, secret
    assert holders("mesh-first") == {"platform"}
    assert holders("login-secret") == {"infra", "app"}
    assert holders("unseen-first") == set()

    with pytest.raises(DunnageError, match="UNSEEN has no value"):
        dunnage.rollback("demo", confirm=True, store="app")
    with pytest.raises(DunnageError, match="--set MESH would be ignored"):
        dunnage.rollback("demo", confirm=True, store="app", variables={"MESH": "other"})
    dunnage.rollback("demo", confirm=True, store="app", ask_variable=lambda _: "unseen-first")
    assert written() == first

    (tmp_path / "infra").rename(tmp_path / "away")
    (tmp_path / "app.out").unlink()
    deploy("third", layers=["app"], layer_stores={})
    assert (tmp_path / "app.out").read_text().split() == [*first[3:5], "unseen-third"]
    assert holders("cloud-third") == holders("db-third") == set()
    (tmp_path / "away").rename(tmp_path / "infra")
    dunnage.remove("demo", confirm=True, store="app")
    assert holders("first") == set()


def test_a_command_that_names_a_variable_it_would_not_get_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    actions = {"onDeploy": {"after": [{"cmd": "echo $ZARF_VAR_KEY >> ran"}]}}
    definition = package(
        {"name": "a", "required": True, "actions": actions, "inputs": {"K": "${{ vars.KEY }}"}}
        | {"layer": "infra"},
        {"name": "b", "required": True, "actions": actions, "layer": "app"},
        variables=[{"name": "KEY", "sensitive": True}],
    )
    write(tmp_path, {"src/dunnage.yaml": definition})
    stores = {"store": "app", "layer_stores": {"infra": "infra"}}
    with pytest.raises(DunnageError, match="KEY is a secret of the layer infra"):
        dunnage.deploy("src", confirm=True, variables={"KEY": "secret"}, **stores)
    assert not (tmp_path / "ran").exists()
