"""`destroy`: take out of a cluster what `init` put there."""

from __future__ import annotations

import base64
import json
from typing import Unpack

from dunnage.cluster.client import Cluster
from dunnage.cluster.connect import connect
from dunnage.cluster.objects import dig, name_of
from dunnage.cluster.zarf.package_secret import read_packages
from dunnage.cluster.zarf.state import NAMESPACE, load_state
from dunnage.cluster_init.teardown import teardown
from dunnage.cluster_init.zarf_state import NAME
from dunnage.definition.names import SYSTEM_NAMESPACE
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import named_cluster
from dunnage.deployment.needed_images import stores_in
from dunnage.deployment.results import Result
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.stores.base import RECORD
from dunnage.verbs.init import approve_setup


@explaining_os_errors()
def destroy(
    *,
    remove_components: bool = False,
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Remove the cluster's registry, git server, webhook, controller and `zarf-state`.

    With `remove_components`, the releases of packages' `manifests` go too, as under Zarf.
    """
    settings = RunSettings.of(options)
    cluster = connect(named_cluster(settings.cluster))
    _check(cluster)
    timeout, emit, stop = settings.steps.timeout or 900, settings.emit, settings.stop
    tasks = list(
        teardown(cluster, all_releases=remove_components, timeout=timeout, emit=emit, stop=stop)
    )
    notes = list(dict.fromkeys(task.note for task in tasks if task.note))
    if packages := sorted(read_packages(cluster).keys() - {"init"}):
        notes.append(
            f"What stays of {', '.join(packages)} can no longer pull from the cluster's servers. "
            "To remove a package whole, run `dunnage package remove` first."
        )
    changes = [change for task in tasks for change in task.changes]
    approval = Approval(confirm, show=show, approve=approve)
    result = approve_setup("init", cluster, changes, approval, notes)
    for task in (each for each in tasks if each.changes):
        stop.check()
        task.carry_out()
    return result


def _check(cluster: Cluster) -> None:
    """Refuse to lose state, or to leave a cluster that Zarf itself made half removed."""
    if state := load_state(cluster):
        state.require_whole("undo init")
        stored = dig(cluster.get("v1", "Secret", NAME, NAMESPACE), "data", "state")
        if json.loads(base64.b64decode(stored)).get("zarfAppliance"):
            raise DunnageError(
                "Zarf installed this K3s cluster itself, and its scripts remove it",
                remedy="Run `zarf destroy` on the cluster's machine.",
            )
    for namespace in (NAMESPACE, SYSTEM_NAMESPACE):
        _refuse_losing_state(cluster, namespace)


def _refuse_losing_state(cluster: Cluster, namespace: str) -> None:
    for store in (e for e in stores_in(cluster) if e.label == f"kubernetes://{namespace}"):
        # A layer's store has a deployment's nodes, and not its record.
        paths = (key.split("/") for key in store.keys("deployments"))
        if names := sorted({path[1] for path in paths if path[2:3] in ([RECORD], ["nodes"])}):
            raise DunnageError(
                f"the store {store.label} would be deleted, with the state of {', '.join(names)}",
                remedy="Move each with `dunnage state move`, or remove it first.",
            )
    if secrets := cluster.list("v1", "Secret", namespace, "tfstate=true"):
        raise DunnageError(
            f"the namespace {namespace} would be deleted, with the state that Terraform's "
            f"kubernetes backend keeps in {', '.join(map(name_of, secrets))}",
            remedy="Migrate that state to another backend, and delete those Secrets first.",
        )
