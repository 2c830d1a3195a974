"""The variables and values that a template, script or chart names in its text."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage import limits
from dunnage.archive import extract
from dunnage.definition.document import KeyPath
from dunnage.packager.nested import PackageTree
from dunnage.sources.elf import Bytes, mapped

if TYPE_CHECKING:
    from dunnage.deployment.session import Session

_BEFORE_A_VARIABLE = (b"ZARF_VAR_", b"TF_VAR_", b"Variables.", b'Variables "', b'Variables \\"')
_NAME = re.compile(rb"\w+")
_ALL_VARIABLES = re.compile(rb'\.Variables\b(?!\.\w| \\?")')
_VALUES = re.compile(rb"\.Values\b((?:\.\w+)*)")
_MAPPED_VALUES = re.compile(r'"source_?[pP]ath": "([^"]*)"')


@dataclass(frozen=True)
class Mentions:
    variables: frozenset[str] = frozenset()
    all_variables: bool = False
    """A template takes `.Variables` as a whole."""
    values: frozenset[KeyPath] = frozenset()
    """Each path stands for all that is below it."""
    package: bool = False
    """A template reads the definition, as `.Pkg`."""

    def __or__(self, other: Mentions) -> Mentions:
        return Mentions(
            self.variables | other.variables,
            self.all_variables or other.all_variables,
            self.values | other.values,
            self.package or other.package,
        )

    def has_variable(self, name: str) -> bool:
        return self.all_variables or name in self.variables


def mentions_in_settings(settings: Any) -> Mentions:
    text = json.dumps(settings, default=str)
    mapped_values = _paths(_MAPPED_VALUES.findall(text))
    return _mentions(text.encode()) | Mentions(_mapped_variables(settings), values=mapped_values)


def _mapped_variables(data: Any) -> frozenset[str]:
    """The names in each `variables` list, by which a chart takes variables into its values."""
    if isinstance(data, list | tuple):
        return frozenset().union(*map(_mapped_variables, data))
    if not isinstance(data, dict):
        return frozenset()
    entries = found if isinstance(found := data.get("variables"), list | tuple) else ()
    names = frozenset(str(each.get("name")) for each in entries if isinstance(each, dict))
    return names | _mapped_variables(list(data.values()))


@lru_cache(maxsize=256)
def mentions_in_tar(path: Path) -> Mentions:
    """What a component's tar in the content store names, including the tokens in its charts."""
    with mapped(path) as data:
        found = _mentions(data)
    with extract.open_archive(path, "a component's tar") as stream:
        for entry in extract.tar_members(stream):
            is_chart = "/charts/" in entry.name and entry.name.endswith(".tgz")
            if is_chart and entry.stream:
                with suppress(OSError, EOFError, zlib.error):  # Helm reports a damaged chart
                    chart = gzip.GzipFile(fileobj=entry.stream).read(limits.MAX_TEXT)
                    found |= Mentions(_variables(chart))  # its `.Values` are its own
    return found


def _mentions(text: Bytes) -> Mentions:
    values = _paths(each.decode() for each in _VALUES.findall(text))
    all_variables, package = bool(_ALL_VARIABLES.search(text)), text.find(b"Pkg") >= 0
    return Mentions(_variables(text), all_variables, values, package)


def _variables(text: Bytes) -> frozenset[str]:
    names = set()
    for prefix in _BEFORE_A_VARIABLE:
        start = 0
        while (start := text.find(prefix, start)) >= 0:
            start += len(prefix)
            if name := _NAME.match(text, start):
                names.add(name[0].decode().upper())
    return frozenset(names)


def _paths(dotted: Iterable[str]) -> frozenset[KeyPath]:
    return frozenset(tuple(filter(None, each.split("."))) for each in dotted)


def mentions_in_files(top: PackageTree, component: str, session: Session) -> Mentions:
    """What a component's templates, scripts and charts name. Its tar is unpacked if need be."""
    if not (tar := top.package.component_tar(component)):
        return Mentions()
    session.pins.unpack(top, [tar.digest])
    return mentions_in_tar(session.content.path(tar.digest))
