"""Making and unpacking zip and tar files, for `tools archiver` and `extractPath`."""

from __future__ import annotations

import bz2
import gzip
import lzma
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
from dunnage.archive.content_store import chunks_of
from dunnage.archive.destination import Destination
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
_UNPACKED_APART = ("sboms.tar", "documentation.tar")


def decompress(archive: Path, target: Path, *, only: str = "", shown_as: str = "") -> None:
    """Extract a tar or zip file into `target`. `only` names one file or directory to extract."""
    label, wanted = shown_as or str(archive), PurePosixPath(only.lstrip("/"))
    names: list[PurePosixPath] = []
    with errors.disk_errors(f"unpack {label}"), extract.open_archive(archive, label) as stream:
        destination = Destination(target, follow_links=True)
        for member in extract.members(stream):
            names.append(PurePosixPath(member.name))
            if not only or names[-1].is_relative_to(wanted):
                destination.write(member, chunks_of(member.stream) if member.stream else ())
    if only and not any(name.is_relative_to(wanted) for name in names):
        remedy = suggest(only, [str(name) for name in names], noun="entries")
        raise DunnageError(f"{label} holds no '{only}'", remedy=remedy)


def decompress_inner_tars(folder: Path) -> None:
    for tar in sorted(folder.rglob("*.tar")):
        if tar.is_file() and not tar.is_symlink():
            decompress(tar, tar.with_suffix("") if tar.name in _UNPACKED_APART else tar.parent)
            tar.unlink()


def compress(sources: Sequence[Path], archive: Path) -> None:
    """Each source goes in under its own name, with no times or owners. The suffix is the format."""
    compressor = next((c for ends, c in _COMPRESSORS.items() if archive.name.endswith(ends)), None)
    if compressor is None and archive.suffix != ".zip":
        raise DunnageError(
            f"dunnage cannot write an archive named {archive.name}", remedy=extract.FORMATS
        )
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
