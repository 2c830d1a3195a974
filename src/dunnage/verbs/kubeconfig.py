"""`kubeconfig`: the credentials of a cluster that a deployment provides."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Unpack

from dunnage.cluster.kubeconfig import read_kubeconfig
from dunnage.deployment.open import open_session
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError, suggest
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.records import NodeRecord


@explaining_os_errors()
def kubeconfig(
    name: str, component: str | None = None, **options: Unpack[Options]
) -> dict[str, Any]:
    """Return a kubeconfig that the cluster has just accepted. An old token is renewed."""
    with open_session(
        name, "dunnage kubeconfig", RunSettings.of(options), existing=True
    ) as session:
        record = _provider(session, component)
        assert record.provides is not None
        file = Path(session.clusters.reach(record.provides).kubeconfig[0])
        session.clusters.provided.renew_if_old(record, file)
        return read_kubeconfig(str(file))


def _provider(session: Session, component: str | None) -> NodeRecord:
    providers = {each.owner: each for each in session.ledger.in_order() if each.provides}
    if not providers:
        raise DunnageError(
            f"{session.name} provides no cluster",
            remedy="Add 'providesCluster' to the component that makes one, and deploy.",
        )
    if component is None and len(providers) == 1:
        return next(iter(providers.values()))
    if component not in providers:
        raise DunnageError(
            f"{component} provides no cluster" if component else "it provides several clusters",
            remedy=f"Name the component. {suggest(component or '', providers, noun='components')}",
        )
    return providers[component]
