"""HTTP requests to one registry: scheme, certificates, authentication and retries."""

from __future__ import annotations

import ssl
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import TypeVar

import httpx

from dunnage.definition.image_names import DOCKER_HUB
from dunnage.errors import DunnageError
from dunnage.host import is_loopback
from dunnage.oci.auth import Authenticator, Scopes
from dunnage.oci.credentials import Login, private_trust, stored_login
from dunnage.oci.errors import transport_error
from dunnage.oci.options import RegistryOptions
from dunnage.process.retry import retry
from dunnage.process.stop import Stop
from dunnage.sources import http

T = TypeVar("T")

# A registry hashes and moves a whole layer before it answers the upload.
_UPLOAD_TIMEOUT = httpx.Timeout(60, connect=15, read=900)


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
        """Give `scheme` if it is known, and it is not probed for.

        `login` replaces what `docker login` stored. With `anonymous`, neither is sent.
        """
        self.host, self.stop = host, stop or Stop()
        self._address = "registry-1.docker.io" if host == DOCKER_HUB else host
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        local = is_loopback(name)
        self._scheme = scheme or ("" if local or options.plain_http else "https")
        self._guard = threading.Lock()
        tls = tls or (_trust_anyone() if options.insecure_skip_tls_verify else private_trust(host))
        self._client = http.client(verify=tls, direct=name if local else "")
        login = None if anonymous else login
        self._auth = Authenticator(
            self._client,
            (lambda: login) if login or anonymous else partial(stored_login, host),
            options.login_remedy or f"Check the name, and log in with `docker login {host}`.",
        )

    def close(self) -> None:
        self._client.close()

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
            if base.scheme == "https" and url.scheme != "https":
                if url.netloc != base.netloc:
                    raise DunnageError(
                        f"{self.host} points to {http.shown(str(url))}, which is not encrypted",
                        remedy="Have the registry's owner correct its external address.",
                    )
                url = url.copy_with(scheme="https")  # it is behind a proxy that ends TLS
            timeout = self._client.timeout if body is None else _UPLOAD_TIMEOUT
            for last_try in (False, True):
                request = self._client.build_request(
                    method, url, headers=headers, content=body, timeout=timeout
                )
                # httpx drops the header when a redirect leaves the origin.
                if url.netloc == base.netloc and (header := self._auth.header(scopes)):
                    request.headers["Authorization"] = header
                with closing(self._client.send(request, stream=True)) as response:
                    if response.is_success:
                        yield response
                        return
                    # A challenge from elsewhere could name any server to send the password to.
                    ours = response.url.netloc == base.netloc
                    if last_try or response.status_code != 401 or not ours:
                        raise self._auth.refusal(response)
                    self._auth.challenged(response, scopes)
        except httpx.InvalidURL:
            raise DunnageError(f"{self.host} is, or points to, no valid address") from None
        except httpx.HTTPError as error:
            raise transport_error(self.host, error) from None

    def retrying(self, work: Callable[[], T]) -> T:
        return retry(work, http.RETRY_PAUSES, self.stop)

    def _base(self) -> httpx.URL:
        with self._guard:
            self._scheme = self._scheme or self._find_scheme()
        return httpx.URL(f"{self._scheme}://{self._address}/v2/")

    def _find_scheme(self) -> str:
        """Use TLS if it is offered. A bad certificate never falls back to HTTP."""
        try:
            self._client.get(f"https://{self._address}/v2/", follow_redirects=False)
        except httpx.TransportError as error:
            if http.is_untrusted(error):
                raise
            if self._client.get(f"http://{self._address}/v2/").status_code == 400:
                raise  # that is how a TLS server answers plain text
            return "http"
        return "https"


def _trust_anyone() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
