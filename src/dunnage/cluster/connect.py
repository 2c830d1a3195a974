"""Finding the cluster that a kubeconfig names, and reconnecting to that same cluster."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage import host
from dunnage.cluster.api import Api, ApiError, ApiUnavailable, ignoring
from dunnage.cluster.client import Cluster
from dunnage.cluster.kubeconfig import Credentials
from dunnage.cluster.names import CLUSTER_IDENTITY, REGISTRY_SECRET
from dunnage.cluster.target import ClusterTarget
from dunnage.errors import DunnageError

_CHOOSE = "Name another with --kubeconfig, KUBECONFIG or --context."
_connected: dict[ClusterTarget, Cluster] = {}
_lock = threading.Lock()


class ClusterUnreachable(DunnageError):
    """No connection could be made with this kubeconfig."""

    status: int | None = None
    """The server's answer, 0 if it gave none, or None if it could not be asked."""


class NoKubeconfig(ClusterUnreachable):
    """None of the kubeconfig files exists."""


def kubeconfig_files(given: Sequence[str] = ()) -> tuple[str, ...]:
    """Return absolute paths. The default is `KUBECONFIG`, or else `~/.kube/config`."""
    paths = _named(given) or ["~/.kube/config"]
    return tuple(str(host.typed_path(path).absolute()) for path in paths)


def _named(given: Sequence[str]) -> list[str]:
    lists = [each for each in given if each] or [os.environ.get("KUBECONFIG", "")]
    return [path for each in lists for path in each.split(os.pathsep) if path]


def locate(kubeconfig: Sequence[str], context: str | None, *, provider: str = "") -> ClusterTarget:
    """Identify a cluster. With no files, try `KUBECONFIG`, `~/.kube/config`, then in-cluster."""
    files = kubeconfig_files(kubeconfig)
    in_pod = not _named(kubeconfig) and not context and "KUBERNETES_SERVICE_HOST" in os.environ
    if in_pod and not Path(files[0]).exists():
        files = ()
    api, identity = _open(files, context)
    with _trying(files, api.credentials.context):
        state = _peek(api, "/api/v1/namespaces/zarf/secrets/zarf-state")
        own = None if files else os.environ.get("DUNNAGE_POD_NAMESPACE")
        if own and (copy := _peek(api, f"/api/v1/namespaces/{own}/secrets/{REGISTRY_SECRET}")):
            state = copy
            identity = identity or copy["metadata"].get("annotations", {}).get(CLUSTER_IDENTITY)
    target = ClusterTarget(
        kubeconfig=files,
        context=api.credentials.context,
        server=api.credentials.server,
        identity=identity or api.credentials.server,
        initialised=state is not None,
        provider=provider,
    )
    with _lock:
        _connected[target] = Cluster(target, api)
    return target


def connect(target: ClusterTarget) -> Cluster:
    if known := _connected.get(target):
        return known
    api, identity = _open(target.kubeconfig, target.context)
    if identity and target.identity not in (identity, target.server):
        raise DunnageError(
            f"the context '{target.context}' now leads to another cluster",
            detail=f"{_tried(target.kubeconfig, target.context)} Its kube-system namespace "
            f"has the UID {identity}, and the recorded cluster's has {target.identity}.",
            remedy="Point the context at the cluster that was deployed to.",
        )
    with _lock:
        return _connected.setdefault(target, Cluster(target, api))


def reload_credentials(kubeconfig: Path) -> None:
    """Reload every connection that uses this kubeconfig, after it was rewritten."""
    with _lock:
        clusters = [
            each for target, each in _connected.items() if str(kubeconfig) in target.kubeconfig
        ]
    for cluster in clusters:
        cluster.api.credentials.reload()


def _open(files: Sequence[str], context: str | None) -> tuple[Api, str | None]:
    with _trying(files, context):
        if files and not any(Path(file).exists() for file in files):
            raise NoKubeconfig("there is no kubeconfig")
        api = Api(Credentials(files, context))
    with _trying(files, api.credentials.context):
        system = _peek(api, "/api/v1/namespaces/kube-system")
        if system is None:  # anyone who is logged in may read this
            api.json("GET", "/api", patient=False)
    return api, (system or {}).get("metadata", {}).get("uid")


def _peek(api: Api, path: str) -> dict[str, Any] | None:
    """Get an object, or None if it is missing or forbidden. Retry only if the server answered."""
    with ignoring(403, 404):
        try:
            return api.json("GET", path, patient=False)
        except ApiUnavailable as error:
            if not error.status:
                raise
            return api.json("GET", path)
    return None


def _tried(files: Sequence[str], context: str | None) -> str:
    if not files:
        return "Tried this pod's service account."
    which = f"the context '{context}'" if context else "its current context"
    return f"Tried the kubeconfig {os.pathsep.join(files)} with {which}."


@contextmanager
def _trying(files: Sequence[str], context: str | None) -> Iterator[None]:
    try:
        yield
    except DunnageError as error:
        failure = (NoKubeconfig if isinstance(error, NoKubeconfig) else ClusterUnreachable).of(
            replace(
                each,
                summary=f"cannot connect to a Kubernetes cluster: {each.summary}",
                detail=f"{_tried(files, context)}\n{each.detail}".strip(),
                remedy=f"{each.remedy} {_CHOOSE}".strip(),
            )
            for each in error.problems
        )
        failure.status = error.status if isinstance(error, ApiError) else None
        raise failure from error
