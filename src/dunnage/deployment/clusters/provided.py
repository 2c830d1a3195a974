"""Reaching a cluster that the deployment provides, and renewing its expired credentials."""

from __future__ import annotations

import threading
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage.cluster import provided
from dunnage.cluster.connect import ClusterUnreachable, kubeconfig_files, reload_credentials
from dunnage.cluster.kubeconfig import on_refusal
from dunnage.cluster.provided import Kubeconfig, KubeconfigFile
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.placeholders import holds_placeholder
from dunnage.definition.references import Reference
from dunnage.definition.resolve import Found, ReferenceResolver, Scope
from dunnage.deployment.clusters.select import cluster_of, cluster_of_secrets, same_cluster
from dunnage.deployment.outputs import Outputs, split_reference
from dunnage.errors import DunnageError, Location, raise_errors
from dunnage.events import Note
from dunnage.protocol.steps import Step
from dunnage.state.placement.layer_stores import LayerStoreUnavailable
from dunnage.state.placement.model import in_own_cluster
from dunnage.state.records import NodeRecord

if TYPE_CHECKING:
    from dunnage.deployment.session import Session

# Helm reads its token once, and may then wait for minutes. EKS's tokens last fifteen.
_OLD_AFTER_SECONDS = 300


class ProvidedClusters:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._guard = threading.RLock()
        self._reached: dict[str, ClusterTarget | DunnageError] = {}
        self._renewed: dict[str, float] = {}
        self._cached: set[str] = set()
        """Renewing early gave the same token, as a cloud that caches it does until it expires."""
        self._renewing = self._closed = False
        self._busy: dict[str, threading.RLock] = {}
        self._this_thread = threading.local()

    def close(self) -> None:
        """Stop renewing. A renewal runs an engine, which only the lock's holder may do."""
        with self._guard:
            self._closed = True

    @contextmanager
    def running(self, step: Step) -> Iterator[None]:
        """Wrap a step. A renewal plans a node, so it waits while a step of that node runs."""
        self._prepare(step)
        here, before = self._this_thread, getattr(self._this_thread, "slot", "")
        with self._busy.setdefault(step.slot, threading.RLock()):
            # Only a node with outputs can be where credentials come from.
            here.slot = step.slot if step.previous and step.previous.outputs else ""
            try:
                yield
            finally:
                here.slot = before

    def reach(self, recorded: ClusterTarget) -> ClusterTarget:
        """Reach the cluster by the flags, or else by its recorded credentials, only once."""
        self._find_credentials(recorded)
        with self._guard:
            if recorded.provider not in self._reached:
                try:
                    self._reached[recorded.provider] = self._find(recorded)
                except DunnageError as error:
                    self._reached[recorded.provider] = error
            found = self._reached[recorded.provider]
        if isinstance(found, DunnageError):
            raise found
        return found

    def learn(self, found: ClusterTarget) -> None:
        with self._guard:
            self._reached[found.provider] = found

    def locate_again(self, target: ClusterTarget) -> ClusterTarget:
        """Look at the cluster again, after it has been initialised."""
        path = Path(target.kubeconfig[0])
        self.learn(found := KubeconfigFile(path.parent, path.name).locate(target.provider))
        return found

    def named(self, recorded: ClusterTarget) -> ClusterTarget | None:
        """The cluster as the flags reach it. None if they name another of the deployment's."""
        flags = self._session.settings.cluster
        if not flags.is_named:
            return None
        records = self._session.ledger.in_order()
        used = (each.provides or cluster_of(each) or cluster_of_secrets(each) for each in records)
        known = filter(None, used)
        others = {each.identity for each in known if each.provider != recorded.provider}
        files = list(kubeconfig_files([str(flags.kubeconfig or "")]))
        return self._through(files, flags.context, recorded, others)

    def probe(self, recorded: ClusterTarget) -> ClusterTarget:
        """Reach the cluster with its own credentials, ignoring --kubeconfig and --context."""
        with self._guard:
            return self._find(recorded, by_flags=False)

    def _find_credentials(self, recorded: ClusterTarget) -> None:
        """Open the layer's own store that has the credentials, but only as a last resort."""
        ledger, settings = self._session.ledger, self._session.settings
        record = ledger.nodes.get(recorded.provider)
        if not (record and record.kept_in) or settings.cluster.is_named:
            return
        with suppress(DunnageError):
            if (file := self._file(record.slot)).path.exists():
                self.learn(same_cluster(recorded, file.locate(record.slot)))
                return
        is_selected = not settings.layers or record.layer in settings.layers
        if is_selected and not in_own_cluster(record.kept_in):
            with suppress(LayerStoreUnavailable):
                ledger.load([record.slot])

    def _prepare(self, step: Step) -> None:
        """Arrange for a token that expires during the step to be renewed."""
        desired = step.desired
        cluster = desired.cluster or (desired.context and desired.context.cluster)
        slot = cluster.provider if cluster else step.slot
        record = self._session.ledger.nodes.get(slot)
        if not (record and _written(record)):
            return
        file = self._file(slot)
        on_refusal(file.path, partial(self._renew_quietly, slot))
        if cluster and (step.verb in ("apply", "destroy") or step.its_turn):
            self.renew_if_old(record, Path(cluster.kubeconfig[0]))

    def renew_if_old(self, provider: NodeRecord, in_use: Path) -> None:
        file = self._file(provider.slot)
        since = self._renewed.get(provider.slot, provider.updated.timestamp())
        is_old = in_use == file.path and time.time() - since > _OLD_AFTER_SECONDS
        if is_old and provider.slot not in self._cached and provided.has_fixed_token(file.read()):
            self._renew_quietly(provider.slot, early=True)

    def renew(self, slot: str, *, early: bool = False) -> bool:
        """Plan what the credentials come from, which reads a new token. True if they changed."""
        with self._guard:
            record, file = self._session.ledger.nodes[slot], self._file(slot)
            desired = record.desired
            find = partial(self._fresh_output, record, {})
            scope = Scope(
                self._session.name, desired.variables, desired.constants, desired.values, find
            )
            resolver = ReferenceResolver(scope, lambda _: Location(record.name))
            self._renewing = True
            try:
                given = resolver.resolve(_written(record), ())
            finally:
                self._renewing, self._renewed[slot] = False, time.time()
            raise_errors(resolver.problems)
            if resolver.waiting:
                raise DunnageError(resolver.waiting[0], remedy="Deploy the package again.")
            config = self._kubeconfig(record, given)
            if config == file.read():
                self._cached.add(slot)
                # Once it has been refused, asking again would give the same.
                self._renewed[slot] = 0 if early else float("inf")
                return False
            file.renew(config)
        reload_credentials(file.path)
        self._session.emit(Note(text="renewed the cluster's credentials", node=record.name))
        return True

    def _renew_quietly(self, slot: str, *, early: bool = False) -> None:
        """Try to renew. If that fails, the request that needed the token reports the error."""
        if getattr(self._this_thread, "slot", "") in self._session.ledger.foundation():
            return  # a renewal may be waiting for this very step
        with self._guard, suppress(DunnageError):
            if self._closed or slot not in self._session.ledger.nodes:
                return
            # Several requests are refused at once, and the first renews for them all.
            if not self._renewing and time.time() - self._renewed.get(slot, 0) > 2:
                self.renew(slot, early=early)

    def _find(self, recorded: ClusterTarget, *, by_flags: bool = True) -> ClusterTarget:
        slot = recorded.provider
        record = self._session.ledger.nodes.get(slot)
        recorded = (record and record.provides) or recorded
        if by_flags and (found := self.named(recorded)):
            return found
        try:
            if not (record and _written(record)):
                raise DunnageError("the cluster's credentials are kept in another layer's store")
            credentials, file = record.desired.settings["credentials"], self._file(slot)
            # Those from encrypted state take its key and an engine, so this machine's copy will do.
            if not (holds_placeholder(credentials) and file.path.exists()):
                file.write(self._kubeconfig(record, credentials))
            return self._own(recorded)
        except DunnageError as error:
            if found := self._from_shell_kubeconfig(recorded):
                return found
            if not (isinstance(error, ClusterUnreachable) and error.status == 401):
                raise self._cannot_reach(recorded, error) from error
            refused: DunnageError = error
        try:
            if self.renew(slot):
                return self._own(recorded)
        except DunnageError as error:
            refused = error
        expired = ClusterUnreachable(
            f"the credentials of the cluster {recorded.server} have expired, and cannot be renewed",
            detail=str(refused),
            remedy=f"Nothing was changed. Give your own with --kubeconfig, or renew them with "
            f"`dunnage kubeconfig {self._session.name}` where the infrastructure can be planned.",
        )
        expired.status = 401
        raise expired

    def _own(self, recorded: ClusterTarget) -> ClusterTarget:
        file = self._file(recorded.provider)
        on_refusal(file.path, None)
        found = same_cluster(recorded, file.locate(recorded.provider))
        on_refusal(file.path, partial(self._renew_quietly, recorded.provider))
        return found

    def _from_shell_kubeconfig(self, recorded: ClusterTarget) -> ClusterTarget | None:
        """Try the shell's kubeconfig, but only if its server is the recorded one."""
        files = list(kubeconfig_files())
        with suppress(DunnageError, OSError):
            config = provided.from_files(files, None, self._session.name)
            if provided.server_of(config) == recorded.server.rstrip("/"):
                return self._through(files, None, recorded)
        return None

    def _through(
        self,
        files: list[str],
        context: str | None,
        recorded: ClusterTarget,
        others: Container[str] = (),
    ) -> ClusterTarget | None:
        """Reach the cluster by these kubeconfig files. None if they lead to one of `others`."""
        if not any(Path(each).exists() for each in files):
            raise DunnageError(f"the kubeconfig {files[0]} does not exist")
        file = KubeconfigFile(self._session.workspaces / recorded.provider, "named")
        config, same = provided.from_files(files, context, self._session.name), None
        file.renew(config)
        try:
            found = file.locate(recorded.provider)
            if found.identity == recorded.identity or found.identity not in others:
                same = same_cluster(recorded, found)
        finally:
            if not same:  # records may name this file, so it must never lead to another cluster
                file.path.unlink(missing_ok=True)
        return same

    def _cannot_reach(self, recorded: ClusterTarget, error: DunnageError) -> DunnageError:
        problem = error.problems[0]
        away = isinstance(error, ClusterUnreachable) and error.status == 0
        failure = (ClusterUnreachable if isinstance(error, ClusterUnreachable) else DunnageError)(
            problem.summary,
            detail=f"{self._session.name} provides the cluster {recorded.server}.",
            remedy="Check that it is running, or name another way to it with --kubeconfig."
            + " If it no longer exists, `dunnage remove --cluster-gone` does without it."
            " If someone has removed it all, `dunnage state forget` drops this copy." * away,
        )
        if isinstance(failure, ClusterUnreachable) and isinstance(error, ClusterUnreachable):
            failure.status = error.status
        return failure

    def _fresh_output(
        self, provider: NodeRecord, planned: dict[str, Any], reference: Reference
    ) -> Found:
        session = self._session
        if reference.root == "packages":
            return Outputs({}, (), session.other_deployment).find("", reference)
        records = session.ledger.by_name()
        within = provider.owner.split("/")[:-1]
        name, rest = split_reference(reference, (*within, *reference.path), records)
        if (layers := session.settings.layers) and records[name].layer not in layers:
            raise DunnageError(f"They come from {name}, whose layer is not selected.")
        if name not in planned:
            planned[name] = session.steps.plan(session.steps.recorded("plan", records[name]))
        key = str(rest[0])
        output = planned[name].outputs.get(key) or records[name].outputs[key]
        unknown = planned[name].unknown_outputs.get(key, False)
        return Found(output.value, rest[1:], output.sensitive, unknown, name)

    def _kubeconfig(self, record: NodeRecord, given: Mapping[str, Any]) -> Kubeconfig:
        content = self._session.content
        tools = {
            tool.name: content.folder(tool.files, tool.links) / tool.executable
            for tool in record.desired.tools
            if all(content.has(blob.digest) for blob in tool.files.values())
        }
        given = self._session.ephemeral.reveal(dict(given), record)
        return provided.from_credentials(given, self._session.name, tools)

    def _file(self, slot: str) -> KubeconfigFile:
        return KubeconfigFile(self._session.workspaces / slot)


def _written(record: NodeRecord) -> Any:
    """The credentials with their references, if this is a node that provides a cluster."""
    settings = record.desired.settings
    return (
        settings.get("written")
        if isinstance(settings, dict) and "credentials" in settings
        else None
    )
