"""The software in a component's `files` and `dataInjections`, which Zarf reports together."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dunnage.actions.archiver import decompress
from dunnage.archive.component_tar import PackedFile
from dunnage.archive.manifest import component_entry
from dunnage.archive.tarball import members_of
from dunnage.errors import DunnageError, Problem
from dunnage.events import Warned
from dunnage.kinds.shared.syft import Scan, scan
from dunnage.protocol.pack import Inventory
from dunnage.version import __version__

_PAYLOAD = re.compile(r"(files|data)/\d+(/.*)?", re.DOTALL)
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tzst|tar\.(gz|bz2|xz|zst))$")
# How programs and software packages begin: ELF, PE, Mach-O, zip, rpm, deb, SQLite and GGUF.
_SOFTWARE = (
    b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"PK",
    b"\xed\xab\xee\xdb", b"!<arch>", b"SQLite", b"GGUF",
)  # fmt: skip
_JAVA = (".jar", ".war", ".ear")  # which may begin with a script
_LARGEST_LISTING = 64 << 20
"""No lock file or list of installed packages is larger."""
_NO_LISTING = re.compile(
    r"(?!.*(requirements|conan)).*\.(txt|md|conf|cfg|ini|crt|pem|pub|sh|csv|sql|html|css|png|jpg|svg)"
)


def software_in(place: str, inventory: Inventory) -> tuple[dict[str, Any], ...]:
    """The CycloneDX components at `place` in the component's tar, such as `files/0`."""
    digest = inventory.contents.checksums.get(component_entry(inventory.component))
    scanning = partial(_scan, digest or "", inventory)
    if not digest or not (result := inventory.fetcher.once(("payload", digest), scanning)):
        return ()
    inventory.reports[f"zarf-component-{inventory.component}"] = result.report
    found = {json.dumps(each): each for path, each in result.found if path.startswith(f"{place}/")}
    return tuple(found[key] for key in sorted(found))


def _scan(digest: str, inventory: Inventory) -> Scan | None:
    """Syft takes seconds to start, and reads only what is copied out of the tar for it."""
    tar, name = inventory.fetcher.content.path(digest), f"the files of {inventory.component}"
    files = [
        PackedFile(tar, member, offset)
        for member, offset in members_of(tar)
        if member.kind == "file" and _PAYLOAD.fullmatch(member.name)
    ]
    files = [e for e in files if e.member.size <= _LARGEST_LISTING or _is_software(e)]
    if all(_NO_LISTING.fullmatch(e.member.name) and not _is_software(e) for e in files):
        return Scan([], _empty_report(name, digest))
    return scan(name, digest, partial(_lay_out, files, inventory), inventory)


def _is_software(file: PackedFile) -> bool:
    name = file.member.name
    return (
        bool(_ARCHIVE.search(name)) or name.endswith(_JAVA) or file.read(0, 8).startswith(_SOFTWARE)
    )


def _lay_out(files: Sequence[PackedFile], inventory: Inventory, folder: Path) -> list[str]:
    for file in files:
        path = folder / "payload" / file.member.name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_archive = _ARCHIVE.search(path.name)
        copy = folder / "archive" if is_archive else path
        with copy.open("wb") as stream:
            stream.writelines(file.chunks())
        try:
            if is_archive:  # as in Zarf, what it holds counts too
                decompress(copy, path, shown_as=path.name)
        except DunnageError as error:
            summary = f"the SBOM lacks the contents of {path.name}"
            problem = Problem(summary, error.problems[0].summary, severity="warning")
            inventory.fetcher.emit(Warned(problem=problem))
    # The base path keeps syft from following a link out of the payload.
    return [
        "dir:payload",
        "--base-path=payload",
        "--source-name=payload",
        "--select-catalogers=-file",
    ]


def _empty_report(name: str, digest: str) -> dict[str, Any]:
    schema = "https://raw.githubusercontent.com/anchore/syft/main/schema/json/schema-16.0.0.json"
    source = {"id": digest, "name": name, "version": "", "type": "directory"}
    return {
        "artifacts": [],
        "artifactRelationships": [],
        "source": source | {"metadata": {"path": "payload"}},
        "distro": {},
        "descriptor": {"name": "dunnage", "version": __version__},
        "schema": {"version": "16.0.0", "url": schema},
    }
