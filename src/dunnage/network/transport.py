"""The transport that makes httpx send through `Pools`."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import httpx
import urllib3
from urllib3 import exceptions

from dunnage.network.pools import Pools

_CHUNK_BYTES = 1 << 16
_CONNECTIONS = 20
# The first that fits is raised. To urllib3, a refused connection is a kind of timeout.
_ERRORS: dict[type[Exception], type[httpx.TransportError]] = {
    exceptions.ProxyError: httpx.ProxyError,
    exceptions.NewConnectionError: httpx.ConnectError,
    exceptions.SSLError: httpx.ConnectError,
    exceptions.ConnectTimeoutError: httpx.ConnectTimeout,
    exceptions.TimeoutError: httpx.ReadTimeout,
    exceptions.HTTPError: httpx.ReadError,
}


class Transport(httpx.BaseTransport):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self._pools = Pools(tls, size=_CONNECTIONS)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.scheme not in ("http", "https") or not request.url.host:
            raise httpx.UnsupportedProtocol("it is not an HTTP or HTTPS address")
        if any(set(value) & set(b"\0\r\n") for _, value in request.headers.raw):
            raise httpx.LocalProtocolError("a header has characters that HTTP forbids")
        chunked = "Transfer-Encoding" in request.headers
        has_body = chunked or request.headers.get("Content-Length", "0") != "0"
        seconds = request.extensions.get("timeout", {})
        with _as_httpx_errors():
            response = self._pools.request(
                request.method,
                str(request.url.copy_with(userinfo=b"", fragment=None)),
                headers={k.decode(): v.decode("latin-1") for k, v in request.headers.raw},
                body=request.stream if has_body else None,
                chunked=chunked,
                # urllib3 sends the body under the timeout for connecting.
                timeout=urllib3.Timeout(
                    connect=seconds.get("write" if has_body else "connect"),
                    read=seconds.get("read"),
                ),
                preload_content=False,
                decode_content=False,
            )
        return httpx.Response(
            response.status,
            headers=[
                (k.encode("latin-1"), v.encode("latin-1")) for k, v in response.headers.items()
            ],
            stream=_Body(response),
            extensions={"reason_phrase": (response.reason or "").encode("latin-1")},
        )

    def close(self) -> None:
        self._pools.close()


class _Body(httpx.SyncByteStream):
    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        with _as_httpx_errors():
            yield from iter(partial(self._response.read, _CHUNK_BYTES, decode_content=False), b"")

    def close(self) -> None:
        if self._response.length_remaining == 0:  # so that the connection is used again
            self._response.drain_conn()
        self._response.close()
        self._response.release_conn()


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except exceptions.LocationValueError as error:
        raise httpx.InvalidURL("its host or port is not valid") from error
    except exceptions.HTTPError as error:
        raised = next(ours for theirs, ours in _ERRORS.items() if isinstance(error, theirs))
        raise raised(_cause(error)) from error


def _cause(error: BaseException) -> str:
    """Return the system's own words, which urllib3 wraps in the names of its classes."""
    prefix = "the proxy failed: " if isinstance(error, exceptions.ProxyError) else ""
    while not isinstance(error, OSError):
        wrapped = (*error.args, error.__cause__, error.__context__)
        if not (inner := next((e for e in wrapped if isinstance(e, BaseException)), None)):
            break
        error = inner
    return prefix + (str(error) or type(error).__name__)
