"""Requests to the API server, repeated while it is busy or restarting."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from enum import Enum
from functools import partial
from typing import Any
from urllib.parse import urlencode

from dunnage.cluster.kubeconfig import Credentials
from dunnage.errors import DunnageError
from dunnage.process.retry import Transient, retry
from dunnage.process.stop import Stop

_CONNECT_SECONDS, _READ_SECONDS, _PROBE_SECONDS = 4, 70, 5
_PAUSES = (0.2, 0.5, 1, 2, 4)
_REMEDIES = {
    0: "Check that the cluster is running and that this machine can reach it.",
    401: "Log in to the cluster again, or renew the kubeconfig's credentials.",
    403: "Ask the cluster's administrator for that permission, or use another context.",
}


class Cause(Enum):
    """Refusals that the API server tells apart only in its message, with the pattern of each."""

    RBAC = "cannot "
    QUOTA = "quota"
    NO_SERVICE_ACCOUNT = 'serviceaccount ".*" not found'
    NODE_PORT = "nodePort"
    UNKNOWN_SPEC_FIELD = r'unknown field "spec\.'
    CLIENT_SIDE_ONLY = "typed patch object"
    """Only a client-side apply accepts the object, for example because a list repeats a key."""


class ApiError(DunnageError):
    """A request to the API server failed."""

    def __init__(self, summary: str, *, status: int = 0, reason: str = "", details: Any = None):
        self.status = status
        """The HTTP status, or 0 when the server did not answer."""
        self.reason = reason
        self.details: dict[str, Any] = details or {}
        self.causes = {each for each in Cause if re.search(each.value, summary)}
        self.lacks_permission = status == 403 and Cause.RBAC in self.causes
        """False for the 403 of a quota or an admission policy, which no role would cure."""
        by_policy = status == 403 and not self.lacks_permission
        super().__init__(summary, remedy="" if by_policy else _REMEDIES.get(status, ""))

    def has_reason(self, reason: str) -> bool:
        """Whether one of the causes in the server's Status object has this reason."""
        return any(each.get("reason") == reason for each in self.details.get("causes", ()))


class ApiUnavailable(ApiError, Transient):
    """The API server did not answer, is busy, or failed. It may work later."""


def is_transient(status: int | None) -> bool:
    return status is not None and (status in (0, 429) or status >= 500)


def api_error(summary: str, status: int, reason: str = "", details: Any = None) -> ApiError:
    kind = ApiUnavailable if is_transient(status) else ApiError
    error = kind(summary, status=status, reason=reason, details=details)
    if isinstance(error, Transient):
        error.retry_after = min(error.details.get("retryAfterSeconds", 0), 10)
    return error


@contextmanager
def ignoring(*refusals: int | str) -> Iterator[None]:
    """Suppress an `ApiError` that has one of these HTTP statuses or reasons."""
    try:
        yield
    except ApiError as error:
        if error.status not in refusals and error.reason not in refusals:
            raise


class Api:
    """The HTTP client of one API server."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials

    def json(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        try:
            return dict(json.loads(self.request(method, path, **options)))
        except (ValueError, TypeError):
            summary = f"{self.credentials.server} is not a Kubernetes API server"
            raise ApiUnavailable(summary) from None

    def unless_missing(self, method: str, path: str, **options: Any) -> dict[str, Any] | None:
        """Like `json`, but return None on a 404."""
        with ignoring(404):
            return self.json(method, path, **options)
        return None

    def unless_deleted(self, method: str, path: str, **options: Any) -> dict[str, Any] | None:
        """Like `unless_missing`, but raise on a proxy's 404, which says nothing of the object."""
        with ignoring("NotFound"):
            return self.json(method, path, **options)
        return None

    def pages(self, path: str, query: dict[str, Any], **options: Any) -> Iterator[dict[str, Any]]:
        """Yield each page of a list."""
        while True:
            yield (page := self.json("GET", path, query=query, **options))
            if not (token := page["metadata"].get("continue")):
                return
            query = query | {"continue": token}

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        content_type: str = "application/json",
        accept: str = "application/json, */*",
        patient: bool = True,
    ) -> bytes:
        """Send a request and return the body. It must be safe to repeat, since it is retried."""
        path = _with(path, query)
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        headers = {"accept": accept, "content-type": content_type, "accept-encoding": "gzip"}
        seconds, pauses = (_READ_SECONDS, _PAUSES) if patient else (_PROBE_SECONDS, ())

        def send() -> bytes:
            with self._exchange(method, path, data, headers, seconds, whole=True) as response:
                return bytes(response.data)

        # A stop does not end these few seconds: the request may be part of the cleanup.
        with ignoring(401):
            return retry(send, pauses, Stop())
        self.credentials.refused()
        return retry(send, pauses, Stop())

    @contextmanager
    def stream(
        self, path: str, query: Mapping[str, Any], *, silence: float
    ) -> Iterator[Iterator[bytes]]:
        """Send a GET and yield its body as it arrives. It ends after `silence` idle seconds."""
        try:
            with self._exchange("GET", _with(path, query), None, {}, silence) as response:
                yield iter(partial(response.read1, 1 << 16), b"")
        except ApiError as error:
            if error.status == 401:  # for the caller's next attempt
                self.credentials.refused()
            raise

    @contextmanager
    def _exchange(
        self,
        method: str,
        path: str,
        data: bytes | None,
        headers: dict[str, str],
        seconds: float,
        *,
        whole: bool = False,
    ) -> Iterator[Any]:
        import urllib3

        try:
            response = self.credentials.transport.request(
                method,
                path,
                headers,
                body=data,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                preload_content=whole,
            )
            with nullcontext() if whole else response:
                if response.status >= 300:
                    raise refusal_of(response.status, response.data)
                yield response
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = error.__cause__ or error.__context__ or error
            raise ApiUnavailable(f"cannot reach {self.credentials.transport}: {cause}") from error


def _with(path: str, query: Mapping[str, Any] | None) -> str:
    given = {key: value for key, value in (query or {}).items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def refusal_of(status: int, body: bytes) -> ApiError:
    try:
        said = json.loads(body)
        message, reason, details = said["message"], said.get("reason", ""), said.get("details")
    except (ValueError, KeyError, TypeError):
        message, reason, details = f"the cluster answered with HTTP status {status}", "", None
    if status == 401:
        message = "the cluster did not accept the credentials"
    return api_error(message, status, reason, details)
