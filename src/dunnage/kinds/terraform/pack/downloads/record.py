"""Fetching what is to be bundled, and keeping each answer under the address that was asked for."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote

from dunnage.archive.content_store import Blob
from dunnage.archive.sbom_items import Ingredient
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.downloads import Response, plain_address, query_digest
from dunnage.kinds.terraform.pack.downloads.needs import FileNeed
from dunnage.network.tls import new_context
from dunnage.protocol.pack import PackContext
from dunnage.sources import http
from dunnage.sources.downloads import store_body
from dunnage.sources.lock import Pin, request_of
from dunnage.sources.netrc import netrc_authorization

if TYPE_CHECKING:
    import httpx

_ABOUT_THE_BODY = frozenset({"content-type", "content-encoding", "content-disposition"})
_NEVER_KEPT = frozenset({"set-cookie", "content-length", "transfer-encoding", "connection"})
_LOGIN = "Put a login for this server in ~/.netrc."


class Varies(DunnageError):
    """An address may have more than one answer."""


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: Blob


@dataclass
class Recording:
    context: PackContext
    responses: dict[tuple[str, str], Response] = field(default_factory=dict)

    def add(
        self,
        url: str,
        body: Blob | bytes,
        headers: Mapping[str, str],
        status: int = 200,
        *,
        for_provider: bool,
    ) -> None:
        blob = self.context.fetcher.content.add_bytes(body) if isinstance(body, bytes) else body
        address, query = key = plain_address(url), query_digest(url)
        earlier = self.responses.get(key) or Response(address=address, body=blob)
        self.responses[key] = Response(
            address=address,
            query=query,
            status=status,
            headers=dict(sorted({**earlier.headers, **headers}.items())),
            body=blob,
            for_provider=for_provider or earlier.for_provider,
        )

    def fetch(
        self,
        url: str,
        headers: Mapping[str, str],
        tls: ssl.SSLContext | None = None,
        login_remedy: str = _LOGIN,
        sha256: str | None = None,
    ) -> Answer:
        """Each address is requested once in a build, so that all components get the same."""
        fetcher = self.context.fetcher
        if self.context.fetching.insecure_skip_tls_verify and tls is None:
            tls = new_context(verify=False)

        def store(response: httpx.Response) -> Answer:
            body = store_body(url, response, sha256, fetcher)
            return Answer(response.status_code, dict(response.headers), body)

        def get() -> Answer:
            sent = {"Accept-Encoding": "identity", **headers}
            return http.get(
                url, store, headers=sent, login_remedy=login_remedy, stop=fetcher.stop, tls=tls
            )

        return fetcher.once(("answer", url, sha256, *sorted(headers.items())), get)

    def file(self, need: FileNeed) -> Blob:
        answer, address = self._answer_to(need), plain_address(need.address)
        earlier = self.responses.get((address, query_digest(need.address)))
        if earlier and earlier.body != answer.body:
            raise Varies("The code also requests it with other headers, for another answer.")
        if "no-store" in answer.headers.get("cache-control", "") and not need.is_listed:
            raise Varies("Its server says that the answer must not be kept: it may vary.")
        kept = (_ABOUT_THE_BODY | need.kept_headers) - _NEVER_KEPT
        headers = {name: text for name, text in answer.headers.items() if name in kept}
        self.add(
            need.address, answer.body, headers, answer.status, for_provider=need.is_for_provider
        )
        name = unquote(PurePosixPath(address).name)
        pin = self.pin("download", name, request_of(need.address), answer.body.digest)
        lock = self.context.fetcher.lock
        (lock.add if need.sha256 else lock.enforce)(pin)
        listed = address.partition("://")[2]
        self.context.downloaded.append(
            Ingredient(role="download", name=listed, sha256=answer.body.digest, source=address)
        )
        return answer.body

    def pin(self, role: str, name: str, request: str, digest: str = "", version: str = "") -> Pin:
        name, digest = f"{self.context.component.name}:{name}", f"sha256:{digest}"
        return Pin(role=role, name=name, version=version, digest=digest, request=request)

    def _answer_to(self, need: FileNeed) -> Answer:
        """A login is sent only if it is needed, so that no answer is one for this user alone."""
        headers = dict(need.headers)
        try:
            return self.fetch(need.address, headers, sha256=need.sha256)
        except (http.Refused, http.NotFound):
            if not (login := netrc_authorization(need.address)):
                raise
        return self.fetch(need.address, headers | login, sha256=need.sha256)
