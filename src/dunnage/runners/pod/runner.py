"""Running a step in a pod of its own."""

from __future__ import annotations

import os
import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from dunnage import disk, host
from dunnage.cluster import pods
from dunnage.cluster.client import Cluster, Object
from dunnage.definition.pods import PodSettings
from dunnage.definition.schema import adapter
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.events import Emit, Event, Note, StepFinished, StepStarted, Warned
from dunnage.process.environment import passed_on
from dunnage.process.stop import Stop
from dunnage.protocol.registry import kind_named
from dunnage.protocol.secret_env import references_of
from dunnage.protocol.steps import PodInputs, Run, Step, StepResult
from dunnage.runners.local import run_step
from dunnage.runners.plan_encryption import lend_key
from dunnage.runners.pod.blobs import BlobPusher
from dunnage.runners.pod.exchange import (
    GREETING,
    PodExchange,
    StepRequest,
    StepResponse,
    copy_back,
    items_of,
)
from dunnage.state.encryption.envelope import DataKey
from dunnage.state.encryption.run_key import ASKS_FOR_KEY, KEY_LINE, encrypt_for_pod, new_run_key
from dunnage.state.pod_runs import StepPodRun
from dunnage.state.stores.base import Store
from dunnage.state.stores.kubernetes import ClusterStore
from dunnage.state.stores.lock_holders import Holder, HolderPod
from dunnage.version import __version__

_LAST_LINES = 15


@dataclass(frozen=True)
class PodRunner:
    cluster: Cluster
    settings: PodSettings
    blobs: BlobPusher
    locked: Store
    """The store in which this process holds the deployment's lock."""
    purpose: str
    reported: set[Event]
    """What the command has said already, and need not say for each step."""

    def run(self, step: Step, emit: Emit, stop: Stop) -> StepResult:
        def work(run: Run) -> StepResult:
            needs = kind_named(step.kind).for_pod(run)
            return needs if isinstance(needs, StepResult) else self._send(run, needs)

        return run_step(step, emit, stop, work)

    def _send(self, run: Run, inputs: PodInputs) -> StepResult:
        step, settings, name = run.step, self.settings, secrets.token_hex(8)
        store = ClusterStore(self.cluster.target, settings.namespace)
        run_key, kept_key = new_run_key([run.store, self.locked, store])
        order = pods.PodOrder(
            package=step.deployment,
            component=step.node,
            purpose=step.verb,
            suffix=name,
            arguments=("step", name, __version__),
            env={ASKS_FOR_KEY: "1"} if run_key else {},
            secret_env=references_of(step.desired),
        )
        pods.wait_for_earlier(self.cluster, order, settings, run.stop, run.emit)
        lent = bool(run_key) or run.store.identity != store.identity
        request = self._request(run, inputs, lent=lent)
        items = items_of(run.store, step.deployment, step.slot) if request.lent else {}
        exchange = PodExchange(store, name, run_key)
        pod_run = StepPodRun(
            id=name,
            deployment=step.deployment,
            node=step.node,
            slot=step.slot,
            verb=step.verb,
            cluster=self.cluster.target,
            namespace=settings.namespace,
            pod=order.name,
            wait_seconds=settings.cleanup_wait_seconds,
            lent={key: each.version for key, each in items.items()} if request.lent else None,
            run_key=kept_key,
        )
        pod_run.save(self.locked)
        with ExitStack() as unsent:  # until it has its request, the pod can have done nothing
            unsent.callback(self._clean_up, pod_run, exchange)
            for key, each in items.items():
                exchange.copy.put(key, each.data, expected=None)
            if run_key:
                lend_key(store, exchange.copy)
            order = replace(order, programs=request.depot.programs)
            pod = pods.start(self.cluster, order, settings, run.stop)
            unsent.callback(_quietly_remove, self.cluster, pod)
            run.stop.check()
            if run_key:
                self._send_key(run_key, exchange, pod, run.stop)
            holder = self._share_lock(step, pod)
            unsent.pop_all()
        with _noting_recovery(pod_run):
            try:
                exchange.send(request)
            except DunnageError:  # it may have arrived all the same
                _quietly_remove(self.cluster, pod)
                raise
            if request.lent and step.planned and step.verb == "apply":
                new = (c for c in step.planned.plan.changes if c.action == "create")
                pod_run = pod_run.model_copy(update={"creates": {c.address: c.type for c in new}})
                pod_run.save(self.locked)
            version, last_lines = self._relay(run, pod)
            ending = pods.wait_for_end(self.cluster, pod, run.stop.afresh())
            response = copy_back(pod_run, exchange, run.store)
        if holder:
            assert isinstance(self.locked, ClusterStore)
            self.locked.locks.dismiss(step.deployment, holder)
        _quietly_remove(self.cluster, pod)
        self._clean_up(pod_run, exchange)
        if response:
            return _with_pod_failure(with_logs(response, step.places.workspace), ending, run.stop)
        run.stop.check()
        raise DunnageError.of([self._missing_result(pod_run, ending, version, last_lines)])

    def _send_key(self, key: DataKey, exchange: PodExchange, pod: Object, stop: Stop) -> None:
        """Answer the pod's public key. If it ends without one, `_missing_result` says why."""
        for line in pods.follow(self.cluster, pod, stop):
            if line.startswith(KEY_LINE):
                exchange.send_key(encrypt_for_pod(key, line.removeprefix(KEY_LINE).strip()))
                break
        stop.check()

    def _request(self, run: Run, inputs: PodInputs, *, lent: bool) -> StepRequest:
        step, cluster = run.step, run.step.desired.cluster
        sent = passed_on(os.environ, step.desired.pass_env)
        if sent:
            text = f"--pass-env sends {', '.join(sorted(sent))} to the pod"
            self._report_once(run, Note(text=text, node=step.node))
        if kept := passed_on(os.environ, inputs.pass_env).keys() - sent.keys():
            if variables := sorted(name for name in kept if name.startswith("TF_VAR_")):
                raise DunnageError(
                    f"passEnv names {', '.join(variables)}, which would not reach the pod",
                    detail="The engine would take the module's defaults in their place.",
                    remedy="Give the values as inputs, or send them with --pass-env.",
                )
            warning = Problem(
                f"passEnv names {', '.join(sorted(kept))}, whose values stay on this machine",
                "In a pod, passEnv means the pod's own environment.",
                "Put them in a Secret and name it with secretKeyRef, or send them with --pass-env.",
                severity="warning",
            )
            self._report_once(run, Warned(problem=replace(warning, node=step.node)))
        return StepRequest(
            step=step,
            depot=self.blobs.push_for(step, run.emit, run.stop),
            lent=lent,
            environment=sent,
            files=dict(inputs.files),
            kubeconfig=Path(cluster.kubeconfig[0]).read_text() if cluster else "",
        )

    def _report_once(self, run: Run, event: Event) -> None:
        if event not in self.reported:
            self.reported.add(event)
            run.emit(event)

    def _share_lock(self, step: Step, pod: Object) -> Holder | None:
        """Let the pod hold the lock too. Only this cluster's store can tell that a pod has died."""
        store, metadata = self.locked, pod["metadata"]
        if not isinstance(store, ClusterStore):
            return None
        place = HolderPod(
            namespace=metadata["namespace"], name=metadata["name"], uid=metadata["uid"]
        )
        if not (place := store.locks.placed(place)).cluster:
            return None
        now = datetime.now(UTC)
        holder = Holder(id=place.uid, purpose=self.purpose, who=host.who(), since=now, pod=place)
        store.locks.share(step.deployment, holder)
        return holder

    def _relay(self, run: Run, pod: Object) -> tuple[str | None, list[str]]:
        """Pass its events on. Return its version, and the last of the lines that were no event."""
        version, others = None, deque[str](maxlen=_LAST_LINES)
        try:
            for line in pods.follow(self.cluster, pod, run.stop):
                if line.startswith(GREETING) and version is None:
                    version = line.removeprefix(GREETING)
                    continue
                try:
                    event = adapter(Event).validate_json(line)
                except ValueError:
                    if not line.startswith(KEY_LINE):
                        others.append(line)
                    continue
                if not isinstance(event, StepStarted | StepFinished):
                    run.emit(event)
        except Interrupted:
            raise
        except DunnageError as error:  # the result does not come this way
            run.emit(Warned(problem=replace(error.problems[0], severity="warning")))
            while not (run.stop.requested or _has_ended(self.cluster, pod)):
                run.stop.sleep(1)
            if run.stop.requested:
                pods.remove(self.cluster, pod)
            return __version__, []
        return version, list(others)

    def _clean_up(self, pod_run: StepPodRun, exchange: PodExchange) -> None:
        with suppress(DunnageError):  # the run's record stays, so the next command cleans up
            exchange.clear()
            pod_run.drop(self.locked)

    def _missing_result(
        self, pod_run: StepPodRun, ending: pods.Ending, version: str | None, lines: list[str]
    ) -> Problem:
        """Explain why a pod has left no response."""
        unknown_command = version is None and any("No such command" in line for line in lines)
        if unknown_command or version not in (None, __version__):
            return Problem(
                f"the kit image has {f'dunnage {version}' if version else 'an older dunnage'}, "
                f"and this is {__version__}",
                f"The image is {self.settings.image}. The step did not start.",
                "Run `dunnage init` with this version, or name its kit as the runner's `image`.",
            )
        problem = ending.problem or Problem(f"{pod_run.called} ended with no result")
        detail = "\n".join(filter(None, (problem.detail, *lines)))
        if pod_run.changes and not ending.orderly:
            remedy = "The next plan lists the resources that may exist but are not in the state."
            return replace(problem, detail=detail, remedy=f"{problem.remedy} {remedy}".strip())
        return replace(problem, detail=detail)


def with_logs(response: StepResponse, workspace: Path) -> StepResult:
    """Its result, with the logs that it names put where a step on this machine puts them."""
    places = {path: workspace / "logs" / PurePosixPath(path).name for path in response.logs}
    for path, text in response.logs.items():
        disk.write_private(places[path], text.encode(), durable=False)
    problems = (
        replace(each, log=str(places[each.log]) if each.log in places else None)
        for each in response.result.problems
    )
    return response.result.model_copy(update={"problems": tuple(problems)})


def _with_pod_failure(result: StepResult, ending: pods.Ending, stop: Stop) -> StepResult:
    """Add the cluster's reason. The pod knows only that it was interrupted."""
    if result.problems and ending.problem and ending.cause != "failed" and not stop.requested:
        return result.model_copy(update={"problems": (ending.problem, *result.problems)})
    return result


@contextmanager
def _noting_recovery(pod_run: StepPodRun) -> Iterator[None]:
    try:
        yield
    except DunnageError as error:
        *others, last = error.problems
        remedy = f"The next run waits for {pod_run.called}, and records what it has done."
        last = replace(last, remedy=f"{last.remedy} {remedy}".strip())
        kind = Interrupted if isinstance(error, Interrupted) else DunnageError
        raise kind.of([*others, last]) from error


def _has_ended(cluster: Cluster, pod: Object) -> bool:
    found = cluster.get("v1", "Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
    return found is None or pods.has_ended(found)


def _quietly_remove(cluster: Cluster, pod: Object) -> None:
    with suppress(DunnageError):  # the part's next pod clears it away
        pods.remove(cluster, pod)
