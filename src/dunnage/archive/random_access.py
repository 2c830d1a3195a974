"""Reads at an offset, from an open file or from the parts of a split archive."""

from __future__ import annotations

import os
from typing import Protocol

from dunnage.system import native


class Joined(Protocol):
    size: int

    def read_at(self, size: int, offset: int) -> bytes: ...


Readable = int | Joined
"""A number is a file descriptor."""


def read_at(source: Readable, size: int, offset: int) -> bytes:
    if isinstance(source, int):
        return native.read_at(source, size, offset)
    return source.read_at(size, offset)


def size_of(source: Readable) -> int:
    return os.fstat(source).st_size if isinstance(source, int) else source.size
