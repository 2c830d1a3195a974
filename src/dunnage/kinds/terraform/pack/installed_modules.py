"""Reading which modules the engine's `get` installed."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dunnage.disk import real
from dunnage.hcl.module_address import is_relative, subfolder_of

MODULES = ".terraform/modules"
MODULE_LIST = f"{MODULES}/modules.json"
_STARTED = re.compile(r"^Downloading (.+?)(?: (\d\S*))? for ([\w-]+)\.\.\.$", re.MULTILINE)
_FINISHED = re.compile(r"^- ([\w-]+) in (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Download:
    source: str
    """As the engine spells it, with any credentials."""
    version: str
    package: Path
    subfolder: str
    commit: str = ""
    """Empty until it has been asked of git, and for what is not a repository."""


def read_installed(folder: Path, printed: str, sources: Mapping[str, str]) -> dict[str, Download]:
    """By the engine's key. `sources` has the addresses that the root in `folder` calls, by name."""
    if (folder / MODULE_LIST).exists():
        records = json.loads((folder / MODULE_LIST).read_bytes())["Modules"]
    else:
        records = _from_progress(printed, sources)
    found = {}
    for record in records:
        if record["Key"] and not is_relative(record["Source"]):
            package = real(folder / MODULES / record["Key"])
            subfolder = posixpath.relpath(real(folder / record["Dir"]), package)
            version = record.get("Version", "")
            found[record["Key"]] = Download(record["Source"], version, package, subfolder)
    return found


def _from_progress(printed: str, sources: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Read the modules from the engine's output, since it writes no list after an error.

    A bare Zarf token is such an error, and so is an `import` block in a root called as a module.
    """
    finished = dict(_FINISHED.findall(printed))
    for address, version, name in _STARTED.findall(printed):
        if name in finished and name in sources:
            # A registry may add a subfolder of its own, which is no part of the address.
            found = "." if version else posixpath.relpath(finished[name], f"{MODULES}/{name}")
            if (subfolder := posixpath.normpath(subfolder_of(sources[name]) or found)) != ".":
                base, mark, query = address.partition("?")
                address = f"{base}//{subfolder}{mark}{query}"
            yield {"Key": name, "Source": address, "Version": version, "Dir": finished[name]}
