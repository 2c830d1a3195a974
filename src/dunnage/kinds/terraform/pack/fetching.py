"""Fetching a component's engine, and with it the modules that a root calls."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from pathlib import Path

from dunnage import host
from dunnage.archive.manifest import Carried
from dunnage.definition.models import Engine
from dunnage.errors import DunnageError, raise_errors
from dunnage.kinds.packing import PackContext
from dunnage.kinds.terraform.pack.addresses import redact
from dunnage.kinds.terraform.pack.downloads import Downloads, Wanted
from dunnage.kinds.terraform.pack.exclusions import Exclusions
from dunnage.kinds.terraform.pack.graph import Graph
from dunnage.kinds.terraform.pack.installed import MODULES, Download
from dunnage.kinds.terraform.pack.origin import Origin
from dunnage.kinds.terraform.pack.paths import real
from dunnage.sources.programs import fetch_engine


@dataclass(frozen=True)
class Engines:
    own: Engine | None
    """The one that the block `key` names, if it does not take the package's."""
    key: str
    context: PackContext

    @property
    def name(self) -> str:
        return (self.own or self.context.definition.package.engine).name

    def carried(self) -> list[Carried]:
        return [self._fetch(platform) for platform in self.context.platforms]

    def program(self) -> Path:
        carried = self._fetch(host.this_platform())
        content = self.context.fetcher.content
        return content.folder(carried.files, carried.links) / carried.executable

    def _fetch(self, platform: str) -> Carried:
        definition, fetcher = self.context.definition, self.context.fetcher
        engine = self.own or definition.package.engine
        try:
            return fetch_engine(engine, platform=platform, base=definition.folder, fetcher=fetcher)
        except DunnageError as error:
            own = self.context.locate(self.key, "engine")
            raise error.about(location=own if self.own else definition.locate("engine")) from error


def download_calls(graph: Graph, downloads: Downloads) -> dict[str, tuple[Download, Origin]]:
    """Complete the graph. Return what was downloaded for it, by each call's key."""
    downloaded = {}
    while graph.pending:
        calls, graph.pending = graph.pending, []
        for call in calls:
            if call.is_computed:
                downloads.forget(call.key)
        wanted = [Wanted(call.key, call.source, call.version, call.location) for call in calls]
        for call, download in zip(calls, downloads.fetch(wanted), strict=True):
            origin = origin_of(download, call.source)
            downloaded[call.key] = download, origin
            folder = posixpath.normpath(f"{MODULES}/{call.key}/{download.subfolder}")
            source, version = download.source, download.version
            graph.attach(call, origin.base, origin, folder=folder, source=source, version=version)
        raise_errors(graph.problems)
    return downloaded


def origin_of(download: Download, address: str) -> Origin:
    folder = real(download.package / download.subfolder)
    return Origin(folder, Exclusions(download.package), f"{redact(address)}/", download.package)
