"""The `oidc` auth-provider of a kubeconfig, whose tokens are renewed in the file itself."""

from __future__ import annotations

import base64
import json
import stat
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from dunnage import disk
from dunnage.cluster.kubeconfig_entries import read_named_file, unusable
from dunnage.errors import DunnageError
from dunnage.network.tls import new_context
from dunnage.sources import http

_MARGIN_SECONDS = 10
_renewing = threading.Lock()


class OidcLogin:
    def __init__(self, file: str, user: str, read: Callable[[str], dict[str, Any]]) -> None:
        self._file, self._user, self._read = file, user, read
        self._token = ""

    def token(self) -> str:
        with _renewing:
            if not _is_valid(self._token):
                # Helm may have renewed it meanwhile, and a refresh token may work only once.
                document = self._read(self._file)
                config = self._config_in(document)
                if not _is_valid(config.get("id-token") or ""):
                    config |= _renewed(config)
                    self._save(document)
                self._token = config["id-token"]
            return self._token

    def _config_in(self, document: dict[str, Any]) -> dict[str, str]:
        for each in document.get("users") or ():
            match each:
                case {"user": {"auth-provider": {"config": dict(config)}}}:
                    if each.get("name") == self._user:
                        return config
        raise unusable("Its oidc auth-provider has no config.")

    def _save(self, document: dict[str, Any]) -> None:
        from dunnage.cluster.documents import dump_documents

        path = disk.real(Path(self._file))
        try:
            with disk.replacing(path, mode=stat.S_IMODE(path.stat().st_mode)) as file:
                file.write(dump_documents([document]).encode())
        except OSError as error:
            raise _failed(f"Cannot save it in {path}: {error.strerror}.") from error


def _is_valid(token: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims["exp"]) > time.time() + _MARGIN_SECONDS
    except (IndexError, KeyError, TypeError, ValueError):
        return False


def _renewed(config: dict[str, str]) -> dict[str, str]:
    """Trade the refresh token for new tokens, under their keys in the kubeconfig."""
    import httpx

    needed = ("idp-issuer-url", "client-id", "refresh-token")
    if lacking := [key for key in needed if not config.get(key)]:
        raise _failed(f"The auth-provider has no {lacking[0]}.")
    issuer, client_id, refresh_token = (config[key] for key in needed)
    secret = config.get("client-secret") or ""
    form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
    try:
        with http.client(verify=new_context(_authorities(config))) as client:
            discovery = client.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            url = discovery.raise_for_status().json()["token_endpoint"]
            client.follow_redirects = False  # which would pass the secrets on
            answer = client.post(url, data=form, auth=(quote_plus(client_id), quote_plus(secret)))
            if answer.is_client_error:  # some issuers want the client's login in the form
                form |= {"client_id": client_id} | ({"client_secret": secret} if secret else {})
                answer = client.post(url, data=form)
            tokens = answer.raise_for_status().json()
        renewed = tokens.get("refresh_token") or refresh_token
        return {"id-token": str(tokens["id_token"]), "refresh-token": str(renewed)}
    except httpx.HTTPStatusError as error:
        raise _failed(f"{http.shown(issuer)} answered {error.response.status_code}.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _failed(f"Cannot reach {http.shown(issuer)}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _failed(f"{http.shown(issuer)} gave no ID token, or its CA is not PEM.") from None


def _authorities(config: dict[str, str]) -> str | None:
    if data := config.get("idp-certificate-authority-data"):
        return base64.b64decode(data).decode("latin-1")
    return read_named_file(file) if (file := config.get("idp-certificate-authority")) else None


def _failed(detail: str) -> DunnageError:
    return DunnageError(
        "the kubeconfig's OIDC token has expired, and cannot be renewed",
        detail=detail,
        remedy="Log in to the cluster again.",
    )
