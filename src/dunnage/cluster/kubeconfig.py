"""Reading a server's address and credentials from kubeconfigs, as kubectl does."""

# The library types none of its loaders.
# mypy: allow-untyped-calls

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dunnage import disk
from dunnage.errors import DunnageError, Location, suggest
from dunnage.host import is_loopback

IN_CLUSTER = "in-cluster"
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_renewers: dict[str, Callable[[], None] | None] = {}


def on_refusal(kubeconfig: Path, renew: Callable[[], None] | None) -> None:
    """Have `renew` rewrite that file whenever a server refuses the credentials in it."""
    _renewers[str(kubeconfig)] = renew


class Credentials:
    def __init__(self, kubeconfig: Sequence[str], context: str | None) -> None:
        self._kubeconfig, self._lock = kubeconfig, threading.Lock()
        self.context = context or ""
        self.namespace = "default"
        """The context's default namespace."""
        self.reload()

    def refused(self) -> None:
        """Renew and reload the credentials after a 401, since they may have been rotated."""
        for renew in filter(None, map(_renewers.get, self._kubeconfig)):
            renew()
        self.reload()

    def reload(self) -> None:
        """Read the files again, and run the user's credential plugin if there is one."""
        from kubernetes.client import Configuration
        from kubernetes.client.rest import RESTClientObject

        with self._lock:
            configuration: Any = Configuration()
            configuration.proxy = None
            try:
                with _logged_errors_raised():
                    (self._read_files if self._kubeconfig else self._read_pod)(configuration)
                configuration.proxy = configuration.proxy or _ambient_proxy(configuration.host)
                configuration.connection_pool_maxsize = 16
                self.pool: Any = RESTClientObject(configuration).pool_manager
            except DunnageError:
                raise
            except Exception as error:  # the library raises whatever a malformed file leads to
                raise DunnageError(
                    "the kubeconfig cannot be used",
                    detail=str(error),
                    remedy="Check it with `kubectl config view --minify`.",
                ) from error
            self.configuration = configuration
            self.server: str = configuration.host

    def headers(self) -> dict[str, str]:
        """Return the authorization header, renewing an expired token first."""
        with self._lock, _logged_errors_raised():
            token = self.configuration.get_api_key_with_prefix("BearerToken")
        return {"authorization": token} if token else {}

    def _read_pod(self, configuration: Any) -> None:
        from kubernetes.config.incluster_config import load_incluster_config

        load_incluster_config(configuration)
        self.context, self.namespace = IN_CLUSTER, _POD_NAMESPACE.read_text().strip()

    def _read_files(self, configuration: Any) -> None:
        # The library lets the last file choose the context, and refuses an empty file.
        files = {path: data for path in self._kubeconfig if (data := read_kubeconfig(path))}
        chosen = (data.get("current-context") for data in files.values())
        self.context = self.context or next(filter(None, chosen), "")
        known = [each["name"] for data in files.values() for each in data.get("contexts") or ()]
        if self.context not in known:
            raise DunnageError(
                f"the kubeconfig has no context '{self.context}'"
                if self.context
                else "the kubeconfig has no current context",
                remedy=suggest(self.context, known, noun="contexts"),
            )
        loader = _loader(files, self.context)
        configuration.host = ""
        loader.load_and_set(configuration)
        if not configuration.host:
            raise ValueError("Its cluster has no server.")
        self.namespace = loader.current_context["context"].get("namespace") or "default"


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


def _loader(files: Mapping[str, dict[str, Any]], context: str) -> Any:
    """Merge the files as kubectl does: the first entry of a name wins."""
    import yaml
    from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

    def merged(section: str) -> list[Any]:
        found: dict[str, Any] = {}
        for path, data in files.items():
            for entry in data.get(section) or ():  # its relative paths start from its own file
                found.setdefault(entry["name"], ConfigNode(f"{path}/{section}", entry, path))
        return list(found.values())

    def save_renewed_tokens() -> None:
        for path in (path for path in files if files[path] != saved[path]):
            Path(path).write_text(yaml.safe_dump(files[path]), "utf-8")
            saved[path] = deepcopy(files[path])

    saved = deepcopy(dict(files))
    config = {section: merged(section) for section in ("clusters", "contexts", "users")}
    return KubeConfigLoader(
        config, context, config_base_path=None, config_persister=save_renewed_tokens
    )


def _ambient_proxy(server: str) -> str | None:
    """Return the environment's proxy. As in kubectl, loopback never goes through one."""
    from urllib.request import getproxies_environment

    address = urlsplit(server)
    return None if is_loopback(address.hostname) else getproxies_environment().get(address.scheme)


class _ErrorLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.thread = threading.get_ident()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.messages.append(record.getMessage())


@contextmanager
def _logged_errors_raised() -> Iterator[None]:
    """Raise the failure of a credential plugin, which the library only logs."""
    logged = _ErrorLog()
    logging.root.addHandler(logged)
    try:
        yield
    finally:
        logging.root.removeHandler(logged)
    if logged.messages:
        raise DunnageError(
            "the kubeconfig's credential plugin failed",
            detail="\n".join(logged.messages),
            remedy="Check that it is installed and that you are logged in.",
        )
