"""Running one `JobRequest` in a pod, and making its `JobReport`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from dunnage import disk, host
from dunnage.archive.content_store import ContentStore
from dunnage.archive.package import BuiltPackage
from dunnage.cluster import pods
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.pods.spec import COPIED_PROGRAMS, PURPOSE
from dunnage.controller.job import secrets
from dunnage.controller.job.approval import AwaitingApproval, AwaitingWindow, Gate
from dunnage.controller.job.identity import using_identity
from dunnage.controller.job.pull import Puller
from dunnage.controller.job.sync import PackageSync
from dunnage.crd.protocol import JobReport, JobRequest, Outcome, store_address
from dunnage.definition.placeholders import placeholders_in
from dunnage.definition.policies import Policy
from dunnage.definition.value_types import without_loss
from dunnage.deployment.approval import Show
from dunnage.deployment.deployment_key import check_deployment_key
from dunnage.deployment.open import open_session
from dunnage.deployment.plan_checks import check_same_package
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Incomplete, Plan, Result
from dunnage.deployment.revisions import source_key
from dunnage.deployment.session import Session
from dunnage.deployment.settings import ControllerPod, RunSettings
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.events import Emit, Note, Warned
from dunnage.oci.programs_image import take_copies
from dunnage.packager.options import PackageOptions, explaining_os_errors
from dunnage.process.redaction import Redactor
from dunnage.process.retry import retry, within
from dunnage.process.stop import Stop
from dunnage.protocol.changes import NodePlan
from dunnage.sources.builtin_tools import find_helper
from dunnage.state.drift import DriftCheck
from dunnage.state.records import digest_of
from dunnage.state.stores.base import Locked
from dunnage.state.stores.lock_holders import this_pod
from dunnage.verbs.drift import check_after_fix

_PASSES = 3
_POLL_SECONDS = 1


def reconcile(
    job: JobRequest,
    stop: Stop,
    redactor: Redactor,
    emit: Emit,
    show: Show,
    policies: Sequence[Policy] = (),
) -> JobReport:
    """Run the job. This changes the process's environment and working directory."""
    pod = _Job(job, stop, redactor, emit, show, policies)
    problems: Sequence[Problem] = ()
    try:
        with explaining_os_errors(), pod.identity:
            outcome = pod.run()
    except AwaitingApproval as waiting:
        outcome = "awaiting-approval"
        pod.found |= {"plan_digest": waiting.digest, "counts": waiting.plan.total}
        pod.note_untracked(waiting.plan)
    except AwaitingWindow as held:
        outcome, pod.found["counts"] = "awaiting-window", held.plan.total
    except DunnageError as error:
        outcome, problems = "locked" if isinstance(error, Locked) else "failed", error.problems
        if isinstance(error, Interrupted) or stop.requested:
            outcome = "interrupted"
        if isinstance(error, Incomplete):
            pod.found["counts"] = error.result.total
    masked = tuple(replace(redactor.problem(each), log=None) for each in problems)
    return JobReport(outcome=outcome, problems=masked, **pod.found)


class _Job:
    def __init__(
        self,
        job: JobRequest,
        stop: Stop,
        redactor: Redactor,
        emit: Emit,
        show: Show,
        policies: Sequence[Policy],
    ) -> None:
        # It is found before `spec.env` is set, so that no Package can choose the program.
        self._policies, self._conftest = policies, find_helper("conftest")
        self._job, self._spec, self._stop = job, job.spec, stop
        self._redactor, self._emit, self._show = redactor, emit, show
        self._pass_env = secrets.names_of(job.spec.env)
        self.identity = ExitStack()
        self._late: dict[str, NodePlan] = {}
        self.found: dict[str, Any] = {}
        """The Report's fields, as far as the run has come."""

    def run(self) -> Outcome:
        # Relative paths of files and actions start here, and are the same for every pod.
        os.chdir(disk.private_folder(host.home_folder() / "work"))
        take_copies(Path(COPIED_PROGRAMS), ContentStore(host.home_folder() / "content"))
        self._cluster = connect(locate((), None))
        self._secrets = secrets.Secrets(self._cluster, self._job.namespace)
        self.identity.enter_context(using_identity(self._secrets, self._redactor))
        self._env = secrets.Environment(self._secrets, self._redactor)
        self._puller = Puller(self._spec.source, self._cluster, self._secrets, self._emit)
        self._puller.log_in_to_cluster(self._redactor)
        self._unless_removing(partial(self._puller.log_in_as_given, self._redactor))
        for variable in self._spec.env:
            self._unless_removing(partial(self._env.set, variable))
        if self._job.purpose == "remove":
            return self._remove()
        for _ in range(_PASSES):
            try:
                return self._deploy_or_check()
            except _Replan:
                self._emit(Note(text="Planning again, for what is left"))
        raise DunnageError(
            f"the plan of {', '.join(self._late)} changes each time that its turn comes",
            remedy="Deploy it from the command line, to see what changes it.",
        )

    def note_untracked(self, plan: Plan) -> None:
        self.found["untracked"] = tuple(
            self._redactor.text(f"{node.node}: {each.address}" + f" (id {each.id})" * bool(each.id))
            for node in plan.nodes
            for each in node.untracked
        ) or self.found.get("untracked", ())

    def _deploy_or_check(self) -> Outcome:
        """Deploy what has not been deployed, or else look for drift."""
        job, spec = self._job, self._spec
        hidden = secrets.secret_inputs(spec, self._secrets, self._redactor)
        values = secrets.values_of(spec, self._secrets, self._redactor)
        var_files = secrets.var_files_of(spec, self._secrets, self._redactor)
        secrets.own_secret(self._cluster, job)
        with ExitStack() as stack:
            with self._stop.raising():
                self._stop.check()
                origin = self._puller.resolve()
                package = stack.enter_context(self._puller.open(origin))
            version = package.definition.package.metadata.version
            self.found |= {"version": version, "digest": origin.digest}
            self.found["programs"] = self._puller.programs
            request = secrets.request_for(job.name, spec, package, hidden, values, var_files)
            session, gate, sync = stack.enter_context(
                self._locked(request.variables, request.values)
            )
            check_deployment_key(package, session.ledger.record, session.settings)
            if not spec.replace_package:
                _check_same_package(session, package)
            sync.note_origin(package, origin)
            salt = sync.last_run.salt
            resolver = Resolver(session, package, request)
            # A record of 0.1.0 has the key of the whole request, ephemeral values included.
            wanted_digests = {
                source: digest_of([[source, job.requested_at], self._env.digest(salt)])
                for source in (resolver.source, source_key(package.digest, request))
            }
            wanted_digest = wanted_digests[resolver.source]
            unchecked: list[Problem] = []
            outcome: Outcome = "unchanged"
            result, remaining = None, ""
            if not any(sync.is_deployed(*each) for each in wanted_digests.items()):
                result = sync.deploy(resolver, wanted_digest)
            elif spec.drift != "off":
                found = sync.check(self._pass_env)
                unchecked = [*found.problems, *(p for each in found.nodes for p in each.problems)]
                if drift := _describe_drift(found):
                    outcome, self.found["drift"] = "drifted", self._redactor.text(drift)
                    if spec.drift == "correct" and any(n.status == "drifted" for n in found.nodes):
                        result = sync.fix(found, wanted_digest)
                        left = check_after_fix(session, found, result)
                        unchecked = [*left.problems, *(p for n in left.nodes for p in n.problems)]
                        if remaining := _describe_drift(left):
                            self.found["drift"] = self._redactor.text(remaining)
            if result:
                outcome = "applied" if result.plan.has_changes or self._late else "unchanged"
                outcome = "drifted" if remaining else outcome
                self.found["counts"] = result.total
            elif not unchecked:
                gate.withdraw()
            texts = secrets.as_texts(session)
            secrets.write_outputs(self._cluster, job, texts)
            self.found["outputs_digest"] = f"sha256:{digest_of([salt, texts])}"
            if unchecked:
                raise DunnageError.of(unchecked)
            return outcome

    def _remove(self) -> Outcome:
        hidden, values = dict[str, str](), dict[str, Any]()
        # Records have every input but the ephemeral ones, and most packages have none of those.
        with suppress(DunnageError):
            hidden = secrets.secret_inputs(self._spec, self._secrets, self._redactor)
        with suppress(DunnageError):
            values = without_loss(secrets.values_of(self._spec, self._secrets, self._redactor))

        def attempt() -> Result | None:
            self._check_alone()
            with self._locked(hidden | self._spec.inputs, values) as (session, _, sync):
                for each in placeholders_in(session.ledger.load_records(session.ledger.in_order())):
                    if each.is_file and each.name in hidden:
                        session.ephemeral.replace(
                            each, secrets.as_file(each.name, hidden[each.name])
                        )
                return sync.remove(self._pass_env)

        tell = cache(lambda summary: self._emit(Note(text=f"Waiting: {summary}")))  # each once
        result = retry(
            attempt,
            within(self._spec.runner.cleanup_wait_seconds, _POLL_SECONDS),
            self._stop,
            when=lambda error: isinstance(error, Locked),
            on_retry=lambda error: tell(error.problems[0].summary),
        )
        self.found["counts"] = result.total if result else {}
        return "removed"

    def _check_alone(self) -> None:
        """Refuse to remove while another pod runs, which could take the lock later and deploy."""
        job, me = self._job, this_pod()
        for pod in self._cluster.list("v1", "Pod", job.namespace, pods.selector(job.name)):
            metadata = pod["metadata"]
            removes = metadata["labels"].get(PURPOSE) == "remove"
            if not (removes or pods.has_ended(pod) or (me and me.uid == metadata["uid"])):
                raise Locked(
                    f"the pod {metadata['name']} is still at work on {job.name}",
                    remedy="The removal goes on once that has ended.",
                )

    @contextmanager
    def _locked(
        self, variables: dict[str, str], values: dict[str, Any]
    ) -> Iterator[tuple[Session, Gate, PackageSync]]:
        """Open the session. The inputs supply the ephemeral values, which no record holds."""
        job = self._job
        options: PackageOptions = {
            "store": store_address(job.namespace),
            "on_event": self._emit,
            "stop": self._stop,
            "runner": "local",
            "variables": variables,
            "set_values": values,
            "reset_inputs": True,  # the spec is all that is meant
        }
        pod = ControllerPod(self._puller.pull_only, self._env.secret_values)
        settings = replace(RunSettings.of(options), pod=pod)
        with open_session(job.name, f"dunnage controller job {job.purpose}", settings) as session:
            self._stop.check()
            session.policies.impose(self._policies, self._conftest)
            gate = Gate(session, job, dict(self._late), self._show)
            sync = PackageSync(session, gate, self._puller)
            try:
                yield session, gate, sync
            except Incomplete as error:
                failed = any(each.problems for each in error.result.nodes)
                if failed or session.stop.requested or not gate.postponed:
                    raise
                self._late |= gate.postponed
                raise _Replan from None
            finally:
                if gate.used:
                    self.found["plan_digest"] = gate.used
                if sync.admitted:
                    self.note_untracked(sync.admitted)

    def _unless_removing(self, read: Callable[[], None]) -> None:
        """Call `read`. A removal only warns of a missing Secret, as its namespace may be going."""
        try:
            read()
        except secrets.Absent as error:
            if self._job.purpose != "remove":
                raise
            summary = f"going on without it: {error.problems[0].summary}"
            self._emit(Warned(problem=Problem(summary, severity="warning")))


class _Replan(Exception):
    """A late plan needs approval, so the remaining nodes are planned again."""


def _check_same_package(session: Session, package: BuiltPackage) -> None:
    try:
        check_same_package(session.ledger, package)
    except DunnageError as error:
        remedy = "Make another Package for it. If it was renamed, set spec.replacePackage."
        raise DunnageError.of([replace(error.problems[0], remedy=remedy)]) from None


def _describe_drift(found: DriftCheck) -> str:
    return "; ".join(
        f"{node.node}: "
        + ", ".join(
            [
                *(f"{each.address} {each.state}" for each in node.findings),
                *(f"{each.input} {each.describe()}" for each in node.stale),
            ]
        )
        for node in found.nodes
        if node.status in ("drifted", "stale")
    )
