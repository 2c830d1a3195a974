"""Clients for Terraform's provider registry protocol and provider network mirror protocol."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from dunnage import limits
from dunnage.errors import DunnageError
from dunnage.sources import http
from dunnage.sources.bundles import Bundle, cached
from dunnage.sources.downloads import download, listed_checksum
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.provider_sources import Address, unzip

_TOKEN_PREFIX = "TF_TOKEN_"


def token_for(host: str) -> str | None:
    """Return a host's token, from `TF_TOKEN_*` or from the file that `terraform login` writes."""
    for name, value in os.environ.items():
        spelt = name.removeprefix(_TOKEN_PREFIX).replace("__", "-").replace("_", ".").lower()
        if name.startswith(_TOKEN_PREFIX) and spelt == host:
            return value.strip()
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    for folder in (Path.home() / ".terraform.d", settings / "opentofu"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            logins = json.loads((folder / "credentials.tfrc.json").read_bytes())
            return str(logins["credentials"][host]["token"])
    return None


def _authorization(host: str) -> dict[str, str]:
    token = token_for(host)
    return {"Authorization": f"Bearer {token}"} if token else {}


def _read_json(url: str, host: str) -> tuple[Any, str]:
    """Return a JSON document and its URL after redirects, which its links are relative to."""
    variable = _TOKEN_PREFIX + host.replace("-", "__").replace(".", "_")
    return http.get(
        url,
        lambda response: (
            limits.load_json(response.read(), f"the answer of {host}"),
            str(response.url),
        ),
        headers=_authorization(host),
        login_remedy=f"Set {variable} to a valid token, or run the engine's `login {host}`.",
    )


def _link(base: str, link: str) -> str:
    url = urljoin(base, link)
    if not url.startswith(("https://", "http://")):  # a server may not name a local file
        raise ValueError("a link is not an HTTP address")
    return url


@contextmanager
def _expecting(protocol: str, name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DunnageError(
            f"{name} does not answer as a {protocol} should",
            remedy="Check the address, and whether a proxy or a login page answers in its place.",
        ) from error


class ProviderRegistry:
    def __init__(self, address: Address, platform: str, fetcher: Fetcher) -> None:
        self.name = address.host
        self._address = address
        self._platform = platform
        self._fetcher = fetcher

    def _home(self) -> str:
        def discover() -> str:
            services, url = _read_json(f"https://{self.name}/.well-known/terraform.json", self.name)
            service = _link(url, services["providers.v1"]).rstrip("/")
            if not service.startswith("https://"):
                raise ValueError("the token would travel in clear")
            return service

        service = self._fetcher.once(("registry", self.name), discover)
        return f"{service}/{self._address.namespace}/{self._address.type}"

    def versions(self) -> Collection[str]:
        with _expecting("provider registry", self.name):
            url = f"{self._home()}/versions"
            try:
                listing, _ = self._fetcher.once(url, lambda: _read_json(url, self.name))
            except http.NotFound:
                return ()
            return [str(entry["version"]) for entry in listing["versions"] or ()]

    def fetch(self, version: str) -> Bundle | None:
        with _expecting("provider registry", self.name):
            try:
                where = f"{self._home()}/{version}/download/{self._platform}"
                package, url = _read_json(where, self.name)
            except http.NotFound:
                return None
            filename, digest = str(package["filename"]), package["shasum"].lower()
            archive, sums = (_link(url, package[key]) for key in ("download_url", "shasums_url"))
        if listed_checksum(http.get(sums, lambda response: response.read()), filename) != digest:
            raise DunnageError(
                f"{self.name} and the provider's own checksums disagree about {filename}",
                remedy="Do not use this release. Tell the registry's operator.",
            )
        blob = download(archive, sha256=digest, fetcher=self._fetcher)
        return unzip(blob, filename, self._fetcher)


class NetworkMirror:
    def __init__(self, url: str, address: Address, platform: str, fetcher: Fetcher) -> None:
        self.name = http.shown(url)
        self._url = url.rstrip("/")
        self._host = _host_of(url)
        self._address = address
        self._target = platform.replace("/", "_")
        self._fetcher = fetcher

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        """By version, the directories of the mirror that list it."""
        homes: dict[str, list[str]] = {}
        for address in self._address.in_mirrors():
            home = f"{self._url}/{address}"
            try:
                with _expecting("network mirror", self.name):
                    for version in _read_json(f"{home}/index.json", self._host)[0]["versions"]:
                        homes.setdefault(str(version), []).append(home)
            except DunnageError as error:
                # Some mirrors answer 403 for a host that they do not carry.
                if not (isinstance(error, http.NotFound) or homes):
                    raise
        return homes

    def versions(self) -> Collection[str]:
        return self._homes

    def fetch(self, version: str) -> Bundle | None:
        for home in self._homes[version]:
            with _expecting("network mirror", self.name):
                listing, url = _read_json(f"{home}/{version}.json", self._host)
                if not (package := listing["archives"].get(self._target)):
                    continue
                archive = _link(url, package["url"])
                hashes = [
                    each for each in package.get("hashes") or () if each[:3] in ("h1:", "zh:")
                ]
            return self._download(archive, hashes)
        return None

    def _download(self, url: str, hashes: list[str]) -> Bundle:
        def fetch() -> Bundle:
            own = url.startswith("https://") and _host_of(url) == self._host
            headers = _authorization(self._host) if own else {}
            blob = download(url, sha256=None, fetcher=self._fetcher, headers=headers)
            bundle = unzip(blob, http.shown(url).rpartition("/")[2], self._fetcher)
            if hashes and not {bundle.h1, f"zh:{blob.digest}"} & set(hashes):
                raise DunnageError(
                    f"{http.shown(url)} does not match the hashes that the mirror lists for it",
                    detail=f"listed: {', '.join(hashes)}\nfound:  {bundle.h1}",
                    remedy="Try again. If it stays so, tell the mirror's operator.",
                )
            return bundle

        return cached(("mirrored", hashes), fetch, self._fetcher) if hashes else fetch()


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).netloc.rpartition("@")[2].lower()
    except ValueError:
        raise DunnageError(f"{http.shown(url)} is not a URL", remedy="Check it.") from None
