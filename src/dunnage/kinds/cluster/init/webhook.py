"""Installing the admission webhook, which does the work of Zarf's agent."""

from __future__ import annotations

from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.zarf_state import ZarfState
from dunnage.events import Emit
from dunnage.process.stop import Stop


def webhook_objects(state: ZarfState, image: str) -> list[Object]:
    """What `install_webhook` applies, in order, without the certificate."""
    raise NotImplementedError


def install_webhook(cluster: Cluster, state: ZarfState, image: str, emit: Emit, stop: Stop) -> None:
    """Repeatable. It returns once the webhook answers. `zarf-state` must be in the cluster.

    It makes the namespace `dunnage` and its pull secret. It never writes `agentTLS`.
    """
    raise NotImplementedError
