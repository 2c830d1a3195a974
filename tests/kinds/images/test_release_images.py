"""What `plan` says where no webhook of ours can lead a `helm_release` to its bundled images."""

from types import SimpleNamespace

import pytest

from dunnage.kinds.images.release_images import Registration
from dunnage.webhook.names import ZARF_CONFIGURATION


@pytest.mark.parametrize(
    ("present", "cause"),
    [({}, "has no webhook"), ({ZARF_CONFIGURATION: {"webhooks": [{}]}}, "Zarf's agent")],
)
@pytest.mark.parametrize("of_releases", [{"shop": ["r.test/web:1"]}, {}])
def test_plan_warns_only_if_a_release_runs_the_images(present, cause, of_releases):
    desired = SimpleNamespace(settings={"images": {}, "of_releases": of_releases})
    step = SimpleNamespace(desired=desired, deployment="demo", slot="shop", verb="plan")
    events = []
    run = SimpleNamespace(step=step, facts={}, emit=events.append)
    cluster = SimpleNamespace(get=lambda _version, _kind, name: present.get(name))
    assert Registration(run).changes(cluster, state=None) == []
    assert [cause in each.problem.detail for each in events] == [True] * len(of_releases)
