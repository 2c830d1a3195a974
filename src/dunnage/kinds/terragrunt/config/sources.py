"""A `source` as Terragrunt writes it, and as the engine would have to be asked for it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from dunnage.errors import Location
from dunnage.hcl.values import GAP, Unknown, derived, pattern

_REMOTE = re.compile(r"\w+::|\w+://|[\w.-]+@[\w.-]+:|[\w-]+(\.[\w-]+)+(:\d+)?/")
_REGISTRY = re.compile(r"tfr://(?P<host>[^/]*)/(?P<path>[^?]*)\??(?P<query>.*)")
_FORGE = re.compile(r"https?://((github\.com|gitlab\.com|bitbucket\.org)/.*)")
_UNKNOWN_LOGIN = re.compile(rf"(?<=://)[^/@]*{GAP}[^/@]*@")


@dataclass(frozen=True)
class UnitSource:
    written: str
    location: Location
    package: Path | None = None
    """For a local one, the part before `//`, all of which Terragrunt copies."""
    subfolder: str = ""
    address: str = ""
    """For a remote one, as a `module` block would name it."""
    version: str = ""
    unknown: Unknown | None = None
    """Why it is not known, if it is not."""

    @property
    def is_known(self) -> bool:
        return GAP not in self.written

    @property
    def folder(self) -> Path | None:
        return self.package and Path(os.path.normpath(self.package / self.subfolder))


def source_from(value: Any, unit: Path, location: Location) -> UnitSource | None:
    """From an evaluated `source`. A login that is not known is left to git's credential helper."""
    text = "" if value is None else _UNKNOWN_LOGIN.sub("", pattern(value))
    if GAP in text:
        unknown = value if isinstance(value, Unknown) else derived(value)
        return replace(parse_source(text, unit, location), unknown=unknown)
    return parse_source(text, unit, location) if text else None


def parse_source(written: str, unit: Path, location: Location) -> UnitSource:
    if GAP in written:
        return UnitSource(written, location)
    if found := _REGISTRY.fullmatch(written):
        address = f"{found['host']}/{found['path']}".lstrip("/")
        version = "".join(parse_qs(found["query"]).get("version", [])[:1])
        return UnitSource(written, location, address=address, version=version)
    path = written.removeprefix("file://")
    if _REMOTE.match(path) and not os.path.exists(unit / path):  # noqa: PTH110
        forge = _FORGE.fullmatch(written)  # Terragrunt takes these for git, with no `git::`
        return UnitSource(written, location, address=forge[1] if forge else written)
    package, _, subfolder = path.partition("?")[0].partition("//")
    return UnitSource(
        written, location, Path(os.path.normpath(unit / package)), subfolder.strip("/")
    )
