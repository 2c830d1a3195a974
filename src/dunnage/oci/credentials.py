"""Reads the logins and certificates that Docker, Podman and Helm have stored on this machine."""

from __future__ import annotations

import base64
import json
import os
import shutil
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import limits
from dunnage.definition.image_names import DOCKER_HUB
from dunnage.errors import DunnageError, Location
from dunnage.network.tls import new_context
from dunnage.process.capture import capture

_HUB_KEY = "https://index.docker.io/v1/"
_HUB_HOSTS = ("index.docker.io", "registry-1.docker.io")
_FRESH_SECONDS = 300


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


class Keychain:
    """The stored logins for one registry. A cloud's helper gives ones that expire within hours."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._login: Login | DunnageError | None = None
        self._fresh_until = float("-inf")

    def login_for(self, repository: str) -> Login | None:
        """Return the login for the repository or a namespace above it, or else the registry's."""
        if login := _repository_login(self._host, repository):
            return login
        if self._fresh_until < time.monotonic():
            try:
                self._login = stored_login(self._host)
            except DunnageError as error:
                self._login = error
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        if isinstance(self._login, DunnageError):
            raise self._login
        return self._login


def stored_login(host: str) -> Login | None:
    """Return the login from Docker's configuration, or else from Podman's or Helm's."""
    for source, config in _configurations():
        with _reading(source):
            helper = _entry_for(host, config.get("credHelpers")) or config.get("credsStore")
            login = _ask_helper(helper, host, source) if helper else None
            if login := login or _login_of(_entry_for(host, config.get("auths"))):
                return login
    return None


def _repository_login(host: str, repository: str) -> Login | None:
    for source, config in _configurations():
        with _reading(source):
            entries, path = config.get("auths") or {}, repository
            while path:
                if login := _login_of(entries.get(f"{host}/{path}")):
                    return login
                path = path.rpartition("/")[0]
            if _entry_for(host, entries):  # it comes before any login of a later file
                break
    return None


def private_trust(host: str) -> ssl.SSLContext | None:
    """Load the CA and client certificates that `certs.d` holds for this registry, if any."""
    folders = [base / "certs.d" / host for base in (Path("/etc/docker"), _docker_folder())]
    files = [file for each in folders for file in sorted(each.glob("*.c*rt"))]
    if not files:
        return None
    context = new_context()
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


def _configurations() -> Iterator[tuple[str, Any]]:
    """Yield the name and content of each configuration, in order of precedence."""
    env = os.environ
    if text := env.get("DOCKER_AUTH_CONFIG"):
        with _reading("DOCKER_AUTH_CONFIG"):
            config = limits.load_json(text.encode(), "DOCKER_AUTH_CONFIG")
        yield "DOCKER_AUTH_CONFIG", config
    settings = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    podman = (Path(env.get("XDG_RUNTIME_DIR") or settings), settings)
    paths = (
        _docker_folder() / "config.json",
        *(Path(env.get("REGISTRY_AUTH_FILE") or each / "containers/auth.json") for each in podman),
        Path(env.get("HELM_REGISTRY_CONFIG") or settings / "helm/registry/config.json"),
    )
    for path in filter(Path.is_file, dict.fromkeys(paths)):
        with _reading(str(path)):
            data = limits.read_file(path, limits.MAX_SOURCE).strip() or b"{}"
            config = limits.load_json(data, str(path))
        yield str(path), config


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, AttributeError, TypeError):  # their text could quote a password
        raise DunnageError(
            f"cannot read the credentials in {source}",
            remedy="Repair or delete it, and log in again.",
            location=Location(source),
        ) from None


def _login_of(entry: dict[str, str] | None) -> Login | None:
    entry = entry or {}
    username, _, password = base64.b64decode(entry.get("auth", "")).decode().partition(":")
    login = Login(
        username or entry.get("username", ""),
        password or entry.get("password", ""),
        entry.get("identitytoken", ""),
        entry.get("registrytoken", ""),
    )
    return login if login != Login() else None


def _entry_for(host: str, entries: dict[str, Any] | None) -> Any:
    """Find a host's entry. Older tools used a URL as the key."""
    entries = entries or {}
    by_host = {_host_of(key): entry for key, entry in entries.items() if entry}
    return entries.get(host) or by_host.get(_host_of(host))


def _host_of(key: str) -> str:
    host = key.rpartition("://")[2].partition("/")[0]
    return DOCKER_HUB if host in _HUB_HOSTS else host


def _ask_helper(helper: str, host: str, source: str) -> Login | None:
    name = f"docker-credential-{helper}"
    if not (program := shutil.which(name)):
        raise DunnageError(f"{source} names the helper {name}, which is not on PATH")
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
