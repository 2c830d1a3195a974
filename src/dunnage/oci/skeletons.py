"""Fetches one component of a skeleton package, for a definition that imports it by `url`."""

from __future__ import annotations

import hashlib
from pathlib import Path

from dunnage import disk
from dunnage.archive.manifest import component_entry
from dunnage.archive.names import SKELETON
from dunnage.archive.tarball import unpack_folder
from dunnage.definition.built_definition import built_data
from dunnage.definition.document import dump_yaml
from dunnage.errors import DunnageError
from dunnage.oci.options import RegistryOptions
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin, request_of
from dunnage.sources.packages import open_stored

_FOLDER = ".dunnage-imports"
_DEFINITION = ".skeleton.yaml"


def fetch_skeleton(
    url: str, component: str, beside: Path, fetcher: Fetcher, registry: RegistryOptions
) -> Path:
    """Returns its definition, which lies among the component's files.

    They go beside the importer, and not in the cache: their paths enter the built definition,
    which has to be the same on every machine.
    """
    with open_stored(url, fetcher=fetcher, architecture=SKELETON, registry=registry) as skeleton:
        data = built_data(skeleton.definition)
        if data["build"].get("architecture") != SKELETON:
            raise DunnageError(
                f"{url} is a built package, and not a skeleton",
                remedy="Publish its directory, or nest it with 'package.source'.",
            )
        pin = Pin(
            role="import",
            name=data["metadata"]["name"],
            version=str(data["metadata"].get("version") or ""),
            digest=f"sha256:{hashlib.sha256(skeleton.definition).hexdigest()}",
            request=request_of(url),
        )
        fetcher.lock.enforce(pin)
        entry = component_entry(component)
        key = hashlib.sha256(skeleton.definition + entry.encode()).hexdigest()[:16]
        target = beside / _FOLDER / key
        if target.is_dir():
            return target / _DEFINITION
        target.parent.mkdir(exist_ok=True)
        (target.parent / ".gitignore").write_text("*\n")
        with disk.building_folder(target) as building:
            if digest := skeleton.checksums.get(entry):
                skeleton.unpack([entry], fetcher.content, fetcher.emit)
                unpack_folder(fetcher.content.path(digest), building)
            disk.write_private(building / _DEFINITION, dump_yaml(data).encode())
    return target / _DEFINITION
