"""One verb's hold on one deployment: its lock, its records, and the running of its steps."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any, cast

from dunnage import disk, host
from dunnage.archive.content_store import Blob, ContentStore, blob_of
from dunnage.archive.manifest import Carried
from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.clusters.provided import ProvidedClusters
from dunnage.deployment.clusters.select import cluster_of, find_again, same_cluster
from dunnage.deployment.ephemeral.steps import Revealer
from dunnage.deployment.ephemeral.values import EphemeralValues
from dunnage.deployment.orphaned_pods import lock_after_pods
from dunnage.deployment.other_deployments import OtherDeployments
from dunnage.deployment.revisions import REVISIONS_WITH_CONTENT, prune_sources
from dunnage.deployment.runner_choice import Runners
from dunnage.deployment.scheduler import Scheduler
from dunnage.deployment.stores.locate import (
    owner_of,
)
from dunnage.deployment.stores.migrate import arrange
from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.events import Note, Warned, ignore
from dunnage.packager.options import Options, PackageOptions, parallelism_of, tmpdir_of
from dunnage.process.stop import Stop
from dunnage.protocol.steps import Applied, Step, StepPaths, StepResult, Verb
from dunnage.state.ledger import Ledger
from dunnage.state.placement.layer_stores import LayerStoreUnavailable
from dunnage.state.placement.model import in_own_cluster
from dunnage.state.records import (
    HOST_KEYS,
    LEFT_IN,
    DeploymentRecord,
    Desired,
    NodeRecord,
    Revision,
    RevisionVerb,
)
from dunnage.state.stores.base import HeldLock, Store

_REVISIONS_KEPT = 200


class Session:
    def __init__(self, ledger: Ledger, held: HeldLock, options: Options) -> None:
        self.ledger, self.name, self.options = ledger, ledger.name, options
        self._reaching = threading.Lock()
        self.provided = ProvidedClusters(self)
        self._clusters: dict[ClusterTarget, ClusterTarget | DunnageError] = {}
        self._before: list[NodeRecord] = []
        self.emit = options.get("on_event", ignore)
        self.stop = options.get("stop") or Stop()
        self.scheduler = Scheduler(parallelism_of(options), self.stop, self.emit)
        self.runners = Runners(self)
        self.ephemeral = EphemeralValues(self)
        self.revealer = Revealer(self)
        self.neighbours = OtherDeployments(self.name)
        home = host.home_folder()
        # Not in the cache, which may be deleted at any time.
        self.content = ContentStore(home / "content")
        self.owner = owner_of(ledger)
        self.workspaces = home / "workspaces" / self.owner
        self._tmpdir, self._held, self._outer = tmpdir_of(options), held, held
        self.purpose, self.locks, self.cluster_lock = "dunnage", ExitStack(), ExitStack()
        self.locks.push(self.cluster_lock)

    def hold(self, store: Store, *, in_cluster: bool = False) -> None:
        """Lock the deployment in one more store, until the session ends."""
        stack = self.cluster_lock if in_cluster else self.locks
        held = stack.enter_context(lock_after_pods(store, self.name, self.purpose, self.emit))
        if not in_cluster:
            self._outer = held
        self._held = held

    def release_cluster(self) -> None:
        """While it is still there to answer."""
        self.cluster_lock.close()
        self._held = self._outer

    def other(self, name: str) -> Ledger:
        """The records of another deployment, wherever they live."""
        from dunnage.deployment.stores.read import open_other

        return open_other(self.ledger, self.options, name)

    def whole(self, records: Iterable[NodeRecord]) -> list[NodeRecord]:
        """The same nodes, of which none is only a summary."""
        slots = [each.slot for each in records]
        self.ledger.load(slots)
        return [self.ledger.nodes[slot] for slot in slots]

    @property
    def patience(self) -> dict[str, object]:
        """The parts of a `Context` that this command's --timeout and --retries give."""
        given = {
            "timeout_seconds": self.options.get("timeout"),
            "retries": self.options.get("retries"),
        }
        return {key: value for key, value in given.items() if value is not None}

    def step(self, verb: Verb, *, slot: str, **fields: Any) -> Step:
        places = StepPaths(
            store=self.ledger.store_of(slot).address,
            content=self.content.root,
            workspace=self.workspaces / slot,
            tmpdir=self._tmpdir,
            engine_lock=self._held.engine_lock,
        )
        fields["retarget"] = self.options.get("retarget", False)
        return Step(verb=verb, deployment=self.name, slot=slot, places=places, **fields)

    def unneeded(self, nodes: Iterable[Desired]) -> set[str]:
        """The blobs of these that this run will never read."""
        pushed = (blob.digest for each in nodes for blob in each.entries.values())
        return set(pushed) if self.options.get("pull_only") else set()

    def recorded_step(self, verb: Verb, record: NodeRecord, **fields: Any) -> Step:
        """A step on a node as its record has it."""
        if record.kept_in:
            [record] = self.whole([record])
        if not all(map(self.content.has, record.digests() - self.unneeded([record.desired]))):
            raise DunnageError(
                f"the code and programs that deployed {self.name} are not on this machine",
                remedy=f"Add --package PKG, or run `dunnage plan PKG --name {self.name}` first, "
                f"where PKG is {record.package} ({record.package.digest[:19]}).",
            )
        own = {"node": record.name, "kind": record.kind, "inherited": record.inherited}
        desired = self.runners.for_record(record)
        return self.step(verb, slot=record.slot, desired=desired, previous=record, **own, **fields)

    def run(self, step: Step, stop: Stop | None = None) -> StepResult:
        """Run a step with the real values of its placeholders. Its result has none of them."""
        return self.revealer.run(step, lambda revealed: self._run(revealed, stop))

    def _run(self, step: Step, stop: Stop | None) -> StepResult:
        with self.provided.running(step):
            try:
                runner = self.runners.for_step(step)
            except DunnageError as error:
                return StepResult(problems=error.about(node=step.node).problems)
            if masked := self.options.get("masked"):
                secrets = (*step.desired.secrets, *masked)
                desired = step.desired.model_copy(update={"secrets": secrets})
                step = step.model_copy(update={"desired": desired})
            return runner.run(step, self.emit, stop or self.stop)

    def run_or_raise(self, step: Step) -> StepResult:
        result = self.run(step)
        if result.problems:
            raise (Interrupted if result.interrupted else DunnageError).of(result.problems)
        return result

    def reach(self, recorded: ClusterTarget) -> ClusterTarget:
        """Find a recorded cluster once, so that one which is away costs one wait."""
        if recorded.provider:
            self._find_credentials(recorded)
            return self.provided.reach(recorded)
        with self._reaching:
            if recorded not in self._clusters:
                try:
                    self._clusters[recorded] = find_again(recorded, self.options)
                except DunnageError as error:
                    self._clusters[recorded] = error
        if isinstance(found := self._clusters[recorded], DunnageError):
            raise found
        return found

    def _find_credentials(self, recorded: ClusterTarget) -> None:
        """Where they are in a layer's own store, that is opened only as a last resort."""
        record, options = self.ledger.nodes.get(recorded.provider), self.options
        if not (record and record.kept_in) or options.get("kubeconfig") or options.get("context"):
            return
        from dunnage.cluster.provided import KubeconfigFile

        file = KubeconfigFile(self.workspaces / record.slot)
        with suppress(DunnageError):
            if file.path.exists():
                self.provided.learn(same_cluster(recorded, file.locate(record.slot)))
                return
        layers = cast("PackageOptions", options).get("layers") or [record.layer]
        if record.layer in layers and not in_own_cluster(record.kept_in):
            with suppress(LayerStoreUnavailable):
                self.ledger.load([record.slot])

    def keep(self, digests: Iterable[str]) -> None:
        self.content.pin(self.owner, digests)

    def add(self, data: bytes) -> Blob:
        """Pinned first, or a run that ends meanwhile would free it."""
        self.keep([blob_of([data]).digest])
        return self.content.add_bytes(data)

    def helper(self, name: str) -> Carried:
        """This machine's. Its digests are known, and can be pinned, only once it is taken in."""
        from dunnage.sources.builtin_tools import adopt_helper

        while True:
            carried = adopt_helper(name, self.content)
            self.keep(digests := [blob.digest for blob in carried.files.values()])
            if all(map(self.content.has, digests)):
                return carried

    def free_unused_content(self, keep: int = REVISIONS_WITH_CONTENT) -> int:
        self.unpin_unused(keep)
        return self.content.collect()

    def unpin_unused(self, keep: int) -> None:
        digests = prune_sources(self.ledger, keep)
        digests.update(digest for node in self.ledger.nodes.values() for digest in node.digests())
        self.content.pin(self.owner, digests, replace=True)

    def record_outcome(self, record: NodeRecord, applied: Applied | None, **update: Any) -> None:
        applied = applied and self.revealer.concealed(record, applied)
        if applied and applied.outputs is not None:
            facts = record.facts | applied.facts
            update |= {"outputs": applied.outputs, "resources": applied.resources, "facts": facts}
        if applied and applied.provides:
            update["provides"] = applied.provides
        if applied and (applied.variables or applied.values or update.get("status") == "deployed"):
            update |= {"variables": applied.variables, "values": applied.values}
        if update.get("status") == "removing" or record.status == "removing":
            update["fix_owes"] = None  # a fix must not bring back what is half removed
        self.ledger.save_node(record.model_copy(update=update | {"updated": now()}))

    def forget(self, slot: str) -> None:
        """After a node is destroyed. What waited for it now waits for what it waited for."""
        gone = self.ledger.nodes[slot]
        # Renamed first, so that a half-deleted workspace is never taken for one that is ready.
        doomed = self.workspaces / f".{slot}.gone"
        disk.remove_tree(doomed)
        with suppress(FileNotFoundError):
            disk.remove_tree((self.workspaces / slot).rename(doomed))
        keys = {name: each for name, each in gone.facts.items() if name.startswith(HOST_KEYS)}
        for other in list(self.ledger.nodes.values()) if keys else ():
            if other.owner == gone.owner and other is not gone:
                self.ledger.save_node(other.model_copy(update={"facts": keys | other.facts}))
        leaves = any(name.startswith(LEFT_IN) for name in gone.facts)
        for other in list(self.ledger.nodes.values()) if leaves else ():
            holders = tuple(f"{name}/" for name in other.facts if name.startswith(LEFT_IN))
            left = {name: each for name, each in gone.facts.items() if name.startswith(holders)}
            if left and other.slot != slot:
                self.ledger.save_node(other.model_copy(update={"facts": other.facts | left}))
        for other in [each for each in list(self.ledger.nodes.values()) if slot in each.needs]:
            needs = {*other.needs, *gone.needs} - {slot, other.slot}
            uses = tuple(each for each in other.uses if each != slot)
            update = {"needs": tuple(sorted(needs)), "uses": uses}
            self.ledger.save_node(other.model_copy(update=update))
        self.ledger.delete_node(slot)
        if not self.ledger.nodes:  # what its nodes shared goes with the last of them
            disk.remove_tree(self.workspaces / ".temp")
        with suppress(OSError):
            self.workspaces.rmdir()

    def tell_zarf(self) -> None:
        """Keep Zarf's own record in the cluster true, so that either tool can go on from here."""
        clusters = filter(None, map(cluster_of, (*self._before, *self.ledger.nodes.values())))
        there = (not each.provider or each.provider in self.ledger.nodes for each in clusters)
        if self.options.get("cluster_gone") or not any(there):
            return
        from dunnage.deployment.zarf_secret import write_zarf_records

        try:
            confined = self.options.get("confined", False)
            write_zarf_records(self.ledger, self.content, self._before, confined=confined)
        except DunnageError as error:
            summary = "Zarf's record of the package in the cluster could not be updated"
            remedy = "dunnage's own records are whole. Deploy again before Zarf works on it."
            self.emit(Warned(problem=Problem(summary, str(error), remedy, severity="warning")))

    def begin(self, record: DeploymentRecord, verb: RevisionVerb, source: str = "") -> None:
        for layer in arrange(self.ledger):
            store = self.ledger.open(self.ledger.placement.address_of(layer))
            self.emit(Note(text=f"the layer {layer} has moved to the store {store.label}"))
        self._before = self.ledger.in_order()
        self.neighbours.may_have_changed = True
        # We hold the lock, so a revision that still says "running" never ended.
        history = [
            each.model_copy(update={"result": "interrupted"}) if each.result == "running" else each
            for each in record.history[1 - _REVISIONS_KEPT :]
        ]
        number = history[-1].number + 1 if history else 1
        history.append(
            Revision(
                number=number,
                verb=verb,
                source=source,
                package=record.package,
                who=host.who(),
                started=now(),
            )
        )
        self.ledger.save(record.model_copy(update={"history": tuple(history)}))

    def end(self, result: str, changes: dict[str, int]) -> None:
        record = self.ledger.record
        assert record is not None
        update = {"result": result, "changes": changes, "finished": now()}
        history = (*record.history[:-1], record.history[-1].model_copy(update=update))
        self.ledger.save(record.model_copy(update={"history": history}))


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
