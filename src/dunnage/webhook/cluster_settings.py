"""What the mutations know of the cluster, and where an address leads in it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from dunnage.cluster.zarf.rewrites import rewrite_git_url
from dunnage.cluster.zarf.state import GitServer, RegistryInfo
from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError

OCI = "oci://"


@dataclass(frozen=True)
class Site:
    registry: RegistryInfo
    git: GitServer
    service_name: str = ""
    """With its port, if a Service is behind the registry. Only nodes can use their loopback."""
    service_ip: str = ""
    client_tls: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The data of the Secret that a registry with mutual TLS asks for."""
    is_chart: Callable[[ImageName], bool | None] = lambda _: None
    """Whether an artifact in the registry is a Helm chart, or None if that is not known."""

    @property
    def registry_for_pods(self) -> str:
        return self.service_name or self.registry.address.rstrip("/")

    @property
    def plain_http(self) -> bool:
        return self.registry.internal and not self.registry.mtls

    def git_url(self, url: str) -> str:
        if _hostname(url) == _hostname(self.git.address):
            return url
        return rewrite_git_url(self.git.address, self.git.push_username, url)

    def in_registry(self, url: str) -> bool:
        """Whether the URL names the cluster's registry, by any of its addresses."""
        host = url.removeprefix(OCI).partition("/")[0]
        others = (self.service_ip, self.registry.address.partition("/")[0])
        return host in others or _hostname(OCI + host) == _hostname(OCI + self.registry_for_pods)

    def oci_url(self, url: str, *, folder: bool = False) -> str:
        """Rewrite a URL. A `folder` holds repositories, so Docker's short names do not apply."""
        path = url.removeprefix(OCI).partition("/")[2]
        if self.in_registry(url):
            return f"{OCI}{self.service_name}/{path}".rstrip("/") if self.service_name else url
        path = path if folder else parse_image(url.rstrip("/")).path
        return f"{OCI}{self.registry_for_pods}/{path}".rstrip("/")


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        raise DunnageError("its host cannot be read") from None
