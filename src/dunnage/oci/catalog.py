"""Listing and deleting what a registry holds."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import httpx

from dunnage import limits
from dunnage.errors import DunnageError
from dunnage.oci.auth import Scopes
from dunnage.oci.connection import RegistryConnection
from dunnage.sources import http


def repositories(connection: RegistryConnection) -> list[str]:
    return _listed(connection, "_catalog", "repositories", ("registry:catalog:*",))


def tags(connection: RegistryConnection, path: str) -> list[str]:
    with suppress(http.NotFound):  # it has only untagged images, or none
        return _listed(connection, f"{path}/tags/list", "tags", (f"repository:{path}:pull",))
    return []


def delete_manifest(connection: RegistryConnection, path: str, digest: str) -> None:
    """Delete a manifest and all its tags. The registry's own garbage collection frees layers."""

    def delete() -> None:
        scopes = (f"repository:{path}:pull,push,delete",)
        with connection.request("DELETE", f"{path}/manifests/{digest}", scopes) as response:
            response.read()

    with suppress(http.NotFound):
        connection.retrying(delete)


def _listed(connection: RegistryConnection, start: str, key: str, scopes: Scopes) -> list[str]:
    def page(place: str | httpx.URL) -> tuple[list[str], httpx.URL | None]:
        with connection.request("GET", place, scopes) as response:
            data = response.read()
        try:
            names = [str(each) for each in limits.load_json(data, "a registry's list")[key] or ()]
        except (ValueError, KeyError, TypeError):
            raise DunnageError(f"{connection.host} sends something else than its {key}") from None
        following = response.links.get("next")
        return names, response.url.join(following["url"]) if following else None

    found: dict[str, None] = {}
    place: str | httpx.URL | None = start
    while place:
        names, place = connection.retrying(partial(page, place))
        if found.keys() >= set(names):
            break
        found |= dict.fromkeys(names)
    return list(found)
