"""Reading a server's address and credentials from kubeconfigs, as kubectl does."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage import disk
from dunnage.errors import DunnageError, Location

if TYPE_CHECKING:
    from dunnage.cluster.transport import Transport

IN_CLUSTER = "in-cluster"
_renewers: dict[str, Callable[[], None] | None] = {}


def on_refusal(kubeconfig: Path, renew: Callable[[], None] | None) -> None:
    """Have `renew` rewrite that file whenever a server refuses the credentials in it."""
    _renewers[str(kubeconfig)] = renew


class Credentials:
    """One context of some kubeconfigs, or with no files, this pod's service account."""

    def __init__(self, kubeconfig: Sequence[str], context: str | None) -> None:
        self._kubeconfig, self._lock = kubeconfig, threading.Lock()
        self.context = context or ""
        self.reload()

    def refused(self) -> None:
        """Renew and reload the credentials after a 401, since they may have been rotated."""
        self.transport.forget_refused()
        for renew in filter(None, map(_renewers.get, self._kubeconfig)):
            renew()
        self.reload()

    def reload(self) -> None:
        """Read the files again. A credential plugin's token stays while it is valid."""
        from dunnage.cluster.kubeconfig_entries import of_this_pod, select
        from dunnage.cluster.transport import Transport

        with self._lock:
            files = {path: read_kubeconfig(path) for path in self._kubeconfig}
            chosen = select(files, self.context) if files else of_this_pod(IN_CLUSTER)
            self.transport: Transport = Transport(chosen, read_kubeconfig)
            self.context, self.server = chosen.context, self.transport.server
            self.namespace = chosen.namespace
            """The context's default namespace."""
            self.has_plugin = chosen.user.exec is not None
            """Whether its user names a credential plugin."""


def read_kubeconfig(path: str) -> dict[str, Any]:
    return parse_kubeconfig(disk.read_text(Path(path)), path) if Path(path).exists() else {}


def parse_kubeconfig(text: str, path: str | None) -> dict[str, Any]:
    from dunnage.cluster.go_yaml import load_documents

    place = Location(path) if path else None
    data, *_ = load_documents(text, "the kubeconfig", file=path, remedy="Correct it.") or [{}]
    if not isinstance(data, dict):
        raise DunnageError("the file is not a kubeconfig", location=place)
    if key := next(_names_that_are_not_text(data), None):
        raise DunnageError(
            f"a '{key}' in the kubeconfig reads as a number or a boolean, which kubectl refuses",
            remedy="Put it in quotes.",
            location=place,
        )
    return data


def _names_that_are_not_text(config: dict[str, Any]) -> Iterator[str]:
    lists = (config.get(key) for key in ("clusters", "users", "contexts"))
    entries = [each for found in lists if isinstance(found, list) for each in found]
    entries += [each.get("context") for each in entries if isinstance(each, dict)]
    for entry in (config, *entries):
        for key in ("current-context", "name", "cluster", "user", "namespace"):
            if isinstance(entry, dict) and isinstance(entry.get(key), int | float):
                yield key
