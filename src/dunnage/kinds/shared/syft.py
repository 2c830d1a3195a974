"""Listing the software in an image or a directory with syft, for the SBOM."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note, Warned
from dunnage.oci.manifests import compact_json
from dunnage.process.capture import capture
from dunnage.protocol.pack import Inventory
from dunnage.sources.builtin_tools import fetch_helper, find_helper

# Syft's own references and layer paths would only make the SBOM larger.
_KEPT = ("type", "group", "name", "version", "purl", "cpe", "licenses", "hashes")
_OFFLINE = {"SYFT_CHECK_FOR_APP_UPDATE": "false", "SYFT_GOLANG_USE_PACKAGES_LIB": "false"}


@dataclass(frozen=True)
class Scan:
    found: list[tuple[str, dict[str, Any]]]
    """Each CycloneDX component, after the path at which it was found."""
    report: dict[str, Any]
    """The same in syft's JSON, which is what Zarf's SBOMs are."""


def scan(
    name: str, digest: str, lay_out: Callable[[Path], Sequence[str]], inventory: Inventory
) -> Scan | None:
    """Scan the content with this digest, or say why not and return None.

    `lay_out` writes it into an empty directory, and returns the arguments that point syft at it.
    """
    fetcher = inventory.fetcher
    if not (syft := fetcher.once("syft", lambda: _find_syft(inventory))):
        return None
    # A result lasts as long as the program is the same file.
    program = syft.stat()
    kept = fetcher.cache / "syft" / f"{digest}-{program.st_size}-{program.st_mtime_ns}.scan.json"
    try:
        result = Scan(**json.loads(kept.read_bytes()))
    except (OSError, ValueError, TypeError):
        fetcher.emit(Note(text=f"Listing the contents of {name} with syft"))
        folder = Path(tempfile.mkdtemp(dir=fetcher.scratch))
        try:
            result = _run(syft, lay_out(folder), folder)
        except DunnageError as error:
            summary = f"syft could not list the contents of {name}, so the SBOM lacks them"
            detail = error.problems[0].detail or error.problems[0].summary
            fetcher.emit(Warned(problem=Problem(summary, detail, severity="warning")))
            return None
        finally:
            disk.remove_tree(folder)
        disk.write_private(kept, compact_json(asdict(result)), durable=False)
    source = result.report["source"]
    source["name"] = name
    if source["type"] == "image":
        source["metadata"] |= {"userInput": name, "tags": [name]}
    return result


def _find_syft(inventory: Inventory) -> Path | None:
    emit = inventory.fetcher.emit
    if found := find_helper("syft"):
        return found.absolute()
    if not inventory.fetch_scanner:
        text = "The SBOM lacks the contents of images and files, as syft is not on PATH"
        emit(Note(text=f"{text}. `dunnage tools fetch syft` gets it."))
        return None
    try:
        return fetch_helper("syft", emit)
    except DunnageError as error:
        summary = "syft cannot be fetched, so the SBOM lacks the contents of images and files"
        emit(Warned(problem=Problem(summary, error.problems[0].summary, severity="warning")))
        return None


def _run(syft: Path, source: Sequence[str], folder: Path) -> Scan:
    # With a home of its own it reads none of the user's settings, which may turn on the network.
    env = {"PATH": os.defpath, "HOME": str(folder), "TMPDIR": str(folder), **_OFFLINE}
    outputs = ("-o", "cyclonedx-json@1.6", "-o", "syft-json=report.json")
    done = capture([syft, "scan", *source, *outputs], env=env, cwd=folder)
    try:
        listed = json.loads(done.stdout).get("components") or ()
        report = json.loads((folder / "report.json").read_bytes())
    except (OSError, ValueError):
        raise DunnageError("syft failed", detail=done.stderr.strip()[-1000:]) from None
    report["descriptor"].pop("configuration", None)  # it holds paths of this machine
    packages = (each for each in listed if each["type"] != "file")
    return Scan(
        [(_path_of(each), {k: each[k] for k in _KEPT if k in each}) for each in packages], report
    )


def _path_of(component: dict[str, Any]) -> str:
    properties = {each["name"]: each["value"] for each in component.get("properties", ())}
    return str(properties.get("syft:location:0:path", "")).lstrip("/")
