"""Answering the API server: what is read from the cluster, and the secrets written to it."""

from __future__ import annotations

import base64
import json
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.objects import dig
from dunnage.cluster.zarf.state import MANAGED_BY_ZARF, NAMESPACE, RegistryInfo, load_state, secret
from dunnage.definition.image_names import ImageName
from dunnage.errors import DunnageError
from dunnage.events import Emit, Note
from dunnage.oci.options import RegistryOptions
from dunnage.process.stop import Stop
from dunnage.webhook.admission import decide, json_patch
from dunnage.webhook.cluster_settings import Site
from dunnage.webhook.names import CLIENT_TLS_SECRET, CONFIGURATION_KIND, ZARF_CONFIGURATION

_FRESH_SECONDS, _LOOKUP_SECONDS = 3, 5
_CHART = "application/vnd.cncf.helm.config.v1+json"


@dataclass(frozen=True)
class _ClusterSnapshot:
    site: Site | None
    """None once Zarf's agent is there to do the work."""
    secrets: dict[str, Object]
    """The pull Secrets by name, to be copied into any namespace."""
    withheld: frozenset[str] = frozenset()
    """Those that are empty, because zarf-state has only the server's push login."""


class Reviewer:
    """Answers AdmissionReviews. Threads may share it."""

    def __init__(self, cluster: Cluster, emit: Emit) -> None:
        self._cluster, self._emit, self._lock = cluster, emit, threading.Lock()
        self._reading, self._read_at = _read(cluster), time.monotonic()

    def review(self, request: Object) -> Object:
        """Return the `response` of an AdmissionReview."""
        response: Object = {"uid": request["uid"], "allowed": True}
        reading = self._current()
        if reading.site is None:
            return response
        try:
            decision = decide(request, reading.site)
        except DunnageError as error:
            message = ". ".join(filter(None, (error.problems[0].summary, error.problems[0].remedy)))
            return response | {"allowed": False, "status": {"code": 400, "message": message}}
        warnings, namespace = list(decision.warnings), request.get("namespace", "")
        patch = list(json_patch(request["object"], decision.obj))
        if not request.get("dryRun"):
            for name in reading.secrets.keys() & decision.secrets:
                if withheld := name in reading.withheld:
                    warnings.append(
                        f"dunnage puts no login in the Secret {name}, because zarf-state has only "
                        "the push login. Record a read-only one with `dunnage init`."
                    )
                try:
                    self._supply(reading.secrets[name], namespace, replace=not withheld)
                except ApiError as error:
                    warnings.append(f"dunnage cannot write the Secret {name}: {error}")
            name = request.get("name") or dig(decision.obj, "metadata", "generateName")
            for text in ["rewritten"] * bool(patch) + warnings:
                self._emit(Note(text=f"{request['kind']['kind']} {namespace}/{name}: {text}"))
        if patch:
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            response |= {"patchType": "JSONPatch", "patch": encoded}
        return response | {"warnings": warnings}

    def _current(self) -> _ClusterSnapshot:
        """Return the cluster's settings. One request refreshes them, while others use the last."""
        if time.monotonic() - self._read_at > _FRESH_SECONDS and self._lock.acquire(blocking=False):
            try:
                self._reading = _read(self._cluster)
            except DunnageError as error:
                self._emit(Note(text=f"Going on with the last zarf-state that was read: {error}"))
            finally:
                self._read_at = time.monotonic()
                self._lock.release()
        return self._reading

    def _supply(self, wanted: Object, namespace: str, *, replace: bool) -> None:
        """Copy a pull Secret into a namespace, unless someone else made one of that name."""
        found = self._cluster.get("v1", "Secret", wanted["metadata"]["name"], namespace)
        ours = MANAGED_BY_ZARF.items() <= (dig(found, "metadata", "labels") or {}).items()
        if found is None or (replace and ours and found.get("data") != wanted["data"]):
            placed = wanted | {"metadata": wanted["metadata"] | {"namespace": namespace}}
            self._cluster.apply(placed, force=True)


def _read(cluster: Cluster) -> _ClusterSnapshot:
    if cluster.get(*CONFIGURATION_KIND, ZARF_CONFIGURATION):
        return _ClusterSnapshot(None, {})
    if (state := load_state(cluster)) is None:
        raise DunnageError("the cluster has no zarf-state", remedy="Run `dunnage init`.")
    secrets, registry, client_tls = state.pull_secrets(""), state.registry, {}
    withheld = frozenset(each["metadata"]["name"] for each in filter(state.is_withheld, secrets))
    if registry.mtls and (found := cluster.get("v1", "Secret", CLIENT_TLS_SECRET, NAMESPACE)):
        client_tls = found["data"]
        secrets.append(secret(CLIENT_TLS_SECRET, "", {}) | {k: found[k] for k in ("type", "data")})
    address, name = state.addresses_for_pods() or ("", "")
    site = Site(registry, state.git, name, address, client_tls, partial(is_chart, registry))
    return _ClusterSnapshot(site, {each["metadata"]["name"]: each for each in secrets}, withheld)


def is_chart(registry: RegistryInfo, name: ImageName) -> bool | None:
    """Whether an artifact is a Helm chart, or None if the registry does not answer in time."""
    if registry.mtls:
        return True  # it is not asked, and the plain tag will do for any artifact
    answers: list[bool] = []

    def ask() -> None:
        from dunnage.oci.connection import RegistryConnection
        from dunnage.oci.credentials import Login
        from dunnage.oci.registry import Repository

        login = Login(registry.pull_username, registry.pull_password)
        scheme, anonymous = "http" if registry.internal else "", not registry.pull_password
        options = RegistryOptions(plain_http=True)
        with (
            suppress(DunnageError),
            closing(
                RegistryConnection(
                    name.host, options, stop, scheme=scheme, login=login, anonymous=anonymous
                )
            ) as connection,
        ):
            manifest = Repository(connection, name.path).manifest(name.version)
            answers.append(dig(manifest.document, "config", "mediaType") == _CHART)

    stop, asking = Stop(), threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_LOOKUP_SECONDS)
    stop.request()
    return answers[0] if answers else None
