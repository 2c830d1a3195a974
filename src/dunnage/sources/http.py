"""The HTTP client: redirects, retries, and errors that show no credentials."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from dunnage.errors import DunnageError
from dunnage.network.proxies import route_advice
from dunnage.network.tls import is_untrusted
from dunnage.process.retry import Transient, retry
from dunnage.process.stop import Stop
from dunnage.version import __version__

if TYPE_CHECKING:
    import ssl

    import httpx

T = TypeVar("T")

RETRY_PAUSES = (0.25, 1.0, 3.0)
_LONGEST_PAUSE = 30
TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
LOGIN_REMEDY = "Check the credentials for this server."


class NotFound(DunnageError):
    """The server answered, and has no such thing."""


class Refused(DunnageError):
    """The server wants a login, or another one."""


def without_credentials(text: str) -> str:
    """`text`, with the user, password, query and conda token taken out of each URL in it."""
    text = re.sub(r"(?<=://)[^\s]*@", _drop_user, text)
    text = re.sub(r"(://[^\s/]*/t/)[^\s/]+", r"\1***", text)
    return re.sub(r"(://[^\s?]*)\?[^\s)'\"]*", r"\1", text)


def _drop_user(match: re.Match[str]) -> str:
    # An @ after a slash is part of the path, unless a password has an unescaped slash in it.
    authority, slash, _ = match[0].partition("/")
    if "@" in authority:
        return match[0][authority.rindex("@") + 1 :]
    return match[0] if slash and re.fullmatch(r"[^:@]*(:\d+)?", authority) else ""


def shown(url: str) -> str:
    return without_credentials(url.replace(" ", "%20"))


def client(*, verify: ssl.SSLContext | None = None) -> httpx.Client:
    """Return a client that follows redirects and keeps no cookies. The caller closes it."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx

    from dunnage.network.transport import Transport

    return httpx.Client(
        transport=Transport(verify),
        trust_env=False,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        follow_redirects=True,
        timeout=httpx.Timeout(60, connect=15),
        headers={"User-Agent": f"dunnage/{__version__}"},
        event_hooks={"response": [_refuse_downgrade]},
    )


def _refuse_downgrade(response: httpx.Response) -> None:
    target = response.headers.get("Location", "") if response.is_redirect else ""
    if response.url.scheme == "https" and target.lower().startswith("http:"):
        raise DunnageError(
            f"{shown(str(response.url))} redirects to {shown(target)}, which is not encrypted",
            remedy="Use a server that stays on HTTPS.",
        )


def get(
    url: str,
    read: Callable[[httpx.Response], T],
    *,
    headers: Mapping[str, str] | None = None,
    login_remedy: str = LOGIN_REMEDY,
    stop: Stop | None = None,
    tls: ssl.SSLContext | None = None,
) -> T:
    """Request `url`, and pass the streaming response to `read`. Transient failures are retried."""

    def attempt() -> T:
        with explained(url, login_remedy), session.stream("GET", url, headers=headers) as response:
            if response.is_success:
                return read(response)
            raise refusal(url, response, login_remedy)

    with client(verify=tls) as session:
        return retry(attempt, RETRY_PAUSES, stop or Stop())


@contextmanager
def explained(url: str, login_remedy: str = LOGIN_REMEDY) -> Iterator[None]:
    """Turn the failure of a request into an error. It is `Transient` if a retry may succeed."""
    import httpx

    failed = f"cannot download {shown(url)}"
    try:
        yield
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
        raise DunnageError(
            f"{failed}: it is not an HTTP or HTTPS address",
            remedy="Check it, and percent-encode any special characters in a password.",
        ) from None
    except httpx.LocalProtocolError:
        raise DunnageError(
            f"{failed}: the token has characters that HTTP forbids", remedy=login_remedy
        ) from None
    except httpx.HTTPError as error:
        summary = f"{failed}: {without_credentials(str(error)) or type(error).__name__}"
        if is_untrusted(error):
            remedy = "For a private authority, set SSL_CERT_FILE to its PEM file."
            raise DunnageError(summary, remedy=remedy) from None
        remedy = f"{route_advice(str(error.request.url))}, then run the command again."
        raise Transient(summary, remedy=remedy) from None


def status_error(response: httpx.Response, summary: str, **texts: Any) -> DunnageError:
    """Build the error for an HTTP status. It is `Transient` if a retry may succeed."""
    if response.status_code not in TRANSIENT_STATUSES:
        return DunnageError(summary, **texts)
    error = Transient(summary, **texts)
    if (asked := response.headers.get("Retry-After", "")).isdecimal():
        error.retry_after = min(int(asked), _LONGEST_PAUSE)
    return error


def refusal(url: str, response: httpx.Response, login_remedy: str = LOGIN_REMEDY) -> DunnageError:
    status = f"{response.status_code} {response.reason_phrase}"
    summary = f"cannot download {shown(url)}: the server answered {status}"
    if response.status_code == 407:
        return DunnageError(summary, remedy=f"{route_advice(str(response.url))}.")
    if response.status_code in (404, 410):
        return NotFound(summary, remedy="Check the address and the version.")
    if response.status_code in (401, 403):
        return Refused(summary, remedy=login_remedy)
    return status_error(response, summary, remedy="Try again later, or use a mirror.")
