"""What dunnage and its proxy process tell each other."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from dunnage.frozen import Frozen
from dunnage.kinds.terraform.downloads import PackedDownloads


class ProxyConfig(Frozen):
    """The one line that the proxy reads. When its input closes, dunnage has gone."""

    downloads: PackedDownloads
    content: Path
    engine_lock: Path | None
    """Without dunnage, the proxy lives for as long as an engine holds this."""
    folder: Path
    """Holds the clients' CA bundles. The proxy deletes it when it ends."""
    login: str
    """The `Proxy-Authorization` that a client must send."""
    curls_login: str
    """The same for a client that reads the lower-case variables, and so has curl's proxy rules."""


class Listening(Frozen):
    """The one line that the proxy prints."""

    port: int
    authority: str
    """The CA's certificate, in PEM."""


class Refusal(Frozen):
    """A line of the file `REFUSALS`, which is written before the client is answered."""

    cause: Literal["missing", "altered", "distrusted"]
    url: str
    """With no secrets."""
    method: str = "GET"
    file: str = ""
    """The body that has been altered."""


REFUSALS = "refusals.jsonl"
