"""Reads the logins and certificates that Docker, Podman and Helm have stored on this machine."""

from __future__ import annotations

import base64
import json
import os
import shutil
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import limits
from dunnage.definition.image_names import DOCKER_HUB
from dunnage.errors import DunnageError, Location
from dunnage.process.capture import capture
from dunnage.sources import http

_HUB_KEY = "https://index.docker.io/v1/"
_HUB_HOSTS = ("index.docker.io", "registry-1.docker.io")


@dataclass(frozen=True)
class Login:
    username: str = ""
    password: str = field(default="", repr=False)
    identity_token: str = field(default="", repr=False)
    """Exchanged for access tokens, in place of a password."""
    registry_token: str = field(default="", repr=False)
    """Sent to the registry as it is."""

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


def stored_login(host: str) -> Login | None:
    """Return the login from Docker's configuration, or else from Podman's or Helm's."""
    for path in _configurations():
        if path.is_file() and (login := _login_in(path, host)):
            return login
    return None


def private_trust(host: str) -> ssl.SSLContext | None:
    """Load the CA and client certificates that `certs.d` holds for this registry, if any."""
    folders = [base / "certs.d" / host for base in (Path("/etc/docker"), _docker_folder())]
    files = [file for each in folders for file in sorted(each.glob("*.c*rt"))]
    if not files:
        return None
    context = http.own_trust()
    for file in files:
        try:
            if file.suffix == ".crt":
                context.load_verify_locations(file)
            else:
                context.load_cert_chain(file, file.with_suffix(".key"), password="")
        except OSError as error:
            raise DunnageError(
                f"cannot use the certificate {file}: {error.strerror}",
                remedy="It must be a readable PEM file, and a .cert needs its .key beside it.",
            ) from error
    return context


def _docker_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def _configurations() -> list[Path]:
    env = os.environ
    settings = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [
        _docker_folder() / "config.json",
        Path(
            env.get("REGISTRY_AUTH_FILE")
            or Path(env.get("XDG_RUNTIME_DIR") or settings) / "containers/auth.json"
        ),
        Path(env.get("HELM_REGISTRY_CONFIG") or settings / "helm/registry/config.json"),
    ]


def _login_in(path: Path, host: str) -> Login | None:
    try:
        config = limits.load_json(
            limits.read_file(path, limits.MAX_SOURCE).strip() or b"{}", str(path)
        )
        helper = _entry_for(host, config.get("credHelpers")) or config.get("credsStore")
        if helper and (login := _ask_helper(helper, host, path)):
            return login
        entry = _entry_for(host, config.get("auths")) or {}
        username, _, password = base64.b64decode(entry.get("auth", "")).decode().partition(":")
        login = Login(
            username or entry.get("username", ""),
            password or entry.get("password", ""),
            entry.get("identitytoken", ""),
            entry.get("registrytoken", ""),
        )
    except (OSError, ValueError, AttributeError, TypeError):  # their text could quote a password
        raise DunnageError(
            f"cannot read the credentials in {path}",
            remedy="Repair or delete the file, and log in again.",
            location=Location(str(path)),
        ) from None
    return login if login != Login() else None


def _entry_for(host: str, entries: dict[str, Any] | None) -> Any:
    """Find a host's entry. Older tools used a URL as the key."""
    entries = entries or {}
    by_host = {_host_of(key): entry for key, entry in entries.items() if entry}
    return entries.get(host) or by_host.get(_host_of(host))


def _host_of(key: str) -> str:
    host = key.rpartition("://")[2].partition("/")[0]
    return DOCKER_HUB if host in _HUB_HOSTS else host


def _ask_helper(helper: str, host: str, path: Path) -> Login | None:
    name = f"docker-credential-{helper}"
    if not (program := shutil.which(name)):
        raise DunnageError(f"{path} names the helper {name}, which is not on PATH")
    server = _HUB_KEY if _host_of(host) == DOCKER_HUB else host
    done = capture([program, "get"], env=os.environ, stdin=server.encode())
    if done.code == 0:
        answer = json.loads(done.stdout)
        username, secret = answer.get("Username", ""), answer.get("Secret", "")
        if username == "<token>":
            return Login(identity_token=secret)
        return Login(username, secret) if secret else None
    if b"credentials not found" in done.stdout:
        return None
    raise DunnageError(f"{name} failed with exit code {done.code}", detail=done.stderr.strip())
