"""The cores and memory that this process may use, which in a container are not the machine's."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dunnage.system import native

_MOST_ENGINES = 10
_ENGINE_BYTES = 1 << 30
"""OpenTofu 1.11 with the AWS provider 6.46 takes 520 MB, and 400 MB more that all of them share."""


class Capacity(NamedTuple):
    cores: int
    memory: int

    @property
    def engines(self) -> int:
        """They mostly wait for a network, so they may outnumber the cores, but not the memory."""
        return max(1, min(2 * self.cores, self.memory // _ENGINE_BYTES, _MOST_ENGINES))


def measure() -> Capacity:
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    return within_cgroups(Capacity(cores, native.memory_size()), Path("/"))


def within_cgroups(machine: Capacity, root: Path) -> Capacity:
    """Version 2's files, and then version 1's. No limit is `max`, or -1, or a huge number."""
    cores, memory = machine
    for folder in _cgroups(root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            memory = min([memory, *_numbers(folder / name)])
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            match [number for name in names for number in _numbers(folder / name)]:
                case [quota, period]:
                    cores = min(cores, math.ceil(quota / period))
    return Capacity(cores, memory)


def _cgroups(root: Path) -> Iterator[Path]:
    """This process's, and all above them. A container may see its own as the topmost."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = PurePosixPath(path.lstrip("/"))
            for mount in {"", "cpu", "memory"}.intersection(controllers.split(",")):
                yield from (root / "sys/fs/cgroup" / mount / each for each in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    try:
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    except OSError:
        return []
