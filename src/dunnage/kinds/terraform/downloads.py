"""What a root module downloads while it runs, as `create` recorded it for the deploy to serve."""

from __future__ import annotations

import hashlib
import re
from urllib.parse import quote, unquote, urlsplit

from dunnage.archive.content_store import Blob
from dunnage.errors import Location
from dunnage.frozen import Frozen

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Response(Frozen):
    """The answer to a GET or HEAD of one address, after any redirects."""

    address: str
    """As `plain_address` gives it: with no login and no query."""
    query: str = ""
    """As `query_digest` gives it. The query itself is not stored, as it may hold a token."""
    status: int = 200
    headers: dict[str, str] = {}
    """To send with the body, by names in lower case. `content-length` is never among them."""
    body: Blob
    for_provider: bool = False
    """A provider requests it, and not only a script. On macOS those ignore `SSL_CERT_FILE`."""


class Release(Frozen):
    """A `helm_release` that installs a bundled chart."""

    address: str
    """Such as `module.addons.helm_release.this`, with no instance keys."""
    location: Location
    namespace: str | None = None
    """None if only the deploy can tell."""
    images: tuple[str, ...] = ()
    """Those that the chart runs, with the values that `create` could work out."""


class Chart(Frozen):
    """A bundled chart. `PackedDownloads.responses` has all that Helm requests to fetch it."""

    name: str
    version: str
    source: str
    """The repository, or the chart's own address."""
    archive: Blob
    releases: tuple[Release, ...] = ()


class PackedDownloads(Frozen):
    responses: tuple[Response, ...] = ()
    live: tuple[str, ...] = ()
    """Addresses that go to the real server. Each covers all below it, and `*` is any text."""
    charts: tuple[Chart, ...] = ()

    def origins(self) -> frozenset[str]:
        """Each `SCHEME://HOST[:PORT]` that has a response. A default port is left out."""
        return frozenset("/".join(each.address.split("/")[:3]) for each in self.responses)

    def response_to(self, url: str) -> Response | None:
        wanted = plain_address(url), query_digest(url)
        return next((each for each in self.responses if (each.address, each.query) == wanted), None)

    def is_live(self, url: str) -> bool:
        return any(covers(pattern, plain_address(url)) for pattern in self.live)

    def images(self) -> dict[str, Release]:
        """Each image that the charts run, with one release that runs it."""
        releases = (release for chart in self.charts for release in chart.releases)
        return {image: release for release in releases for image in release.images}

    def blobs(self) -> tuple[Blob, ...]:
        bodies = {each.body.digest: each.body for each in self.responses}
        return tuple(bodies[digest] for digest in sorted(bodies))


def plain_address(url: str) -> str:
    """A URL in the one spelling that is stored: no login, default port, query or fragment.

    Raises ValueError if it is no URL.
    """
    parts = urlsplit(url)
    host = parts.hostname or ""
    host = f"[{host}]" if ":" in host else host
    port = "" if parts.port in (None, _DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
    path = quote(unquote(parts.path), safe="/:@!$&'()*+,;=")
    return f"{parts.scheme}://{host}{port}{path or '/'}"


def query_digest(url: str) -> str:
    query = unquote(urlsplit(url).query)
    return hashlib.sha256(query.encode()).hexdigest() if query else ""


def covers(pattern: str, address: str) -> bool:
    """Whether an address is the pattern's own, or lies below it."""
    expression = ".*".join(map(re.escape, pattern.rstrip("/").split("*")))
    return bool(re.fullmatch(rf"{expression}(/.*)?", address))
