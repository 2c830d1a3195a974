"""`controller install`, `uninstall` and `prepare`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Unpack

from dunnage.cluster import connect, pods
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.pods.settings import SERVICE_ACCOUNT
from dunnage.cluster.zarf.state import ZarfState, load_state
from dunnage.cluster_init import controller
from dunnage.cluster_init.objects import change_to, changes_of
from dunnage.crd import install, names
from dunnage.definition.image_names import parse_image
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import describe, named_cluster
from dunnage.deployment.results import NodeResult, Plan, Result
from dunnage.errors import DunnageError
from dunnage.events import ignore
from dunnage.packager.options import Options, explaining_os_errors, tmpdir_of
from dunnage.process.stop import Stop
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.cluster_registry import Reach, require_pull_access
from dunnage.state.records import PackageId
from dunnage.state.stores.kubernetes import check_namespace
from dunnage.version import __version__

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
    """`image` is a kit image as the nodes pull it. The default is the one that `init` recorded."""
    cluster = connect.connect(named_cluster(options))
    state = initialised_state(cluster)
    image = image or pods.kit_image(cluster)
    require_pull_access(cluster, state, parse_image(image).path, Stop(), reach_of(options))
    objects = controller.controller_objects(cluster, image, replicas, concurrency)
    timeout, emit = options.get("timeout") or _SECONDS, options.get("on_event", ignore)
    return _carry_out(
        cluster,
        changes_of(cluster, objects),
        lambda: controller.install_controller(cluster, state, objects, timeout, emit, Stop()),
        Approval(confirm, show=show, approve=approve),
    )


@explaining_os_errors()
def uninstall_controller(
    *,
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Every Package is orphaned, whatever its policy: what it deployed stays, with its state."""
    cluster = connect.connect(named_cluster(options))
    orphaned = "what it deployed stays, with its state"
    changes = [
        change_to(each, "delete", reason=orphaned if each["kind"] == names.KIND else "")
        for each in controller.installed_objects(cluster)
    ]
    return _carry_out(
        cluster,
        changes,
        lambda: controller.remove_controller(cluster, options.get("timeout") or _SECONDS, Stop()),
        Approval(confirm, show=show, approve=approve),
    )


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
    """Make it, and the account that its Packages run as.

    With `charts`, that account may deploy there, and it may in each namespace of `charts_in`.
    """
    targets = list(dict.fromkeys([*([namespace] if charts else []), *charts_in]))
    for each in (namespace, *targets):
        check_namespace(each)
    cluster = connect.connect(named_cluster(options))
    objects = [
        *absent_namespaces(cluster, [namespace, *targets]),
        *pods.runner_rbac(namespace),
        *(install.chart_rights(SERVICE_ACCOUNT, namespace, each) for each in targets),
    ]

    def apply() -> None:
        for each in objects:
            cluster.apply(each, force=True, manager="dunnage")

    approval = Approval(confirm, show=show, approve=approve)
    return _carry_out(cluster, changes_of(cluster, objects), apply, approval)


def initialised_state(cluster: Cluster) -> ZarfState:
    if not (state := load_state(cluster)):
        raise DunnageError(
            f"the cluster {describe(cluster.target)} is not initialised, or you may not read its "
            "zarf-state",
            remedy="Run `dunnage init --controller`.",
        )
    return state


def reach_of(options: Options) -> Reach:
    """How the command's flags say to reach the cluster's registry."""
    return Reach(
        options.get("plain_http", False),
        options.get("insecure_skip_tls_verify", False),
        tmpdir=tmpdir_of(options),
    )


def absent_namespaces(cluster: Cluster, wanted: Sequence[str]) -> list[Object]:
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        for name in dict.fromkeys(wanted)
        if not cluster.get("v1", "Namespace", name)
    ]


def _carry_out(
    cluster: Cluster, changes: Sequence[Change], work: Callable[[], None], approval: Approval
) -> Result:
    plan = Plan(
        deployment=_NODE,
        package=PackageId(name="dunnage", version=__version__, digest=""),
        cluster=describe(cluster.target),
        nodes=(NodePlan(node=_NODE, kind="init", layer="cluster", changes=tuple(changes)),),
    )
    approval.of_whole(plan)
    if changes:
        work()
    done = NodeResult(node=_NODE, status="applied" if changes else "unchanged", done=tuple(changes))
    return Result(plan=plan, nodes=(done,))
