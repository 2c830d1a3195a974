"""Runs a kubeconfig's `exec` credential plugin as kubectl does, once for each token."""

from __future__ import annotations

import base64
import json
import os
import subprocess
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from dunnage.cluster.go_yaml import load_documents
from dunnage.cluster.kubeconfig_entries import ClusterEntry, ExecEntry
from dunnage.errors import DunnageError

_EXTENSION = "client.authentication.k8s.io/exec"
_REMEDY = "Check that it is installed and that you are logged in."


@dataclass(frozen=True)
class Issued:
    """A token, a client certificate with its key, or both."""

    token: str = field(default="", repr=False)
    certificate: str = field(default="", repr=False)
    expires: float = float("inf")


class Plugin:
    def __init__(self, entry: ExecEntry, cluster: dict[str, Any] | None) -> None:
        self._entry, self._cluster = entry, cluster
        self._issued: Issued | None = None
        self._lock = threading.Lock()  # it may prompt, so it runs once for all threads

    def current(self) -> Issued:
        with self._lock:
            if self._issued is None or self._issued.expires < time.time():
                self._issued = self._read(self._run())
            return self._issued

    def forget(self, refused: Issued) -> None:
        """Drop what a server has refused, unless another thread has replaced it already."""
        with self._lock:
            if self._issued is refused:
                self._issued = None

    def _run(self) -> bytes:
        entry = self._entry
        interactive = entry.interactive_mode != "Never" and os.isatty(0)
        if entry.interactive_mode == "Always" and not interactive:
            raise self._failed("Its interactiveMode is Always, and there is no terminal.")
        spec = {"interactive": interactive} | ({"cluster": self._cluster} if self._cluster else {})
        request = {"kind": "ExecCredential", "apiVersion": entry.api_version, "spec": spec}
        env = {**os.environ, **{each.name: each.value for each in entry.env}}
        try:
            done = subprocess.run(
                [entry.command, *entry.args],
                env=env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if os.isatty(2) else subprocess.PIPE,  # it may show a login's URL
                check=False,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise self._failed(f"It cannot be started: {cause}.", entry.install_hint) from error
        if done.returncode:
            said = (done.stderr or b"").decode(errors="replace").strip()
            raise self._failed(f"It ended with exit code {done.returncode}.\n{said}".strip())
        return done.stdout

    def _read(self, output: bytes) -> Issued:
        keys = ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
        try:
            text = output.decode().strip()
            [answer] = [json.loads(text)] if text.startswith("{") else load_documents(text, "it")
            version = answer.get("apiVersion") or self._entry.api_version
            token, certificate, key, until = (str(answer["status"].get(k) or "") for k in keys)
            expires = datetime.fromisoformat(until).timestamp() if until else float("inf")
        except (DunnageError, ValueError, KeyError, TypeError, AttributeError):
            # Their text may quote the token.
            raise self._failed("It did not print an ExecCredential with a status.") from None
        if version != self._entry.api_version:
            raise self._failed(f"It answered in {version}, and not in {self._entry.api_version}.")
        if bool(certificate) != bool(key) or not (token or key):
            raise self._failed("It gave neither a token, nor a certificate with its key.")
        return Issued(token, key and f"{certificate}\n{key}", expires)

    def _failed(self, detail: str, remedy: str = "") -> DunnageError:
        return DunnageError(
            "the kubeconfig's credential plugin failed",
            detail=f"The plugin is {Path(self._entry.command).name}. {detail}",
            remedy=remedy.strip() or _REMEDY,
        )


_plugins: dict[object, Plugin] = {}


def plugin_for(entry: ExecEntry, cluster: ClusterEntry) -> Plugin:
    """Return the process's one `Plugin` for these settings, which all connections share."""
    described = _described(cluster) if entry.provide_cluster_info else None
    key = (entry.model_dump_json(), json.dumps(described), frozenset(os.environ.items()))
    return _plugins.setdefault(key, Plugin(entry, described))


def _described(cluster: ClusterEntry) -> dict[str, Any]:
    plain = {"server", "tls_server_name", "insecure_skip_tls_verify", "proxy_url"}
    found = cluster.model_dump(by_alias=True, include={*plain, "disable_compression"})
    authorities = cluster.authorities().encode("latin-1")
    found["certificate-authority-data"] = base64.b64encode(authorities).decode()
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {key: value for key, value in found.items() if value} | {"config": config}
