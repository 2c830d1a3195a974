"""The registry that `init` installs in a cluster."""

from __future__ import annotations

from dataclasses import dataclass

from dunnage.archive.content import ContentStore
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.zarf_state import ZarfState
from dunnage.events import Emit
from dunnage.kinds.cluster.init.images import StoredImage
from dunnage.process.stop import Stop


@dataclass(frozen=True)
class RegistryOptions:
    """The port and the logins are the state's."""

    storage_class: str = ""
    """By default the state's, and then the cluster's default."""
    size: str = "20Gi"
    timeout: float = 300


def registry_objects(
    cluster: Cluster,
    state: ZarfState,
    image: StoredImage,
    options: RegistryOptions,
    content: ContentStore,
) -> list[Object]:
    """What `install_registry` would apply. None for a registry that Zarf installed."""
    raise NotImplementedError


def install_registry(
    cluster: Cluster,
    state: ZarfState,
    image: StoredImage,
    options: RegistryOptions,
    content: ContentStore,
    emit: Emit,
    stop: Stop,
) -> None:
    """Install, upgrade or repair it, and return once it serves. The namespace must exist."""
    raise NotImplementedError
