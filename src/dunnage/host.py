"""Facts about this machine: its platform, user, cores and memory, and dunnage's directories."""

from __future__ import annotations

import getpass
import ipaddress
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import platformdirs

from dunnage.errors import DunnageError
from dunnage.system import native

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
KIT_FILE = "kit.json"
_MOST_ENGINES = 10
_ENGINE_BYTES = 1 << 30
"""OpenTofu 1.11 with the AWS provider 6.46 takes 520 MB, and 400 MB more that all of them share."""


def architecture() -> str:
    machine = platform.machine().lower()
    return _ARCHITECTURES.get(machine, machine)


def operating_system() -> str:
    return "windows" if sys.platform == "win32" else sys.platform


def this_platform() -> str:
    """Return the platform as Go names it, such as `linux/amd64`."""
    return f"{operating_system()}/{architecture()}"


def kit_folder() -> Path | None:
    """The unpacked kit that dunnage runs from, if it does. Its Python is in `python/bin`."""
    folder = Path(sys.executable).parent.parent.parent
    return folder if (folder / KIT_FILE).is_file() else None


def home_folder() -> Path:
    return _folder("DUNNAGE_HOME", platformdirs.user_data_dir("dunnage", appauthor=False))


def cache_folder() -> Path:
    return _folder("DUNNAGE_CACHE", platformdirs.user_cache_dir("dunnage", appauthor=False))


def typed_path(text: str | os.PathLike[str]) -> Path:
    """Turn a path that the user typed into a `Path`, with `~` expanded as a shell would."""
    if "\0" in os.fspath(text):
        raise DunnageError("a path cannot hold a null character", remedy="Check its escapes.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (the method would raise)


def _folder(variable: str, default: str) -> Path:
    return typed_path(os.environ.get(variable) or default).resolve()


def is_loopback(address: str | None) -> bool:
    """Whether a host name or IP address, with or without a port, means this machine."""
    name = (address or "").lower()
    if name.startswith("[") or name.count(":") == 1:
        name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")


def who() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        user = str(native.user_id())
    return f"{user}@{platform.node()}"


class Capacity(NamedTuple):
    cores: int
    memory: int

    @property
    def engines(self) -> int:
        """They mostly wait for a network, so they may outnumber the cores, but not the memory."""
        return max(1, min(2 * self.cores, self.memory // _ENGINE_BYTES, _MOST_ENGINES))


def measure_capacity() -> Capacity:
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
