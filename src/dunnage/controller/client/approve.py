"""`approve`: showing a Package's pending plan, and writing its digest to the Package's spec."""

from __future__ import annotations

import json
from typing import Unpack

from dunnage import formats
from dunnage.cluster.client import ApiError, Cluster
from dunnage.cluster.connect import connect
from dunnage.controller.client.wait import follow
from dunnage.crd import names, protocol
from dunnage.crd.client import get_package, list_packages, only_package, read_package
from dunnage.crd.package import PackageResource
from dunnage.crd.summary import Managed, standing_of
from dunnage.deployment.approval import Approve, Show, ask
from dunnage.deployment.clusters.select import named_cluster
from dunnage.deployment.results import Plan
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError, suggest
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.deployments import check_name
from dunnage.state.stores.kubernetes import ClusterStore, check_namespace


class Waiting(Frozen):
    digest: str
    plan: Plan
    package: Managed


@explaining_os_errors()
def waiting_plan(name: str, *, namespace: str | None = None, **options: Unpack[Options]) -> Waiting:
    """Return the saved plan that awaits approval, and change nothing."""
    cluster = connect(named_cluster(RunSettings.of(options).cluster))
    return _waiting(cluster, _find(cluster, name, namespace))


@explaining_os_errors()
def approve_plan(
    name: str,
    *,
    namespace: str | None = None,
    digest: str | None = None,
    confirm: bool = False,
    wait: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Waiting:
    """Approve the pending plan. `confirm` needs `digest`, so that no unseen plan is approved."""
    if confirm and not digest:
        raise DunnageError(
            "--confirm needs --digest, to say which plan is approved",
            remedy=f"`dunnage approve {name} --show` prints the plan and its digest.",
        )
    settings = RunSettings.of(options)
    cluster = connect(named_cluster(settings.cluster))
    package = _find(cluster, name, namespace)
    waiting = _waiting(cluster, package)
    if digest and waiting.digest != f"sha256:{digest.removeprefix('sha256:')}":
        raise _changed(name, f"Given:   {digest}\nWaiting: {waiting.digest}")
    if show:
        show(waiting.plan)
    if not confirm:
        remedy = f"Run the command again with --confirm --digest {waiting.digest}"
        question = f"Approve the plan {waiting.digest[:19]}?"
        ask(approve, question, "the plan", remedy, "It goes on waiting.")
    package = _set_approved_plan(cluster, package, waiting.digest)
    if wait:
        package = follow(cluster, package, settings.steps.timeout, settings.emit)
    return waiting.model_copy(update={"package": standing_of(package)})


def _find(cluster: Cluster, name: str, namespace: str | None) -> PackageResource:
    check_name(name)
    if namespace:
        check_namespace(namespace)
        found = get_package(cluster, namespace, name)
    else:
        found = only_package(cluster, name, "Choose one with -n.")
    if found is None:
        known = (each.name for each in list_packages(cluster, namespace or ""))
        raise DunnageError(
            f"there is no Package {name}" + f" in {namespace}" * bool(namespace),
            remedy=suggest(name, known, noun="Packages that you may list"),
        )
    return found


def _waiting(cluster: Cluster, package: PackageResource) -> Waiting:
    name, namespace, status = package.metadata.name, package.metadata.namespace, package.status
    if not (pending := status.pending_plan):
        ready = status.condition(names.READY)
        raise DunnageError(
            f"no plan of {name} waits for approval",
            detail=ready.message if ready else "",
            remedy=f"See `dunnage status {name}`.",
        )
    stored = ClusterStore(cluster.target, namespace).get(protocol.pending_plan_key(name))
    found = protocol.plan_digest(stored.data) if stored else "none"
    if not stored or found != pending.digest:
        raise _changed(name, f"In its status: {pending.digest}\nIn its store:  {found}")
    try:
        data = json.loads(stored.data)
        formats.refuse_newer(data, formats.PLAN, f"the plan of {name}")
        plan = Plan.model_validate(data["proposal"]["plan"])
    except (ValueError, KeyError, TypeError):
        raise DunnageError(
            f"this dunnage cannot read the plan of {name}",
            remedy="Use the version of dunnage that installed the controller.",
        ) from None
    return Waiting(digest=pending.digest, plan=plan, package=standing_of(package))


def _set_approved_plan(cluster: Cluster, package: PackageResource, digest: str) -> PackageResource:
    """Set `spec.approvedPlan`, but only if that plan is still the pending one."""
    name, namespace = package.metadata.name, package.metadata.namespace
    steps = [
        {"op": "test", "path": "/status/pendingPlan/digest", "value": digest},
        {"op": "add", "path": "/spec/approvedPlan", "value": digest},
    ]
    try:
        written = cluster.api.json(
            "PATCH",
            names.packages_path(namespace, name),
            query={"fieldManager": "dunnage"},
            body=steps,
            content_type="application/json-patch+json",
        )
    except ApiError as error:
        if error.status != 422:
            raise
        raise _changed(name, "") from error
    return read_package(written)


def _changed(name: str, detail: str) -> DunnageError:
    return DunnageError(
        f"that is not the plan that {name} waits with now",
        detail=detail,
        remedy=f"Nothing was approved. See the present one with `dunnage approve {name}`.",
    )
