"""`controller install`, `uninstall` and `prepare`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from dunnage.cluster import connect, pods
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.zarf.state import ZarfState, load_state
from dunnage.cluster_init import controller
from dunnage.cluster_init.objects import change_to, changes_of
from dunnage.crd import install, names
from dunnage.crd.policies import as_argument
from dunnage.definition.image_names import parse_image
from dunnage.definition.pods import SERVICE_ACCOUNT
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import describe, named_cluster
from dunnage.deployment.policies import read_policies
from dunnage.deployment.results import Result
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.process.stop import Stop
from dunnage.protocol.cluster_registry import require_pull_access
from dunnage.state.stores.kubernetes import check_namespace
from dunnage.verbs.init import approve_setup

_NODE = "controller"
_SECONDS = 600


@explaining_os_errors()
def install_controller(
    *,
    image: str | None = None,
    replicas: int | None = None,
    concurrency: int | None = None,
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Install the controller. `image` is a kit image, by default the one that `init` recorded.

    Every Package has to pass `policies`. They stay until others are given, or `forget_policies`.
    """
    settings = RunSettings.of(options)
    policies = None if (given := read_policies(settings)) is None else as_argument(given)
    cluster = connect.connect(named_cluster(settings.cluster))
    state = initialised_state(cluster)
    image = image or pods.kit_image(cluster)
    require_pull_access(cluster, state, parse_image(image).path, Stop(), settings.registry())
    objects = controller.controller_objects(
        cluster, image, replicas, concurrency, policies=policies
    )
    timeout, emit = settings.steps.timeout or _SECONDS, settings.emit
    changes = changes_of(cluster, objects)
    result = approve_setup(_NODE, cluster, changes, Approval(confirm, show=show, approve=approve))
    if changes:
        controller.install_controller(cluster, state, objects, timeout, emit, Stop())
    return result


@explaining_os_errors()
def uninstall_controller(
    *,
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Uninstall the controller. Every Package is orphaned: its resources and state stay."""
    settings = RunSettings.of(options)
    cluster = connect.connect(named_cluster(settings.cluster))
    orphaned = "what it deployed stays, with its state"
    changes = [
        change_to(each, "delete", reason=orphaned if each["kind"] == names.KIND else "")
        for each in controller.installed_objects(cluster)
    ]
    result = approve_setup(_NODE, cluster, changes, Approval(confirm, show=show, approve=approve))
    if changes:
        controller.remove_controller(cluster, settings.steps.timeout or _SECONDS, Stop())
    return result


@explaining_os_errors()
def prepare_namespace(
    namespace: str,
    *,
    charts: bool = False,
    charts_in: Sequence[str] = (),
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Create a namespace, and the service account that its Packages run as.

    With `charts`, that account may deploy there, and it may in each namespace of `charts_in`.
    """
    targets = list(dict.fromkeys([*([namespace] if charts else []), *charts_in]))
    for each in (namespace, *targets):
        check_namespace(each)
    cluster = connect.connect(named_cluster(RunSettings.of(options).cluster))
    objects = [
        *absent_namespaces(cluster, [namespace, *targets]),
        *pods.runner_rbac(namespace),
        *(install.chart_rights(SERVICE_ACCOUNT, namespace, each) for each in targets),
    ]

    changes = changes_of(cluster, objects)
    result = approve_setup(_NODE, cluster, changes, Approval(confirm, show=show, approve=approve))
    for wanted in objects if changes else ():
        cluster.apply(wanted, force=True, manager="dunnage")
    return result


def initialised_state(cluster: Cluster) -> ZarfState:
    if not (state := load_state(cluster)):
        raise DunnageError(
            f"the cluster {describe(cluster.target)} is not initialised, or you may not read its "
            "zarf-state",
            remedy="Run `dunnage init --controller`.",
        )
    return state


def absent_namespaces(cluster: Cluster, wanted: Sequence[str]) -> list[Object]:
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        for name in dict.fromkeys(wanted)
        if not cluster.get("v1", "Namespace", name)
    ]
