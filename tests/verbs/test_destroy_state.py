"""`destroy` deletes no namespace that holds state."""

from types import SimpleNamespace

import pytest

from dunnage.errors import DunnageError
from dunnage.state.stores.memory import ReadOnlyStore
from dunnage.verbs import destroy


def check(monkeypatch, label, key, secrets=()):
    monkeypatch.setattr(destroy, "load_state", lambda _: None)
    monkeypatch.setattr(destroy, "stores_in", lambda _: [ReadOnlyStore(label, {key: b"{}"})])
    destroy._check(SimpleNamespace(list=lambda *_: secrets))


@pytest.mark.parametrize("key", ["record.json", "nodes/db/state.tfstate"])
@pytest.mark.parametrize("namespace", ["zarf", "dunnage-system"])
def test_a_store_stops_it_even_with_only_a_layer(monkeypatch, namespace, key):
    check(monkeypatch, "kubernetes://dunnage", f"deployments/shop/{key}")
    check(monkeypatch, f"kubernetes://{namespace}", "deployments/shop/placement.json")
    with pytest.raises(DunnageError, match="with the state of shop"):
        check(monkeypatch, f"kubernetes://{namespace}", f"deployments/shop/{key}")


def test_the_state_of_terraforms_kubernetes_backend_stops_it(monkeypatch):
    with pytest.raises(DunnageError, match="tfstate-default-db"):
        check(monkeypatch, "other", "none", [{"metadata": {"name": "tfstate-default-db"}}])
