"""The specification and manifest of dunnage's pods, which meet the `restricted` standard."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dunnage.cluster.client import Object
from dunnage.cluster.names import ARCHITECTURE, MANAGED_BY_DUNNAGE, REGISTRY_SECRET
from dunnage.cluster.system_workloads import container_security, pod_security
from dunnage.definition.pods import PodSettings, Resources, SecretKeyRef
from dunnage.system.first_process import LISTENING

PACKAGE, COMPONENT, PURPOSE = (f"dunnage.dev/{k}" for k in ("package", "component", "purpose"))
"""As labels they may be shortened. As annotations they are exact."""
_LONGEST, _DIGITS = 63, 12
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_SHORTENED = re.compile(rf"(.*-)?[0-9a-f]{{{_DIGITS}}}")
CONTAINER = "dunnage"
HOME = "/home/dunnage"
DUNNAGE_HOME = f"{HOME}/state"
"""The same in every pod, because a workspace's path can end up in state."""
COPIER = "programs"
"""The name of the init container, and of its directory."""
COPIED_PROGRAMS = f"{HOME}/{COPIER}"
"""Where the init container leaves what the node had cached."""
REFERENCES = "DUNNAGE_POD_SECRETS"
"""The variable that says which others came from a Secret, and from which."""
_TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
_TOKEN_SECONDS = 3600  # the kubelet renews it
_REQUESTS = {"requests": {"cpu": "100m", "memory": "256Mi"}}
# A sidecar would keep the pod from ending, and an autoscaler would interrupt it for no need.
_USUAL_LABELS = {"sidecar.istio.io/inject": "false"}
_USUAL_ANNOTATIONS = {
    "linkerd.io/inject": "disabled",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
# A pod that is deleted while Python starts would miss its SIGTERM, and work until it is killed.
_UNTIL_LISTENING = f"for _ in `seq 150`; do [ -e {LISTENING} ] && break; sleep 0.2; done"
_NOT_REWRITTEN = {"zarf.dev/agent": "ignore"}  # the image's name is final


@dataclass(frozen=True, kw_only=True)
class PodOrder:
    """What one pod is to run, and for which package and component."""

    package: str
    component: str = ""
    """Empty for a pod that works on the whole package."""
    purpose: str
    suffix: str = ""
    """Any text that tells this run from others. Equal orders have one name, and so one pod."""
    arguments: Sequence[str] = ()
    """The arguments of the `dunnage` command."""
    env: Mapping[str, str] = field(default_factory=dict)
    """It is readable in the pod's spec, so it holds no secret."""
    secret_env: Mapping[str, SecretKeyRef] = field(default_factory=dict)
    secret_files: Mapping[str, str] = field(default_factory=dict)
    """Directories in the pod, each with the name of the Secret whose keys are its files."""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    programs: str = ""
    """The image of its code and programs, which the node keeps for later pods."""
    pull_secret: str = ""
    """The login for that image, if it is not in the cluster's registry."""

    @property
    def name(self) -> str:
        purpose = _slug(self.purpose)[:12]
        room = _LONGEST - _DIGITS - len(purpose) - 2
        subject = _slug(f"dunnage-{self.package}-{self.component}")[:room]
        digest = _digest(self.package, self.component, self.purpose, self.suffix)
        return _slug(f"{subject}-{purpose}-{digest}")

    @property
    def identity(self) -> dict[str, str]:
        return {PACKAGE: self.package, COMPONENT: self.component, PURPOSE: self.purpose}


def label_value(text: str) -> str:
    """Turn text into a valid label value. Different texts give different values."""
    if _LABEL_VALUE.fullmatch(text) and not _SHORTENED.fullmatch(text):
        return text
    return _slug(f"{_slug(text)[: _LONGEST - _DIGITS - 1]}-{_digest(text)}")


def selector(package: str | None = None, component: str | None = None) -> str:
    """Select all of dunnage's pods, those of one package, or those of one of its components."""
    given = {PACKAGE: package, COMPONENT: component}
    terms = MANAGED_BY_DUNNAGE | {
        key: label_value(text) for key, text in given.items() if text is not None
    }
    return ",".join([PURPOSE, *map("=".join, terms.items())])


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:_DIGITS]


def pod_manifest(order: PodOrder, settings: PodSettings) -> Object:
    """Build the Pod. `settings.image` must be set, as `prepare` and `PodTuning.placed` do."""
    volumes = _volumes(order, settings)
    container = {
        "name": CONTAINER,
        "image": settings.image,
        "args": [_literal(each) for each in order.arguments],
        "env": _environment(order, settings),
        "workingDir": HOME,
        "lifecycle": {"preStop": {"exec": {"command": ["/bin/sh", "-c", _UNTIL_LISTENING]}}},
        "resources": _resources(settings.resources),
        "securityContext": container_security(),
        "volumeMounts": [
            {"name": volume["name"], "mountPath": folder, "readOnly": "emptyDir" not in volume}
            for folder, volume in volumes.items()
        ],
    }
    spec = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": settings.deadline_seconds,
        "terminationGracePeriodSeconds": settings.termination_grace_seconds,
        "serviceAccountName": settings.service_account,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": n} for n in (REGISTRY_SECRET, order.pull_secret) if n],
        "nodeSelector": {"kubernetes.io/os": "linux"} | settings.node_selector,
        "tolerations": [each.model_dump(exclude_none=True) for each in settings.tolerations],
        "securityContext": pod_security(),
        "containers": [container],
        "volumes": list(volumes.values()),
    }
    if order.programs:
        spec["initContainers"] = [_copier(order.programs, settings)]
    if settings.priority_class_name:
        spec["priorityClassName"] = settings.priority_class_name
    return {"apiVersion": "v1", "kind": "Pod", "metadata": _metadata(order, settings), "spec": spec}


def _copier(image: str, settings: PodSettings) -> Object:
    """The init container. It has no token and no Secret, and can write to one directory."""
    return {
        "name": COPIER,
        "image": image,
        # So the registry is asked whether this tenant may read what the node has cached.
        "imagePullPolicy": "Always",
        "workingDir": f"/{COPIER}",
        "resources": _resources(settings.resources),
        "securityContext": container_security(),
        "volumeMounts": [{"name": "home", "subPath": COPIER, "mountPath": f"/{COPIER}"}],
    }


def on_architecture(settings: PodSettings, architecture: str) -> PodSettings:
    """Keep the pod to nodes that can run its image, unless its settings choose a processor."""
    selector = ({ARCHITECTURE: architecture} if architecture else {}) | settings.node_selector
    return settings.model_copy(update={"node_selector": selector})


def _metadata(order: PodOrder, settings: PodSettings) -> Object:
    own = {key: label_value(text) for key, text in order.identity.items()} | MANAGED_BY_DUNNAGE
    return {
        "name": order.name,
        "namespace": settings.namespace,
        "labels": {**_USUAL_LABELS, **settings.labels, **order.labels, **_NOT_REWRITTEN, **own},
        "annotations": {
            **_USUAL_ANNOTATIONS,
            **settings.annotations,
            **order.annotations,
            **order.identity,
        },
    }


def _literal(text: str) -> str:
    """Escape text for Kubernetes, which expands `$(NAME)` and turns `$$` into `$`."""
    return text.replace("$", "$$")


def _environment(order: PodOrder, settings: PodSettings) -> list[Object]:
    references = {name: each.model_dump() for name, each in order.secret_env.items()}
    own = {
        "HOME": HOME,
        "DUNNAGE_HOME": DUNNAGE_HOME,
        "DUNNAGE_CACHE": f"{HOME}/cache",
        "DUNNAGE_GRACE_SECONDS": str(settings.termination_grace_seconds),
        REFERENCES: json.dumps(references),
    }
    found: dict[str, Object] = {name: {"value": _literal(text)} for name, text in order.env.items()}
    found |= {name: {"valueFrom": {"secretKeyRef": each}} for name, each in references.items()}
    found |= {name: {"value": _literal(text)} for name, text in own.items()}
    for each in ("name", "namespace", "uid"):
        source = {"fieldRef": {"fieldPath": f"metadata.{each}"}}
        found[f"DUNNAGE_POD_{each.upper()}"] = {"valueFrom": source}
    return [{"name": name} | source for name, source in found.items()]


def _resources(given: Resources | None) -> Object:
    """Default to no limit: a provider's needs are unknown, and a kill can lose resources."""
    return given.model_dump(exclude_defaults=True) if given else dict(_REQUESTS)


def _volumes(order: PodOrder, settings: PodSettings) -> dict[str, Object]:
    """Return the volumes by mount path."""
    return {
        HOME: {"name": "home", "emptyDir": {}},
        "/tmp": {"name": "tmp", "emptyDir": {}},
        _TOKEN_FOLDER: {"name": "token"} | _token(settings),
    } | {
        folder: {"name": f"secret-{index}", "secret": {"secretName": name}}
        for index, (folder, name) in enumerate(order.secret_files.items())
    }


def token_secret(settings: PodSettings) -> str:
    """Return the name of the token's Secret, or nothing if the token is projected."""
    usual = f"{settings.service_account}-token"
    return "" if settings.projected_token else settings.token_secret or usual


def _token(settings: PodSettings) -> Object:
    if name := token_secret(settings):
        return {"secret": {"secretName": name}}
    namespace = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": _TOKEN_SECONDS}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    return {"projected": {"sources": sources}}
