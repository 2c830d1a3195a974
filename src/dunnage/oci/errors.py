"""Turns a failed registry request into an error, which is `Transient` if a retry may help."""

from __future__ import annotations

import httpx

from dunnage.errors import DunnageError
from dunnage.network.tls import is_untrusted
from dunnage.process.retry import Transient
from dunnage.sources import http

# The statuses are nginx's and Cloudflare's for a connection that was lost behind them.
_TRANSIENT_STATUSES = {499, 522}
_TRANSIENT_CODES = {"BLOB_UPLOAD_INVALID", "TOOMANYREQUESTS", "UNAVAILABLE", "UNKNOWN"}


class Denied(DunnageError):
    """The registry refused the login, or requires one."""


class UnknownRepository(http.NotFound):
    """The registry says that the repository does not exist, and not just the tag or blob."""


class CannotPush(DunnageError):
    """The registry takes no uploads to some repositories: they are missing, or forbidden."""


def refusal(response: httpx.Response, *, login_detail: str, login_remedy: str) -> DunnageError:
    status, (codes, detail) = response.status_code, _explanation(response)
    summary = f"{response.url.netloc.decode()} answered {status} {response.reason_phrase}"
    if status in (401, 403):
        return Denied(summary, detail=f"{detail}\n{login_detail}".strip(), remedy=login_remedy)
    if status == 404:
        missing = UnknownRepository if "NAME_UNKNOWN" in codes else http.NotFound
        return missing(summary, detail=detail, remedy="Check the name and the tag.")
    if status not in http.TRANSIENT_STATUSES:
        passing = status in _TRANSIENT_STATUSES or (codes and codes <= _TRANSIENT_CODES)
        remedy = "Look at the registry's log and rules."
        return (Transient if passing else DunnageError)(summary, detail=detail, remedy=remedy)
    remedy = "Log in to raise the limit, use a mirror, or" if status == 429 else "Check it, and"
    remedy += " run the command again later."
    return http.status_error(response, summary, detail=detail, remedy=remedy)


def transport_error(host: str, error: httpx.HTTPError) -> DunnageError:
    if isinstance(error, httpx.LocalProtocolError):  # its text would quote the header
        return DunnageError(f"the token for {host} has characters that HTTP forbids")
    cause = http.without_credentials(str(error)) or type(error).__name__
    summary = f"cannot reach {host}: {cause}"
    if is_untrusted(error):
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


def _explanation(response: httpx.Response) -> tuple[set[str], str]:
    """Return the error codes in a response's body, and its messages."""
    try:
        response.read()
        errors = response.json()["errors"]
        codes = {str(each.get("code")) for each in errors}
        messages = [str(each["message"]) for each in errors if each.get("message")]
    except (httpx.HTTPError, ValueError, KeyError, TypeError, AttributeError):
        return set(), ""
    return codes, http.without_credentials("\n".join(dict.fromkeys(messages)))[:1000]
