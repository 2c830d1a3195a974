"""The manifest of dunnage's pods. It meets the Pod Security Standard `restricted`."""

from __future__ import annotations

import json

from dunnage.cluster.client import Object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE, REGISTRY_SECRET
from dunnage.cluster.pods.spec import PodOrder, label_value
from dunnage.cluster.system_workloads import container_security
from dunnage.definition.pods import PodSettings, Resources
from dunnage.system.first_process import LISTENING

CONTAINER = "dunnage"
HOME = "/home/dunnage"
DUNNAGE_HOME = f"{HOME}/state"
"""The same in every pod, because a workspace's path can end up in state."""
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
        "imagePullSecrets": [{"name": REGISTRY_SECRET}],
        "nodeSelector": {"kubernetes.io/os": "linux"} | settings.node_selector,
        "tolerations": [each.model_dump(exclude_none=True) for each in settings.tolerations],
        # The image names its user by number, which leaves a cluster free to choose another.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": list(volumes.values()),
    }
    if settings.priority_class_name:
        spec["priorityClassName"] = settings.priority_class_name
    return {"apiVersion": "v1", "kind": "Pod", "metadata": _metadata(order, settings), "spec": spec}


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
