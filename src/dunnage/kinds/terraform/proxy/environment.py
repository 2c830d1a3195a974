"""The variables that lead the engine and its children to the proxy, and make them trust it."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import certifi

from dunnage.network.proxies import Destination, for_intercepting
from dunnage.network.tls import certificates_in, machine_bundle, machine_certificates

_PROXIES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
)
_BUNDLES = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
_OTHERS = ("SSL_CERT_DIR", "SYSTEM_WGETRC", "GIT_CONFIG_COUNT", "NODE_USE_ENV_PROXY")
_HELM_REPOSITORIES = ("HELM_REPOSITORY_CONFIG", "HELM_REPOSITORY_CONFIG_PATH", "HELM_CONFIG_HOME")


def network_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Select the variables that choose proxies and CAs, on which the proxy's own depend."""
    return {
        name: value
        for name, value in environment.items()
        if name in (*_PROXIES, *_OTHERS) or _names_a_bundle(name)
    }


def client_variables(
    own: Mapping[str, str],
    origins: Collection[str],
    urls: Sequence[str],
    authority: str,
    folder: Path,
) -> dict[str, str]:
    """Return what to set over the user's `own` variables.

    `urls` are the proxy's, with Go's login and with curl's. CA bundles are written to `folder`.
    """
    servers = set(map(Destination.of, origins))
    variables = for_intercepting(own, servers, *urls)
    variables["NODE_USE_ENV_PROXY"] = own.get("NODE_USE_ENV_PROXY", "1")
    if not (encrypted := sorted(each for each in origins if each.startswith("https:"))):
        return variables

    def saved(text: str) -> str:
        data = text.encode("latin-1")
        (path := folder / hashlib.sha256(data).hexdigest()[:12]).write_bytes(data)
        return str(path)

    def bundle(trusted: str) -> str:
        return saved(f"{certificates_in(trusted)}{authority}")

    # Each client keeps the CAs that it had: those of its own variable, or else its defaults.
    given = {name: _read(path) for name, path in own.items() if path and _names_a_bundle(name)}
    machine = machine_certificates(own)
    defaults = {
        "SSL_CERT_FILE": machine_bundle(own),
        "CURL_CA_BUNDLE": machine,
        "REQUESTS_CA_BUNDLE": given.get("CURL_CA_BUNDLE", machine + certifi.contents()),
        "NODE_EXTRA_CA_CERTS": "",
    }
    variables |= {name: bundle(trusted) for name, trusted in (defaults | given).items()}
    # wget reads no variable for CAs. Its user's own ~/.wgetrc is read after this file.
    wgetrc = _read(own.get("SYSTEM_WGETRC", "/etc/wgetrc"))
    variables["SYSTEM_WGETRC"] = saved(
        f"{wgetrc}\nca_certificate = {variables['CURL_CA_BUNDLE']}\n"
    )
    # GIT_SSL_CAINFO would replace git's `http.sslCAInfo` for every host, so it is set for these.
    count = own.get("GIT_CONFIG_COUNT", "")
    for index, origin in enumerate(encrypted, int(count) if count.isdecimal() else 0):
        variables[f"GIT_CONFIG_KEY_{index}"] = f"http.{origin}/.sslCAInfo"
        variables[f"GIT_CONFIG_VALUE_{index}"] = variables["CURL_CA_BUNDLE"]
        variables["GIT_CONFIG_COUNT"] = str(index + 1)
    return variables


def helm_variables(own: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Give Helm a cache and a list of repositories of its own, unless the component names one.

    Helm fails on a repository of the account's list whose index is not cached, and takes its CA.
    It also caches charts by their file names alone, which two runs may share.
    """
    if any(name in own for name in _HELM_REPOSITORIES):
        return {}
    return {
        "HELM_CACHE_HOME": own.get("HELM_CACHE_HOME", str(folder / "cache")),
        "HELM_REPOSITORY_CONFIG": str(folder / "repositories.yaml"),
    }


def _names_a_bundle(variable: str) -> bool:
    return variable in _BUNDLES or variable.endswith("_CA_BUNDLE")


def _read(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text("latin-1")
    return ""
