"""The objects that make up the registry.

Distribution's htpasswd has no roles, so one pod runs it three times on one volume:

| Container      | Listens on           | Is reached by             | Logins     | Storage   |
| `registry`     | the pod's IP, 5000   | the Service and node port | pull, push | read-only |
| `push`         | 127.0.0.1, 5000      | a port-forward, as Zarf's | push       | writable  |
| `push-service` | every address, 5001  | pods, by the push Service | push       | writable  |

Zarf forwards to the pod's port 5000 whatever the Service's `targetPort` is, and the container
runtime connects a port-forward to the pod's loopback address.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
from dataclasses import dataclass
from functools import cached_property

from dunnage.cluster.client import Object, new_object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.system_workloads import container_security
from dunnage.cluster.zarf.state import (
    NAMESPACE,
    PUSH_ADDRESS,
    REGISTRY_PORT,
    REGISTRY_SERVICE,
    RegistryInfo,
)
from dunnage.cluster_init.storage import HOSTNAME, Storage
from dunnage.errors import DunnageError
from dunnage.oci.tiny_programs import tiny_program

NAME = REGISTRY_SERVICE
ROLE = "dunnage.dev/registry"
"""A label: `server`, `keeper` or `seed`."""
BEHIND_SERVICE = {"app": "docker-registry"}
SETTINGS = "dunnage.dev/settings"
RELOADED = "dunnage.dev/reloaded"
"""On the Deployment, as `NEW=OLD`: the pod of the fingerprint OLD has since read NEW's logins."""
DATA = "/var/lib/registry"
_PUSH_SERVICE, _PUSH_PORT = f"{NAME}-push", 5001
_CONFIG_FOLDER, _LOGINS_FOLDER = "/etc/dunnage", "/etc/dunnage-logins"


def _config(logins: str, **storage: object) -> Object:
    return {
        "version": 0.1,
        "log": {"level": "warn", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": DATA}, **storage},
        "http": {"addr": f":{REGISTRY_PORT}", "draintimeout": "10s"},
        "auth": {"htpasswd": {"realm": "Registry", "path": f"{_LOGINS_FOLDER}/{logins}"}},
    }


_READ_ONLY = {"readonly": {"enabled": True}, "uploadpurging": {"enabled": False}}
_CONFIGS = {
    "config.yml": _config("htpasswd", maintenance=_READ_ONLY),
    "push.yml": _config("htpasswd-push", delete={"enabled": True}),
}
# The registry hashes at every request, and `zarf-state` holds the passwords in clear beside these.
_BCRYPT_COST = 5


def named(api_version: str, kind: str, name: str, role: str = "") -> Object:
    labels = MANAGED_BY_DUNNAGE | ({ROLE: role} if role else {})
    return new_object(api_version, kind, name, NAMESPACE, labels)


def pod_labels(role: str) -> dict[str, str]:
    """Return a pod's labels, which exempt it from every image-rewriting webhook."""
    serving = {} if role == "keeper" else BEHIND_SERVICE
    return MANAGED_BY_DUNNAGE | serving | {ROLE: role, "zarf.dev/agent": "ignore"}


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _listening(name: str, port: int) -> Object:
    probe = {"httpGet": {"path": "/", "port": port}, "timeoutSeconds": 5}
    return {
        "ports": [{"name": name, "containerPort": port}],
        "readinessProbe": probe | {"periodSeconds": 1, "failureThreshold": 10},
    }


@dataclass(frozen=True)
class RegistryManifests:
    """Builds the registry's objects for one image, storage and set of logins."""

    registry: RegistryInfo
    storage: Storage
    architecture: str
    image: str
    """The registry's image, as a reference into the registry itself."""
    program: str
    reloaded: str = ""
    """The Deployment's `RELOADED` annotation."""
    also: RegistryInfo | None = None
    """More logins to accept, while they are being replaced."""

    def objects(self) -> list[Object]:
        rest = [*self.settings(), *self.storage.objects, self.server(), self.keeper()]
        return [self.service(), self.push_service(), *rest]

    def service(self) -> Object:
        port = {"name": "http", "port": REGISTRY_PORT, "targetPort": REGISTRY_PORT}
        service = named("v1", "Service", NAME)
        push_address = f"{_PUSH_SERVICE}.{NAMESPACE}.svc:{REGISTRY_PORT}"
        service["metadata"]["annotations"] = {PUSH_ADDRESS: push_address}
        return service | {
            "spec": {
                "type": "NodePort",
                "selector": BEHIND_SERVICE,
                "ports": [port | {"protocol": "TCP", "nodePort": self.registry.port}],
            }
        }

    def push_service(self) -> Object:
        port = {"name": "http", "port": REGISTRY_PORT, "targetPort": _PUSH_PORT, "protocol": "TCP"}
        spec = {"selector": BEHIND_SERVICE, "ports": [port]}
        return named("v1", "Service", _PUSH_SERVICE) | {"spec": spec}

    def settings(self) -> list[Object]:
        login = encoded(f"{self.registry.pull_username}:{self.registry.pull_password}".encode())
        pull = json.dumps({"auths": {self.registry.address: {"auth": login}}})
        secrets = self._htpasswd_files | {"httpSecret": self.registry.secret}
        return [
            named("v1", "Secret", f"{NAME}-secret")
            | {"data": {key: encoded(text.encode()) for key, text in secrets.items()}},
            named("v1", "Secret", f"{NAME}-pull")
            | {"type": "kubernetes.io/dockerconfigjson"}
            | {"data": {".dockerconfigjson": encoded(pull.encode())}},
            named("v1", "ConfigMap", f"{NAME}-config")
            | {"data": {name: json.dumps(each, indent=2) for name, each in _CONFIGS.items()}}
            | {"binaryData": {"idle": encoded(tiny_program("idle", self.architecture))}},
        ]

    @property
    def fingerprint(self) -> str:
        """A digest of the registry's settings and logins."""
        read = json.dumps([_CONFIGS, self._htpasswd_files, self.registry.secret])
        return hashlib.sha256(read.encode()).hexdigest()[:16]

    @property
    def pod_version(self) -> str:
        """The pod's fingerprint. Logins that it has reloaded are no reason to replace it."""
        new, _, old = self.reloaded.partition("=")
        return old if new == self.fingerprint else self.fingerprint

    def server(self) -> Object:
        pod = self.serving_pod([self.program], self.storage.volumes, self.storage.mounts(DATA))
        for container in pod["containers"]:
            if probe := container.get("readinessProbe"):
                patient = {"timeoutSeconds": 10, "periodSeconds": 20, "failureThreshold": 6}
                container["livenessProbe"] = probe | patient
        # A node with a keeper has the image, and any other could not get it while this is down.
        beside = {"labelSelector": {"matchLabels": {ROLE: "keeper"}}, "topologyKey": HOSTNAME}
        preference = [{"weight": 100, "podAffinityTerm": beside}]
        pod["affinity"] = {
            "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preference}
        }
        metadata = {"labels": pod_labels("server"), "annotations": {SETTINGS: self.pod_version}}
        return named("apps/v1", "Deployment", NAME, "server") | {
            "spec": {
                "replicas": 1,
                "strategy": {"type": "Recreate"},
                "selector": {"matchLabels": {ROLE: "server"}},
                "template": {"metadata": metadata, "spec": pod},
            }
        }

    def keeper(self) -> Object:
        """Build the DaemonSet that keeps the image on each node where the registry may run."""
        pod = self._pod([], [])
        pod["terminationGracePeriodSeconds"] = 1
        pod["containers"][0] |= {
            "command": [f"{_CONFIG_FOLDER}/idle"],
            "resources": {
                "requests": {"cpu": "1m", "memory": "8Mi"},
                "limits": {"memory": "64Mi"},
            },
        }
        if self.storage.node:
            pod["nodeSelector"][HOSTNAME] = self.storage.node
        return named("apps/v1", "DaemonSet", f"{NAME}-keeper", "keeper") | {
            "spec": {
                "selector": {"matchLabels": {ROLE: "keeper"}},
                "updateStrategy": {"rollingUpdate": {"maxUnavailable": "100%"}},
                "template": {"metadata": {"labels": pod_labels("keeper")}, "spec": pod},
            }
        }

    def serving_pod(
        self, command: list[str], volumes: list[Object], mounts: list[Object]
    ) -> Object:
        """The pod spec that the registry and its seed share. `command` starts the program."""
        pod = self._pod(
            [*volumes, {"name": "logins", "secret": {"secretName": f"{NAME}-secret"}}],
            [*mounts, {"name": "logins", "mountPath": _LOGINS_FOLDER}],
        )
        secret = {"secretKeyRef": {"name": f"{NAME}-secret", "key": "httpSecret"}}

        def container(name: str, config: str, address: str, cpu: str, memory: str) -> Object:
            return {
                **pod["containers"][0],
                "name": name,
                "command": [*command, "serve", f"{_CONFIG_FOLDER}/{config}"],
                "env": [
                    {"name": "REGISTRY_HTTP_SECRET", "valueFrom": secret},
                    {"name": "OTEL_TRACES_EXPORTER", "value": "none"},  # version 3 would call out
                    {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
                    {"name": "REGISTRY_HTTP_ADDR", "value": f'"{address}"'},  # it is read as YAML
                ],
                "resources": {
                    "requests": {"cpu": cpu, "memory": memory},
                    "limits": {"memory": "2Gi"},
                },
            }

        # Go takes an address of either IP family in brackets.
        reader = container("registry", "config.yml", f"[$(POD_IP)]:{REGISTRY_PORT}", "30m", "64Mi")
        reader["volumeMounts"] = [each | {"readOnly": True} for each in reader["volumeMounts"]]
        # The kubelet cannot probe a pod's loopback. It starts containers in order, so the probe
        # of the last one stands for both that push.
        pod["containers"] = [
            reader | _listening("http", REGISTRY_PORT),
            container("push", "push.yml", f"127.0.0.1:{REGISTRY_PORT}", "10m", "32Mi"),
            container("push-service", "push.yml", f":{_PUSH_PORT}", "10m", "32Mi")
            | _listening("push", _PUSH_PORT),
        ]
        return pod

    def _pod(self, volumes: list[Object], mounts: list[Object]) -> Object:
        config = {"name": "config", "configMap": {"name": f"{NAME}-config", "defaultMode": 0o555}}
        container = {
            "name": "registry",
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "workingDir": "/",
            "securityContext": container_security(),
            "volumeMounts": [*mounts, {"name": "config", "mountPath": _CONFIG_FOLDER}],
        }
        return {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,  # the registry takes any REGISTRY_ variable for a setting
            "imagePullSecrets": [{"name": f"{NAME}-pull"}],
            "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": self.architecture},
            "securityContext": self.storage.pod_security,
            "containers": [container],
            "volumes": [*volumes, config],
        }

    @cached_property
    def _htpasswd_files(self) -> dict[str, str]:
        import bcrypt

        registry, lines = self.registry, {}
        accepted = (registry, self.also or registry)
        pushers = {(each.push_username, each.push_password) for each in accepted}
        logins = pushers | {(each.pull_username, each.pull_password) for each in accepted}
        if len(dict(logins)) < len(logins):
            raise DunnageError(
                f"the registry's user '{registry.push_username}' has two passwords",
                remedy="Give the push and pull logins different names.",
            )
        for user, password in sorted(logins):
            if not user.isprintable() or user != user.strip() or user[:1] in "#" or ":" in user:
                raise DunnageError(
                    f"the registry cannot have a user named {user!r}",
                    remedy="Choose a name with no colon, which starts with a letter or digit.",
                )
            # The same logins give the same file, so that a repeat changes nothing.
            salt = hmac.new(registry.secret.encode(), user.encode(), "sha256").hexdigest()[:21]
            setting = f"$2a${_BCRYPT_COST:02}${salt}.".encode()
            hashed = bcrypt.hashpw(password.encode()[:72], setting)  # it reads no further
            lines[user] = f"{user}:{hashed.decode()}\n"
        pushing = "".join(lines[user] for user, _ in sorted(pushers))
        return {"htpasswd": "".join(lines.values()), "htpasswd-push": pushing}
