"""Fetching a component's engine, and with it the modules that a root module calls."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from pathlib import Path

from dunnage import host
from dunnage.archive.manifest import Carried
from dunnage.definition.models import EngineSettings
from dunnage.disk import real
from dunnage.errors import DunnageError, raise_errors
from dunnage.hcl.module import ModuleOrigin
from dunnage.hcl.module_address import redact
from dunnage.kinds.terraform.pack.engine_support import fetch_supported
from dunnage.kinds.terraform.pack.module_download import Downloads, ModuleRequest
from dunnage.kinds.terraform.pack.module_graph import MODULES, Download, ModuleGraph
from dunnage.protocol.pack import PackContext
from dunnage.sources.ignore_file import Exclusions


@dataclass(frozen=True)
class Engines:
    own: EngineSettings | None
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
            return fetch_supported(engine, platform, definition.folder, fetcher)
        except DunnageError as error:
            own = self.context.locate(self.key, "engine")
            raise error.about(location=own if self.own else definition.locate("engine")) from error


def download_calls(
    graph: ModuleGraph, downloads: Downloads
) -> dict[str, tuple[Download, ModuleOrigin]]:
    """Complete the graph. Return what was downloaded for it, by each call's key."""
    downloaded = {}
    while graph.pending:
        calls, graph.pending = graph.pending, []
        for call in calls:
            if call.is_computed:
                downloads.forget(call.key)
        wanted = [
            ModuleRequest(call.key, call.source, call.version, call.location) for call in calls
        ]
        for call, download in zip(calls, downloads.fetch(wanted), strict=True):
            origin = origin_of(download, call.source)
            downloaded[call.key] = download, origin
            folder = posixpath.normpath(f"{MODULES}/{call.key}/{download.subfolder}")
            source, version = download.source, download.version
            graph.attach(call, origin.base, origin, folder=folder, source=source, version=version)
        raise_errors(graph.problems)
    return downloaded


def origin_of(download: Download, address: str) -> ModuleOrigin:
    folder = real(download.package / download.subfolder)
    return ModuleOrigin(
        folder, Exclusions(download.package), f"{redact(address)}/", download.package
    )
