"""Errors about archives and disk space."""

from __future__ import annotations

import errno
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dunnage.errors import DunnageError

COPY_AGAIN = "Copy or download the file again, and compare its SHA-256 with the original's."
DISTRUST = "Do not use this package. Get a fresh copy from its author."


class Malformed(Exception):
    """Invalid archive data. `naming` turns it into an error that names the file."""

    def __init__(self, verdict: str, detail: str, remedy: str) -> None:
        super().__init__(f"{verdict}: {detail}")
        self.verdict, self.detail, self.remedy = verdict, detail, remedy


def truncated() -> Malformed:
    return Malformed(
        "is truncated",
        "The file ends before the archive does, as after an interrupted copy.",
        COPY_AGAIN,
    )


def damaged(detail: str) -> Malformed:
    return Malformed("is damaged", detail, COPY_AGAIN)


def unsafe(detail: str) -> Malformed:
    return Malformed("is not safe to use", detail, DISTRUST)


def over_limit(detail: str) -> Malformed:
    return Malformed("is over a limit", detail, "Ask its author to split it, or make it smaller.")


def not_a_package(detail: str) -> Malformed:
    return Malformed(
        "is not a package",
        detail,
        "Give the .tar.zst or .tar file that `dunnage create` or `zarf package create` wrote.",
    )


def outside(name: str) -> DunnageError:
    return DunnageError(
        f"the package names a file outside its directory: {quoted(name)}", remedy=DISTRUST
    )


def changed_while_packing(path: Path) -> DunnageError:
    remedy = "Stop whatever writes to it, and run the command again."
    return DunnageError(f"{path} changed while it was being packed", remedy=remedy)


def quoted(name: str) -> str:
    """Quote untrusted text for a message: shortened, and with no terminal escapes."""
    return repr(name if len(name) <= 120 else f"{name[:120]}...")


def free_space(folder: Path) -> int:
    """Return the free bytes at a path that may not exist yet. No reported size means no limit."""
    usage = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists()))
    return usage.free if usage.free or usage.total else sys.maxsize


def check_space(folder: Path, needed: int, doing: str) -> None:
    """Fail early if `needed` bytes would not fit on the disk."""
    if needed > (free := free_space(folder)):
        raise DunnageError(
            f"there is not enough space to {doing}",
            detail=f"It needs {needed / 1e6:,.1f} MB, and {folder} has {free / 1e6:,.1f} MB.",
            remedy="Free some space there, or use another disk.",
        )


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Turn a `Malformed` into an error about the file at `path`."""
    try:
        yield
    except Malformed as fault:
        raise DunnageError(
            f"{path} {fault.verdict}", detail=fault.detail, remedy=fault.remedy
        ) from fault


@contextmanager
def disk_errors(doing: str) -> Iterator[None]:
    """Turn an `OSError` into the error "cannot `doing`"."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause, remedy = "the disk is full", "Free some space there, or use another disk."
        elif error.errno == errno.EFBIG:
            cause, remedy = "the file is too large for that disk", "Use another disk."
        else:
            cause, remedy = error.strerror or str(error), "Check the path and its permissions."
        raise DunnageError(f"cannot {doing}: {cause}", remedy=remedy) from error
