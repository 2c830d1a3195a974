"""`deploy --managed`: giving a package and its state to the controller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Unpack

from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.connect import connect
from dunnage.controller.client import preflight, push
from dunnage.controller.client.input_secrets import Inputs
from dunnage.controller.client.inputs import checked_inputs
from dunnage.controller.client.install import initialised_state
from dunnage.controller.client.spec import ManagedSettings, Writer, source_of, spec_of
from dunnage.controller.client.wait import follow
from dunnage.crd import names
from dunnage.crd.client import packages_of
from dunnage.crd.package import PackageResource
from dunnage.crd.policies import PolicySet, handed_over_key
from dunnage.crd.summary import Managed, standing_of
from dunnage.definition.image_names import ImageName
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import describe, named_cluster
from dunnage.deployment.deployment_key import check_deployment_key
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Plan
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import find_store
from dunnage.deployment.stores.pod_identity import check_pod_has_key
from dunnage.deployment.stores.read import ledger_in, open_other
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.request import DeployRequest
from dunnage.protocol.changes import Change, NodePlan
from dunnage.state.deployments import is_recorded
from dunnage.state.placement.model import CLUSTER_STORE, moved_to, note_move
from dunnage.state.stores.base import HeldLock, Store, overwrite
from dunnage.state.stores.kubernetes import ClusterStore
from dunnage.verbs.state.move import check_vacant, finish_move, move_to_store

_NOT_YET_KNOWN = "sha256:" + "0" * 64


@explaining_os_errors()
def hand_over(
    source: StrPath,
    *,
    package_namespace: str | None = None,
    interval: str | None = None,
    drift: str | None = None,
    approval: str | None = None,
    deletion_policy: str | None = None,
    windows: Sequence[str] = (),
    service_account: str | None = None,
    registry_secret: str | None = None,
    env_from: Mapping[str, str] | None = None,
    allow_destroy: bool = False,
    wait: bool = True,
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[PackageOptions],
) -> Managed:
    """Create or update the deployment's Package. It is safe to repeat, and to interrupt.

    `env_from` maps a variable's name to `SECRET/KEY`. `timeout` limits the wait.
    """
    policy = (interval, drift, approval, deletion_policy, service_account, registry_secret)
    settings = RunSettings.of(options)
    replaces = settings.skip.replace_package
    wanted = ManagedSettings(*policy, env_from or {}, allow_destroy, replaces, windows)
    wanted.check()
    preflight.check_flags(options)
    cluster = connect(named_cluster(settings.cluster))
    if not cluster.resource(names.API_VERSION, names.KIND):
        raise DunnageError(
            f"the cluster {describe(cluster.target)} has no controller",
            remedy="Install it with `dunnage controller install`.",
        )
    with push.opened(source, settings.opening) as upload, settings.opening.scratch() as scratch:
        request = DeployRequest.of(options)
        name = request.name_for(upload.package)
        finish_move(name, settings)
        origin = find_store(name, settings, existing=False, managed=not package_namespace)
        target = _target(cluster, origin, name, package_namespace)
        home = origin if is_recorded(origin, name) else target
        no_lock = HeldLock(scratch / "lock")  # the Package's pod may hold the real one
        session = Session(ledger_in(home, name, settings), settings, no_lock, open_other)
        with closing(session.clusters.provided), session.locks:
            check_deployment_key(upload.package, session.ledger.record, settings)
            writer = Writer(cluster, target.namespace, name)
            env = [each["name"] for each in wanted.env(writer.spec_before)]
            resolver, inputs = checked_inputs(
                session, upload.package, request, writer.secrets, env, scratch
            )
            handover = _Handover(cluster, target, upload, resolver, inputs, writer, wanted)
            Approval(confirm, show=show, approve=approve).of_plan(handover.plan())
            written = handover.carry_out(origin)
    if wait:
        written = follow(cluster, written, settings.steps.timeout, settings.emit)
    return standing_of(written)


def _target(cluster: Cluster, origin: Store, name: str, namespace: str | None) -> ClusterStore:
    """Choose the store. The default namespace is that of its Package, its state or the context."""
    home = origin if is_recorded(origin, name) else moved_to(origin, name) or origin
    packages = packages_of(home, name)
    if not namespace and isinstance(home, ClusterStore):
        # The default store holds the state of every deployment that has moved in.
        namespace = home.namespace if packages or home.label != CLUSTER_STORE else None
    target = ClusterStore(cluster.target, namespace or cluster.default_namespace)
    if packages and home.identity != target.identity:
        raise DunnageError(
            f"{name} is managed already, with its state in another namespace or cluster: "
            f"{home.label}",
            remedy="To move it, first delete that Package with the deletionPolicy orphan. For a "
            "second deployment, give --name.",
        )
    return target


class _Handover:
    def __init__(
        self,
        cluster: Cluster,
        target: ClusterStore,
        upload: push.PackageToPush,
        resolver: Resolver,
        inputs: Inputs,
        writer: Writer,
        wanted: ManagedSettings,
    ) -> None:
        self._cluster, self._target, self._upload = cluster, target, upload
        self._resolver, self._wanted, self._settings = resolver, wanted, resolver.session.settings
        self._ledger, self._name = resolver.session.ledger, resolver.request.name
        self._inputs, self._writer = inputs, writer
        self._moves = bool(self._ledger.record) and self._ledger.store.identity != target.identity

    def plan(self) -> Plan:
        resolver, writer, namespace = self._resolver, self._writer, self._target.namespace
        env, stop = self._wanted.env(writer.spec_before), resolver.session.stop
        policies = [each.name for each in resolver.session.policies.in_force if each.scope is None]
        preflight.check_movable(self._ledger, self._target)
        resolver.destinations.choose(self._cluster.target)
        preflight.check_fit(resolver, self._target, [each["name"] for each in env])
        writer.check_secrets(env)
        check_pod_has_key(self._cluster, self._target, self._ledger.store if self._moves else None)
        if self._inputs.request.values:
            preflight.check_controller_knows(self._cluster, names.READS_VALUES_FROM, stop)
        if self._inputs.request.var_files:
            preflight.check_controller_knows(self._cluster, names.READS_VAR_FILES, stop)
        if policies or self._wanted.windows:
            preflight.check_controller_knows(self._cluster, names.CHECKS_POLICIES, stop)
        changes = []
        self._place = self._upload.published or self._upload.place(
            initialised_state(self._cluster), namespace
        )
        digest = self._place.digest or _NOT_YET_KNOWN
        if not self._place.digest:
            changes.append(Change(address=_url(self._place), type="package", action="push"))
        if self._moves:
            check_vacant(self._target, self._ledger)
            way = f"from {self._ledger.store.label} to {self._target.label}"
            address = f"the records and state of {self._name}"
            changes.append(Change(address=address, type="state", action="move", reason=way))
        spec = self._spec(digest)
        changes += writer.changes(spec, self._inputs, unknown=digest == _NOT_YET_KNOWN)
        self._pushes = push.plan_pushes(resolver)
        own = NodePlan(
            node="hand-over",
            kind="managed",
            layer="controller",
            changes=tuple(changes),
            notes=tuple(self._notes(spec, policies)),
        )
        return Plan(
            deployment=self._name,
            package=resolver.id,
            cluster=describe(self._cluster.target),
            nodes=(*(each.plan for each in self._pushes.values()), own),
            left_out=resolver.left_out,
        )

    def carry_out(self, origin: Store) -> PackageResource:
        """Push, move the state, and write the Package last, so that no pod finds an empty store."""
        place, settings = self._place, self._settings
        if not place.digest:
            state = initialised_state(self._cluster)
            place = push.publish(self._upload, place, self._cluster, state, settings)
        push.push(self._resolver, self._pushes)
        if self._moves:
            move_to_store(self._name, self._target.address, settings.only_access())
            self._resolver.session.emit(Note(text=f"its state is now in {self._target.label}"))
        elif origin.identity != self._target.identity:
            note_move(origin, self._name, self._target)  # or a deploy here would start afresh
        if (given := self._resolver.session.policies.given) is not None:
            data = PolicySet(policies=tuple(given)).model_dump_json().encode()
            overwrite(self._target, handed_over_key(self._name), data)
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        return self._writer.write(self._spec(place.digest), self._inputs, now)

    def _spec(self, digest: str) -> Object:
        before, wanted = self._writer.spec_before, self._wanted
        url, checked = _url(self._place), self._upload.package.verification
        source = source_of(url, digest, wanted, self._settings.opening, before, checked)
        inputs = self._writer.secrets.spec_keys(self._inputs)
        return spec_of(self._inputs.request, inputs, source, wanted, before)

    def _notes(self, spec: Object, policies: Sequence[str]) -> Iterator[str]:
        before = self._writer.spec_before
        if (spec.get("approval") or (before and before.approval)) == "manual":
            yield "The controller then plans the package, and waits for `dunnage approve`."
        else:
            yield "The controller then plans and applies the package, and asks nobody."
        if policies:
            yield f"Each of its plans has to pass {', '.join(policies)}."
        if self._moves:
            yield f"Whoever may read Secrets in {self._target.namespace} can then read its state."


def _url(place: ImageName) -> str:
    return f"oci://{place.repository}" + f":{place.tag}" * bool(place.tag)
