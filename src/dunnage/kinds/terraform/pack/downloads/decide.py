"""Deciding for each request that the code makes whether it is bundled or stays live."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl, quote, quote_plus

from dunnage.errors import Location, Problem
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.downloads import covers
from dunnage.kinds.terraform.pack.downloads.needs import (
    ChartNeed,
    FileNeed,
    Need,
    chart_place,
    public,
)
from dunnage.kinds.terraform.pack.shell.text import COMPUTED, LATER, UNKNOWN_PART, is_known
from dunnage.kinds.terraform.settings import Download
from dunnage.secret_names import is_secret_name

PROBE = "It seems to be a notification, a health check or a question about this machine."
_ONLY_THERE = re.compile(r"[^.]*|metadata\.google\.internal|.*\.(svc|cluster\.local|localhost)")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_PRIVATE_NAME = re.compile(r".*\.(internal|local|localdomain|lan|corp|home\.arpa|consul)")
_PRIVATE_NETWORKS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_PRIVATE = "its address is private, and may be another server there"
_LOGIN = re.compile(r"(?<=://)[^/?#]*@")
_ABOUT_THE_MOMENT = re.compile(
    r"(?i)/_?(health\w*|ready\w*|readiness|live|livez|liveness|status|ping)/?$|/healthz?/"
    r"|//([\w.]+\.)?(checkip|icanhazip|ifconfig|ipify|ipinfo|ipecho|myexternalip|whatismyip\w*)\."
)


@dataclass(frozen=True)
class Listed:
    """The definition's `downloads`."""

    needs: Sequence[FileNeed | ChartNeed] = ()
    live: Sequence[str] = ()

    @classmethod
    def of(cls, entries: Iterable[tuple[Download, Location]]) -> Listed:
        needs, live = list[FileNeed | ChartNeed](), []
        for entry, place in entries:
            if entry.live:
                live.append(public(entry.live) if "://" in entry.live else entry.live)
            elif entry.url:
                file = FileNeed(address=entry.url, owner="downloads", location=place)
                needs.append(replace(file, is_listed=True, sha256=entry.shasum))
            elif entry.chart:
                address, name = chart_place(entry.repository or "", entry.chart)
                chart = ChartNeed(address=address, chart=name, owner="downloads", location=place)
                needs.append(replace(chart, version=entry.version or ""))
        return cls(needs, live)

    def is_live(self, need: Need) -> bool:
        return self.has_live_file(need.location) or any(
            covers(each, need.shown)
            or covers(each, need.owner)
            or need.owner.startswith(f"{each}.")
            for each in self.live
        )

    def has_live_file(self, location: Location) -> bool:
        """The end of the path counts, so that it holds for a component that is imported too."""
        ends = (re.sub(r"^(\.\.?/)+", "", each) for each in self.live)
        return any(fnmatchcase(f"/{location.file}", f"*/{each}") for each in ends)


@dataclass
class Decision:
    listed: Listed
    secrets: Collection[str] = ()
    """The values of sensitive variables."""
    files: list[FileNeed] = field(default_factory=list)
    charts: list[ChartNeed] = field(default_factory=list)
    live: list[str] = field(default_factory=list)
    """Patterns of addresses."""
    undecided: list[tuple[Need, str]] = field(default_factory=list)
    """Each with the reason."""
    warnings: list[Problem] = field(default_factory=list)

    @property
    def problems(self) -> list[Problem]:
        errors = (undecided_error(need, why) for need, why in self.undecided)
        return list(dict.fromkeys([*errors, *self.warnings]))

    def add(self, need: Need | Problem) -> None:
        if isinstance(need, Problem):
            if not (need.location and self.listed.has_live_file(need.location)):
                self.warnings.append(need)
            return
        need = self._without_secrets(need)
        if self.listed.is_live(need) or (isinstance(need, FileNeed) and need.is_live):
            self._let_through(need)
            return
        if isinstance(need, FileNeed):
            self._file(need)
        elif isinstance(need, ChartNeed):
            self._chart(need)
        is_listed = any(_may_be(need.address, each.address) for each in self.listed.needs)
        if is_listed and need.is_for_provider and _LOOPBACK.fullmatch(_host_name(need)):
            summary = f"{need.owner} will not get the bundled copy of {need.shown}"
            why, remedy = "Providers use no proxy for loopback.", "Give the server another name."
            self.warnings.append(Problem(summary, why, remedy, need.location, "warning"))

    def _without_secrets(self, need: Need) -> Need:
        if not isinstance(need, FileNeed):
            # A chart may have a login and a query, which are not stored. Its path is.
            place = _LOGIN.sub("", need.address).partition("?")[0]
            masked = self._masked(place)
            return need if masked == place else replace(need, address=masked)
        address, headers = self._masked(need.address), " ".join(text for _, text in need.headers)
        held = address != need.address or self._masked(headers) != headers
        names = (name for name, _ in parse_qsl(address.partition("?")[2]))
        has_login = _LOGIN.search(address) or any(map(is_secret_name, names))
        return replace(need, address=address, sends_credentials=True) if held or has_login else need

    def _masked(self, text: str) -> str:
        """With a gap for each secret, be it percent-encoded or not."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            for spelling in (secret, quote(secret), quote(secret, ""), quote_plus(secret)):
                text = text.replace(spelling, GAP)
        return text

    def _file(self, need: FileNeed) -> None:
        candidates = (each for each in self.listed.needs if isinstance(each, FileNeed))
        listed = [each for each in candidates if _may_be(need.address, each.address)]
        listed = [each for each in listed if each.sha256 or not need.sends_credentials]
        if LATER in need.address:
            return
        if need.sends_body and not _is_only_there(need):
            self._stays_live(need, "it sends data, so its answer is never bundled")
        elif _is_private(need) and not listed:
            self._stays_live(need, _PRIVATE, can_be_bundled=True)
        elif need.own_authority and need.host and not _is_only_there(need):
            self.undecided.append((need, _distrusts(need)))
        elif listed and need.host:
            self.files += (
                replace(need, address=each.address, is_listed=True, sha256=each.sha256)
                for each in listed
            )
        elif not need.host:
            if not (listed or need.is_probe or COMPUTED in need.address or need.is_for_provider):
                self._stays_live(need, "its address is not known until the deploy")
        elif _is_only_there(need):
            self._let_through(need)
        elif set("".join(UNKNOWN_PART.findall(need.address))) == {COMPUTED}:
            self._stays_live(need, "a resource or a data source gives part of its address")
        elif need.sends_credentials:
            self.undecided.append((need, "It sends credentials, so its answer may vary with them."))
        elif not is_known(need.address):
            self.undecided.append((need, "The part shown as * is not known until the deploy."))
        elif need.is_probe or need.is_unused or _ABOUT_THE_MOMENT.search(need.shown):
            self.undecided.append((need, PROBE))
        else:
            self.files.append(need)

    def _chart(self, need: ChartNeed) -> None:
        wanted = (need.address, need.chart, need.version)
        listed = [
            replace(need, address=each.address, chart=each.chart, version=each.version)
            for each in self.listed.needs
            if isinstance(each, ChartNeed)
            and all(map(_may_be, wanted, (each.address, each.chart, each.version)))
        ]
        if LATER in "".join(wanted) or (_is_only_there(need) and not listed):
            self._let_through(need)
        elif _is_private(need) and not listed:
            self._stays_live(need, _PRIVATE)
        elif need.own_authority and need.host:
            self.undecided.append((need, _distrusts(need)))
        elif need.host and is_known(*wanted):
            self.charts.append(need)
        elif listed:
            self.charts += listed
        elif need.host and not is_known(need.address) and need.chart:
            why = "A part of the repository's address is secret, or not known until the deploy."
            self.undecided.append((need, why))
        elif need.host:
            unknown = "version" if is_known(need.address, need.chart) else "name"
            self.undecided.append((need, f"The chart's {unknown} is not known until the deploy."))
        elif is_known(need.address):
            self._stays_live(need, "its repository is a name that only `helm repo add` gives")
        else:
            self._stays_live(need, "its repository is not known until the deploy")

    def _let_through(self, need: Need) -> None:
        """An address of which nothing is known would let through all that the package lacks."""
        if need.shown.rpartition("://")[2].strip("*/"):
            self.live.append(need.shown)

    def _stays_live(self, need: Need, why: str, *, can_be_bundled: bool = False) -> None:
        self._let_through(need)
        remedy = f"If that is meant, add `- live: {need.owner}` to `downloads`."
        if can_be_bundled or isinstance(need, ChartNeed) or not need.host:
            remedy += f" To bundle it, add `- {bundling_entry(need)}` there."
        summary = f"{need.owner} will want a network at deploy: {why}"
        self.warnings.append(Problem(summary, "", remedy, need.location, "warning"))


def undecided_error(need: Need, why: str) -> Problem:
    what = f"the chart {need.name} from " if isinstance(need, ChartNeed) and need.chart else ""
    bundle = f"To bundle it, add to the component's `downloads`:\n  - {bundling_entry(need)}"
    if need.own_authority:
        bundle = f"To bundle it, remove `{need.own_authority}`. `create` trusts SSL_CERT_FILE."
    return Problem(
        f"cannot tell whether to bundle {what}{need.shown}, which {need.owner} requests",
        why,
        f"{bundle}\nTo reach the real server at deploy, add:\n  - {live_entry(need)}",
        need.location,
    )


def bundling_entry(need: Need) -> str:
    """The entry of `downloads` that would bundle it. Capitals and `*` are to be filled in."""
    address = need.shown if need.host else "URL"
    if isinstance(need, ChartNeed):
        version = need.version if is_known(need.version) else "VERSION"
        name = need.chart if is_known(need.chart) else "NAME"
        place = f"{name}, repository: {address}" if need.chart else address
        return f'{{chart: {place}, version: "{version}"}}' if version else f"{{chart: {place}}}"
    address += "?QUERY" * ("?" in need.address)
    if isinstance(need, FileNeed) and need.sends_credentials:
        return f'{{url: "{address}", shasum: SHA256}}'
    return f"url: {address}"


def live_entry(need: Need) -> str:
    return f"live: {need.shown if isinstance(need, FileNeed) else need.owner}"


def _distrusts(need: Need) -> str:
    return f"With `{need.own_authority}` it trusts no other CA, and would refuse the bundled copy."


def _may_be(pattern: str, text: str) -> bool:
    """Whether a text with unknown parts can turn out to be `text`."""
    pattern, text = (_LOGIN.sub("", each) for each in (pattern, text))
    parts = (re.sub(r"[*?[]", r"[\g<0>]", each) for each in UNKNOWN_PART.split(pattern))
    return fnmatchcase(text.rstrip("/"), "*".join(parts).rstrip("/"))


def _is_only_there(need: Need) -> bool:
    """Whether the host is the deploying machine, its metadata service, or in its cluster."""
    name = _host_name(need)
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return bool(name and _ONLY_THERE.fullmatch(name))
    is_metadata = name in ("fd00:ec2::254", "100.100.100.200", "168.63.129.16")
    return address.is_loopback or address.is_link_local or address.is_unspecified or is_metadata


def _is_private(need: Need) -> bool:
    """Whether the host is on a private network, which the builder and the target may not share."""
    if _is_only_there(need):
        return False
    try:
        address = ipaddress.ip_address(_host_name(need))
    except ValueError:
        return bool(_PRIVATE_NAME.fullmatch(_host_name(need)))
    return any(address in ipaddress.ip_network(each) for each in _PRIVATE_NETWORKS)


def _host_name(need: Need) -> str:
    return re.sub(r":\d*$", "", need.host).strip("[]").rstrip(".")
