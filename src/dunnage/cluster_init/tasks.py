"""The work of `init`, as tasks in order. Each lists its changes, and is safe to repeat."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from dunnage.archive.content_store import ContentStore
from dunnage.cluster import system_workloads
from dunnage.cluster.client import Cluster, Object, address_of, new_object
from dunnage.cluster.kstatus import health_of
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.objects import dig
from dunnage.cluster.pods.namespace import INIT_RECORD, registry_secret
from dunnage.cluster.zarf import state as zarf_state
from dunnage.cluster_init import controller, gitea, images, webhook
from dunnage.cluster_init.images import StoredImage
from dunnage.cluster_init.objects import (
    apply_all,
    attribute_changes,
    change_to,
    changes_of,
    select_architecture,
)
from dunnage.cluster_init.pull_secrets import copies_of
from dunnage.cluster_init.registry import install as registry
from dunnage.cluster_init.registry import node_ports, seed
from dunnage.cluster_init.settings import InitSettings, Locate, problems_of
from dunnage.cluster_init.storage import storage_for
from dunnage.cluster_init.zarf_state import NAME, draft_state, write_state
from dunnage.definition.names import SYSTEM_NAMESPACE
from dunnage.errors import DunnageError, raise_errors
from dunnage.events import Emit, Note
from dunnage.oci.options import RegistryOptions
from dunnage.process.redaction import Redactor
from dunnage.process.stop import Stop
from dunnage.protocol.changes import AttributeChange, Change
from dunnage.protocol.cluster_registry import require_pull_access

_LOGIN_REMEDY = "Check --registry-push-username and --registry-push-password, or init's `registry`."


@dataclass(frozen=True)
class Setup:
    cluster: Cluster
    settings: InitSettings
    locate: Locate
    image: Callable[[str], StoredImage]
    """Returns the image for a role. It is called only for the roles that are needed."""
    content: ContentStore
    emit: Emit
    stop: Stop
    redactor: Redactor
    reach: RegistryOptions
    timeout: float
    keeps: frozenset[str] = frozenset()
    """The roles of the servers that keep the image they have, if they are running."""


@dataclass(frozen=True)
class Task:
    changes: Sequence[Change] = ()
    carry_out: Callable[[], object] = field(default=lambda: None)
    note: str = ""

    def shown(self, redactor: Redactor) -> list[Change]:
        """Return the changes with secrets masked. An address may come from a secret output."""
        return [
            change.model_copy(
                update={
                    "address": redactor.text(change.address),
                    "attributes": tuple(_masked(each, redactor) for each in change.attributes),
                }
            )
            for change in self.changes
        ]


def survey(setup: Setup) -> list[Task]:
    """Plan the tasks, changing nothing. The caller runs, in order, those that have changes."""
    setup.redactor.add(setup.settings.secrets())
    raise_errors(problems_of(setup.settings, setup.locate, resolved=True))
    work = _Planner(setup)
    servers = (work.git, work.webhook, work.controller)
    stages = (work.credentials, work.registry, work.kit, work.pull_access, *servers, work.record)
    return [task for stage in stages for task in stage()]


class _Planner:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.cluster, self.settings = setup, setup.cluster, setup.settings
        self.draft = draft_state(self.cluster, self.settings, setup.locate)
        self.state = self.draft.state(self.cluster)
        setup.redactor.add(self.state.secrets())
        self.own_registry = "registry" in self.draft.written and self.state.registry.internal
        self.reach = setup.reach
        if "registry" in self.draft.written:
            self.reach = replace(self.reach, login_remedy=_LOGIN_REMEDY)

    def credentials(self) -> Iterator[Task]:
        draft, cluster = self.draft, self.cluster
        spaces = {
            zarf_state.NAMESPACE: zarf_state.MANAGED_BY_ZARF | {"zarf.dev/agent": "mutate"},
            INIT_RECORD[1]: MANAGED_BY_DUNNAGE | {"zarf.dev/agent": "ignore"},
            SYSTEM_NAMESPACE: system_workloads.NAMESPACE_LABELS,
        }
        for name, labels in spaces.items():
            if not cluster.get("v1", "Namespace", name):
                yield self._writing(new_object("v1", "Namespace", name, labels=labels))
        if "cluster" not in draft.written:
            yield Task(note="Zarf initialised this cluster. Its credentials and servers stay.")
        if draft.after == draft.before:
            return
        # These go first: once the state is written, a repeat would see nothing left to do.
        yield from map(self._writing, self._stale_pull_secrets() if draft.found else ())
        shown = attribute_changes(draft.after, draft.before, ("password", "secret", "agenttls"))
        secret = new_object("v1", "Secret", NAME, zarf_state.NAMESPACE)
        change = change_to(secret, "update" if draft.found else "create", attributes=shown)
        yield Task([change], partial(write_state, cluster, draft))

    def registry(self) -> Iterator[Task]:
        setup = self.setup
        if not self.own_registry or self.settings.adopt:
            return
        if left := seed.seed_objects(self.cluster):
            deletions = [change_to(obj, "delete", stateless=True) for obj in left]
            yield Task(deletions, partial(seed.clear_seed, self.cluster))
        options = registry.InstallOptions(timeout=setup.timeout)
        options = replace(options, size=self.settings.registry.size or options.size)
        if self._keeps("registry", zarf_state.REGISTRY_SERVICE):
            if design := registry.running_manifests(self.cluster, self.state, options):
                restore = partial(registry.restore_registry, self.cluster, design)
                changes = changes_of(self.cluster, design.objects())
                yield Task(changes, partial(restore, setup.timeout, setup.stop))
            return
        installed = self.cluster.get("v1", "ConfigMap", *INIT_RECORD)
        chosen_port = self.settings.registry.port
        if not (installed or chosen_port or self._is_running(zarf_state.REGISTRY_SERVICE)):
            node_ports.require_loopback(self.cluster, self.state.registry.address)
        image = setup.image("registry")
        given = (self.cluster, self.state, image, options, setup.content)
        if objects := registry.registry_objects(*given):
            yield Task(
                [*changes_of(self.cluster, objects), *self._pushing(image).changes],
                partial(registry.install_registry, *given, setup.emit, setup.stop),
            )

    def kit(self) -> Iterator[Task]:
        yield self._pushing(self.setup.image("kit"))

    def pull_access(self) -> Iterator[Task]:
        """Check the servers that have no pull login, which namespaces read anonymously."""
        setup, git = self.setup, self.state.git
        path = setup.image("kit").pushed(self.state.registry.address).path
        require_pull_access(self.cluster, self.state, path, setup.stop, self.reach)
        if self.settings.git and git.push_password and not git.pull_password:
            yield Task(
                note=f"Namespaces get no login for {git.address}, so Flux and Argo CD can read "
                "only its public repositories. For private ones, give a read-only user with "
                "--git-pull-username and --git-pull-password."
            )

    def git(self) -> Iterator[Task]:
        setup, cluster, state = self.setup, self.cluster, self.state
        if not (wanted := self.settings.git):
            return
        if not state.git.internal or gitea.installed_by_zarf(cluster):
            if not wanted.url:
                yield Task(note=f"The cluster has a git server already, at {state.git.address}.")
            return
        if self._keeps("git", gitea.NAME):
            reference, architecture = gitea.running_image(cluster), ""
        else:
            image = setup.image("git")
            yield self._pushing(image)
            reference = image.reference(state.registry.address)
            architecture = image.config(setup.content)["architecture"]
        storage = storage_for(
            cluster,
            gitea.NAME,
            size=wanted.size or gitea.SIZE,
            storage_class=self.settings.storage_class or state.storage_class,
            architecture=architecture,
        )
        objects = gitea.gitea_objects(reference, storage)
        select_architecture(cluster, objects[-1], architecture)

        def install() -> None:
            setup.emit(Note(text="starting Gitea"))
            for secret in state.pull_secrets(zarf_state.NAMESPACE):
                cluster.apply(secret, force=True)
            storage.apply(cluster, setup.stop)
            apply_all(cluster, objects, setup.timeout, setup.stop)

        yield Task(changes := changes_of(cluster, [*storage.objects, *objects]), install)
        lacks_token = state.artifact.internal and not state.artifact.push_password
        if changes or lacks_token or not gitea.users_work(cluster, state):
            users = f"Gitea users {state.git.push_username} and {state.git.pull_username}"
            action = "update" if self._is_running(gitea.NAME) else "create"
            change = Change.model_validate({"address": users, "type": "users", "action": action})

            def make_logins() -> None:
                gitea.make_users(cluster, state, setup.stop)
                if state.artifact.internal and not gitea.artifact_token_works(cluster, state):
                    gitea.issue_artifact_token(cluster)

            yield Task([change], make_logins)

    def webhook(self) -> Iterator[Task]:
        setup, cluster = self.setup, self.cluster
        image = setup.image("kit").reference(self.state.registry.address)
        objects = webhook.webhook_objects(self.state, image)
        for each in (obj for obj in objects if obj["kind"] == "Deployment"):
            select_architecture(cluster, each, self._kit_architecture)
        if agent := webhook.has_zarf_agent(cluster):
            yield Task(note="Zarf's agent is present, so no webhook is added.")
        if agent or not self.settings.webhook:
            held = (o for o in objects if cluster.get(*address_of(o)))
            changes = [change_to(each, "delete", disposable=True) for each in held]
            yield Task(changes, partial(webhook.remove_webhook, cluster, setup.emit))
            return
        changes = changes_of(cluster, objects)
        if not changes and webhook.certificate_is_due(cluster):
            changes = [change_to(objects[-1], "update", reason="its certificate is renewed")]
        if not changes and self.draft.after != self.draft.before:
            changes = [change_to(objects[-1], "update", reason="the state has changed")]
        given = (cluster, self.state, image, setup.emit, setup.stop)
        yield Task(changes, partial(webhook.install_webhook, *given, self._kit_architecture))

    def controller(self) -> Iterator[Task]:
        setup, cluster = self.setup, self.cluster
        if self.settings.controller:
            image = setup.image("kit").reference(self.state.registry.address)
            objects = controller.controller_objects(
                cluster, image, architecture=self._kit_architecture
            )
            given = (cluster, self.state, objects, setup.timeout, setup.emit, setup.stop)
            yield Task(changes_of(cluster, objects), partial(controller.install_controller, *given))

    def record(self) -> Iterator[Task]:
        """Write init's ConfigMap. It comes last, so it also shows that init has once finished."""
        image = self.setup.image("kit").reference(self.state.registry.address)
        record = new_object("v1", "ConfigMap", *INIT_RECORD, labels=MANAGED_BY_DUNNAGE)
        data = dig(self.cluster.get(*address_of(record)), "data") or {}
        if data.get("kitImage") != image:
            data = {"kitImage": image, "kitArchitecture": self._kit_architecture}
        yield self._writing(record | {"data": data}, manager="dunnage")

    @property
    def _kit_architecture(self) -> str:
        return str(self.setup.image("kit").config(self.setup.content)["architecture"])

    def _writing(self, obj: Object, manager: str = "zarf") -> Task:
        write = partial(self.cluster.apply, obj, force=True, manager=manager)
        return Task(changes_of(self.cluster, [obj]), write)

    def _stale_pull_secrets(self) -> Iterator[Object]:
        """Yield an update for each pull Secret, in any namespace, whose login changes."""
        before = zarf_state.ZarfState.model_validate(self.draft.before).on(self.cluster)
        same = [each for each in before.pull_secrets("") if not before.is_withheld(each)]
        changed = [each for each in self.state.pull_secrets("") if each not in same]
        return copies_of(
            self.cluster, [*changed, registry_secret(self.state, "")] if changed else []
        )

    def _pushing(self, image: StoredImage) -> Task:
        setup, there = self.setup, False
        asking = partial(images.is_pushed, image, self.cluster, self.state, setup.stop, self.reach)
        if not self.own_registry:
            there = asking()  # which also tries the login before it is recorded
        elif self._is_running(zarf_state.REGISTRY_SERVICE):
            with suppress(DunnageError):  # a registry that does not answer is yet to be repaired
                there = asking()
            setup.stop.check()
        given = (image, self.cluster, self.state, setup.content, setup.emit, setup.stop, self.reach)
        change = Change(address=image.name, type="image", action="push")
        return Task([] if there else [change], partial(images.push, *given))

    def _keeps(self, role: str, deployment: str) -> bool:
        finished = self.cluster.get("v1", "ConfigMap", *INIT_RECORD)
        return role in self.setup.keeps and bool(finished) and self._is_running(deployment)

    def _is_running(self, deployment: str) -> bool:
        found = self.cluster.get("apps/v1", "Deployment", deployment, zarf_state.NAMESPACE)
        return health_of(found).ready and bool(found and found["spec"]["replicas"])


def _masked(attribute: AttributeChange, redactor: Redactor) -> AttributeChange:
    values = {"before": redactor.data(attribute.before), "after": redactor.data(attribute.after)}
    return attribute.model_copy(update=values)
