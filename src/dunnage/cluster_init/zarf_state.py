"""Building `zarf-state` from init's settings. What a cluster has recorded is never regenerated."""

from __future__ import annotations

import base64
import copy
import json
import secrets
import string
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.pods.namespace import INIT_RECORD
from dunnage.cluster.zarf import state as zarf_state
from dunnage.cluster.zarf.state import (
    ARTIFACT_URL,
    DEFAULT_USERS,
    GIT_URL,
    NAMESPACE,
    GitServer,
    RegistryInfo,
    ZarfState,
)
from dunnage.cluster_init.settings import (
    InitSettings,
    Locate,
    RegistrySettings,
    ServerSettings,
    shared_login,
)
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.webhook import certificates

NAME = "zarf-state"
_WRITTEN = "dunnage.dev/written"
"""On the Secret: which parts of the state dunnage wrote. The rest is adopted."""
_ROTATIONS = "rotations"
"""A key of the Secret, while logins are being replaced. `rotation.py` describes it."""
_SECTIONS = {"registry": "registryInfo", "git": "gitServer"}
_NODE_PORT = 31999
_AGENT_HOST = "agent-hook.zarf.svc"
_AGENT_FILES = {"ca": "ca.crt", "cert": "tls.crt", "key": "tls.key"}
_KEEP = "Leave it out, to keep what the cluster has."
_BY_PROVIDER = {
    "k3s://k3d-": "k3d",
    "kind://": "kind",
    "aws:///": "eks",
    "gce://": "gke",
    "azure:///subscriptions": "aks",
}
_BY_LABEL = {
    ("node.kubernetes.io/instance-type", "k3s"): "k3s",
    ("microk8s.io/cluster", "true"): "microk8s",
}
_BY_IMAGE = {
    "rancher/rancher-agent:v2": "rke2",
    "projects.registry.vmware.com/tkg/tanzu_core/": "tkg",
}

Logins = dict[str, str]
"""Fields of a server's section in the state, such as `pushPassword`."""


@dataclass
class StateDraft:
    """The state before and after init. It is plain JSON, so a newer Zarf's fields survive."""

    found: Object | None
    before: dict[str, Any]
    after: dict[str, Any]
    written: set[str] = field(default_factory=set)
    """The sections that dunnage wrote, among `cluster`, `registry` and `git`."""

    rotations: dict[str, Any] = field(default_factory=dict)
    """The changes of logins that are not finished, by role."""

    def state(self, cluster: Cluster) -> ZarfState:
        return ZarfState.model_validate(self.after).on(cluster)

    def section(self, role: str) -> dict[str, Any]:
        section: dict[str, Any] = self.after[_SECTIONS[role]]
        return section

    def set_artifact_token(self, token: str) -> None:
        """Record Gitea's package registry as the artifact server, with the git push user."""
        user = self.section("git")["pushUsername"]
        login = {"pushUsername": user, "pushPassword": token}
        self.after["artifactServer"] = {"address": ARTIFACT_URL + user} | login


def read_draft(cluster: Cluster) -> StateDraft:
    """Read the state of an initialised cluster, to change it."""
    zarf_state.require_state(cluster)  # which explains a missing or damaged one
    found = cluster.get("v1", "Secret", NAME, NAMESPACE) or {}
    before, rotations = (
        json.loads(base64.b64decode(found["data"].get(key, "")) or "{}")
        for key in ("state", _ROTATIONS)
    )
    written = found["metadata"].get("annotations", {}).get(_WRITTEN, "").split()
    return StateDraft(found, before, copy.deepcopy(before), set(written), rotations)


def draft_state(cluster: Cluster, settings: InitSettings, locate: Locate) -> StateDraft:
    """Plan the new state, changing nothing. Refuse a change to an immutable setting."""
    if cluster.get("v1", "Secret", NAME, NAMESPACE):
        for role in (draft := read_draft(cluster)).rotations:
            raise DunnageError(
                f"a change of the {role} logins is not finished",
                remedy=f"Finish it with `dunnage tools update-creds {role}`.",
            )
    elif settings.adopt:
        raise DunnageError(
            "the cluster has no zarf-state to adopt",
            remedy="Initialise it with Zarf first, or leave out `adopt`.",
            location=locate("adopt"),
        )
    else:
        draft = StateDraft(None, {}, _blank(cluster), {"cluster"})
    if "registry" in draft.written and not cluster.get("v1", "ConfigMap", *INIT_RECORD):
        _revise_registry(draft, settings.registry)
    problems = _set_general(draft, settings, locate)
    for role, server in (("registry", settings.registry), ("git", settings.git)):
        if role in draft.written:
            _separate_logins(role, draft.after.get(_SECTIONS[role]) or {})
        if server and (draft.after.get(_SECTIONS[role]) or {}).get("address"):
            problems += _compare(draft, role, server, settings.update_credentials, locate)
        elif server:
            draft.after[_SECTIONS[role]] = _new_server(role, server, draft.after.get("ipFamily"))
            draft.written.add(role)
            if role == "git" and not server.url and not draft.state(cluster).artifact.address:
                draft.set_artifact_token("")  # Gitea issues it, once it runs
        if server and role in draft.written and not problems:
            problems += _shared_login(role, draft.after[_SECTIONS[role]], locate)
    raise_errors(problems)
    if "cluster" in draft.written:
        _set_agent(draft, settings.webhook)
    return draft


def write_state(cluster: Cluster, draft: StateDraft) -> None:
    """Write the state, unless someone else has since the draft was read."""
    data = {"state": json.dumps(draft.after), _ROTATIONS: json.dumps(draft.rotations)}
    obj = zarf_state.secret(NAME, NAMESPACE, data)
    if draft.found:
        obj = copy.deepcopy(draft.found) | {"data": draft.found["data"] | obj["data"]}
    if not draft.rotations:
        del obj["data"][_ROTATIONS]
    obj["metadata"].setdefault("annotations", {})[_WRITTEN] = " ".join(sorted(draft.written))
    try:
        cluster.write(obj, new=not draft.found)
    except ApiError as error:
        if error.status != 409:
            raise
        raise DunnageError(
            "the cluster's zarf-state was changed by someone else meanwhile",
            remedy="Run the command again, which keeps the credentials that it has now.",
        ) from error


def _blank(cluster: Cluster) -> dict[str, Any]:
    return {
        "zarfAppliance": False,
        "distro": distro(cluster),
        "storageClass": default_storage_class(cluster),
        "ipFamily": ip_family(cluster),
        "agentMutationPolicy": "all",
    }


def _set_agent(draft: StateDraft, webhook: bool) -> None:
    """Record an agent certificate. With none, `zarf init` would exempt every namespace."""
    agent = ZarfState.model_validate(draft.after).agent
    if agent.cert and not agent.unused:
        return
    if not webhook:
        draft.after.pop("agentTLS", None)
        return
    held = {file: base64.b64decode(getattr(agent, key)) for key, file in _AGENT_FILES.items()}
    if certificates.is_due(held, now := datetime.now(UTC)):
        files = certificates.issue(now, _AGENT_HOST)
        new = {key: base64.b64encode(files[file]).decode() for key, file in _AGENT_FILES.items()}
        draft.after["agentTLS"] = new | {"unused": True}


def _revise_registry(draft: StateDraft, server: RegistrySettings) -> None:
    """Let the registry's port or mode change, as long as init has never finished."""
    section = draft.after["registryInfo"]
    if section["registryMode"] != "nodeport":
        return
    if server.url:
        del draft.after["registryInfo"]
    elif server.port:
        port, host = int(server.port), section["address"].rpartition(":")[0]
        section |= {"address": f"{host}:{port}", "nodePort": port, "port": port}


def _set_general(draft: StateDraft, settings: InitSettings, locate: Locate) -> list[Problem]:
    problems = []
    for key, name, given, unset in (
        ("storageClass", "storageClass", settings.storage_class, ""),
        ("mutationPolicy", "agentMutationPolicy", settings.mutation_policy, "all"),
    ):
        if not given or given == (draft.after.get(name) or unset):
            continue
        if "cluster" in draft.written:
            draft.after[name] = given
        elif key != "storageClass" or "git" not in settings.images():  # else it is for Gitea alone
            summary = f"init's {key} differs from the one in Zarf's state of this cluster"
            remedy = f"{_KEEP} To change it, run `zarf init` again."
            problems.append(Problem(summary, remedy=remedy, location=locate(key)))
    return problems


def _is_internal(role: str, section: dict[str, Any]) -> bool:
    return (RegistryInfo if role == "registry" else GitServer).model_validate(section).internal


def _has_one_password(section: dict[str, Any]) -> bool:
    return bool(section.get("pushPassword")) and section["pushPassword"] == section.get(
        "pullPassword"
    )


def _has_one_user(section: dict[str, Any]) -> bool:
    """Whether both logins have one user name, ignoring case as Gitea does."""
    return bool(section.get("pushUsername", "").lower() == section.get("pullUsername", "").lower())


def _separate_logins(role: str, section: dict[str, Any]) -> None:
    """Replace a recorded pull login that can push: with a new one, or externally with none."""
    if not _is_internal(role, section):
        if _has_one_password(section):
            section |= {"pullUsername": "", "pullPassword": ""}
    elif _has_one_user(section):
        name = f"{section['pushUsername']}-pull"
        section |= {"pullUsername": name, "pullPassword": random_text(24)}
    elif _has_one_password(section):
        section["pullPassword"] = random_text(24)


def _shared_login(role: str, section: dict[str, Any], locate: Locate) -> list[Problem]:
    """Refuse a pull login that equals the push login once defaults and the record are added."""
    if _is_internal(role, section) and _has_one_user(section):
        key = "pullUsername"
    elif _has_one_password(section):
        key = "pullPassword"
    else:
        return []
    summary, remedy = shared_login(role, key)
    return [Problem(summary, remedy=remedy, location=locate(role, key))]


def _given(role: str, server: ServerSettings) -> dict[str, Any]:
    """Return the settings that were given, under the state's field names."""
    given = server.model_dump(exclude={"url", "image", "size"})
    url = server.url.removeprefix("https://") if role == "registry" else server.url
    given |= {"address": url.rstrip("/"), "port": int(given.get("port") or 0)}
    return {key: value for key, value in given.items() if value}


def _new_server(role: str, server: ServerSettings, ip_family: str | None) -> dict[str, Any]:
    given = _given(role, server)
    if server.url:
        user, password = server.push_username, server.push_password
        new = {"pushUsername": user, "pushPassword": password}
        new |= {"pullUsername": "", "pullPassword": ""}
    else:
        new = dict(zip(("pushUsername", "pullUsername"), DEFAULT_USERS[role], strict=True))
        new |= {"pushPassword": random_text(24), "pullPassword": random_text(24)}
    if role == "git":
        return {"address": GIT_URL} | new | given
    port = 0 if server.url else given.get("port", _NODE_PORT)
    registry = {
        "address": f"{'[::1]' if ip_family == 'ipv6' else '127.0.0.1'}:{port}",
        "nodePort": port,
        "port": port,
        "secret": random_text(48),
        "registryMode": "external" if server.url else "nodeport",
        "mtlsStrategy": "none",
    }
    return registry | new | given


def _compare(
    draft: StateDraft, role: str, server: ServerSettings, update: bool, locate: Locate
) -> list[Problem]:
    section = draft.after[_SECTIONS[role]]
    recorded = (RegistryInfo if role == "registry" else GitServer).model_validate(section)
    held = section | {"address": recorded.address.rstrip("/"), "port": getattr(recorded, "port", 0)}
    differing = {k: v for k, v in _given(role, server).items() if v != held.get(k)}
    # The registry's address stays, since running pods name it.
    changeable = bool(server.url) and role in draft.written and not recorded.internal
    changeable &= role == "git" or "address" not in differing
    if update and changeable:
        section |= _given(role, server)
        return []
    if changeable:
        remedy = f"{_KEEP} To replace it, add --update-credentials, or `updateCredentials: true`."
    elif role not in draft.written:
        remedy = f"{_KEEP} To change it, run `zarf tools update-creds {role}`."
    elif all(key.endswith("Password") for key in differing):
        remedy = f"{_KEEP} To change it, run `dunnage tools update-creds {role}`."
    else:
        remedy = f"{_KEEP} It cannot be changed once the cluster is initialised."
    keys = ["url" if key == "address" else key for key in differing]
    summary = "init's {}.{} differs from the one that the cluster was initialised with"
    return [Problem(summary.format(role, k), remedy=remedy, location=locate(role, k)) for k in keys]


def random_text(length: int) -> str:
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(length))


def distro(cluster: Cluster) -> str:
    """Detect the distribution exactly as Zarf does, since packages select components by it."""
    node = next(iter(cluster.list("v1", "Node")), {})
    provider, metadata = node.get("spec", {}).get("providerID", ""), node.get("metadata", {})
    images = [n for each in node.get("status", {}).get("images", ()) for n in each["names"] or ()]
    signs = [
        *(name for start, name in _BY_PROVIDER.items() if provider.startswith(start)),
        *(name for label, name in _BY_LABEL.items() if label in metadata.get("labels", {}).items()),
        *["dockerdesktop"] * (metadata.get("name") == "docker-desktop"),
        *(name for start, name in _BY_IMAGE.items() if any(n.startswith(start) for n in images)),
        *["eksanywhere"] * bool(cluster.get("v1", "Namespace", "eksa-system")),
    ]
    return signs[0] if signs else "unknown"


def ip_family(cluster: Cluster) -> str:
    """Detect the IP families, by a dry run of a Service that asks for both."""
    probe = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"generateName": "dunnage-probe-", "namespace": "default"},
        "spec": {"ipFamilyPolicy": "PreferDualStack", "ports": [{"port": 443}]},
    }
    families = cluster.write(probe, new=True, dry_run=True)["spec"]["ipFamilies"]
    return "dual" if len(families) > 1 else str(families[0]).lower()


def default_storage_class(cluster: Cluster) -> str:
    mark = ("storageclass.kubernetes.io/is-default-class", "true")
    classes = (each["metadata"] for each in cluster.list("storage.k8s.io/v1", "StorageClass"))
    defaults = [each for each in classes if mark in each.get("annotations", {}).items()]
    return max(defaults, key=lambda each: each["creationTimestamp"])["name"] if defaults else ""
