"""Images for the SBOM, with what syft finds in them if it is on PATH."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note, Warned
from dunnage.oci.layout import find_in_layout
from dunnage.oci.manifests import OCI_INDEX, Descriptor, compact_json, stored_manifest, walk
from dunnage.process.capture import capture
from dunnage.protocol.pack import Inventory
from dunnage.sources.fetcher import Fetcher

# Syft's own references and layer paths would only make the SBOM larger.
_KEPT = ("type", "group", "name", "version", "purl", "cpe", "licenses", "hashes")
_OFFLINE = {"SYFT_CHECK_FOR_APP_UPDATE": "false", "SYFT_GOLANG_USE_PACKAGES_LIB": "false"}


def image_ingredients(names: Sequence[str], inventory: Inventory) -> Iterator[Ingredient]:
    for name in map(parse_image, names):
        top = find_in_layout([name], inventory.contents)[0].images[str(name)]
        last = name.path.rpartition("/")[2]
        yield Ingredient(
            role="image",
            name=name.repository,
            version=name.tag or top.digest,
            sha256=top.hex,
            purl=package_url(
                "oci", [last], top.digest, repository_url=name.repository, tag=name.tag
            ),
            scanned=_contents(str(name), top, inventory.fetcher),
        )


def _contents(name: str, top: Descriptor, fetcher: Fetcher) -> tuple[dict[str, Any], ...]:
    if not (syft := shutil.which("syft")):
        note = Note(text="The SBOM lists images without their contents, as syft is not on PATH")
        fetcher.once(note.text, lambda: fetcher.emit(note))
        return ()

    def read(descriptor: Descriptor) -> Any:
        return stored_manifest(fetcher.content, descriptor)

    found: dict[str, dict[str, Any]] = {}
    try:
        for manifest in walk(read(top), read):
            blobs = [] if manifest.is_index else manifest.blobs()
            # Attestations and other artifacts have no file system.
            if blobs[1:] and all("tar" in each.media_type for each in blobs[1:]):
                for each in _scan_once(syft, name, [manifest.descriptor, *blobs], fetcher):
                    found[json.dumps(each)] = each
    except DunnageError as error:
        summary = f"syft could not list the contents of {name}, so the SBOM lacks them"
        detail = error.problems[0].detail
        fetcher.emit(Warned(problem=Problem(summary, detail, severity="warning")))
        return ()
    return tuple(found[key] for key in sorted(found))


def _scan_once(
    syft: str, name: str, blobs: Sequence[Descriptor], fetcher: Fetcher
) -> list[dict[str, Any]]:
    """`blobs` starts with the manifest. A result lasts as long as the program is the same file."""
    program = Path(syft).stat()
    kept = fetcher.cache / "syft" / f"{blobs[0].hex}-{program.st_size}-{program.st_mtime_ns}.json"
    try:
        return list(json.loads(kept.read_bytes()))
    except (OSError, ValueError):
        fetcher.emit(Note(text=f"Listing the contents of {name} with syft"))
    folder = Path(tempfile.mkdtemp(dir=fetcher.scratch))
    stored = disk.private_folder(folder / "image" / "blobs" / "sha256")
    for digest in {each.hex for each in blobs}:
        try:
            (stored / digest).hardlink_to(fetcher.content.path(digest))
        except OSError:
            shutil.copyfile(fetcher.content.path(digest), stored / digest)
    index = {"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": [blobs[0].as_json()]}
    (folder / "image" / "index.json").write_bytes(compact_json(index))
    (folder / "image" / "oci-layout").write_bytes(compact_json({"imageLayoutVersion": "1.0.0"}))
    # With a home of its own it reads none of the user's settings, which may turn on the network.
    env = {"PATH": os.defpath, "HOME": str(folder), "TMPDIR": str(folder), **_OFFLINE}
    arguments = [str(Path(syft).absolute()), "scan", "oci-dir:image", "-o", "cyclonedx-json@1.6"]
    done = capture(arguments, env=env, cwd=folder)
    disk.remove_tree(folder)
    try:
        listed = json.loads(done.stdout).get("components") or ()
    except ValueError:
        raise DunnageError("syft failed", detail=done.stderr.strip()[-1000:]) from None
    found = [{k: each[k] for k in _KEPT if k in each} for each in listed if each["type"] != "file"]
    disk.write_private(kept, compact_json(found), durable=False)
    return found
