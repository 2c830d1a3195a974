"""Asking registries which images exist, where no answer is as good as a no."""

from __future__ import annotations

from contextlib import ExitStack, closing
from dataclasses import replace

from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError, Interrupted
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.errors import Denied
from dunnage.oci.manifests import MANIFEST_TYPES
from dunnage.oci.options import RegistryOptions
from dunnage.sources import http


class Lookup(ExitStack):
    """Asks once for each image, and no more of a registry that does not answer."""

    def __init__(self, options: RegistryOptions) -> None:
        super().__init__()
        self._options = options
        self._connections: dict[str, RegistryConnection | None] = {}
        self.answered: set[str] = set()
        """The registries that have told of an image's signatures."""

    def has(self, image: str) -> bool:
        return bool((name := _parsed(image)) and self._digest(name))

    def cosign_tags(self, image: str) -> list[str]:
        """The signature and the attestation that cosign has stored beside an image."""
        if not (name := _parsed(image)) or not (digest := self._digest(name)):
            return []
        tags = (f"{digest.replace(':', '-')}.{suffix}" for suffix in ("sig", "att"))
        found = [each for t in tags if self._digest(each := replace(name, tag=t, digest=""))]
        if self._connections[name.host]:
            self.answered.add(name.host)
        return list(map(str, found))

    def _digest(self, name: ImageName) -> str | None:
        if name.host not in self._connections:
            opened = RegistryConnection(name.host, self._options)
            self._connections[name.host] = self.enter_context(closing(opened))
        if not (connection := self._connections[name.host]):
            return None
        place, scopes = f"{name.path}/manifests/{name.version}", (f"repository:{name.path}:pull",)
        try:
            accept = {"Accept": ", ".join(MANIFEST_TYPES)}
            with connection.request("HEAD", place, scopes, headers=accept) as response:
                return str(response.headers.get("Docker-Content-Digest", name.digest)) or None
        except Interrupted:
            raise
        except (http.NotFound, Denied):
            return None
        except DunnageError:
            self._connections[name.host] = None
            self.answered.discard(name.host)
            return None


def _parsed(image: str) -> ImageName | None:
    """Docker's official images, whose names have no slash, are not signed with cosign."""
    try:
        return parse_image(image) if "/" in image else None
    except DunnageError:
        return None
