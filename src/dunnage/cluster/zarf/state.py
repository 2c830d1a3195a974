"""The `zarf-state` Secret: where an initialised cluster keeps its images and repositories."""

from __future__ import annotations

import base64
import json
from collections.abc import Collection
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, PrivateAttr, field_validator, model_validator

from dunnage.cluster.client import ApiError, Cluster, Object, describe, new_object
from dunnage.cluster.names import REGISTRY_SECRET
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.host import is_loopback

NAMESPACE = "zarf"
MANAGED_BY_ZARF = {"app.kubernetes.io/managed-by": "zarf"}
REGISTRY_SERVICE, REGISTRY_PORT = "zarf-docker-registry", 5000
PUSH_ADDRESS = "dunnage.dev/push-address"
"""An annotation on a read-only registry Service: the `host:port` to which pods push."""
CONTENT_REPOSITORY = "dunnage/content"
"""The registry's repository from which runner pods take their code and programs."""
GIT_SERVICE, GIT_PORT = "zarf-gitea-http", 3000
GIT_URL = f"http://{GIT_SERVICE}.{NAMESPACE}.svc.cluster.local:{GIT_PORT}"
ARTIFACT_URL = f"{GIT_URL}/api/packages/"
"""Gitea's package registry, without the name of the user who owns the packages."""
DEFAULT_USERS = {
    "registry": ("zarf-push", "zarf-pull"),
    "git": ("zarf-git-user", "zarf-git-read-user"),
}
"""Each server's push user and pull user."""
DEFAULT_REGISTRY = "127.0.0.1:31999"
_NODE_PORTS = range(30000, 32768)


class _StateModel(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        """Drop the nulls that Go writes for empty fields."""
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class ServerInfo(_StateModel):
    address: str = ""
    push_username: str = ""
    push_password: str = Field("", repr=False)
    pull_username: str = ""
    pull_password: str = Field("", repr=False)
    pull_login_withheld: bool = Field(False, exclude=True)
    """The recorded pull login is the push login, so the two fields above are left empty."""

    @property
    def internal(self) -> bool:
        raise NotImplementedError

    def without_shared_login(self) -> Self:
        """Drop an external server's pull login if it has the push password.

        Zarf records that by default, and whatever is called the pull login reaches namespaces.
        """
        if self.internal or not self.push_password or self.pull_password != self.push_password:
            return self
        dropped = {"pull_username": "", "pull_password": "", "pull_login_withheld": True}
        return self.model_copy(update=dropped)


class GitServer(ServerInfo):
    @property
    def internal(self) -> bool:
        return self.address == GIT_URL


class ArtifactServer(ServerInfo):
    """A package registry. Its push password is a token, and it has no pull login."""

    @property
    def internal(self) -> bool:
        return self.address.startswith(ARTIFACT_URL)


class RegistryInfo(ServerInfo):
    given_port: int = Field(0, alias="port")
    node_port: int = 0
    secret: str = Field("", repr=False)
    registry_mode: str = ""
    mtls_strategy: str = ""

    @property
    def port(self) -> int:
        return self.given_port or self.node_port

    @property
    def mode(self) -> str:
        """The registry's mode, inferred from its address in older states, which record none."""
        on_node = self.address in (f"127.0.0.1:{self.port}", f"[::1]:{self.port}")
        return self.registry_mode or ("nodeport" if on_node else "external")

    @property
    def internal(self) -> bool:
        return self.mode != "external"

    @property
    def mtls(self) -> bool:
        return self.mtls_strategy not in ("", "none")


class InjectorInfo(_StateModel):
    injector_image: str = ""
    pay_load_config_map_amount: int = 0
    pay_load_sha_sum: str = ""
    port: int = 0


class AgentCertificates(_StateModel):
    """The certificates of Zarf's agent. Each is PEM, in base64."""

    ca: str = ""
    cert: str = ""
    key: str = Field("", repr=False)
    unused: bool = False
    """dunnage made them for an agent that may come. Zarf drops this key when it saves the state."""


class ZarfState(_StateModel):
    distro: str = ""
    storage_class: str = ""
    ip_family: str = ""
    registry: RegistryInfo = Field(default_factory=RegistryInfo, alias="registryInfo")
    git: GitServer = Field(default_factory=GitServer, alias="gitServer")
    artifact: ArtifactServer = Field(ArtifactServer(), alias="artifactServer", exclude=True)
    injector: InjectorInfo = Field(default_factory=InjectorInfo, alias="injectorInfo")
    agent: AgentCertificates = Field(default_factory=AgentCertificates, alias="agentTLS")
    agent_mutation_policy: str = ""
    pull_only: bool = False
    """It is a pod's copy, which has no push login, no key, and no right to look Services up."""
    registry_aliases: tuple[str, ...] = ()
    """The registry's other addresses. Only a pod's copy has them."""
    _cluster: Cluster | None = PrivateAttr(None)

    @field_validator("registry", "git")
    @classmethod
    def _without_shared_login(cls, server: ServerInfo) -> ServerInfo:
        return server.without_shared_login()

    @property
    def has_agent(self) -> bool:
        return bool(self.agent.cert) and not self.agent.unused

    def on(self, cluster: Cluster) -> ZarfState:
        """Attach the cluster, in which the registry's other addresses are looked up."""
        self._cluster = cluster
        return self

    @property
    def cluster_identity(self) -> str:
        return self._cluster.target.identity if self._cluster else ""

    def registry_login(self) -> tuple[str, str]:
        """The registry's push login, or in a pod's copy its pull login."""
        registry = self.registry
        if self.pull_only:
            return registry.pull_username, registry.pull_password
        return registry.push_username, registry.push_password

    def for_pods(self) -> ZarfState:
        update = {
            "registry": self.registry.model_copy(update={"push_password": "", "secret": ""}),
            "git": self.git.model_copy(update={"push_password": ""}),
            "artifact": ArtifactServer(),
            "agent": self.agent.model_copy(update={"key": ""}),
            "pull_only": True,
            "registry_aliases": tuple(self.addresses_for_pods()),
        }
        return self.model_copy(update=update)

    def require_whole(self, purpose: str) -> None:
        """Refuse a pod that has only the pull logins. `purpose` completes "may not …"."""
        if self.pull_only:
            raise DunnageError(
                f"this pod may not {purpose}",
                detail="It has only the pull logins of the cluster's registry and git server.",
                remedy="Deploy the package once from outside, as `dunnage deploy --managed` does, "
                "or let the pod's service account get the Secret zarf-state and the Service "
                f"{REGISTRY_SERVICE} in the namespace {NAMESPACE}.",
            )

    def check_token(self, name: str) -> None:
        """Refuse a built-in token for a password that this state does not give out."""
        if name.endswith("_AUTH_PUSH"):
            self.require_whole(f"read ###{name}###")
        for role, server in (("registry", self.registry), ("git", self.git)):
            if server.pull_login_withheld and name == f"ZARF_{role.upper()}_AUTH_PULL":
                raise DunnageError(
                    f"###{name}### would be the push password of {server.address}",
                    detail="The cluster's zarf-state has one login for pushing and pulling.",
                    remedy=pull_login_remedy(role),
                )

    def is_withheld(self, obj: Object) -> bool:
        """Whether this pull Secret is empty because its login would have been the push login.

        It must not replace one that exists, with which running pods may still pull.
        """
        servers = {"private-registry": self.registry, "private-git-server": self.git}
        return servers[obj["metadata"]["name"]].pull_login_withheld

    def secrets(self) -> list[str]:
        found = [self.registry.secret, self.agent.key]
        for server in (self.registry, self.git, self.artifact):
            found += [server.push_password, server.pull_password]
        if self.registry.pull_password:
            found.append(self._pull_login())
        return list(filter(None, found))

    def built_ins(self) -> dict[str, str]:
        registry, git, injector = self.registry, self.git, self.injector
        values = {
            "STORAGE_CLASS": self.storage_class,
            "IPV6_ONLY": self.ip_family == "ipv6",
            "REGISTRY": registry.address,
            "NODEPORT": registry.port,
            "REGISTRY_PORT": registry.port,
            "REGISTRY_PROXY": registry.mode == "proxy",
            "REGISTRY_MTLS_ENABLED": registry.mtls,
            "REGISTRY_AUTH_PUSH": registry.push_password,
            "REGISTRY_AUTH_PULL": registry.pull_password,
            "GIT_PUSH": git.push_username,
            "GIT_PULL": git.pull_username,
            "GIT_AUTH_PUSH": git.push_password,
            "GIT_AUTH_PULL": git.pull_password,
            "INJECTOR_IMAGE": injector.injector_image,
            "INJECTOR_HOSTPORT": injector.port,
            "INJECTOR_PAYLOAD_CONFIGMAPS": injector.pay_load_config_map_amount,
            "INJECTOR_SHASUM": injector.pay_load_sha_sum,
        }
        return {f"ZARF_{k}": v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}

    def for_templates(self, state_access: Collection[str]) -> dict[str, Any]:
        """Build Go templates' `.State`, with only the secrets that `stateAccess` names."""
        registry, git, injector, agent = self.registry, self.git, self.injector, self.agent
        if state_access:
            self.require_whole("read what `stateAccess` names")
        loopback = "[::1]" if self.ip_family == "ipv6" else "127.0.0.1"
        state: dict[str, Any] = {
            "Distro": self.distro,
            "StorageClass": self.storage_class,
            "IPFamily": self.ip_family,
            "Registry": _shown(registry, "registryCredentials" in state_access)
            | {"Port": registry.port, "Mode": registry.mode, "MTLSEnabled": registry.mtls}
            | {"SeedAddress": f"{loopback}:{injector.port}"},
            "Git": _shown(git, "gitCredentials" in state_access) | {"IsInternal": git.internal},
            "Injector": {
                "Image": injector.injector_image,
                "Port": injector.port,
                "PayloadConfigMaps": injector.pay_load_config_map_amount,
                "PayloadShaSum": injector.pay_load_sha_sum,
            },
        }
        if "registryCredentials" in state_access:
            state["Registry"]["Secret"] = registry.secret
        if "agentCerts" in state_access:
            state["Agent"] = {"CA": agent.ca, "Cert": agent.cert, "Key": agent.key}
        return state

    def pull_secrets(self, namespace: str) -> list[Object]:
        """Build a pull Secret for the registry and one for the git server, if each exists."""
        found = []
        if self.registry.address:
            data = {".dockerconfigjson": self.docker_config()}
            found.append(secret("private-registry", namespace, data))
            found[-1]["type"] = "kubernetes.io/dockerconfigjson"
        if self.git.address:
            data = {"username": self.git.pull_username, "password": self.git.pull_password}
            found.append(secret("private-git-server", namespace, data))
        return found

    def docker_config(self) -> str:
        hosts = sorted(filter(None, [self.registry.address, *self.addresses_for_pods()]))
        logins = {"auths": {host: {"auth": self._pull_login()} for host in hosts}}
        return json.dumps(logins, separators=(",", ":"))

    def _pull_login(self) -> str:
        return _encode(f"{self.registry.pull_username}:{self.registry.pull_password}")

    def addresses_for_pods(self) -> list[str]:
        """The addresses by which pods, such as Flux's, reach a registry in the cluster."""
        if self.pull_only:
            return list(self.registry_aliases)
        if not self._cluster or not (found := registry_service(self._cluster, self.registry)):
            return []
        service, port = found
        metadata, address = service["metadata"], service["spec"]["clusterIP"]
        name = f"{metadata['name']}.{metadata['namespace']}.svc.cluster.local"
        return [f"[{address}]:{port}" if ":" in address else f"{address}:{port}", f"{name}:{port}"]


def pull_login_remedy(role: str) -> str:
    """How to record a read-only login. `role` is `registry` or `git`."""
    return (
        f"Make a read-only user on the server, and give --{role}-pull-username and "
        f"--{role}-pull-password to `dunnage tools update-creds {role}`, or to the first `init`."
    )


def _shown(server: ServerInfo, with_passwords: bool) -> dict[str, Any]:
    shown = {"PushUsername": server.push_username, "PullUsername": server.pull_username}
    if with_passwords:
        shown["PushPassword"] = server.push_password
    if with_passwords and not server.pull_login_withheld:
        shown["PullPassword"] = server.pull_password
    return {"Address": server.address} | shown


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def secret(name: str, namespace: str, data: dict[str, str]) -> Object:
    encoded = {key: _encode(text) for key, text in data.items()}
    return new_object("v1", "Secret", name, namespace, MANAGED_BY_ZARF, type="Opaque", data=encoded)


def registry_service(cluster: Cluster, registry: RegistryInfo) -> tuple[Object, int] | None:
    """Find the Service and port behind a registry address on the nodes' loopback."""
    if registry.internal and (own := cluster.get("v1", "Service", REGISTRY_SERVICE, NAMESPACE)):
        return own, own["spec"]["ports"][0]["port"]
    address = urlsplit(f"//{registry.address}")
    if not is_loopback(address.hostname) or address.port not in _NODE_PORTS:
        return None
    for service in cluster.list("v1", "Service"):
        for port in service["spec"].get("ports", ()):
            if port.get("nodePort") == address.port:
                return service, port["port"]
    return None


def push_address(cluster: Cluster, state: ZarfState) -> str:
    """Return where pods push, if the registry's own Service is read-only."""
    found = None if state.pull_only else registry_service(cluster, state.registry)
    return str(found[0]["metadata"].get("annotations", {}).get(PUSH_ADDRESS, "")) if found else ""


def load_state(cluster: Cluster) -> ZarfState | None:
    try:
        found = cluster.get("v1", "Secret", "zarf-state", NAMESPACE)
    except ApiError as error:
        if error.status == 403 and (own := cluster.target.pod_namespace):
            found = cluster.get("v1", "Secret", REGISTRY_SECRET, own)
        elif error.status == 403 and not cluster.target.initialised:
            return None  # a user who is confined to their own namespaces
        else:
            raise
    if found is None:
        return None
    try:
        state = ZarfState.model_validate_json(base64.b64decode(found["data"]["state"]))
    except (KeyError, ValueError):
        raise DunnageError(
            f"the cluster's {describe(found)} is damaged",
            remedy="Restore it from a backup, or delete it and run `dunnage init` again.",
        ) from None
    return state.on(cluster)


def with_registry(state: ZarfState | None, address: str) -> ZarfState:
    """The state for `--registry-url`. With no cluster's to start from, it has Zarf's defaults."""

    def server(push: str, pull: str) -> dict[str, str]:
        passwords = {"pushPassword": "PUSH-PASSWORD", "pullPassword": "PULL-PASSWORD"}
        return {"pushUsername": push, "pullUsername": pull} | passwords

    on_node = {"port": int(DEFAULT_REGISTRY.partition(":")[2]), "registryMode": "nodeport"}
    git = server(*DEFAULT_USERS["git"]) | {"address": GIT_URL}
    defaults = {"registryInfo": server(*DEFAULT_USERS["registry"]) | on_node, "gitServer": git}
    state = state or ZarfState.model_validate(defaults)
    registry = state.registry.model_copy(update={"address": address})
    return state.model_copy(update={"registry": registry})


def require_state(cluster: Cluster) -> ZarfState:
    if not (state := load_state(cluster)):
        raise DunnageError(
            "the cluster has no zarf-state, or you may not read it", remedy="Run `dunnage init`."
        )
    return state
