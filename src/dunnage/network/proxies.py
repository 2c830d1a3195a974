"""Which proxy a request goes through, as Go's `net/http` decides it from the environment."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import quote, unquote, urlsplit

from dunnage.errors import DunnageError

_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_NO_PROXY = ("NO_PROXY", "no_proxy")
_HOST_AND_PORT = re.compile(r"\[(.*)\]:([^:]*)|([^:]*):([^:]*)")


@dataclass(frozen=True)
class Proxy:
    """A proxy server. As text it is a URL without the login."""

    scheme: str
    host: str
    port: int
    user: str | None = field(default=None, repr=False)
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{authority(self.host, self.port)}"

    @property
    def with_login(self) -> str:
        """The whole URL, which is a secret, for another library or program.

        Those take `socks5h` to mean what Go does for both schemes: the proxy resolves names.
        """
        parts = () if self.user is None else (self.user, self.password)
        login = ":".join(quote(each, "", errors="surrogateescape") for each in parts)
        scheme = "socks5h" if self.is_socks else self.scheme
        return f"{scheme}://{login}{'@' if login else ''}{authority(self.host, self.port)}"

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    @property
    def headers(self) -> dict[str, str]:
        """The login, as an HTTP proxy takes it."""
        if self.user is None:
            return {}
        login = f"{self.user}:{self.password}".encode(errors="surrogateescape")
        return {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"}


@dataclass(frozen=True)
class Destination:
    """The server that a URL names."""

    host: str
    port: int
    encrypted: bool

    @classmethod
    def of(cls, url: str) -> Destination:
        """Raises `ValueError` if the host or port is malformed."""
        parts = urlsplit(url)
        encrypted = parts.scheme in ("https", "wss")
        port = parts.port or (443 if encrypted else 80)
        return cls(_ascii(parts.hostname or ""), port, encrypted)


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def proxy_for(url: str) -> Proxy | None:
    """Return the proxy that the environment names for `url`, or None to connect directly."""
    server = Destination.of(url)
    variable, setting = _variable("HTTPS_PROXY" if server.encrypted else "HTTP_PROXY")
    if not setting or _is_exempt(server, _variable("NO_PROXY")[1]):
        return None
    return parse_proxy(setting, variable)


def curls_proxy_for(url: str) -> Proxy | None:
    """Like `proxy_for`, as curl, git and requests choose: lower case wins, and ALL_PROXY counts."""
    server = Destination.of(url)
    own = "https_proxy" if server.encrypted else "http_proxy"
    variable = next(filter(os.environ.get, (own, own.upper(), "all_proxy", "ALL_PROXY")), None)
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if not variable or _is_exempt(server, exempt):
        return None
    return parse_proxy(os.environ[variable], variable)


def parse_proxy(text: str, setting: str) -> Proxy:
    """Read a proxy's URL, or its HOST:PORT. Errors name `setting`, since `text` may be secret."""
    with suppress(ValueError):
        parts = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
        # After an unescaped slash in a password, the user's name would pass for the host.
        whole_login = "@" not in parts.path + parts.query + parts.fragment
        if parts.scheme in _PROXY_PORTS and parts.hostname and whole_login:
            user, password = (
                each and unquote(each, errors="surrogateescape")
                for each in (parts.username, parts.password)
            )
            port = parts.port or _PROXY_PORTS[parts.scheme]
            return Proxy(parts.scheme, _ascii(parts.hostname), port, user, password or "")
    raise DunnageError(
        f"{setting} is not the address of a proxy",
        remedy="Write SCHEME://HOST:PORT with the scheme http, https or socks5. Put a login "
        "before the host as USER:PASSWORD@, with special characters percent-encoded.",
    )


def for_git(environment: Mapping[str, str], url: str) -> dict[str, str]:
    """Return an environment in which git takes the same route to `url` as the other clients.

    git leaves that to curl, which reads no HTTP_PROXY and proxies loopback.
    """
    scheme = url.partition("://")[0]
    try:
        server = Destination.of(url) if scheme in ("http", "https") else None
    except ValueError:  # git says what is wrong with it
        server = None
    if server is None:
        return dict(environment)
    exempt = _variable("NO_PROXY")[1]
    if _is_exempt(server, exempt):
        return {**environment, **dict.fromkeys(_NO_PROXY, f"{server.host},{exempt}")}
    if proxy := proxy_for(url):
        kept = {name: value for name, value in environment.items() if name not in _NO_PROXY}
        return kept | {f"{scheme}_proxy": proxy.with_login}
    return dict(environment)


def for_intercepting(
    environment: Mapping[str, str], servers: Collection[Destination], url: str, curls_url: str
) -> dict[str, str]:
    """Return the variables that send requests for `servers` through the proxy at `url`.

    Other requests keep clear of it where they can. It must route the rest as `environment` does.
    Go reads the upper-case names first and curl the lower-case ones, which get `curls_url`.
    """
    variables: dict[str, str] = {}
    for name, encrypted in (("HTTP_PROXY", False), ("HTTPS_PROXY", True)):
        has_own = any(map(environment.get, (name, name.lower(), "ALL_PROXY", "all_proxy")))
        if has_own or any(server.encrypted == encrypted for server in servers):
            variables |= {name: url, name.lower(): curls_url}

    def may_exempt(entry: str) -> bool:
        """By Go's rules, or by those of wget and Python, which compare the ends of names."""
        return any(
            _matches(entry, each, _address(each.host)) or each.host.endswith(entry.lstrip("*."))
            for each in servers
        )

    for name, other in (_NO_PROXY, _NO_PROXY[::-1]):
        own = (environment.get(name) or environment.get(other, "")).lower().split(",")
        entries = dict.fromkeys([*map(str.strip, own), "localhost", "127.0.0.1"])
        variables[name] = ",".join(each for each in entries if each and not may_exempt(each))
    return variables


def route_advice(url: str) -> str:
    """Say what to check when `url` cannot be reached, given the way that the request went."""
    if proxy := proxy_for(url):
        return f"Check the proxy {proxy} and its login, or put the host in NO_PROXY"
    variable = "HTTPS_PROXY" if Destination.of(url).encrypted else "HTTP_PROXY"
    if _variable("ALL_PROXY")[1] and not _variable(variable)[1]:
        return f"ALL_PROXY is not read. Check the network, or set {variable}"
    return f"Check the network and {variable}"


def _variable(name: str) -> tuple[str, str]:
    """Return a variable's name and value. Upper case wins, unless it is empty."""
    name = name if os.environ.get(name) else name.lower()
    return name, os.environ.get(name, "")


def _is_exempt(server: Destination, no_proxy: str) -> bool:
    address = _address(server.host)
    if server.host == "localhost" or (address and address.is_loopback):
        return True
    entries = (entry.strip().lower() for entry in no_proxy.split(","))
    return any(_matches(entry, server, address) for entry in entries if entry)


def _matches(entry: str, server: Destination, address: IPv4Address | IPv6Address | None) -> bool:
    """Whether one entry of NO_PROXY covers the server. Names are never resolved to addresses."""
    if entry == "*":
        return True
    if re.fullmatch(r".+/\d+", entry):
        with suppress(ValueError):
            network = ip_network(entry, strict=False)
            if isinstance(network, IPv6Network) and (start := network[0].ipv4_mapped):
                network = IPv4Network((start, network.prefixlen - 96))
            return address is not None and address in network
    name, port = entry, ""
    if split := _HOST_AND_PORT.fullmatch(entry):
        name, port = (part for part in split.groups() if part is not None)
    if not name or port not in ("", str(server.port)):
        return False
    if address:
        return "%" not in name and address == _address(name)
    if name.startswith((".", "*.")):  # subdomains only
        return server.host.endswith(f".{_ascii(name.partition('.')[2])}")
    return f".{server.host}".endswith(f".{_ascii(name)}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def _ascii(name: str) -> str:
    with suppress(UnicodeError):
        return name if name.isascii() else name.encode("idna").decode()
    return name
