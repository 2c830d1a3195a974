"""A timeout or --pass-env that a fix or a removal is given never enters the records."""

import pytest

import dunnage
from dunnage.state.ledger import Ledger
from dunnage.state.stores.open import open_store
from tests.bed.cli import package, write


def recorded():
    nodes = Ledger(open_store(None), "demo").in_order()
    return {
        (each.desired.context.timeout_seconds, each.desired.context.retries, each.desired.pass_env)
        for each in nodes
    }


def test_timeouts_and_passed_variables_last_for_one_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = {
        "name": "app",
        "required": True,
        "files": [{"source": "note", "target": "placed"}],
        "actions": {"onRemove": {"before": [{"cmd": "exit 1"}]}},
    }
    source = write(tmp_path / "src", {"dunnage.yaml": package(app), "note": "kept\n"})
    dunnage.deploy(source, confirm=True, timeout=60, retries=1)
    overrides = {"timeout": 7, "retries": 9, "pass_env": ["REGION"], "confirm": True}

    (tmp_path / "placed").unlink()
    assert dunnage.fix("demo", **overrides).result.ok
    assert (tmp_path / "placed").read_text() == "kept\n"
    assert recorded() == {(60, 1, ())}

    with pytest.raises(dunnage.Incomplete):
        dunnage.remove("demo", **overrides)
    assert recorded() == {(60, 1, ())}
