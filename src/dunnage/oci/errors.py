"""Turns a failed registry request into an error, which is `Transient` if a retry may help."""

from __future__ import annotations

import httpx

from dunnage.errors import DunnageError
from dunnage.process.retry import Transient
from dunnage.sources import http


class Denied(DunnageError):
    """The registry refused the login, or requires one."""


def refusal(response: httpx.Response, *, login_detail: str, login_remedy: str) -> DunnageError:
    status, detail = response.status_code, _explanation(response)
    summary = f"{response.url.netloc.decode()} answered {status} {response.reason_phrase}"
    if status in (401, 403):
        return Denied(summary, detail=f"{detail}\n{login_detail}".strip(), remedy=login_remedy)
    if status == 404:
        return http.NotFound(summary, detail=detail, remedy="Check the name and the tag.")
    if status not in http.TRANSIENT_STATUSES:
        return DunnageError(summary, detail=detail, remedy="Look at the registry's log and rules.")
    remedy = "Log in to raise the limit, use a mirror, or" if status == 429 else "Check it, and"
    remedy += " run the command again later."
    return http.status_error(response, summary, detail=detail, remedy=remedy)


def transport_error(host: str, error: httpx.HTTPError) -> DunnageError:
    if isinstance(error, httpx.LocalProtocolError):  # its text would quote the header
        return DunnageError(f"the token for {host} has characters that HTTP forbids")
    cause = http.without_credentials(str(error)) or type(error).__name__
    summary = f"cannot reach {host}: {cause}"
    if http.is_untrusted(error):
        return DunnageError(
            summary,
            remedy="For a private authority, set SSL_CERT_FILE to its PEM file, or put that in "
            f"~/.docker/certs.d/{host}/ca.crt.",
        )
    # Python has no code for the second, which newer versions of OpenSSL give.
    if "WRONG_VERSION_NUMBER" in cause or "record layer failure" in cause:
        return DunnageError(summary, remedy="If the registry has no TLS, pass --plain-http.")
    return Transient(
        summary, remedy="Check the network and HTTPS_PROXY, then run the command again."
    )


def _explanation(response: httpx.Response) -> str:
    try:
        response.read()
        messages = [str(each["message"]) for each in response.json()["errors"]]
    except (httpx.HTTPError, ValueError, KeyError, TypeError):
        return ""
    return http.without_credentials("\n".join(dict.fromkeys(messages)))[:1000]
