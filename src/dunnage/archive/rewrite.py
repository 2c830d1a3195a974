"""Giving an archive of ours another zarf.yaml and signature, and copying its other frames."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

from dunnage import disk
from dunnage.archive import errors, frames, index, tar
from dunnage.archive.names import DEFINITION, SIGNATURES
from dunnage.archive.progress import Meter
from dunnage.events import Emit
from dunnage.system import native

_REPLACED = {*SIGNATURES, DEFINITION}


def splice(source: Path, target: Path, ending: Mapping[str, bytes], emit: Emit) -> bool:
    """False if `source` has no index, or does not end with those entries. Nothing is written."""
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
