"""The step pods of a command that died: waiting for them, and recovering their results."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dunnage.cluster.connect import connect
from dunnage.deployment.locks import waiting_note
from dunnage.deployment.node_records import record_outcome, record_result
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note
from dunnage.process.retry import poll
from dunnage.protocol.steps import StepResult
from dunnage.state.placement.layer_stores import LayerStoreUnavailable
from dunnage.state.pod_runs import StepPodRun, dispatches
from dunnage.state.stores.base import Locked

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster
    from dunnage.deployment.session import Session


def recover_pod_results(session: Session) -> None:
    """Recover the state and result of each such pod. Call it before any node's state is read."""
    store = session.ledger.store
    for dispatch in dispatches(store, session.name):
        if session.settings.cluster.cluster_gone and _is_lost(session, dispatch):
            summary = f"this goes on without what {dispatch.called} may have done"
            session.settings.warn(
                Problem(summary, "Its cluster cannot be reached.", node=dispatch.node)
            )
            if session.locks.purpose != "dunnage state backup":  # the cluster may yet come back
                dispatch.drop(store)
            continue
        try:
            session.ledger.load([dispatch.slot])
        except LayerStoreUnavailable:  # another team's layer, which this run cannot touch either
            continue
        _recover(session, dispatch)


def _is_lost(session: Session, dispatch: StepPodRun) -> bool:
    try:
        session.clusters.reach(dispatch.cluster)
    except DunnageError:
        return True
    return False


def _recover(session: Session, dispatch: StepPodRun) -> None:
    from dunnage.runners.pod.exchange import PodExchange, copy_back
    from dunnage.runners.pod.runner import with_logs
    from dunnage.state.encryption.run_key import recover_run_key
    from dunnage.state.stores.kubernetes import ClusterStore

    ledger = session.ledger
    try:
        target = session.clusters.reach(dispatch.cluster)
    except DunnageError as error:
        raise DunnageError(
            f"cannot reach {dispatch.called}, to which an earlier run left {dispatch.node}",
            detail=str(error),
            remedy="It may have newer state than this store. If that cluster is gone for good, "
            f"run `dunnage state unlock {session.name} --force`.",
        ) from error
    key = recover_run_key(dispatch.run_key, dispatch.called)
    exchange = PodExchange(ClusterStore(target, dispatch.namespace), dispatch.id, key)
    sent = exchange.was_sent()
    _wait_for_pod(session, connect(target), dispatch, wait=sent)
    response = copy_back(dispatch, exchange, ledger.store_of(dispatch.slot))
    if sent and dispatch.changes:
        workspace = session.workspaces / dispatch.slot
        _record(session, dispatch, with_logs(response, workspace) if response else None)
    exchange.clear()
    dispatch.drop(ledger.store)


def _wait_for_pod(session: Session, cluster: Cluster, dispatch: StepPodRun, *, wait: bool) -> None:
    """Delete the pod once it has ended. Without `wait`, it got no request, and goes at once."""
    from dunnage.cluster import pods

    for number, _ in enumerate(poll(dispatch.wait_seconds, session.stop)):
        if not (pod := cluster.get("v1", "Pod", dispatch.pod, dispatch.namespace)):
            return
        if pods.has_ended(pod) or not wait:
            pods.remove(cluster, pod)
            return
        if number == 0:
            session.emit(waiting_note(dispatch))
    raise Locked(
        f"the deployment {session.name} is locked by {dispatch.called}, of an earlier run",
        detail=f"It has not ended after {dispatch.wait_seconds} s.",
        remedy=f"Wait for it, or interrupt it with `kubectl delete pod {dispatch.pod} "
        f"--namespace {dispatch.namespace}`. With --force it could not save its state.",
    )


def _record(session: Session, dispatch: StepPodRun, result: StepResult | None) -> None:
    if not (record := session.ledger.nodes.get(dispatch.slot)):
        return
    if result is None:
        record_outcome(session, record, None, status="interrupted")
        text = f"{dispatch.called}, of an earlier run, ended with no result"
        session.emit(Note(text=text, node=dispatch.node))
        return
    record_result(session, dispatch.slot, dispatch.verb, result)
    text = f"took up the result of the {dispatch.verb} that {dispatch.called} went on with"
    session.emit(Note(text=text, node=dispatch.node))
    for problem in result.problems:
        session.settings.warn(problem)
