"""The in-cluster Gitea, with the Service name and the two users that Zarf's has."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx

from dunnage.cluster.client import Cluster, Object, new_object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.objects import dig
from dunnage.cluster.port_forward import git_address
from dunnage.cluster.system_workloads import container_security
from dunnage.cluster.websocket import execute
from dunnage.cluster.zarf.state import GIT_PORT, GIT_SERVICE, GIT_URL, NAMESPACE, ZarfState
from dunnage.cluster_init.storage import Storage
from dunnage.cluster_init.zarf_state import Logins, read_draft, write_state
from dunnage.errors import DunnageError
from dunnage.process.retry import poll
from dunnage.process.stop import Stop
from dunnage.sources import http

NAME, SIZE = "dunnage-gitea", "10Gi"
_LABEL = ("app.kubernetes.io/name", NAME)
_DATA = "/var/lib/gitea"
_GITEA = ("gitea", "--config", "/etc/gitea/app.ini")
# Every namespace has the pull login, and one of them could otherwise lock the others out.
_ACCOUNT_CHANGES = "deletion,change_username,manage_credentials,manage_mfa"
_ROTATION_TOKEN = "dunnage-rotation"
_ROTATION_SCOPES = {"push": ["all"], "pull": ["read:repository", "read:user"]}
# With Zarf's name for it, either tool replaces the token that the other made.
_ARTIFACT_TOKEN = {"name": "zarf-artifact-registry-token", "scopes": ["read:user", "write:package"]}
# FORCE_PRIVATE covers only repositories. Without REQUIRE_SIGNIN_VIEW, anyone can read packages.
_SETTINGS = f"""\
RUN_MODE = prod
WORK_PATH = {_DATA}
[server]
HTTP_PORT = {GIT_PORT}
ROOT_URL = {GIT_URL}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 10000
[security]
INSTALL_LOCK = true
SECRET_KEY_URI = file:{_DATA}/secret-key
MIN_PASSWORD_LENGTH = 1
[service]
DISABLE_REGISTRATION = true
REQUIRE_SIGNIN_VIEW = true
[repository]
ENABLE_PUSH_CREATE_USER = true
FORCE_PRIVATE = true
ALLOW_FORK_WITHOUT_MAXIMUM_LIMIT = false
DEFAULT_REPO_UNITS = repo.code,repo.releases
[admin]
USER_DISABLED_FEATURES = {_ACCOUNT_CHANGES}
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""
# The image's own start-up scripts are not used. Gitea adds its internal tokens to the file.
_START = f"""set -e
mkdir -p "$HOME"
[ -s {_DATA}/secret-key ] || gitea generate secret SECRET_KEY > {_DATA}/secret-key
printf %s "$SETTINGS" > {_GITEA[-1]}
exec {" ".join(_GITEA)} web
"""
# A token lets the real passwords travel over the API, and never in a command's arguments.
_FIRST_USER = f"""user() {{ {" ".join(_GITEA)} admin user "$@"; }}
user create --admin --username "$1" --email push@gitea.invalid --random-password \\
  --must-change-password=false > /dev/null
user generate-access-token --username "$1" --token-name "$2" --scopes write:admin --raw
"""


def installed_by_zarf(cluster: Cluster) -> bool:
    service = cluster.get("v1", "Service", GIT_SERVICE, NAMESPACE)
    labels = service["metadata"].get("labels", {}) if service else MANAGED_BY_DUNNAGE
    return not MANAGED_BY_DUNNAGE.items() <= labels.items()


def running_image(cluster: Cluster) -> str:
    pod = dig(cluster.get("apps/v1", "Deployment", NAME, NAMESPACE), "spec", "template", "spec")
    return str(next(each["image"] for each in pod["containers"] if each["name"] == "gitea"))


def gitea_objects(image: str, storage: Storage) -> list[Object]:
    selector = dict([_LABEL])
    labels = selector | MANAGED_BY_DUNNAGE
    scratch = {"settings": "/etc/gitea", "tmp": "/tmp"}
    # Gitea refuses to start as any other user than the one that its settings name.
    settings = _SETTINGS if storage.any_user else f"RUN_USER = git\n{_SETTINGS}"
    environment = {"SETTINGS": settings, "HOME": f"{_DATA}/git", "TMPDIR": scratch["tmp"]}
    container = {
        "name": "gitea",
        "image": image,
        "command": ["/bin/sh", "-c", _START],
        "env": [{"name": name, "value": value} for name, value in environment.items()],
        "ports": [{"name": "http", "containerPort": GIT_PORT}],
        "readinessProbe": {
            "httpGet": {"path": "/api/healthz", "port": "http"},
            "periodSeconds": 2,
            "timeoutSeconds": 5,
        },
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "securityContext": container_security(),
        "volumeMounts": [
            *storage.mounts(_DATA),
            *({"name": name, "mountPath": path} for name, path in scratch.items()),
        ],
    }
    pod = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "shareProcessNamespace": True,  # so that the pause process reaps what git leaves behind
        "imagePullSecrets": [{"name": "private-registry"}],
        "securityContext": storage.pod_security,
        "containers": [container],
        "volumes": [*storage.volumes, *({"name": name, "emptyDir": {}} for name in scratch)],
    }
    service = {"selector": selector, "ports": [{"name": "http", "port": GIT_PORT}]}
    deployment = {
        "replicas": 1,
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": selector},
        "template": {"metadata": {"labels": selector | {"zarf.dev/agent": "ignore"}}, "spec": pod},
    }
    return [
        new_object("v1", "Service", GIT_SERVICE, NAMESPACE, labels, spec=service),
        new_object("apps/v1", "Deployment", NAME, NAMESPACE, labels, spec=deployment),
    ]


def users_work(cluster: Cluster, state: ZarfState) -> bool:
    """Whether both logins work. The pull password is set last, so this proves the setup."""
    git = state.git
    logins = ((git.push_username, git.push_password), (git.pull_username, git.pull_password))
    with _api(cluster, state) as client:
        return all(client.get("user", auth=login).is_success for login in logins)


def make_users(cluster: Cluster, state: ZarfState, stop: Stop) -> None:
    """Create the push user as administrator, as Zarf expects, and a read-only pull user."""
    git = state.git
    login = (git.push_username, git.push_password)
    owner, reader = (quote(name, safe="") for name in (git.push_username, git.pull_username))
    with _api(cluster, state) as client:
        if not client.get("user", auth=login).is_success:
            name = f"dunnage-init-{secrets.token_hex(4)}"
            token = {"Authorization": f"token {_token(cluster, git.push_username, name, stop)}"}
            _edit(client, owner, {"password": git.push_password}, headers=token)
        for each in _check(client.get(f"users/{owner}/tokens", auth=login)).json():
            if each["name"].startswith("dunnage-init-"):
                _check(client.delete(f"users/{owner}/tokens/{each['id']}", auth=login))
        if client.get(f"users/{reader}", auth=login).status_code == 404:
            new = {"username": git.pull_username, "email": "pull@gitea.invalid"}
            new["password"] = secrets.token_hex(16)
            _check(client.post("admin/users", json=new, auth=login))
        limits = {"max_repo_creation": 0, "allow_create_organization": False}
        _edit(client, reader, limits | {"password": git.pull_password}, auth=login)


def artifact_token_works(cluster: Cluster, state: ZarfState) -> bool:
    login = (state.artifact.push_username, state.artifact.push_password)
    with _api(cluster, state) as client:
        return client.get("user", auth=login).is_success


def issue_artifact_token(cluster: Cluster) -> None:
    """Replace the push user's token for Gitea's package registry, and record it in `zarf-state`."""
    draft = read_draft(cluster)
    state = draft.state(cluster)
    tokens = f"users/{quote(state.git.push_username, safe='')}/tokens"
    with _as_administrator(cluster, state) as client:
        _revoke(client, f"{tokens}/{_ARTIFACT_TOKEN['name']}")
        draft.set_artifact_token(_check(client.post(tokens, json=_ARTIFACT_TOKEN)).json()["sha1"])
    write_state(cluster, draft)


@dataclass(frozen=True)
class GiteaLogins:
    """Gitea, as a `rotation.Server`. Its temporary logins are tokens, which serve as passwords."""

    cluster: Cluster

    def check(self, state: ZarfState, logins: Logins) -> None:
        """Raise unless Gitea answers to the recorded logins."""
        if not users_work(self.cluster, state):
            raise DunnageError(
                "Gitea does not accept the logins in zarf-state", remedy="Run `dunnage init`."
            )

    def add_temporary(self, state: ZarfState) -> Logins:
        self.keep_only(state)  # an interrupted run may have made them
        users = {"push": state.git.push_username, "pull": state.git.pull_username}
        logins = {}
        with _as_administrator(self.cluster, state) as client:
            for use, user in users.items():
                token = {"name": _ROTATION_TOKEN, "scopes": _ROTATION_SCOPES[use]}
                made = _check(client.post(f"users/{quote(user, safe='')}/tokens", json=token))
                logins[f"{use}Password"] = made.json()["sha1"]
        return logins

    def add(self, state: ZarfState, logins: Logins) -> None:
        with _as_administrator(self.cluster, state) as client:
            for use in ("pull", "push"):
                user = quote(logins[f"{use}Username"], safe="")
                _edit(client, user, {"password": logins[f"{use}Password"]})

    def keep_only(self, state: ZarfState) -> None:
        with _as_administrator(self.cluster, state) as client:
            for user in (state.git.pull_username, state.git.push_username):
                _revoke(client, f"users/{quote(user, safe='')}/tokens/{_ROTATION_TOKEN}")


@contextmanager
def _as_administrator(cluster: Cluster, state: ZarfState) -> Iterator[httpx.Client]:
    with _api(cluster, state) as client:
        client.auth = httpx.BasicAuth(state.git.push_username, state.git.push_password)
        yield client


def _revoke(client: httpx.Client, token_path: str) -> None:
    if (done := client.delete(token_path)).status_code != 404:
        _check(done)


def _edit(client: httpx.Client, user: str, fields: dict[str, Any], **how: Any) -> None:
    body = {"login_name": user, "source_id": 0, "must_change_password": False} | fields
    _check(client.patch(f"admin/users/{user}", json=body, **how))


def _token(cluster: Cluster, user: str, name: str, stop: Stop) -> str:
    for _ in poll(30, stop):
        for pod in cluster.list("v1", "Pod", NAMESPACE, "=".join(_LABEL), "status.phase=Running"):
            if "deletionTimestamp" not in pod["metadata"]:
                command = ["/bin/sh", "-c", _FIRST_USER, "sh", user, name]
                place = (NAMESPACE, pod["metadata"]["name"], "gitea")
                return execute(cluster, *place, command, check=stop.check).split()[-1]
    raise DunnageError("Gitea has no running pod", remedy="Run the command again.")


@contextmanager
def _api(cluster: Cluster, state: ZarfState) -> Iterator[httpx.Client]:
    try:
        with git_address(cluster, state) as address, http.client() as client:
            client.base_url = httpx.URL(f"{address}/api/v1/")
            yield client
    except httpx.HTTPError as error:
        raise DunnageError(
            "cannot reach the cluster's Gitea", detail=str(error), remedy="Run the command again."
        ) from None


def _check(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise DunnageError(
            f"Gitea refused to set up its users, with {response.status_code}",
            detail=f"{response.request.url.path}: {response.text[:300]}",
            remedy=f"See `kubectl logs --namespace {NAMESPACE} deployment/{NAME}`.",
        )
    return response
