"""Opening the store that an address names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from urllib.parse import parse_qsl

from dunnage import host
from dunnage.errors import DunnageError, suggest
from dunnage.state.stores.base import Store
from dunnage.state.stores.local import FolderStore

Kubeconfig = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None

_SETTINGS = {
    "kubernetes": ("kubeconfig", "context", "server", "cluster"),
    "s3": ("region", "profile", "endpoint"),
}


def open_store(
    address: str | os.PathLike[str] | None = None,
    *,
    kubeconfig: Kubeconfig = None,
    context: str | None = None,
) -> Store:
    """Open a store. `kubeconfig` and `context` apply if its address names no cluster."""
    address = str(address or os.environ.get("DUNNAGE_STORE") or host.home_folder() / "store")
    scheme, separator, rest = address.partition("://")
    if not separator:
        return FolderStore(host.typed_path(address).resolve())
    if scheme not in _SETTINGS:
        raise DunnageError(
            f"dunnage has no {scheme}:// store",
            remedy="Name a directory, s3://BUCKET/PREFIX or kubernetes://NAMESPACE.",
        )
    place, _, query = rest.partition("?")
    settings = dict(parse_qsl(query, keep_blank_values=True))
    if "@" in place.partition("/")[0] + settings.get("endpoint", ""):
        raise DunnageError(
            "a store's address cannot hold credentials",
            remedy="Give them as you do to `aws` or `kubectl`.",
        )
    for name in settings.keys() - _SETTINGS[scheme]:
        raise DunnageError(
            f"the store {scheme}://{place} has no setting '{name}'",
            remedy=suggest(name, _SETTINGS[scheme], noun="settings"),
        )
    if scheme == "s3":
        from dunnage.state.stores.s3 import S3Store

        bucket, _, prefix = place.partition("/")
        return S3Store(bucket, prefix, **settings)
    return _in_cluster(place.rstrip("/"), settings, kubeconfig, context)


def _in_cluster(
    namespace: str, settings: dict[str, str], kubeconfig: Kubeconfig, context: str | None
) -> Store:
    from dunnage.cluster.connect import locate
    from dunnage.cluster.target import ClusterTarget
    from dunnage.state.stores.kubernetes import ClusterStore, check_namespace

    check_namespace(namespace)
    files = list(filter(None, settings.get("kubeconfig", "").split(os.pathsep)))
    if len(settings) == len(_SETTINGS["kubernetes"]):  # a store's own address: it was found before
        target = ClusterTarget(
            kubeconfig=tuple(files),
            context=settings["context"],
            server=settings["server"],
            identity=settings["cluster"],
        )
        return ClusterStore(target, namespace)
    given = [kubeconfig] if isinstance(kubeconfig, str | os.PathLike) else kubeconfig or ()
    target = locate(files or [str(each) for each in given], settings.get("context") or context)
    if settings.get("cluster", target.identity) != target.identity:
        raise DunnageError(
            f"the store kubernetes://{namespace} is in another cluster than the context "
            f"'{target.context}' leads to",
            remedy="Name its cluster with --kubeconfig, KUBECONFIG or --context.",
        )
    return ClusterStore(target, namespace)
