"""Images for the SBOM, with what syft finds in them."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.archive.content_store import ContentStore
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.definition.image_names import parse_image
from dunnage.kinds.shared.syft import scan
from dunnage.oci.layout import find_in_layout
from dunnage.oci.manifests import OCI_INDEX, Descriptor, compact_json, stored_manifest, walk
from dunnage.protocol.pack import Inventory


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
            scanned=_contents(str(name), top, inventory),
        )


def _contents(name: str, top: Descriptor, inventory: Inventory) -> tuple[dict[str, Any], ...]:
    content = inventory.fetcher.content
    read = partial(stored_manifest, content)
    found: dict[str, dict[str, Any]] = {}
    for manifest in walk(read(top), read):
        blobs = [] if manifest.is_index else manifest.blobs()
        # Attestations and other artifacts have no file system.
        if not blobs[1:] or not all("tar" in each.media_type for each in blobs[1:]):
            continue
        lay_out = partial(_lay_out, [manifest.descriptor, *blobs], content)
        if not (result := scan(name, manifest.descriptor.hex, lay_out, inventory)):
            return ()
        found |= {json.dumps(each): each for _, each in result.found}
        is_in_index = manifest.descriptor.hex != top.hex
        platform = _platform(blobs[0], content) if is_in_index else []
        inventory.reports["-".join([name, *platform])] = result.report
    return tuple(found[key] for key in sorted(found))


def _platform(config: Descriptor, content: ContentStore) -> list[str]:
    facts = json.loads(content.path(config.hex).read_bytes())
    return [facts[key] for key in ("os", "architecture", "variant") if facts.get(key)]


def _lay_out(blobs: Sequence[Descriptor], content: ContentStore, folder: Path) -> list[str]:
    """`blobs` starts with the manifest."""
    stored = disk.private_folder(folder / "image" / "blobs" / "sha256")
    for digest in {each.hex for each in blobs}:
        try:
            (stored / digest).hardlink_to(content.path(digest))
        except OSError:
            shutil.copyfile(content.path(digest), stored / digest)
    index = {"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": [blobs[0].as_json()]}
    (folder / "image" / "index.json").write_bytes(compact_json(index))
    (folder / "image" / "oci-layout").write_bytes(compact_json({"imageLayoutVersion": "1.0.0"}))
    return ["oci-dir:image"]
