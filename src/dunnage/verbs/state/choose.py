"""`state choose`: deciding between two copies of a deployment's state."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

from dunnage.cluster.connect import ClusterUnreachable
from dunnage.deployment.open import open_session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import RecordsGone
from dunnage.deployment.stores.pivot import move_out
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.placement import replica


@explaining_os_errors()
def choose_copy(name: str, side: replica.Side, **options: Unpack[Options]) -> None:
    """Where the two copies of a node's state disagree, keep this one and set the other aside.

    If the cluster or its records are gone, choosing `outside` drops the forwarding note.
    """
    purpose, lost = "dunnage state choose", options.pop("cluster_gone", False)
    settings = RunSettings.of(options)
    try:
        with open_session(name, purpose, settings, existing=True, keep=side) as session:
            if session.ledger.outside is None:
                raise DunnageError(
                    f"{name} has only one copy of its state here, in {session.ledger.store.label}",
                    remedy="Run this where the copies were reported to disagree.",
                )
    except DunnageError as error:
        silent = isinstance(error, ClusterUnreachable) and not error.status
        if side != "outside" or not (isinstance(error, RecordsGone) or (lost and silent)):
            raise
        settings = replace(settings, cluster=replace(settings.cluster, cluster_gone=True))
        with open_session(name, purpose, settings, existing=True) as alone:
            move_out(alone)
