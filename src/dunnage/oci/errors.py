"""What went wrong with a request to a registry, and whether trying again may help."""

from __future__ import annotations

import httpx

from dunnage.errors import DunnageError
from dunnage.sources import http

_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_LONGEST_PAUSE = 30


class Passing(DunnageError):
    """It may not happen again."""

    asked_pause: float | None = None


class Denied(DunnageError):
    """The login, or the lack of one, does not allow it."""


def refusal(response: httpx.Response, *, login_detail: str, login_remedy: str) -> DunnageError:
    status, detail = response.status_code, _explanation(response)
    summary = f"{response.url.netloc.decode()} answered {status} {response.reason_phrase}"
    if status in (401, 403):
        return Denied(summary, detail=f"{detail}\n{login_detail}".strip(), remedy=login_remedy)
    if status == 404:
        return http.NotFound(summary, detail=detail, remedy="Check the name and the tag.")
    if status not in _PASSING_STATUSES:
        return DunnageError(summary, detail=detail, remedy="Look at the registry's log and rules.")
    remedy = "Log in to raise the limit, use a mirror, or" if status == 429 else "Check it, and"
    error = Passing(summary, detail=detail, remedy=f"{remedy} run the command again later.")
    if (asked := response.headers.get("Retry-After", "")).isdecimal():
        error.asked_pause = min(int(asked), _LONGEST_PAUSE)
    return error


def breakdown(host: str, error: httpx.HTTPError) -> DunnageError:
    if isinstance(error, httpx.LocalProtocolError):  # its text would quote the header
        return DunnageError(f"the token for {host} has characters that HTTP forbids")
    cause = http.without_credentials(str(error)) or type(error).__name__
    summary = f"cannot reach {host}: {cause}"
    if is_distrust(error):
        return DunnageError(
            summary,
            remedy="For a private authority, set SSL_CERT_FILE to its PEM file, or put that in "
            f"~/.docker/certs.d/{host}/ca.crt.",
        )
    if "WRONG_VERSION_NUMBER" in cause or "record layer failure" in cause:
        return DunnageError(summary, remedy="If the registry has no TLS, pass --plain-http.")
    return Passing(summary, remedy="Check the network and HTTPS_PROXY, then run the command again.")


def is_distrust(error: httpx.HTTPError) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def _explanation(response: httpx.Response) -> str:
    try:
        response.read()
        messages = [str(each["message"]) for each in response.json()["errors"]]
    except (httpx.HTTPError, ValueError, KeyError, TypeError):
        return ""
    return http.without_credentials("\n".join(dict.fromkeys(messages)))[:1000]
