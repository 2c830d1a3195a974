"""The kubeconfig of a cluster that a package provides: one file, with one context in it."""

from __future__ import annotations

import base64
import binascii
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.cluster.connect import locate
from dunnage.cluster.kubeconfig import parse_kubeconfig, read_kubeconfig
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.resolve import as_text
from dunnage.errors import DunnageError, suggest

Kubeconfig = dict[str, Any]
_EMBEDDED = ("certificate-authority", "client-certificate", "client-key")
_SECRET = ("token", "password", "client-key-data")


def from_credentials(given: Mapping[str, Any], name: str, tools: Mapping[str, Path]) -> Kubeconfig:
    """Build a kubeconfig from a `providesCluster` block whose references are resolved."""
    if "endpoint" in given:
        cluster, user, context = _server(given), _user(given), dict[str, Any]()
    else:
        cluster, user, context = _chosen([_document(given)], given.get("context"))
    plugin = user.get("exec")
    if isinstance(plugin, dict) and plugin.get("command") in tools:
        user["exec"] = plugin | {"command": str(tools[plugin["command"]])}
    return _single(name, cluster, user, context)


def from_files(files: Sequence[str], context: str | None, name: str) -> Kubeconfig:
    documents = [(read_kubeconfig(file), Path(file).parent) for file in files]
    return _single(name, *_chosen(documents, context))


def server_of(config: Kubeconfig) -> str:
    return str(config["clusters"][0]["cluster"]["server"]).rstrip("/")


def secrets_of(config: Kubeconfig) -> list[str]:
    user = config["users"][0]["user"]
    return [str(user[key]) for key in _SECRET if user.get(key)]


def has_fixed_token(config: Kubeconfig) -> bool:
    return bool(config["users"][0]["user"].get("token"))


class KubeconfigFile:
    """A kubeconfig on disk. It is rewritten only for new inputs, to keep a renewed token."""

    def __init__(self, workspace: Path, name: str = "kubeconfig") -> None:
        self.path = workspace / name
        self._origin = workspace / f".{name}.origin"

    def descends_from(self, config: Kubeconfig) -> bool:
        known = self.path.exists() and self._origin.exists()
        return known and self._origin.read_text() == _digest(config)

    def write(self, config: Kubeconfig) -> None:
        if not self.descends_from(config):
            self.renew(config)
            disk.write_private(self._origin, _digest(config).encode(), durable=False)

    def renew(self, config: Kubeconfig) -> None:
        disk.write_private(self.path, json.dumps(config, indent=2).encode(), durable=False)

    def read(self) -> Kubeconfig:
        return read_kubeconfig(str(self.path))

    def locate(self, provider: str) -> ClusterTarget:
        return locate([str(self.path)], None, provider=provider)


def _digest(config: Kubeconfig) -> str:
    return hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()


def _single(
    name: str, cluster: dict[str, Any], user: dict[str, Any], context: dict[str, Any]
) -> Kubeconfig:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": context | {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }


def _document(given: Mapping[str, Any]) -> tuple[Kubeconfig, Path]:
    """Read a `kubeconfig` value, which may be text, base64, an object or a path."""
    value = given.get("kubeconfig")
    if isinstance(value, dict):
        return value, Path.cwd()
    text = _text(given, "kubeconfig")
    decoded = _from_base64(text)
    for each in (text, decoded):
        if "clusters" in each and ("\n" in each or each.startswith("{")):
            return parse_kubeconfig(each, None), Path.cwd()
    # It may be a secret that is no path at all, so only one that looks like a path is quoted.
    if "\n" in text or not os.path.isabs(path := os.path.expanduser(text)):  # noqa: PTH111, PTH117
        raise DunnageError(
            "'kubeconfig' is neither a kubeconfig nor the absolute path of one",
            remedy="Give the file's contents, or its path through abspath().",
        )
    if not Path(path).is_file():
        raise DunnageError(
            f"the kubeconfig {path} does not exist on this machine",
            remedy="Give its contents as the output, so that it works on any machine.",
        )
    return read_kubeconfig(path), Path(path).parent


def _chosen(
    documents: Sequence[tuple[Kubeconfig, Path]], wanted: str | None
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return the cluster, user and context. As in kubectl, the first file with a name wins."""

    def entries(section: str) -> dict[str, dict[str, Any]]:
        return {
            str(each.get("name")): _self_contained(each.get(section) or {}, folder)
            for document, folder in reversed(documents)
            for each in document.get(f"{section}s") or ()
            if isinstance(each, dict) and isinstance(each.get(section) or {}, dict)
        }

    contexts = entries("context")
    current = (document.get("current-context") for document, _ in documents)
    only = next(iter(contexts)) if len(contexts) == 1 else ""
    name = str(wanted or next(filter(None, current), only))
    if name not in contexts:
        raise DunnageError(
            f"the kubeconfig has no context '{name}'" if name else "the kubeconfig has no context",
            remedy=f"Choose one with 'context'. {suggest(name, contexts, noun='contexts')}",
        )
    context = contexts[name]
    cluster = entries("cluster").get(str(context.get("cluster")), {})
    if not cluster.get("server"):
        raise DunnageError(f"the kubeconfig's context '{name}' has no server")
    return _embedded(cluster), _embedded(entries("user").get(str(context.get("user")), {})), context


def _self_contained(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Resolve an entry's paths against its file's directory, since the copy is elsewhere."""
    paths = {key: str(folder / entry[key]) for key in (*_EMBEDDED, "tokenFile") if entry.get(key)}
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and "/" in str(plugin.get("command")):
        return entry | paths | {"exec": plugin | {"command": str(folder / plugin["command"])}}
    return entry | paths


def _embedded(entry: dict[str, Any]) -> dict[str, Any]:
    entry = dict(entry)
    for key in (each for each in _EMBEDDED if entry.get(each)):
        entry[f"{key}-data"] = base64.b64encode(Path(entry.pop(key)).read_bytes()).decode()
    return entry


def _server(given: Mapping[str, Any]) -> dict[str, Any]:
    endpoint = _text(given, "endpoint")
    # GKE's output has no scheme.
    cluster = {"server": endpoint if "://" in endpoint else f"https://{endpoint}"}
    return cluster | ({"certificate-authority-data": _pem(given, "ca")} if "ca" in given else {})


def _user(given: Mapping[str, Any]) -> dict[str, Any]:
    user: dict[str, Any] = {"token": _text(given, "token")} if "token" in given else {}
    if "clientKey" in given:
        user["client-certificate-data"] = _pem(given, "clientCertificate")
        user["client-key-data"] = _pem(given, "clientKey")
    if plugin := given.get("exec"):
        arguments = plugin.get("args") or []
        user["exec"] = {
            "apiVersion": plugin["apiVersion"],
            "command": _text(plugin, "command"),
            "args": list(map(as_text, arguments if isinstance(arguments, list) else [arguments])),
            "env": [{"name": k, "value": as_text(v)} for k, v in plugin.get("env", {}).items()],
            "interactiveMode": "Never",
        }
    return user


def _pem(given: Mapping[str, Any], key: str) -> str:
    """Return a PEM value in base64. Some providers have encoded it already."""
    text = _text(given, key)
    for each in (text, _from_base64(text)):
        if "-----BEGIN" in each:
            return base64.b64encode(f"{each.strip()}\n".encode()).decode()
    raise DunnageError(f"'{key}' is not PEM text, nor that in base64", remedy="Check the output.")


def _text(given: Mapping[str, Any], key: str) -> str:
    value = given.get(key)
    if not isinstance(value, str) or not value.strip():
        what = "empty" if value is None or isinstance(value, str) else "not text"
        raise DunnageError(f"'{key}' is {what}", remedy="Check the value that it refers to.")
    return value.strip("\ufeff \t\r\n")


def _from_base64(text: str) -> str:
    try:
        return base64.b64decode("".join(text.split()), validate=True).decode()
    except (binascii.Error, ValueError):
        return ""
