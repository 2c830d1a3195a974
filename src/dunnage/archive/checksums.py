"""Writes and checks checksums.txt, and reads the keys of zarf.yaml that refer to it."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Collection, Iterator, Mapping

from dunnage.archive import errors
from dunnage.archive.content_store import Blob
from dunnage.archive.names import (
    CHECKSUMS,
    DEFINITION,
    MAX_ENTRIES,
    SIGNATURES,
    UNCHECKSUMMED,
    name_fault,
)

MAX_DEFINITION = 4 << 20
_MAX_DEPTH = 100
_LINE = re.compile(rb"([0-9a-f]{64}) (.+)\n?")


def checksums_text(blobs: Mapping[str, Blob]) -> bytes:
    lines = (f"{blob.digest} {name}" for name, blob in blobs.items() if name not in UNCHECKSUMMED)
    # With no entries Zarf still writes the final newline.
    return ("\n".join(sorted(lines)) + "\n").encode()


def aggregate_checksum(blobs: Mapping[str, Blob]) -> str:
    return hashlib.sha256(checksums_text(blobs)).hexdigest()


def read_checksums(text: bytes, definition: bytes) -> dict[str, str]:
    """Return each entry's digest, after checking `text` against the aggregate checksum."""
    promised = next(_values_at(definition, "metadata", "aggregateChecksum"), None)
    if promised is None:
        raise errors.not_a_package(f"Its {DEFINITION} has no metadata.aggregateChecksum.")
    check(CHECKSUMS, hashlib.sha256(text).hexdigest(), promised)

    digests: dict[str, str] = {}
    for number, line in enumerate(io.BytesIO(text), start=1):
        if number > MAX_ENTRIES:
            raise errors.over_limit(f"Its {CHECKSUMS} has more than {MAX_ENTRIES:,} lines.")
        if line == b"\n":
            continue
        if not (match := _LINE.fullmatch(line)):
            raise errors.unsafe(f"Line {number} of {CHECKSUMS} is not a SHA-256 and a name.")
        name = match[2].decode("utf-8", "surrogateescape")
        if fault := "appears twice" if name in digests else name_fault(name):
            raise errors.unsafe(f"In {CHECKSUMS}, {errors.quoted(name)} {fault}.")
        digests[name] = match[1].decode()
    return digests


def check(name: str, found: str, promised: str) -> None:
    if found != promised:
        raise wrong_checksum(name, found, promised)


def wrong_checksum(name: str, found: str, promised: str) -> errors.Malformed:
    return errors.Malformed(
        f"has a wrong checksum for {name}",
        f"Its SHA-256 is {found!r}, and the package lists {errors.quoted(promised)}. "
        "The file was damaged or altered after it was built.",
        errors.COPY_AGAIN,
    )


def exempt(definition: bytes, present: Collection[str], listed: Collection[str]) -> set[str]:
    """Return the entries that need no checksum. Only a signed package can have any."""
    is_signed = any(name in present for name in SIGNATURES)
    return provenance_files(definition).difference(listed) if is_signed else set()


def provenance_files(definition: bytes) -> set[str]:
    """Return the entries that zarf.yaml exempts from checksums.txt, such as signatures."""
    return set(_values_at(definition, "build", "provenanceFiles"))


def _values_at(definition: bytes, *path: str) -> Iterator[str]:
    """The scalars at or listed under `path`, in any document.

    Parser events expand no aliases, keep a digest of all digits as text, and let the caller stop
    after the first few lines of a long definition.
    """
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    in_mapping: list[bool] = []
    keys: list[str | None] = []  # for each open mapping, the key whose value comes next
    try:
        for event in YAML(typ="safe", pure=True).parse(definition):
            if isinstance(event, events.CollectionStartEvent):
                in_mapping.append(isinstance(event, events.MappingStartEvent))
                keys += [None] * in_mapping[-1]
                if len(in_mapping) > _MAX_DEPTH:
                    raise errors.unsafe(f"Its {DEFINITION} nests over {_MAX_DEPTH} levels deep.")
                continue
            if isinstance(event, events.CollectionEndEvent):
                if in_mapping.pop():
                    keys.pop()
            elif not isinstance(event, events.NodeEvent):
                continue
            elif isinstance(event, events.ScalarEvent) and tuple(keys) == path:
                yield event.value
            if in_mapping and in_mapping[-1]:
                keys[-1] = getattr(event, "value", "") if keys[-1] is None else None
    # The parser lets bad escapes and %YAML versions through as errors of Python's own.
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        raise errors.damaged(f"Its {DEFINITION} is not valid YAML.") from error
