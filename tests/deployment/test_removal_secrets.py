"""A script of a removal gets a sensitive variable, or the removal stops to ask for it."""

import pytest

import dunnage
from dunnage.errors import DunnageError
from tests.bed.cli import package, write


@pytest.mark.parametrize("layer_stores", [{}, {"infra": "infra"}])
def test_a_script_never_finds_a_secret_unset(tmp_path, monkeypatch, layer_stores):
    monkeypatch.chdir(tmp_path)
    actions = {"onRemove": {"before": [{"cmd": "sh outside.sh > seen"}]}}
    definition = package(
        {"name": "a", "required": True, "layer": "infra", "actions": actions},
        {"name": "b", "required": True, "layer": "app", "actions": actions},
        variables=[{"name": "PIN", "sensitive": True}],
    )
    write(tmp_path, {"src/dunnage.yaml": definition, "outside.sh": "echo $ZARF_VAR_PIN"})
    given = {"PIN": "hunter2"}
    dunnage.deploy("src", confirm=True, variables=given, store="app", layer_stores=layer_stores)
    if layer_stores:
        with pytest.raises(DunnageError, match="PIN has no value"):
            dunnage.remove("demo", confirm=True, store="app")
        assert not (tmp_path / "seen").exists()
    dunnage.remove("demo", confirm=True, store="app", variables=given if layer_stores else {})
    assert (tmp_path / "seen").read_text() == "hunter2\n"
