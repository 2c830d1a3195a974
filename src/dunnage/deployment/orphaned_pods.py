"""The pods of a command that died: waiting for them, and taking up what they have done."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from dunnage.errors import DunnageError, Problem
from dunnage.events import Emit, Note, Warned
from dunnage.protocol.steps import StepResult
from dunnage.state.placement.layer_stores import LayerStoreUnavailable
from dunnage.state.pod_runs import StepPodRun, dispatches
from dunnage.state.stores.base import HeldLock, Locked, Store
from dunnage.state.stores.remote import RemoteStore

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster
    from dunnage.deployment.session import Session

_PAUSE_SECONDS = 0.5
CLEANING = "dunnage clean"
_CLEANING_SECONDS = 60


@contextmanager
def lock_after_pods(store: Store, name: str, purpose: str, emit: Emit) -> Iterator[HeldLock]:
    """The store's lock. If only step pods still hold it, they are waited for."""
    with ExitStack() as stack:
        try:
            held = _lock_after_cleaning(stack, store, name, purpose)
        except Locked:
            if not (isinstance(store, RemoteStore) and store.locks.left_to_pods(name)):
                raise
            away = dispatches(store, name)
            for each in away:
                emit(_waiting(each))
            deadline = time.monotonic() + max((each.wait_seconds for each in away), default=0)
            while store.holder(name) and time.monotonic() < deadline:
                time.sleep(_PAUSE_SECONDS)
            held = stack.enter_context(store.lock(name, purpose))
        yield held


def _lock_after_cleaning(stack: ExitStack, store: Store, name: str, purpose: str) -> HeldLock:
    """`clean` holds each lock for a moment, and must not make a deploy fail."""
    deadline = time.monotonic() + _CLEANING_SECONDS * (purpose != CLEANING)
    while True:
        try:
            return stack.enter_context(store.lock(name, purpose))
        except Locked as error:
            if f"locked by `{CLEANING}`" not in str(error) or time.monotonic() >= deadline:
                raise
        time.sleep(_PAUSE_SECONDS / 5)


def take_up(session: Session) -> None:
    """Before anything reads a node's state."""
    store = session.ledger.store
    for dispatch in dispatches(store, session.name):
        if session.options.get("cluster_gone") and _is_lost(session, dispatch):
            summary = f"this goes on without what {dispatch.called} may have done"
            warning = Problem(summary, "Its cluster cannot be reached.", severity="warning")
            session.emit(Warned(problem=replace(warning, node=dispatch.node)))
            if session.purpose != "dunnage state backup":  # the cluster may yet come back
                dispatch.drop(store)
            continue
        try:
            session.ledger.load([dispatch.slot])
        except LayerStoreUnavailable:  # another team's layer, which this run cannot touch either
            continue
        _take_up(session, dispatch)


def _is_lost(session: Session, dispatch: StepPodRun) -> bool:
    try:
        session.reach(dispatch.cluster)
    except DunnageError:
        return True
    return False


def _take_up(session: Session, dispatch: StepPodRun) -> None:
    from dunnage.cluster.connect import connect
    from dunnage.runners.pod.exchange import PodExchange
    from dunnage.runners.pod.runner import with_logs
    from dunnage.runners.pod.state_copy import bring_home
    from dunnage.state.stores.kubernetes import ClusterStore

    ledger = session.ledger
    try:
        target = session.reach(dispatch.cluster)
    except DunnageError as error:
        raise DunnageError(
            f"cannot reach {dispatch.called}, to which an earlier run left {dispatch.node}",
            detail=str(error),
            remedy="It may have newer state than this store. If that cluster is gone for good, "
            f"run `dunnage state unlock {session.name} --force`.",
        ) from error
    mailbox = PodExchange(ClusterStore(target, dispatch.namespace), dispatch.id)
    sent = mailbox.was_sent()
    _see_off(session, connect(target), dispatch, wait=sent)
    answer = bring_home(dispatch, mailbox, ledger.store_of(dispatch.slot))
    if sent and dispatch.changes:
        workspace = session.workspaces / dispatch.slot
        _record(session, dispatch, with_logs(answer, workspace) if answer else None)
    mailbox.clear()
    dispatch.drop(ledger.store)


def _see_off(session: Session, cluster: Cluster, dispatch: StepPodRun, *, wait: bool) -> None:
    """One that never got its errand has done nothing, and never will."""
    from dunnage.cluster import pods

    deadline, told = time.monotonic() + dispatch.wait_seconds, False
    while pod := cluster.get("v1", "Pod", dispatch.pod, dispatch.namespace):
        if pods.has_ended(pod) or not wait:
            pods.remove(cluster, pod)
            return
        if time.monotonic() >= deadline:
            raise Locked(
                f"the deployment {session.name} is locked by {dispatch.called}, of an earlier run",
                detail=f"It has not ended after {dispatch.wait_seconds} s.",
                remedy=f"Wait for it, or interrupt it with `kubectl delete pod {dispatch.pod} "
                f"--namespace {dispatch.namespace}`. With --force it could not save its state.",
            )
        if not told:
            session.emit(_waiting(dispatch))
        told = True
        time.sleep(_PAUSE_SECONDS)


def _record(session: Session, dispatch: StepPodRun, result: StepResult | None) -> None:
    if not (record := session.ledger.nodes.get(dispatch.slot)):
        return
    if result is None:
        session.record_outcome(record, None, status="interrupted")
        text = f"{dispatch.called}, of an earlier run, ended with no result"
        session.emit(Note(text=text, node=dispatch.node))
        return
    if result.problems:
        status = "interrupted" if result.interrupted else "failed"
        session.record_outcome(record, result.applied, status=status)
    elif dispatch.verb == "apply":
        session.record_outcome(record, result.applied, status="deployed", inherited=())
    else:  # it stays `removing`, for a removal to forget in its turn
        session.record_outcome(record, result.applied)
    text = f"took up the result of the {dispatch.verb} that {dispatch.called} went on with"
    session.emit(Note(text=text, node=dispatch.node))
    for problem in result.problems:
        session.emit(Warned(problem=replace(problem, severity="warning")))


def _waiting(dispatch: StepPodRun) -> Note:
    return Note(text=f"waiting for {dispatch.called}, of an earlier run", node=dispatch.node)
