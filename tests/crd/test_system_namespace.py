"""Nothing that may write Secrets shares a namespace with the webhook or the controller."""

import pytest

from dunnage.cluster.zarf.state import ZarfState
from dunnage.cluster_init.webhook import webhook_objects
from dunnage.controller.client.install import prepare_namespace
from dunnage.crd import install
from dunnage.definition.pods import PodSettings
from dunnage.errors import DunnageError
from dunnage.state.placement.model import automatic_store
from dunnage.state.stores.open import open_store


def test_their_accounts_and_pods_are_there():
    objects = [*webhook_objects(ZarfState(), "kit"), *install.surroundings()]
    objects.append(install.deployment("kit"))
    placed = [o["metadata"] for o in objects if o["kind"] in ("ServiceAccount", "Deployment")]
    bound = [subject for each in objects for subject in each.get("subjects", ())]
    assert {each["namespace"] for each in (*placed, *bound)} == {"dunnage-system"}


def test_no_store_runner_or_grant_can_be_there():
    kept = "dunnage-system is kept for the webhook and the controller"
    with pytest.raises(DunnageError, match=kept):
        open_store("kubernetes://dunnage-system")
    with pytest.raises(DunnageError, match=kept):
        prepare_namespace("shop", charts_in=["dunnage-system"])
    with pytest.raises(ValueError, match=kept):
        PodSettings.model_validate({"namespace": "dunnage-system"})
    assert automatic_store("system") == "kubernetes://dunnage--system"
    assert automatic_store("infra") == "kubernetes://dunnage-infra"
