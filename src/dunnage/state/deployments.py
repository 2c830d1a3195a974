"""Which deployments a store has, found without reading a record."""

from __future__ import annotations

import re
from collections.abc import Collection

from dunnage.definition.names import NAME_PATTERN
from dunnage.errors import DunnageError, suggest
from dunnage.state.stores.base import RECORD, Store


class NotDeployed(DunnageError):
    """There is no deployment of that name."""


def source_path(deployment: str, source: str) -> str:
    return f"deployments/{deployment}/sources/{source}.json"


def node_key(deployment: str, slot: str, item: str) -> str:
    return f"deployments/{deployment}/nodes/{slot}/{item}"


def deployment_names(store: Store) -> list[str]:
    paths = (key.split("/") for key in store.keys("deployments"))
    return sorted(path[1] for path in paths if path[2:] == [RECORD])


def is_recorded(store: Store, name: str) -> bool:
    return RECORD in store.children(f"deployments/{name}")


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > 200:
        is_path = "/" in name or ".tar" in name or name == "."
        raise DunnageError(
            f"{name!r} is not a deployment's name",
            remedy="Give the name that `dunnage status` lists, not a path."
            if is_path
            else "Use up to 200 lower-case letters, digits and hyphens.",
        )


def check_deployed(store: Store, name: str) -> None:
    check_name(name)
    if not is_recorded(store, name):
        raise not_deployed(store, name, deployment_names(store))


def not_deployed(store: Store, name: str, others: Collection[str], also: str = "") -> NotDeployed:
    return NotDeployed(
        f"nothing named {name} is deployed",
        detail=f"The store is {store.label}. {also}".strip(),
        remedy=suggest(name, others, noun="deployments"),
    )
