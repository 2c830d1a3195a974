"""HTTP requests to one registry: scheme, certificates, authentication and retries."""

from __future__ import annotations

import ssl
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TypeVar

import httpx

from dunnage.definition.image_names import DOCKER_HUB
from dunnage.errors import DunnageError
from dunnage.host import is_loopback
from dunnage.network.tls import is_untrusted, new_context
from dunnage.oci.auth import Authenticator, Challenge, Scopes
from dunnage.oci.credentials import Keychain, Login, private_trust
from dunnage.oci.errors import transport_error
from dunnage.oci.options import RegistryOptions
from dunnage.process.retry import retry
from dunnage.process.stop import Stop
from dunnage.sources import http

T = TypeVar("T")

# A registry hashes and moves a whole layer before it answers the upload.
_UPLOAD_TIMEOUT = httpx.Timeout(60, connect=15, read=900)
_MOST_REDIRECTS = 10


class RegistryConnection:
    """A connection to one registry, which threads may share."""

    def __init__(
        self,
        host: str,
        options: RegistryOptions,
        stop: Stop | None = None,
        *,
        scheme: str = "",
        tls: ssl.SSLContext | None = None,
        login: Login | None = None,
        anonymous: bool = False,
    ) -> None:
        """Give `scheme` for the cluster's own registry, and it is not probed.

        `login` replaces what `docker login` stored. With `anonymous`, neither is sent.
        """
        self.host, self.stop = host, stop or Stop()
        self._address = "registry-1.docker.io" if host == DOCKER_HUB else host
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        self._scheme = scheme or ("" if is_loopback(name) or options.plain_http else "https")
        self._pinged, self._guard = bool(scheme), threading.Lock()
        if tls is None:
            skip = options.insecure_skip_tls_verify
            tls = new_context(verify=False) if skip else private_trust(host)
        self._tokens, self._client = http.client(verify=tls), http.client(verify=tls)
        # `request` follows redirects itself, to choose the scheme and credentials of each.
        self._client.follow_redirects, self._client.event_hooks = False, {}
        login = None if anonymous else login
        self._remedy = (
            options.login_remedy or f"Check the name, and log in with `docker login {host}`."
        )
        find_login = (lambda _: login) if login or anonymous else Keychain(host).login_for
        self._auth = Authenticator(self._tokens, find_login, self._remedy)

    def close(self) -> None:
        self._client.close()
        self._tokens.close()

    @contextmanager
    def request(
        self,
        method: str,
        place: str | httpx.URL,
        scopes: Scopes,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | Iterable[bytes] | None = None,
    ) -> Iterator[httpx.Response]:
        """Make one request, and yield a successful response. `body` may be read twice."""
        self.stop.check()
        try:
            base = self._base()
            url = base.join(place)
            for _ in range(_MOST_REDIRECTS):
                url = self._encrypted(url, base)
                with closing(self._send(method, url, base, scopes, headers, body)) as response:
                    if response.is_success:
                        yield response
                        return
                    # The method stays, or a GET that succeeds could pass for the write.
                    url = url.join(response.headers["Location"])
            raise DunnageError(
                f"{self.host} redirects more than {_MOST_REDIRECTS} times",
                remedy="Have the registry's owner correct its external address.",
            )
        except httpx.InvalidURL:
            raise DunnageError(f"{self.host} is, or points to, no valid address") from None
        except httpx.HTTPError as error:
            raise transport_error(self.host, error) from None

    def retrying(self, work: Callable[[], T]) -> T:
        return retry(work, http.RETRY_PAUSES, self.stop)

    def _send(
        self,
        method: str,
        url: httpx.URL,
        base: httpx.URL,
        scopes: Scopes,
        headers: Mapping[str, str] | None,
        body: bytes | Iterable[bytes] | None,
    ) -> httpx.Response:
        """Return a success or a redirect from one server, after meeting its challenge."""
        auth, ours = self._auth, url.netloc == base.netloc
        if not ours:  # it could name any token server, so it gets neither our login nor our token
            auth, scopes = Authenticator(self._tokens, lambda _: None, self._remedy), ()
        timeout = self._client.timeout if body is None else _UPLOAD_TIMEOUT
        last_try = False
        while True:
            request = self._client.build_request(
                method, url, headers=headers, content=body, timeout=timeout
            )
            if header := auth.header(scopes):
                request.headers["Authorization"] = header
            response = self._client.send(request, stream=True)
            if response.is_success or response.has_redirect_location:
                return response
            with closing(response):
                challenged = response.status_code == 401 or (
                    response.status_code == 403 and "WWW-Authenticate" in response.headers
                )
                if last_try or not challenged:
                    raise auth.refusal(response)
                auth.challenged(response, scopes)
            last_try = True

    def _encrypted(self, url: httpx.URL, base: httpx.URL) -> httpx.URL:
        """Keep an address that the registry gave on HTTPS, if the registry itself is."""
        if base.scheme != "https" or url.scheme == "https":
            return url
        if url.netloc != base.netloc:
            raise DunnageError(
                f"{self.host} points to {http.shown(str(url))}, which is not encrypted",
                remedy="Have the registry's owner correct its external address.",
            )
        return url.copy_with(scheme="https")  # it is behind a proxy that ends TLS

    def _base(self) -> httpx.URL:
        """Return the API's root. The first call asks it how to log in.

        Some registries send no challenge for a private repository, and answer 403 or 404 instead.
        """
        with self._guard:
            if not self._pinged:
                answer = self._ping(self._scheme) if self._scheme else self._ping_either()
                if answer.status_code in (200, 401):
                    self._auth.challenge = Challenge.of(answer)
                self._scheme, self._pinged = answer.url.scheme, True
        return httpx.URL(f"{self._scheme}://{self._address}/v2/")

    def _ping(self, scheme: str) -> httpx.Response:
        return self._client.get(f"{scheme}://{self._address}/v2/")

    def _ping_either(self) -> httpx.Response:
        """Use TLS if it is offered. A bad certificate never falls back to HTTP."""
        try:
            return self._ping("https")
        except httpx.TransportError as error:
            if is_untrusted(error) or (answer := self._ping("http")).status_code == 400:
                raise  # 400 is how a TLS server answers plain text
            return answer
