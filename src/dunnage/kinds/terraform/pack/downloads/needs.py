"""What the code was found to request, before the definition's `downloads` has its say."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from dunnage.errors import Location
from dunnage.kinds.terraform.downloads import plain_address
from dunnage.kinds.terraform.pack.shell.text import UNKNOWN_PART, is_known
from dunnage.oci.credentials import Login

_ORIGIN = re.compile(r"(?i)(https?|oci)://(?:[^/?#]*@)?([^/?#]*)")


@dataclass(frozen=True, kw_only=True)
class Need:
    address: str
    """It may have unknown parts, a login and a query."""
    owner: str
    """The resource, the hook or the entry of `downloads`."""
    location: Location
    is_for_provider: bool = False
    """A provider makes the request, and not a command."""
    own_authority: str = ""
    """The setting that makes its client trust nothing but a CA of its own."""

    @property
    def host(self) -> str:
        """With its port. Empty if it is unknown, or the address is no URL."""
        found = _ORIGIN.match(self.address)
        return found[2].lower() if found and is_known(found[2]) else ""

    @property
    def shown(self) -> str:
        return public(self.address)


@dataclass(frozen=True, kw_only=True)
class FileNeed(Need):
    headers: tuple[tuple[str, str], ...] = ()
    """Those of the request. None of them is a credential."""
    kept_headers: frozenset[str] = frozenset()
    """The headers of the response that the code reads by name."""
    sends_credentials: bool = False
    sends_body: bool = False
    is_live: bool = False
    """It can only be live: it is in a `check` block, or is for git or a package manager."""
    is_probe: bool = False
    """It seems to ask whether a server is up, or about the machine that asks."""
    is_unused: bool = False
    """Nothing keeps or reads the answer, so the request is made for its effect."""
    is_listed: bool = False
    sha256: str | None = None


@dataclass(frozen=True)
class ReleaseValues:
    """How a release installs its chart, for finding its images. Any text may have unknown parts."""

    name: str
    namespace: str
    documents: tuple[str, ...] = field(default=(), repr=False)
    flags: tuple[tuple[str, str, str], ...] = field(default=(), repr=False)
    """Each is a flag such as `--set`, a name and a value."""


@dataclass(frozen=True, kw_only=True)
class ChartNeed(Need):
    """`address` is an HTTP repository if there is a `chart`, and else the chart's own."""

    chart: str = ""
    version: str = ""
    """A version or a range. Empty means the newest."""
    verify: bool = False
    login: Login | None = None
    passes_login: bool = False
    """The login goes to other hosts that the repository's index names, too."""
    client_certificate: tuple[Path, Path] | None = None
    release: ReleaseValues | None = None

    @property
    def name(self) -> str:
        return self.chart or re.split("[:@]", self.shown.rpartition("/")[2])[0]


def chart_place(repository: str, chart: str) -> tuple[str, str]:
    """A `ChartNeed`'s address and chart, for these settings as the Helm provider reads them."""
    if repository.startswith("oci://"):
        return f"{repository.rstrip('/')}/{chart.strip('/')}", ""
    return (repository, chart.strip()) if repository else (chart.strip(), "")


def public(address: str) -> str:
    """An address as it is shown and stored, with `*` for each unknown part."""
    address = UNKNOWN_PART.sub("*", address)
    try:
        return plain_address(address) if _ORIGIN.match(address) else "*"
    except ValueError:
        return re.sub(r"(?<=://)[^/]*@|[?#].*", "", address)
