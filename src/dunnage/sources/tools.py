"""Fetches engines and tools from the source that the definition gives."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

from dunnage import host
from dunnage.archive.content_store import Blob
from dunnage.archive.manifest import Carried
from dunnage.definition.models import EngineSettings, Program, Tool
from dunnage.errors import DunnageError, suggest
from dunnage.sources import elf
from dunnage.sources.bundles import Bundle, cached, carry
from dunnage.sources.conda_programs import fetch_from_conda
from dunnage.sources.downloads import as_url, download
from dunnage.sources.engines import PUBLISHERS, executable_name, find_engine, reported_version
from dunnage.sources.extract import is_archive, unpack
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.http import shown
from dunnage.sources.lock import Pin
from dunnage.sources.versions import Constraints


def requested_versions(engine: EngineSettings) -> Constraints:
    written = engine.version or ""
    # To the engines 1.11 means 1.11.0, but whoever writes it here means the series.
    series = re.fullmatch(r"v?\d+(\.\d+)?", written)
    return Constraints(f"~> {written}.0" if series else written)


def fetch_engine(
    engine: EngineSettings, *, platform: str, base: Path, fetcher: Fetcher, within: str = ""
) -> Carried:
    """Fetch an engine for one platform. A relative `source` starts from `base`.

    `within` is a further constraint on a version that neither the definition nor the lock names.
    """
    versions = requested_versions(engine)
    choices = Constraints(", ".join(filter(None, (versions.text, within))))

    def fetch() -> Bundle:
        if engine.conda:
            command, wanted = PUBLISHERS[engine.name].command, versions if versions.text else None
            return fetch_from_conda(
                engine.conda, "engine", engine.name, command, platform, fetcher, wanted, choices
            )
        if engine.source:
            return _engine_from_source(engine, versions, platform, base, fetcher)
        return find_engine(engine.name, versions, choices, platform=platform, fetcher=fetcher)

    bundle = fetcher.once(("engine", engine.model_dump_json(), platform, base), fetch)
    fixed = bool(engine.source)
    return carry(
        bundle, role="engine", name=engine.name, platform=platform, fetcher=fetcher, fixed=fixed
    )


def fetch_tool(tool: Tool, *, platform: str, base: Path, fetcher: Fetcher) -> Carried:
    """Fetch a tool for one platform. It keeps its name in the directory of its executable."""

    def fetch() -> Bundle:
        if tool.conda:
            return fetch_from_conda(tool.conda, "tool", tool.name, tool.name, platform, fetcher)
        bundle = _from_source(tool, tool.name, platform, base, fetcher)
        return _with_pin(bundle, "tool", tool.name, "", platform, _shasum(tool, platform))

    bundle = fetcher.once(("tool", tool.model_dump_json(), platform, base), fetch)
    fixed = not tool.conda
    return carry(
        bundle, role="tool", name=tool.name, platform=platform, fetcher=fetcher, fixed=fixed
    )


def _engine_from_source(
    engine: EngineSettings, versions: Constraints, platform: str, base: Path, fetcher: Fetcher
) -> Bundle:
    publisher = PUBLISHERS[engine.name]
    bundle = _from_source(engine, publisher.command, platform, base, fetcher)
    source = shown(engine.source or "")
    if platform == host.this_platform():
        program = fetcher.content.folder(bundle.files, bundle.links) / bundle.executable
        if not (version := reported_version(program, publisher)):
            raise DunnageError(
                f"{source} is not {publisher.title}: its `version` command does not say so",
                remedy="Check the engine's 'name', 'source' and 'extractPath'.",
            )
        if versions.text and not versions.allows(version):
            raise DunnageError(
                f"{source} is {publisher.title} {version}, not {engine.version}",
                remedy="Change the engine's 'version' or its 'source'.",
            )
    elif not (version := versions.exact):
        raise DunnageError(
            f"cannot run the engine for {platform} here, to ask for its version",
            remedy="Give the engine an exact 'version'.",
        )
    return _with_pin(bundle, "engine", engine.name, version, platform, _shasum(engine, platform))


def _with_pin(
    bundle: Bundle, role: str, name: str, version: str, platform: str, shasum: str
) -> Bundle:
    pin = Pin(role=role, name=name, platform=platform, version=version, digest=f"sha256:{shasum}")
    return bundle.model_copy(update={"version": version, "pins": (pin,)})


def _shasum(program: Program, platform: str) -> str:
    if isinstance(program.shasum, str):
        return program.shasum
    if program.shasum and platform in program.shasum:
        return program.shasum[platform]
    raise DunnageError(
        f"'shasum' has no entry for {platform}",
        remedy=f"Add the SHA-256 of the file for {platform}, or change the package's 'platforms'.",
    )


def _from_source(
    program: Program, command: str, platform: str, base: Path, fetcher: Fetcher
) -> Bundle:
    system, _, architecture = platform.partition("/")
    source, inner = (
        (text or "").replace("{os}", system).replace("{arch}", architecture)
        for text in (program.source, program.extract_path)
    )
    shasum, label = _shasum(program, platform), posixpath.basename(shown(source))
    command = executable_name(command, platform)

    def fetch() -> Bundle:
        blob = download(as_url(source, base), sha256=shasum, fetcher=fetcher)
        if is_archive(blob, fetcher):
            bundle = _select(unpack(blob, label=label, fetcher=fetcher), inner, command, label)
        elif inner:
            raise DunnageError(
                f"{label} is not a zip or tar archive", remedy="Remove 'extractPath'."
            )
        else:
            bundle = _single(blob, command)
        binary = elf.inspect(fetcher.content.path(bundle.files[bundle.executable].digest))
        if binary and not binary.runs_on(platform):
            raise DunnageError(
                f"{label} is built for {binary.platform}, not for {platform}",
                remedy="Put {os} and {arch} in 'source', and give a 'shasum' for each platform.",
            )
        return bundle

    return cached(("source", shasum, inner, command, platform), fetch, fetcher)


def _single(blob: Blob, command: str) -> Bundle:
    return Bundle(files={f"bin/{command}": blob}, executable=f"bin/{command}")


def _select(archive: Bundle, inner: str, command: str, label: str) -> Bundle:
    files = archive.flattened()
    if not inner:
        named = [name for name in files if posixpath.basename(name) == command] or list(files)
        if len(named) == 1:
            return _single(files[named[0]], command)
        raise DunnageError(
            f"cannot tell which file in {label} is {command}",
            remedy=f"Name it with 'extractPath'. {suggest('', named, noun='candidates')}",
        )
    inner = posixpath.normpath(inner)
    if inner in files:
        return _single(files[inner], command)
    if not (folder := files if inner == "." else archive.flattened(inner)):
        raise DunnageError(f"{label} has no '{inner}'", remedy=suggest(inner, files, noun="files"))
    for executable in (command, f"bin/{command}"):
        if executable in folder:
            return Bundle(files=folder, executable=executable)
    raise DunnageError(
        f"the directory '{inner}' in {label} has neither {command} nor bin/{command}",
        remedy="Set 'extractPath' to the program, or to the directory that holds it.",
    )
