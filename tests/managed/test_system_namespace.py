"""Nothing that may write Secrets shares a namespace with the webhook or the controller."""

import pytest

from dunnage.cluster.zarf_state import ZarfState
from dunnage.definition.pods import PodSettings
from dunnage.errors import DunnageError
from dunnage.kinds.cluster.init.webhook import webhook_objects
from dunnage.lifecycle.managing.installing import prepare_namespace
from dunnage.managed import workload
from dunnage.state.addresses import open_store
from dunnage.state.placement import automatic_store


def test_their_accounts_and_pods_are_there():
    objects = [*webhook_objects(ZarfState(), "kit"), *workload.surroundings()]
    objects.append(workload.deployment("kit"))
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
