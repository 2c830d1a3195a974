"""The objects that make up the registry."""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
from dataclasses import dataclass
from functools import cached_property

from dunnage.cluster.client import Object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.zarf_state import NAMESPACE, REGISTRY_PORT, REGISTRY_SERVICE, Registry
from dunnage.errors import DunnageError
from dunnage.kinds.cluster.init.machine_code import tiny_program
from dunnage.kinds.cluster.init.storage import (
    HOSTNAME,
    Storage,
    container_security,
    pod_security,
)

NAME = REGISTRY_SERVICE
ROLE = "dunnage.dev/registry"
"""A label: `server`, `keeper` or `seed`."""
BEHIND_SERVICE = {"app": "docker-registry"}
SETTINGS = "dunnage.dev/settings"
DATA = "/var/lib/registry"
SERVE = ("serve", "/etc/dunnage/config.yml")
_CONFIG = {
    "version": 0.1,
    "log": {"level": "warn", "accesslog": {"disabled": True}},
    "storage": {"filesystem": {"rootdirectory": DATA}, "delete": {"enabled": True}},
    "http": {"addr": f":{REGISTRY_PORT}", "draintimeout": "10s"},
    "auth": {"htpasswd": {"realm": "Registry", "path": "/etc/dunnage-logins/htpasswd"}},
}
# The registry hashes at every request, and `zarf-state` holds the passwords in clear beside these.
_BCRYPT_COST = 5


def named(api_version: str, kind: str, name: str, role: str = "") -> Object:
    labels = MANAGED_BY_DUNNAGE | ({ROLE: role} if role else {})
    metadata = {"name": name, "namespace": NAMESPACE, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def pod_labels(role: str) -> dict[str, str]:
    """No webhook may rewrite these pods, or hold them up."""
    serving = {} if role == "keeper" else BEHIND_SERVICE
    return MANAGED_BY_DUNNAGE | serving | {ROLE: role, "zarf.dev/agent": "ignore"}


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


@dataclass(frozen=True)
class Design:
    registry: Registry
    storage: Storage
    architecture: str
    image: str
    """Its reference in the registry itself."""
    program: str

    def objects(self) -> list[Object]:
        rest = [*self.settings(), *self.storage.objects, self.server(), self.keeper()]
        return [self.service(), *rest]

    def service(self) -> Object:
        port = {"name": "http", "port": REGISTRY_PORT, "targetPort": REGISTRY_PORT}
        return named("v1", "Service", NAME) | {
            "spec": {
                "type": "NodePort",
                "selector": BEHIND_SERVICE,
                "ports": [port | {"protocol": "TCP", "nodePort": self.registry.port}],
            }
        }

    def settings(self) -> list[Object]:
        login = encoded(f"{self.registry.pull_username}:{self.registry.pull_password}".encode())
        pull = json.dumps({"auths": {self.registry.address: {"auth": login}}})
        secrets = {"htpasswd": self._htpasswd, "httpSecret": self.registry.secret}
        return [
            named("v1", "Secret", f"{NAME}-secret")
            | {"data": {key: encoded(text.encode()) for key, text in secrets.items()}},
            named("v1", "Secret", f"{NAME}-pull")
            | {"type": "kubernetes.io/dockerconfigjson"}
            | {"data": {".dockerconfigjson": encoded(pull.encode())}},
            named("v1", "ConfigMap", f"{NAME}-config")
            | {"data": {"config.yml": json.dumps(_CONFIG, indent=2)}}
            | {"binaryData": {"idle": encoded(tiny_program("idle", self.architecture))}},
        ]

    @property
    def fingerprint(self) -> str:
        """Of what the registry reads only when it starts."""
        read = json.dumps([_CONFIG, self._htpasswd, self.registry.secret])
        return hashlib.sha256(read.encode()).hexdigest()[:16]

    def server(self) -> Object:
        pod = self.serving_pod(self.storage.volumes, self.storage.mounts(DATA))
        alive = {"httpGet": {"path": "/", "port": REGISTRY_PORT}, "timeoutSeconds": 10}
        pod["containers"][0] |= {
            "command": [self.program, *SERVE],
            "livenessProbe": alive | {"periodSeconds": 20, "failureThreshold": 6},
        }
        # A node with a keeper has the image, and any other could not get it while this is down.
        beside = {"labelSelector": {"matchLabels": {ROLE: "keeper"}}, "topologyKey": HOSTNAME}
        preference = [{"weight": 100, "podAffinityTerm": beside}]
        pod["affinity"] = {
            "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preference}
        }
        metadata = {"labels": pod_labels("server"), "annotations": {SETTINGS: self.fingerprint}}
        return named("apps/v1", "Deployment", NAME, "server") | {
            "spec": {
                "replicas": 1,
                "strategy": {"type": "Recreate"},
                "selector": {"matchLabels": {ROLE: "server"}},
                "template": {"metadata": metadata, "spec": pod},
            }
        }

    def keeper(self) -> Object:
        """Has the image pulled wherever the registry may run, and keeps it from being collected."""
        pod = self._pod([], [])
        pod["terminationGracePeriodSeconds"] = 1
        pod["containers"][0] |= {
            "command": ["/etc/dunnage/idle"],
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

    def serving_pod(self, volumes: list[Object], mounts: list[Object]) -> Object:
        """What the registry and its seed have in common."""
        pod = self._pod(
            [*volumes, {"name": "logins", "secret": {"secretName": f"{NAME}-secret"}}],
            [*mounts, {"name": "logins", "mountPath": "/etc/dunnage-logins"}],
        )
        secret = {"secretKeyRef": {"name": f"{NAME}-secret", "key": "httpSecret"}}
        answers = {"httpGet": {"path": "/", "port": REGISTRY_PORT}, "timeoutSeconds": 5}
        pod["containers"][0] |= {
            "env": [
                {"name": "REGISTRY_HTTP_SECRET", "valueFrom": secret},
                {"name": "OTEL_TRACES_EXPORTER", "value": "none"},  # version 3 would call out
            ],
            "ports": [{"name": "http", "containerPort": REGISTRY_PORT}],
            "readinessProbe": answers | {"periodSeconds": 1, "failureThreshold": 10},
            "resources": {
                "requests": {"cpu": "50m", "memory": "128Mi"},
                "limits": {"memory": "2Gi"},
            },
        }
        return pod

    def _pod(self, volumes: list[Object], mounts: list[Object]) -> Object:
        config = {"name": "config", "configMap": {"name": f"{NAME}-config", "defaultMode": 0o555}}
        container = {
            "name": "registry",
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "workingDir": "/",
            "securityContext": container_security(),
            "volumeMounts": [*mounts, {"name": "config", "mountPath": "/etc/dunnage"}],
        }
        return {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,  # the registry takes any REGISTRY_ variable for a setting
            "imagePullSecrets": [{"name": f"{NAME}-pull"}],
            "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": self.architecture},
            "securityContext": pod_security(),
            "containers": [container],
            "volumes": [*volumes, config],
        }

    @cached_property
    def _htpasswd(self) -> str:
        import bcrypt

        registry, lines = self.registry, []
        logins = {
            (registry.push_username, registry.push_password),
            (registry.pull_username, registry.pull_password),
        }
        if len(dict(logins)) < len(logins):
            raise DunnageError(
                f"the registry's user '{registry.push_username}' has two passwords",
                remedy="Give the push and pull logins different names, or the same password.",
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
            lines.append(f"{user}:{hashed.decode()}\n")
        return "".join(lines)
