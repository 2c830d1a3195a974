"""Bundling the Terragrunt binary."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from dunnage import host
from dunnage.archive.manifest import Carried
from dunnage.definition.models import Tool
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.kinds.terragrunt.settings import TerragruntSettings
from dunnage.process.capture import capture
from dunnage.protocol.pack import PackContext
from dunnage.sources.engines import why_not_portable
from dunnage.sources.tools import fetch_tool

NAME = "terragrunt"
_USUAL = Tool(name=NAME, conda="terragrunt=1.*")
_GO_PACKAGE = b"github.com/gruntwork-io/terragrunt/"
_OLDEST = (0, 80)
"""Earlier ones have another command line."""


def bundle_terragrunt(settings: TerragruntSettings, context: PackContext) -> list[Carried]:
    definition, fetcher, binary = context.definition, context.fetcher, settings.binary
    tool = next((each for each in definition.package.tools if each.name == NAME), None)
    if binary and (binary.conda or binary.source):
        tool = Tool.model_validate(binary.model_dump(by_alias=True) | {"name": NAME})
    # A version in the lock means that it came from conda-forge, and it goes on doing so.
    from_conda = any(pin.version for pin in fetcher.lock.pinned("tool", NAME))
    if not tool and not from_conda and context.platforms == (host.this_platform(),):
        tool = fetcher.once(("on PATH", NAME), lambda: _installed(context))
    try:
        return [
            fetch_tool(tool or _USUAL, platform=platform, base=definition.folder, fetcher=fetcher)
            for platform in context.platforms
        ]
    except DunnageError as error:
        raise error.about(location=context.locate(NAME, "binary")) from error


def _installed(context: PackContext) -> Tool | None:
    for path in (Path(folder, NAME) for folder in os.get_exec_path()):
        if not (path.is_absolute() and path.is_file() and os.access(path, os.R_OK | os.X_OK)):
            continue
        if why_not_portable(path, "Terragrunt", _GO_PACKAGE):
            continue
        said = capture([path, "--version"], env={}, cwd=Path("/")).stdout
        version = re.search(rb"(\d+)\.(\d+)", said)  # conda-forge's build names none
        if said and not (version and tuple(map(int, version.groups())) < _OLDEST):
            context.fetcher.emit(Note(text=f"Using Terragrunt from {path}"))
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            return Tool(name=NAME, source=str(path), shasum=digest)
    return None
