"""Reads the platform and the shared libraries of an ELF or Mach-O program."""

from __future__ import annotations

import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dunnage.errors import DunnageError

Bytes = bytes | mmap.mmap

_SYSTEM_LIBRARY = re.compile(
    r"(/lib(64)?/)?ld-(linux|musl)[\w.-]*"
    r"|lib(c|m|dl|rt|pthread|resolv|util|anl|mvec)\.so\.\d+"
    r"|/usr/lib/.*\.dylib|/System/Library/.*"
)
_ELF_MACHINES = {62: "amd64", 183: "arm64"}
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _DT_NEEDED, _DT_STRTAB = 1, 2, 3, 1, 5
_MACH_O_CPUS = {0x01000007: "amd64", 0x0100000C: "arm64"}
_LOAD_AND_REEXPORT_DYLIB = (0xC, 0x8000001F)


@dataclass(frozen=True)
class Binary:
    platform: str
    """`OS/ARCH`, or only the OS where the file suits several processors or does not say."""
    libraries: tuple[str, ...] = ()
    """Those that it loads and that a bare system lacks, as the file names them."""

    def runs_on(self, platform: str) -> bool:
        translated = (self.platform, platform) == ("darwin/amd64", "darwin/arm64")
        return translated or platform.startswith(self.platform)


@contextmanager
def mapped(path: Path) -> Iterator[Bytes]:
    if not path.stat().st_size:
        yield b""
        return
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def inspect(path: Path) -> Binary | None:
    """Describe a native program or library. Returns None for anything else, such as a script."""
    with mapped(path) as data:
        try:
            if data[:6] == b"\x7fELF\x02\x01":
                machine = _ELF_MACHINES.get(struct.unpack_from("<H", data, 18)[0], "other")
                return _binary(f"linux/{machine}", _elf_libraries(data))
            if data[:4] == b"\xcf\xfa\xed\xfe":
                cpu = _MACH_O_CPUS.get(struct.unpack_from("<I", data, 4)[0], "other")
                return _binary(f"darwin/{cpu}", _mach_o_libraries(data))
        except (struct.error, OverflowError):
            return None
        for magic, system in (
            (b"\x7fELF", "linux"),
            (b"\xca\xfe\xba\xbe", "darwin"),
            (b"MZ", "windows"),
        ):
            if data[: len(magic)] == magic:
                return Binary(system)
    return None


def elf_needs(data: Bytes) -> list[str]:
    """Return what a 64-bit ELF file loads: its loader, if it has one, and its libraries."""
    try:
        return list(_elf_libraries(data))
    except (struct.error, OverflowError) as error:
        raise DunnageError("a program's file is damaged", remedy="Get a fresh copy.") from error


def _binary(platform: str, libraries: Iterator[str]) -> Binary:
    return Binary(
        platform, tuple(name for name in libraries if not _SYSTEM_LIBRARY.fullmatch(name))
    )


def _elf_libraries(data: Bytes) -> Iterator[str]:
    (table,) = struct.unpack_from("<Q", data, 32)
    entry_size, count = struct.unpack_from("<HH", data, 54)
    segments = [struct.unpack_from("<I4xQQ8xQ", data, table + i * entry_size) for i in range(count)]
    tags: list[tuple[int, int]] = []
    for kind, offset, _, size in segments:
        if kind == _PT_INTERP:
            yield _text_at(data, offset)
        elif kind == _PT_DYNAMIC and not tags:
            tags += struct.iter_unpack("<qQ", data[offset : offset + size - size % 16])
    strings = dict(tags).get(_DT_STRTAB, -1)
    for kind, offset, address, size in segments:
        if kind == _PT_LOAD and address <= strings < address + size:
            start = strings - address + offset
            yield from (_text_at(data, start + value) for tag, value in tags if tag == _DT_NEEDED)


def _mach_o_libraries(data: Bytes) -> Iterator[str]:
    count, position = struct.unpack_from("<I", data, 16)[0], 32
    for _ in range(min(count, 4096)):
        command, size = struct.unpack_from("<II", data, position)
        if command in _LOAD_AND_REEXPORT_DYLIB:
            yield _text_at(data, position + struct.unpack_from("<I", data, position + 8)[0])
        position += size


def _text_at(data: Bytes, offset: int) -> str:
    return data[offset : offset + 1024].partition(b"\0")[0].decode(errors="replace")
