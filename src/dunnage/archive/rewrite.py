"""Copying a package into a new archive, with another zarf.yaml or signature if need be."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from dunnage import disk
from dunnage.archive import errors, frames, index, tar
from dunnage.archive.checksums import aggregate_checksum
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.names import CHECKSUMS, DEFINITION, SIGNATURES
from dunnage.archive.package import Contents
from dunnage.archive.progress import Meter
from dunnage.archive.writer import ArchiveEntry, write_archive
from dunnage.events import Emit
from dunnage.system import native

_REPLACED = {*SIGNATURES, DEFINITION}


def copy_package(
    contents: Contents,
    unlisted: Mapping[str, bytes],
    target: Path,
    store: ContentStore,
    emit: Emit,
    frame_cache: Path | None = None,
    part_size: int = 0,
) -> Path:
    """Write `contents` as a new archive, by way of `store`.

    `unlisted` has the entries that checksums.txt does not cover, itself and zarf.yaml included.
    """
    contents.unpack(contents.checksums, store, emit)
    blobs = {n: store.add_bytes(v) for n, v in unlisted.items() if n not in (DEFINITION, CHECKSUMS)}
    blobs |= {
        n: Blob(digest=digest, size=contents.size(n)) for n, digest in contents.checksums.items()
    }
    return write_archive(
        target,
        definition=unlisted[DEFINITION],
        entries={name: ArchiveEntry(store.path(blob.digest), blob) for name, blob in blobs.items()},
        frame_cache=frame_cache,
        emit=emit,
        part_size=part_size,
        checksums=unlisted[CHECKSUMS],
    )


def splice(source: Path, target: Path, ending: Mapping[str, bytes], emit: Emit) -> bool:
    """Copy an archive's compressed frames as they are, and replace its last entries by `ending`.

    Returns False, with nothing written, if `source` has no index or ends with other entries.
    """
    with errors.disk_errors(f"write {target}"), errors.naming(source), source.open("rb") as file:
        known = index.load(file.fileno())
        if known is None or DEFINITION not in known.places:
            return False
        first_replaced = min(known.places.keys() & _REPLACED, key=known.places.__getitem__)
        cut, _, size = known.places[first_replaced]
        places = {name: place for name, place in known.places.items() if name not in _REPLACED}
        if any(place.end > cut for place in places.values()):
            return False
        whole = bisect_right(known.tar_offsets, cut) - 1
        sizes = [
            (end - start, last - first)
            for (start, end), (first, last) in zip(
                pairwise(known.file_offsets), pairwise(known.tar_offsets), strict=True
            )
        ]
        copied, offset = known.file_offsets[whole], known.tar_offsets[whole]
        compressed, expanded = sizes[whole]
        del sizes[whole:]
        frame = frames.expand(native.read_at(file.fileno(), compressed, copied), expanded)
        if not frame.startswith(tar.Header(first_replaced, size).encode(), cut - offset):
            return False  # the index is only a hint
        rest = frame[: cut - offset]
        for name, data in sorted(ending.items()):
            header, start = tar.Header(name, len(data)).encode(), offset + len(rest)
            places[name] = index.EntryOffset(start, start + len(header), len(data))
            rest += header + data + tar.padding(len(data))
        rest += tar.END
        with (
            Meter(emit, f"Writing {target.name}", copied) as meter,
            disk.replacing(target, mode=0o644) as stream,
        ):
            stream.writelines(meter.counting(tar.FileCursor(file.fileno()).take(copied)))
            for start in range(0, len(rest), frames.FRAME_SIZE):
                piece = rest[start : start + frames.FRAME_SIZE]
                sizes.append((stream.write(frames.compress(piece)), len(piece)))
            stream.write(index.encode(sizes, places))
    return True


@dataclass
class Amendment:
    documents: list[dict[str, Any]]
    """Zarf may write the same package in several formats."""
    text: bytes = b""
    """Set when the block ends."""


@contextmanager
def amended(definition: bytes) -> Iterator[Amendment]:
    yaml = YAML(typ="rt")
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    documents = list(yaml.load_all(definition))
    amendment = Amendment([each for each in documents if isinstance(each, dict)])
    yield amendment
    stream = io.BytesIO()
    yaml.dump_all(documents, stream)
    amendment.text = stream.getvalue()


def vouching_for(definition: bytes, entries: Mapping[str, Blob]) -> bytes:
    """Return the definition with the aggregate checksum of these entries."""
    checksum = aggregate_checksum(entries)
    with amended(definition) as amendment:
        for document in amendment.documents:
            for section in (document.get("metadata"), document.get("build")):
                if section and "aggregateChecksum" in section:
                    section["aggregateChecksum"] = checksum
    return amendment.text
