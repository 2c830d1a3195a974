"""Clients for Terraform's provider registry protocol and provider network mirror protocol."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urljoin, urlsplit

from dunnage import limits
from dunnage.archive.content_store import Blob
from dunnage.errors import DunnageError, Problem
from dunnage.sources import http
from dunnage.sources.bundles import Bundle, cached, warn
from dunnage.sources.cli_config import CliConfig, hostname, read_cli_config, token_variable
from dunnage.sources.downloads import download, listed_checksum
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.gpg import signature_fault
from dunnage.sources.netrc import netrc_authorization
from dunnage.sources.provider_sources import DEFAULT_HOSTS, Address, unzip

_OPENTOFU_REGISTRY, _TERRAFORM_REGISTRY = DEFAULT_HOSTS


class Logins:
    """Requests with the logins that one engine has on this machine."""

    def __init__(self, engine: str, fetcher: Fetcher) -> None:
        self.engine, self._fetcher = engine, fetcher

    @cached_property
    def config(self) -> CliConfig:
        config = read_cli_config(self.engine, os.environ)
        for problem in config.warnings:
            warn(problem, self._fetcher)
        return config

    def authorization(self, host: str) -> dict[str, str]:
        name, helper = hostname(host), self.config.helper
        token = self.config.tokens.get(name)
        if token is None and helper:
            token = self._fetcher.once((helper, name), lambda: helper.token_for(name))
        return {"Authorization": f"Bearer {token}"} if token else {}

    def read_json(self, url: str, host: str) -> tuple[Any, str]:
        """Return a JSON document and its URL after redirects, which its links are relative to."""
        return http.get(
            url,
            lambda response: (
                limits.load_json(response.read(), f"the answer of {host}"),
                str(response.url),
            ),
            headers=self.authorization(host),
            login_remedy=f"Set {token_variable(host)} to a valid token, or run the engine's "
            f"`login {host}`.",
        )

    def download(self, url: str, sha256: str | None, fallback: Mapping[str, str]) -> Blob:
        """Download a provider's archive, with the login in `.netrc` or else those headers."""
        return download(
            url,
            sha256=sha256,
            fetcher=self._fetcher,
            headers=netrc_authorization(url) or fallback,
            login_remedy=f"Put a valid login for the machine {_host_of(url)} in ~/.netrc.",
        )


def _read(url: str) -> bytes:
    return http.get(url, lambda response: response.read())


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
    def __init__(self, address: Address, platform: str, fetcher: Fetcher, logins: Logins) -> None:
        self.name = address.host
        self._address = address
        self._platform = platform
        self._fetcher, self._logins = fetcher, logins

    def _home(self) -> str:
        def discover() -> str:
            url = f"https://{self.name}/.well-known/terraform.json"
            if (services := self._logins.config.services.get(hostname(self.name))) is None:
                services, url = self._logins.read_json(url, self.name)
            service = _link(url, services["providers.v1"]).rstrip("/")
            if not service.startswith("https://"):
                raise ValueError("the token would travel in clear")
            return service

        service = self._fetcher.once(("registry", self.name, self._logins.engine), discover)
        return f"{service}/{self._address.namespace}/{self._address.type}"

    def versions(self) -> Collection[str]:
        with _expecting("provider registry", self.name):
            url = f"{self._home()}/versions"
            try:
                listing, _ = self._fetcher.once(url, lambda: self._logins.read_json(url, self.name))
            except http.NotFound:
                return ()
            return [str(entry["version"]) for entry in listing["versions"] or ()]

    def fetch(self, version: str) -> Bundle | None:
        with _expecting("provider registry", self.name):
            try:
                where = f"{self._home()}/{version}/download/{self._platform}"
                package, url = self._logins.read_json(where, self.name)
            except http.NotFound:
                return None
            filename, digest = str(package["filename"]), package["shasum"].lower()
            archive, sums = (_link(url, package[key]) for key in ("download_url", "shasums_url"))
            listed = (package.get("signing_keys") or {}).get("gpg_public_keys") or ()
            keys = [str(each["ascii_armor"]) for each in listed]
            signed = package.get("shasums_signature_url")
            signed = _link(url, signed) if signed else None
        checksums = _read(sums)
        warnings = self._check_signature(filename, checksums, signed, keys)
        if listed_checksum(checksums, filename) != digest:
            raise DunnageError(
                f"{self.name} and the provider's own checksums disagree about {filename}",
                remedy="Do not use this release. Tell the registry's operator.",
            )
        bundle = unzip(self._logins.download(archive, digest, {}), filename, self._fetcher)
        return bundle.model_copy(update={"warnings": warnings})

    def _check_signature(
        self, filename: str, checksums: bytes, url: str | None, keys: list[str]
    ) -> tuple[Problem, ...]:
        """Refuse checksums that none of the registry's keys signed. Return any warning."""
        required = self.name == _TERRAFORM_REGISTRY or (
            os.environ.get("OPENTOFU_ENFORCE_GPG_VALIDATION") == "true"
        )
        may_be_unsigned = not (keys or required)
        # OpenTofu's registry lacks many authors' keys, and OpenTofu then checks nothing.
        unchecked = may_be_unsigned and self.name == _OPENTOFU_REGISTRY
        signature = _read(url) if url and not unchecked else b""
        if may_be_unsigned and not signature:
            summary = f"{self.name} lists no signing key for {self._address}"
            detail = "It is checked only against that registry's checksums."
            return (Problem(summary, detail, severity="warning"),)
        fault: str | None = "The registry lists no signing key for it."
        if keys and not (fault := signature_fault(checksums, signature, keys, self._fetcher)):
            return ()
        raise DunnageError(
            f"the signature of {filename} from {self.name} is not valid",
            detail=fault or "",
            remedy="Do not use this release. Tell its author or the registry's operator.",
        )


class NetworkMirror:
    def __init__(
        self, url: str, address: Address, platform: str, fetcher: Fetcher, logins: Logins
    ) -> None:
        self.name = http.shown(url)
        self._url = url.rstrip("/")
        self._host = _host_of(url)
        self._address = address
        self._target = platform.replace("/", "_")
        self._fetcher, self._logins = fetcher, logins

    @cached_property
    def _homes(self) -> dict[str, list[Address]]:
        """By version, the addresses under which the mirror lists it."""
        homes: dict[str, list[Address]] = {}
        for address in self._address.in_mirrors():
            home = f"{self._url}/{address}"
            try:
                with _expecting("network mirror", self.name):
                    index, _ = self._logins.read_json(f"{home}/index.json", self._host)
                    for version in index["versions"]:
                        homes.setdefault(str(version), []).append(address)
            except DunnageError as error:
                # Some mirrors answer 403 for a host that they do not carry.
                if not (isinstance(error, http.NotFound) or homes):
                    raise
        return homes

    def versions(self) -> Collection[str]:
        return self._homes

    def fetch(self, version: str) -> Bundle | None:
        for address in self._homes[version]:
            home = f"{self._url}/{address}"
            with _expecting("network mirror", self.name):
                listing, url = self._logins.read_json(f"{home}/{version}.json", self._host)
                if not (package := listing["archives"].get(self._target)):
                    continue
                archive = _link(url, package["url"])
                hashes = [
                    each for each in package.get("hashes") or () if each[:3] in ("h1:", "zh:")
                ]
            return self._download(archive, hashes).model_copy(update={"mirror_of": address.host})
        return None

    def _download(self, url: str, hashes: list[str]) -> Bundle:
        def fetch() -> Bundle:
            own = url.startswith("https://") and _host_of(url) == self._host
            token = self._logins.authorization(self._host) if own else {}
            blob = self._logins.download(url, None, token)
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
