"""Making and unpacking zip and tar files, for `tools archiver` and `extractPath`."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import posixpath
import shutil
import stat
import sys
import tarfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dunnage import disk
from dunnage.archive import errors, extract
from dunnage.errors import DunnageError, suggest

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_COMPRESSORS: dict[tuple[str, ...], Callable[[IO[bytes]], Any]] = {
    (".tar",): nullcontext,
    (".tar.gz", ".tgz"): lambda out: gzip.GzipFile("", "wb", 6, out, mtime=0),
    (".tar.bz2", ".tbz2", ".tbz"): partial(bz2.BZ2File, mode="wb"),
    (".tar.xz", ".txz"): partial(lzma.LZMAFile, mode="wb"),
    (".tar.zst", ".tzst"): partial(zstd.ZstdFile, mode="wb"),
}
_FORMATS = "The formats are .zip, .tar, .tar.gz, .tar.bz2, .tar.xz and .tar.zst."
_UNPACKED_APART = ("sboms.tar", "documentation.tar")
_WORTH_CHECKING = 1 << 20


def decompress(archive: Path, destination: Path, *, only: str = "", shown_as: str = "") -> None:
    """Unpack an archive, never outside `destination`. `only` names one entry to take."""
    label, wanted = shown_as or str(archive), PurePosixPath(only.lstrip("/"))
    names: list[str] = []
    try:
        with (
            errors.disk_errors(f"unpack {label}"),
            errors.naming(label),
            archive.open("rb") as stream,
        ):
            destination.mkdir(parents=True, exist_ok=True)
            for member in extract.members(stream):
                names.append(str(PurePosixPath(member.name)))
                if not only or PurePosixPath(member.name).is_relative_to(wanted):
                    _write(member, destination.resolve(), label)
    except extract.DAMAGE as error:
        cause = "it is no whole zip or tar file" if isinstance(error, tarfile.ReadError) else error
        raise DunnageError(f"cannot unpack {label}: {cause}", remedy=_FORMATS) from error
    if only and not any(PurePosixPath(name).is_relative_to(wanted) for name in names):
        raise DunnageError(
            f"{label} holds no '{only}'", remedy=suggest(only, names, noun="entries")
        )


def decompress_inner_tars(folder: Path) -> None:
    for tar in sorted(folder.rglob("*.tar")):
        if tar.is_file() and not tar.is_symlink():
            decompress(tar, tar.with_suffix("") if tar.name in _UNPACKED_APART else tar.parent)
            tar.unlink()


def _write(member: extract.ArchiveMember, root: Path, label: str) -> None:
    def inside(base: Path, name: str | PurePosixPath) -> Path:
        real = Path(os.path.realpath(base / name))
        if PurePosixPath(name).is_absolute() or not real.is_relative_to(root):
            raise _unsafe(label, f"{member.name!r} leads outside the destination")
        return real

    name = PurePosixPath(member.name)
    if member.kind == "special":
        raise _unsafe(label, f"{member.name!r} is a device or a pipe")
    if member.kind == "folder":
        inside(root, name).mkdir(member.mode & 0o755 | 0o700, parents=True, exist_ok=True)
        return
    if name.name in ("", ".."):
        raise _unsafe(label, f"{member.name!r} is not the name of a file")
    path = inside(root, name.parent) / name.name
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.stream:
        if member.size >= _WORTH_CHECKING:
            errors.check_space(root, member.size, f"unpack {label}")
        # Replacing never writes through a link, or into a program that is running.
        with disk.replacing(path, mode=member.mode & 0o755 | 0o400, durable=False) as out:
            shutil.copyfileobj(member.stream, out)
        return
    # A `..` after a name could be turned outward by a later link of that name, so none is kept.
    link = posixpath.normpath(member.link) if ".." in member.link.split("/") else member.link
    linked = inside(path.parent if member.kind == "link" else root, link)
    path.unlink(missing_ok=True)
    if member.kind == "link":
        path.symlink_to(link)
    else:
        path.hardlink_to(linked)


def _unsafe(label: str, cause: str) -> DunnageError:
    return DunnageError(
        f"cannot unpack {label}: its entry {cause}",
        remedy="Do not use this archive. Get a fresh copy from its author.",
    )


def compress(sources: Sequence[Path], archive: Path) -> None:
    """Each source goes in under its own name, with no times or owners. The suffix is the format."""
    compressor = next((c for ends, c in _COMPRESSORS.items() if archive.name.endswith(ends)), None)
    if compressor is None and archive.suffix != ".zip":
        raise DunnageError(f"dunnage cannot write an archive named {archive.name}", remedy=_FORMATS)
    paths = {
        str(
            PurePosixPath("" if source.name == ".." else source.name, path.relative_to(source))
        ): path
        for source in sources
        for path in (source, *(() if source.is_symlink() else source.rglob("*")))
        if path.resolve() != archive.resolve()
    }
    paths.pop(".", None)
    archive.parent.mkdir(parents=True, exist_ok=True)
    with disk.replacing(archive, mode=0o644) as out:
        if compressor is None:
            _write_zip(sorted(paths.items()), out)
        else:
            with compressor(out) as stream, tarfile.open(fileobj=stream, mode="w") as tar:
                for name, path in sorted(paths.items()):
                    tar.add(path, name, recursive=False, filter=_anonymous)


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


def _write_zip(paths: Sequence[tuple[str, Path]], out: IO[bytes]) -> None:
    with zipfile.ZipFile(out, "w") as archive:
        for name, path in paths:
            status = path.lstat()
            entry = zipfile.ZipInfo(name + "/" * stat.S_ISDIR(status.st_mode))
            entry.external_attr, entry.file_size = status.st_mode << 16, status.st_size
            if stat.S_ISREG(status.st_mode):
                entry.compress_type = zipfile.ZIP_DEFLATED
                with path.open("rb") as content, archive.open(entry, "w") as member:
                    shutil.copyfileobj(content, member)
            else:
                archive.writestr(entry, str(path.readlink()) if path.is_symlink() else "")
