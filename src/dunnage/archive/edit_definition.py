"""Edits a built zarf.yaml, and preserves its formatting and the keys that dunnage does not know."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML

from dunnage.archive.checksums import aggregate_checksum
from dunnage.archive.content_store import Blob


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
