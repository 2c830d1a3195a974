"""Registry authentication: basic, or with a bearer token from the registry's token server."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import httpx

from dunnage.errors import DunnageError
from dunnage.oci.credentials import Login
from dunnage.oci.errors import Denied, refusal
from dunnage.sources import http

Scopes = tuple[str, ...]
"""What a token must allow, such as `repository:team/app:pull`. The request's own is first."""
# A word is a parameter if `=` follows it, and otherwise the scheme that starts a challenge.
_WORD = re.compile(r'([\w-]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')
_USUAL_LIFE_SECONDS = 60
_MARGIN_SECONDS = 10


@dataclass(frozen=True)
class Challenge:
    """How a server wants to be logged in to."""

    scheme: str = "basic"
    parameters: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, response: httpx.Response) -> Challenge:
        """Return the first challenge that can be met. Like crane, assume basic if there is none."""
        offers: list[Challenge] = []
        for word, value, quoted, bare in _WORD.findall(
            response.headers.get("WWW-Authenticate", "")
        ):
            if not value:
                offers.append(cls(word.lower()))
            elif offers:
                offers[-1].parameters[word.lower()] = re.sub(r"\\(.)", r"\1", quoted) or bare
        found = next((each for each in offers if each.scheme in ("basic", "bearer")), cls())
        realm, allowed = found.parameters.get("realm", ""), f"{response.url.scheme}://"
        if found.scheme == "bearer" and not realm.startswith(("https://", allowed)):
            raise DunnageError(
                f"{response.url.host} takes logins at '{http.shown(realm)}', which is not HTTPS",
                remedy="Have the registry's owner correct the address of its token server.",
            )
        return found


@dataclass(frozen=True)
class _Grant:
    header: str
    expires: float = float("inf")


class Authenticator:
    """Makes the Authorization header for one server, once it has said how to log in."""

    def __init__(
        self, client: httpx.Client, find_login: Callable[[str], Login | None], remedy: str
    ) -> None:
        """`find_login` takes a repository's path."""
        self._client, self._find_login, self._remedy = client, find_login, remedy
        self.challenge: Challenge | None = None
        self._login_detail = "There is no login for it here."
        self._grants: dict[Scopes, _Grant] = {}
        self._demanded: dict[Scopes, Scopes] = {}
        self._rotated: dict[str, str] = {}
        """The refresh token that the server has issued in place of each stored one."""
        self._guard = threading.Lock()

    def header(self, scopes: Scopes) -> str:
        with self._guard:
            if self.challenge is None:
                return ""
            grant = self._grants.get(scopes)
            if grant is None or grant.expires < time.monotonic():
                grant = self._grants[scopes] = self._grant(self.challenge, scopes)
            return grant.header

    def challenged(self, response: httpx.Response, scopes: Scopes) -> None:
        """Learn from a refusal, so that the next `header` has a fresh token with what it lacked."""
        challenge = Challenge.of(response)
        demanded = challenge.parameters.get("scope", "").split()
        with self._guard:
            if "WWW-Authenticate" in response.headers or self.challenge is None:
                self.challenge = challenge
            self._demanded[scopes] = tuple(each for each in demanded if not _covers(scopes, each))
            sent = response.request.headers.get("Authorization", "")
            if scopes in self._grants and self._grants[scopes].header == sent:
                del self._grants[scopes]  # otherwise another thread has renewed it already

    def refusal(self, response: httpx.Response) -> DunnageError:
        return refusal(response, login_detail=self._login_detail, login_remedy=self._remedy)

    def _login(self, scopes: Scopes) -> Login | None:
        try:
            login = self._find_login(scopes[0].split(":")[1] if scopes else "")
        except DunnageError as error:  # a broken helper must not stand in a public image's way
            self._login_detail = f"{error.args[0]}\n{error.problems[0].detail}".strip()
            return None
        if login:
            self._login_detail = f"It was given the login of '{login.username or 'a token'}'."
        return login

    def _grant(self, challenge: Challenge, scopes: Scopes) -> _Grant:
        login = self._login(scopes)
        if login and login.registry_token:
            return _Grant(f"Bearer {login.registry_token}")
        if challenge.scheme != "bearer":
            return _Grant(login.basic if login else "")
        # Some token servers read only the first scope.
        response = self._ask_for_token(challenge, login, self._demanded.get(scopes, ()) + scopes)
        if not response.is_success:
            error = self.refusal(response)
            if isinstance(error, http.NotFound):  # which must not read as a missing image
                error = Denied.of([replace(error.problems[0], remedy=self._remedy)])
            raise error
        try:
            answer = response.json()
            token = answer.get("access_token") or answer["token"]
            life = float(answer.get("expires_in") or _USUAL_LIFE_SECONDS)
        except (ValueError, KeyError, AttributeError, TypeError):
            raise DunnageError(
                f"{http.shown(str(response.url))} answered with no token", remedy=self._remedy
            ) from None
        if login and login.identity_token and answer.get("refresh_token"):
            self._rotated[login.identity_token] = answer["refresh_token"]
        return _Grant(f"Bearer {token}", time.monotonic() + life - _MARGIN_SECONDS)

    def _ask_for_token(
        self, challenge: Challenge, login: Login | None, scopes: Scopes
    ) -> httpx.Response:
        realm = httpx.URL(challenge.parameters["realm"])
        service = {key: text for key, text in challenge.parameters.items() if key == "service"}
        if login and login.identity_token:
            form = {
                "grant_type": "refresh_token",
                "refresh_token": self._rotated.get(login.identity_token, login.identity_token),
                "client_id": "dunnage",
                "scope": " ".join(scopes),
            }
            # A redirect would carry the form, and the secret in it, to wherever it pointed.
            response = self._client.post(realm, data=form | service, follow_redirects=False)
            if response.status_code not in (404, 405):  # not every token server has OAuth 2
                return response
        url = realm.copy_merge_params({**service, "scope": scopes})
        headers = {"Authorization": login.basic} if login and login.password else {}
        return self._client.get(url, headers=headers)


def _covers(scopes: Scopes, wanted: str) -> bool:
    resource, _, actions = wanted.rpartition(":")
    held = (each.rpartition(":") for each in scopes)
    return any(r == resource and {*actions.split(",")} <= {*a.split(",")} for r, _, a in held)
