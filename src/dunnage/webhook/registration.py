"""Which requests the API server sends to the webhook, and which of them fail while it is down."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence

from dunnage.cluster.client import Object, new_object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.zarf import state as zarf_state
from dunnage.cluster.zarf.state import ZarfState
from dunnage.definition.pods import NAMESPACE as RUNNER_NAMESPACE
from dunnage.webhook import names
from dunnage.webhook.names import AGENT, MARK, OPT_OUTS, PATCHED

MANAGED_BY = "app.kubernetes.io/managed-by"
EXEMPT = ("kube-system", zarf_state.NAMESPACE, RUNNER_NAMESPACE, names.NAMESPACE)
_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_WRITES = ("CREATE", "UPDATE")
_LENIENT = {"failurePolicy": "Ignore", "timeoutSeconds": 5, "reinvocationPolicy": "IfNeeded"}


def hooks(state: ZarfState) -> list[Object]:
    """Build the hooks. Selectors hold the whole policy, so exempt objects are never delayed."""
    return [
        _hook(f"{name}{suffix}", rule, [_not(_NAMESPACE_NAME, *EXEMPT), namespaces], own + objects)
        | options
        for name, rule, own, options in _subjects(state)
        for suffix, namespaces, objects in _scopes(state.agent_mutation_policy)
    ]


def configuration(registered: Sequence[Object], authorities: bytes) -> Object:
    """Build the configuration, with a probe hook whose label identifies this version."""
    trust = {"caBundle": base64.b64encode(authorities).decode()} if authorities else {}
    own = (
        [_is(_NAMESPACE_NAME, names.NAMESPACE)],
        [_is(names.PROBE, _mark(registered))],
    )
    probing = _hook("probe", _rule("", ["configmaps"], ["CREATE"]), *own) | {"timeoutSeconds": 5}
    all_hooks = (*registered, probing)
    return new_object(*names.CONFIGURATION_KIND, names.CONFIGURATION, "", MANAGED_BY_DUNNAGE) | {
        "webhooks": [each | {"clientConfig": each["clientConfig"] | trust} for each in all_hooks]
    }


def lenient_pod_hook(name: str, namespace: str) -> Object:
    """Build a hook for new pods in one namespace, or in any if that is empty."""
    namespaces = [_is(_NAMESPACE_NAME, namespace)] if namespace else []
    pods = [_not(AGENT, *OPT_OUTS), _not(MARK, PATCHED)]
    return _hook(name, _rule("", ["pods"], ["CREATE"]), namespaces, pods) | _LENIENT


def probe(registered: Sequence[Object]) -> Object:
    """Build a ConfigMap whose dry run comes back patched once that configuration works."""
    labels = {names.PROBE: _mark(registered)}
    return new_object("v1", "ConfigMap", f"{names.NAME}-probe", names.NAMESPACE, labels)


def _mark(registered: Sequence[Object]) -> str:
    return hashlib.sha256(json.dumps(registered).encode()).hexdigest()[:16]


def _subjects(state: ZarfState) -> Iterator[tuple[str, Object, list[Object], Object]]:
    if state.registry.address:
        # K3s's load balancers run from an image that it brings itself.
        pods = [_not(MANAGED_BY, "dunnage"), _lacks("svccontroller.k3s.cattle.io/svcname")]
        yield "pods", _rule("", ["pods"], ["CREATE"]), [*pods, _not(MARK, PATCHED)], {}
        # Sidecars, changed images and debug containers are not worth stopping a pod for.
        yield "containers", _rule("", ["pods", "pods/ephemeralcontainers"]), pods, _LENIENT
    flux = ["helmrepositories", "ocirepositories"] + ["gitrepositories"] * bool(state.git.address)
    yield "flux", _rule(names.FLUX, flux), [], {"timeoutSeconds": 20}
    yield "argocd", _rule(names.ARGO, ["applications", "applicationsets", "appprojects"]), [], {}
    repositories = [_is(names.ARGO_SECRET_LABEL, *names.ARGO_SECRET_TYPES)]
    yield "argocd-secrets", _rule("", ["secrets"]), repositories, {}


def _scopes(policy: str) -> list[tuple[str, Object, list[Object]]]:
    willing, asking = _not(AGENT, *OPT_OUTS), _is(AGENT, "mutate")
    if policy == "labeled":
        return [("", asking, [willing]), ("-labeled", _not(AGENT, "mutate"), [asking])]
    return [("", willing, [willing])]


def _hook(name: str, rule: Object, namespaces: list[Object], objects: list[Object]) -> Object:
    service = {"name": names.NAME, "namespace": names.NAMESPACE, "path": "/mutate", "port": 443}
    return {
        "name": f"{name}.webhook.dunnage.dev",
        "rules": [rule],
        "namespaceSelector": {"matchExpressions": namespaces},
        "objectSelector": {"matchExpressions": objects},
        "clientConfig": {"service": service},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
    }


def _rule(group: str, resources: list[str], operations: Sequence[str] = _WRITES) -> Object:
    subjects = {"apiGroups": [group], "apiVersions": ["*"], "resources": resources}
    return subjects | {"operations": list(operations), "scope": "Namespaced"}


def _is(key: str, *values: str) -> Object:
    return {"key": key, "operator": "In", "values": list(values)}


def _not(key: str, *values: str) -> Object:
    return {"key": key, "operator": "NotIn", "values": list(values)}


def _lacks(key: str) -> Object:
    return {"key": key, "operator": "DoesNotExist"}
