"""`status` and `output`: what the records say. Neither starts an engine or takes the lock."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from dunnage.frozen import Frozen
from dunnage.lifecycle.options import StrPath, explaining_os_errors
from dunnage.lifecycle.plans import masked
from dunnage.state.addresses import open_store
from dunnage.state.ledger import Ledger, check_deployed, deployment_names
from dunnage.state.records import NodeRecord, PackageId, Resource, Revision
from dunnage.state.store import Store


class NodeStatus(Frozen):
    node: str
    component: str
    kind: str
    layer: str
    status: str
    updated: datetime
    package: PackageId
    """The one that last applied this node."""
    dropped: bool
    """The deployment's latest package no longer has it."""
    resources: tuple[Resource, ...]
    outputs: dict[str, Any]


class DeploymentStatus(Frozen):
    name: str
    package: PackageId
    status: str
    """`deployed`, `deploying`, `removing`, `failed` or `interrupted`."""
    locked_by: str | None
    last: Revision | None
    nodes: tuple[NodeStatus, ...]
    not_deployed: tuple[str, ...]


@explaining_os_errors()
def deployments(*, store: StrPath | None = None) -> list[DeploymentStatus]:
    opened = open_store(store)
    found = (_status_of(opened, name) for name in deployment_names(opened))
    return [each for each in found if each]


@explaining_os_errors()
def status(name: str, *, store: StrPath | None = None) -> DeploymentStatus:
    opened = open_store(store)
    while True:  # again, if it is removed between the two calls
        check_deployed(opened, name)
        if found := _status_of(opened, name):
            return found


@explaining_os_errors()
def output(
    name: str, component: str, *, show_sensitive: bool = False, store: StrPath | None = None
) -> dict[str, Any]:
    """A component's outputs by name."""
    opened = open_store(store)
    check_deployed(opened, name)
    outputs = Ledger(opened, name).node(component).outputs
    return {key: each.value for key, each in outputs.items()} if show_sensitive else masked(outputs)


def _status_of(store: Store, name: str) -> DeploymentStatus | None:
    holder, ledger = store.holder(name), Ledger(store, name)
    if (record := ledger.record) is None:
        return None
    last = record.history[-1] if record.history else None
    nodes = tuple(_node_status(each, record.components, holder) for each in ledger.in_order())
    troubles = [node.status for node in nodes if node.status in ("failed", "interrupted")]
    if last and last.result == "running":
        state = (
            {"deploy": "deploying", "remove": "removing"}[last.verb] if holder else "interrupted"
        )
    elif last and last.result != "succeeded":
        state = last.result
    else:
        state = troubles[0] if troubles else "deployed"
    present = {node.component for node in nodes}
    return DeploymentStatus(
        name=name,
        package=record.package,
        status=state,
        locked_by=holder,
        last=last,
        nodes=nodes,
        not_deployed=tuple(each for each in record.components if each not in present),
    )


def _node_status(record: NodeRecord, components: tuple[str, ...], holder: str | None) -> NodeStatus:
    abandoned = record.status in ("applying", "removing") and not holder
    return NodeStatus(
        node=record.name,
        component=record.component,
        kind=record.kind,
        layer=record.layer,
        status="interrupted" if abandoned else record.status,
        updated=record.updated,
        package=record.package,
        dropped=record.component not in components,
        resources=record.resources,
        outputs=masked(record.outputs),
    )
