"""Which store holds each layer's records."""

import pytest

import dunnage
from dunnage.state.stores.open import open_store
from tests.deployment.fake_kind import fake

PASSWORD = "infra-only-password"


@pytest.fixture
def source(define, run):
    """Deployed, with the layer infra in the store `first` and the rest in `main`."""
    source = define(
        fake(
            "db", layer="infra", inputs={"value": "db.internal", "secret": "${{ vars.PASSWORD }}"}
        ),
        fake("shop", layer="app", inputs={"value": "${{ outputs.db.value }}/${{ vars.WORD }}"}),
        variables=[{"name": "PASSWORD", "sensitive": True}, {"name": "WORD", "default": "one"}],
    )
    stores = ("--store=main", "--store=infra=first")
    run("deploy", source, "-c", f"--set=PASSWORD={PASSWORD}", *stores)
    return source


def holders(folder):
    files = (each for each in folder.rglob("*") if each.is_file())
    return {each.relative_to(folder).parts[0] for each in files if PASSWORD in each.read_text()}


def test_a_layer_is_deployed_without_the_store_of_another(source, cloud, run, tmp_path):
    assert holders(tmp_path) == {"first"}
    (tmp_path / "first").rename(tmp_path / "hidden")
    run("deploy", source, "-c", "--store=main", "--layer=app", "--set=WORD=two")
    assert cloud.things["demo", "shop"]["value"] == "db.internal/two"
    assert holders(tmp_path) == {"hidden"}

    cloud.changes()
    assert "the layer infra" in run("remove", "demo", "-c", "--store=main", code=1).err
    assert cloud.changes() == []


@pytest.mark.parametrize("target", ["second", "main"])
def test_a_layer_moves_to_another_store_unchanged(target, source, cloud, run, tmp_path):
    cloud.changes()
    stores = ("--store=main", f"--store=infra={target}")
    run("deploy", source, "-c", f"--set=PASSWORD={PASSWORD}", *stores)
    assert (holders(tmp_path), cloud.changes()) == ({target}, [])

    dunnage.remove("demo", confirm=True, store="main")
    assert cloud.changes() == ["delete shop", "delete db"]
    assert [open_store(each).keys() for each in ("main", "first", target)] == [[], [], []]
