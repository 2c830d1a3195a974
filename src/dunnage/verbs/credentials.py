"""`tools get-creds` and `update-creds`: reading and replacing the logins in `zarf-state`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Unpack

from dunnage.cluster.client import Cluster, new_object
from dunnage.cluster.connect import connect
from dunnage.cluster.pods.namespace import INIT_RECORD, kit_image
from dunnage.cluster.zarf.state import NAMESPACE, ServerInfo, ZarfState, require_state
from dunnage.cluster_init import gitea, webhook
from dunnage.cluster_init.objects import attribute_changes, change_to
from dunnage.cluster_init.pull_secrets import distribute
from dunnage.cluster_init.registry.install import installed_by_others
from dunnage.cluster_init.registry.logins import RegistryLogins
from dunnage.cluster_init.rotation import rotate
from dunnage.cluster_init.tasks import Task
from dunnage.cluster_init.zarf_state import NAME, Logins, random_text, read_draft, write_state
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import named_cluster
from dunnage.deployment.results import Result
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.oci.artifacts import explained
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.protocol.changes import Change
from dunnage.protocol.cluster_registry import open_registry
from dunnage.state.stores.kubernetes import ClusterStore
from dunnage.verbs.init import approve_setup
from dunnage.webhook import names as webhook_names

SERVICES = ("registry", "git", "artifact", "agent")
_LOGIN_KEYS = ("pushUsername", "pushPassword", "pullUsername", "pullPassword")
_TOKENS = "A package that took a password from a ###ZARF_…_AUTH_…### token must be deployed again."


class Credential(Frozen):
    application: str
    username: str
    password: str
    connect: str
    get_creds_key: str


@explaining_os_errors()
def credentials(**options: Unpack[Options]) -> list[Credential]:
    """Return the logins of the cluster's registry, git and artifact servers, in clear."""
    state = require_state(connect(named_cluster(RunSettings.of(options).cluster)))
    state.require_whole("read the push logins")
    return [
        Credential(
            application=role.title() + suffix,
            username=username,
            password=password,
            connect=f"dunnage connect {'git' if role == 'artifact' else role}",
            get_creds_key=role + key,
        )
        for role, server in _servers(state).items()
        for suffix, key, username, password in (
            ("", "", server.push_username, server.push_password),
            (" (read-only)", "-readonly", server.pull_username, server.pull_password),
        )
        if server.address and password
    ]


@explaining_os_errors()
def update_credentials(
    service: str | None = None,
    given: Mapping[str, Logins] | None = None,
    *,
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> Result:
    """Replace the logins of one of `SERVICES`, or of all that the cluster has.

    `given` has new fields of `zarf-state`, by service. A server of init's gets random passwords for
    those that are not given.
    """
    settings = RunSettings.of(options)
    cluster = connect(named_cluster(settings.cluster))
    planner = _Planner(cluster, settings)
    tasks = [
        task
        for each in ([service] if service else SERVICES)
        for task in planner.tasks(each, dict((given or {}).get(each, {})), asked=bool(service))
    ]
    changes = [change for task in tasks for change in task.changes]
    notes = list(dict.fromkeys(task.note for task in tasks if task.note))
    approval = Approval(confirm, show=show, approve=approve)
    result = approve_setup("credentials", cluster, changes, approval, notes)
    for task in tasks:
        task.carry_out()
    return result


class _Planner:
    def __init__(self, cluster: Cluster, settings: RunSettings) -> None:
        self.cluster, self.settings, self.state = cluster, settings, require_state(cluster)
        self.state.require_whole("change the cluster's logins")
        self.draft = read_draft(cluster)

    def tasks(self, service: str, given: Logins, *, asked: bool) -> Iterator[Task]:
        """A service that is not `asked` for by name is skipped if there is nothing to change."""
        if service == "agent":
            yield from self._agent(asked)
        elif service == "artifact":
            yield from self._artifact(asked)
        elif not (server := _servers(self.state)[service]).address:
            if asked or given:
                raise DunnageError(
                    f"the cluster's zarf-state has no {service} server",
                    remedy="Add one with `dunnage init`.",
                )
        elif server.internal:
            yield self._own(service, given)
        elif given:
            yield self._external(service, given)
        elif asked:
            raise DunnageError(
                f"{server.address} is an external server, so dunnage cannot make its passwords",
                remedy=f"Give the new ones, as with --{service}-push-password.",
            )

    def _own(self, role: str, given: Logins) -> Task:
        cluster, settings, section = self.cluster, self.settings, self.draft.section(role)
        if (installed_by_others if role == "registry" else gitea.installed_by_zarf)(cluster):
            raise _zarfs(f"the {role} server", role)
        begun = self.draft.rotations.get(role)
        fixed = ("address", "pushUsername", "pullUsername") if role == "git" else ("address",)
        _refuse_changes(role, section, given, fixed)
        given.pop("address", None)
        logins = {key: section[key] for key in _LOGIN_KEYS}
        logins |= {"pushPassword": random_text(24), "pullPassword": random_text(24)} | given
        if begun and not given.items() <= (logins := begun["logins"]).items():
            raise DunnageError(
                f"an earlier change of the {role} logins is not finished",
                remedy=f"Run `dunnage tools update-creds {role}` with no logins, then this again.",
            )
        _refuse_shared(role, logins, one_user=logins["pushUsername"] == logins["pullUsername"])
        server: RegistryLogins | gitea.GiteaLogins = gitea.GiteaLogins(cluster)
        if role == "registry":
            server = RegistryLogins(cluster, settings.steps.timeout or 300, settings.stop)
        server.check(self.state, logins)

        def carry_out() -> None:
            with self._lock():
                rotate(cluster, role, server, logins, settings.emit, settings.stop)

        reason = "this finishes an interrupted change" if begun else ""
        return Task([_change(role, section, logins, reason)], carry_out, _TOKENS)

    def _external(self, role: str, given: Logins) -> Task:
        cluster, draft = self.cluster, read_draft(self.cluster)
        section = draft.section(role)
        _refuse_changes(role, section, given, ("address",) if role == "registry" else ())
        before = dict(section)
        if _servers(self.state)[role].pull_login_withheld:
            section |= {"pullUsername": "", "pullPassword": ""}
        section |= given
        _refuse_shared(role, section, one_user=False)
        state = draft.state(cluster)
        if role == "registry":
            self._try_registry(state)

        def carry_out() -> None:
            current = read_draft(cluster)
            current.section(role).update(section)
            write_state(cluster, current)
            distribute(cluster, current.state(cluster), role)

        return Task([_change(role, before, section, "")], carry_out, _TOKENS)

    def _try_registry(self, state: ZarfState) -> None:
        """Refuse a login that the registry does not accept, before any namespace gets it."""
        remedy = "Set the login on the registry first. Nothing was changed."
        reach = replace(self.settings.registry(), login_remedy=remedy)
        registry = state.registry
        as_pull = {"push_username": registry.pull_username, "push_password": registry.pull_password}
        for each in (registry, registry.model_copy(update=as_pull)):
            trying = state.model_copy(update={"registry": each})
            if each.push_password:
                with (
                    explained(f"cannot log in to {registry.address} as {each.push_username}"),
                    open_registry(self.cluster, trying, self.settings.stop, reach) as connection,
                    connection.request("GET", "", ()),
                ):
                    pass

    def _artifact(self, asked: bool) -> Iterator[Task]:
        """Replace the token of Gitea's package registry. Only if `asked` is a first one made."""
        cluster, state, server = self.cluster, self.state, self.state.artifact
        is_giteas = state.git.internal and (server.internal or not server.address)
        if not (asked or (is_giteas and server.address)):
            return
        if not is_giteas:
            raise DunnageError(
                "dunnage makes an artifact token only for the cluster's own Gitea",
                remedy="Run `zarf tools update-creds artifact` for an external server."
                if server.address
                else "Install Gitea with `dunnage init --components git-server`.",
            )
        if gitea.installed_by_zarf(cluster):
            raise _zarfs("the git server", "artifact")

        def carry_out() -> None:
            with self._lock():
                gitea.issue_artifact_token(cluster)

        secret = new_object("v1", "Secret", NAME, NAMESPACE)
        change = change_to(secret, "update", reason="Gitea issues a new token, and revokes the old")
        address = f"{change.address} (artifact)"
        yield Task([change.model_copy(update={"address": address})], carry_out)

    def _lock(self) -> AbstractContextManager[object]:
        store = ClusterStore(self.cluster.target, INIT_RECORD[1])
        return store.lock("dunnage-credentials", "dunnage tools update-creds")

    def _agent(self, asked: bool) -> Iterator[Task]:
        cluster, settings = self.cluster, self.settings
        if webhook.has_zarf_agent(cluster):
            if asked:
                raise _zarfs("the agent", "agent")
            yield Task(note="Zarf's agent keeps its certificate.")
        elif cluster.get(*webhook_names.CONFIGURATION_KIND, webhook_names.CONFIGURATION):
            secret = new_object("v1", "Secret", webhook_names.NAME, webhook_names.NAMESPACE)
            image = kit_image(cluster)

            def renew() -> None:
                state = require_state(cluster)
                webhook.install_webhook(
                    cluster, state, image, settings.emit, settings.stop, renew=True
                )

            yield Task([change_to(secret, "update", reason="its certificate is renewed")], renew)
        elif asked:
            raise DunnageError("the cluster has no webhook", remedy="Run `dunnage init`.")


def _servers(state: ZarfState) -> dict[str, ServerInfo]:
    return {"registry": state.registry, "git": state.git, "artifact": state.artifact}


def _change(role: str, before: Mapping[str, Any], after: Mapping[str, Any], reason: str) -> Change:
    shown = attribute_changes({role: {**before, **after}}, {role: before}, ("password", "secret"))
    change = change_to(new_object("v1", "Secret", NAME, NAMESPACE), "update", attributes=shown)
    return change.model_copy(update={"address": f"{change.address} ({role})", "reason": reason})


def _refuse_changes(
    role: str, section: Mapping[str, Any], given: Logins, keys: Sequence[str]
) -> None:
    for key in (each for each in keys if given.get(each, section[each]) != section[each]):
        raise DunnageError(
            f"the {key} of the {role} server cannot change, since deployed objects name it",
            remedy="Leave it out.",
        )


def _refuse_shared(role: str, logins: Mapping[str, Any], *, one_user: bool) -> None:
    if one_user or (logins["pushPassword"] and logins["pushPassword"] == logins["pullPassword"]):
        raise DunnageError(
            f"the {role} pull login would be the push login, and every namespace gets it",
            remedy="Give the pull login a read-only user with a password of its own.",
        )


def _zarfs(what: str, service: str) -> DunnageError:
    return DunnageError(
        f"Zarf installed {what}, whose Helm release holds its credentials",
        remedy=f"Run `zarf tools update-creds {service}`.",
    )
