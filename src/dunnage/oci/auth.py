"""Registry authentication: basic, or with a bearer token from the registry's token server."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import httpx

from dunnage.errors import DunnageError
from dunnage.oci.credentials import Login
from dunnage.oci.errors import refusal
from dunnage.sources import http

Scopes = tuple[str, ...]
_PARAMETER = re.compile(r'(\w+)\s*=\s*(?:"([^"]*)"|([^\s,]*))')
_USUAL_LIFE_SECONDS = 60
_MARGIN_SECONDS = 10


@dataclass(frozen=True)
class _Grant:
    header: str
    expires: float = float("inf")


class Authenticator:
    """Adds credentials to every request after a first challenge, so no upload is sent twice."""

    def __init__(
        self, client: httpx.Client, find_login: Callable[[], Login | None], remedy: str
    ) -> None:
        self._client, self._find_login, self._remedy = client, find_login, remedy
        self._login: Login | None = None
        self._lookup_failure = ""
        self._method = ""
        self._challenge: dict[str, str] = {}
        self._grants: dict[Scopes, _Grant] = {}
        self._demanded: dict[Scopes, Scopes] = {}
        self._guard = threading.Lock()

    def header(self, scopes: Scopes) -> str:
        with self._guard:
            grant = self._grants.get(scopes)
            if grant is None or grant.expires < time.monotonic():
                grant = self._grants[scopes] = self._grant(scopes)
            return grant.header

    def challenged(self, response: httpx.Response, scopes: Scopes) -> None:
        offers = response.headers.get_list("WWW-Authenticate") or [""]
        offer = next((each for each in offers if each.lower().startswith("bearer")), offers[0])
        challenge = {key.lower(): a or b for key, a, b in _PARAMETER.findall(offer)}
        method, realm = offer.partition(" ")[0].lower(), challenge.get("realm", "")
        if method == "bearer" and not realm.startswith(("https://", f"{response.url.scheme}://")):
            raise DunnageError(
                f"{response.url.host} takes logins at '{http.shown(realm)}', which is not HTTPS",
                remedy="Have the registry's owner correct the address of its token server.",
            )
        with self._guard:
            if not self._method:
                self._look_up_login()
            self._method, self._challenge = method, challenge
            self._demanded[scopes] = tuple(challenge.get("scope", "").split())
            sent = response.request.headers.get("Authorization", "")
            if scopes in self._grants and self._grants[scopes].header == sent:
                del self._grants[scopes]  # otherwise another thread has renewed it already

    def refusal(self, response: httpx.Response) -> DunnageError:
        whose = self._login and f"It was given the login of '{self._login.username or 'a token'}'."
        anonymous = self._lookup_failure or "There is no login for it here."
        return refusal(response, login_detail=whose or anonymous, login_remedy=self._remedy)

    def _look_up_login(self) -> None:
        try:
            self._login = self._find_login()
        except DunnageError as error:  # a broken helper must not stand in a public image's way
            self._lookup_failure = "\n".join(
                filter(None, (error.args[0], error.problems[0].detail))
            )

    def _grant(self, scopes: Scopes) -> _Grant:
        login = self._login
        if login and login.registry_token:
            return _Grant(f"Bearer {login.registry_token}")
        if self._method != "bearer":
            return _Grant(login.basic if login and self._method == "basic" else "")
        response = self._ask_for_token(sorted({*scopes, *self._demanded.get(scopes, ())}))
        if not response.is_success:
            raise self.refusal(response)
        try:
            answer = response.json()
            token = answer.get("token") or answer["access_token"]
            life = float(answer.get("expires_in") or _USUAL_LIFE_SECONDS)
        except (ValueError, KeyError, AttributeError, TypeError):
            raise DunnageError(
                f"{http.shown(str(response.url))} answered with no token", remedy=self._remedy
            ) from None
        return _Grant(f"Bearer {token}", time.monotonic() + life - _MARGIN_SECONDS)

    def _ask_for_token(self, scopes: list[str]) -> httpx.Response:
        login, realm = self._login, httpx.URL(self._challenge["realm"])
        service = {"service": self._challenge["service"]} if "service" in self._challenge else {}
        if login and login.identity_token:
            form = {
                "grant_type": "refresh_token",
                "refresh_token": login.identity_token,
                "client_id": "dunnage",
                "scope": " ".join(scopes),
            }
            # A redirect would carry the form, and the secret in it, to wherever it pointed.
            return self._client.post(realm, data=form | service, follow_redirects=False)
        url = realm.copy_merge_params({**service, "scope": scopes})
        return self._client.get(url, headers={"Authorization": login.basic} if login else {})
