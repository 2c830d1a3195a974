"""How an archive goes wrong, in words that its user can act on."""

from __future__ import annotations

import errno
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dunnage.errors import DunnageError

COPY_AGAIN = "Copy or download the file again, and compare its SHA-256 with the original's."
DISTRUST = "Do not use this package. Get a fresh copy from its maker."


class Malformed(Exception):
    """A fault in the bytes, found by code that does not know which file they came from."""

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
    return Malformed("is over a limit", detail, "Ask its maker to split it into smaller packages.")


def not_a_package(detail: str) -> Malformed:
    return Malformed(
        "is not a package",
        detail,
        "Give the .tar.zst or .tar file that `dunnage create` or `zarf package create` wrote.",
    )


def outside(name: str) -> DunnageError:
    return DunnageError(
        f"the package names a file outside its folder: {quoted(name)}", remedy=DISTRUST
    )


def changed_while_packing(path: Path) -> DunnageError:
    remedy = "Stop whatever writes to it, and run the command again."
    return DunnageError(f"{path} changed while it was being packed", remedy=remedy)


def quoted(name: str) -> str:
    """A stranger's text, cut short and with no terminal escapes left in it."""
    return repr(name if len(name) <= 120 else f"{name[:120]}...")


def free_space(folder: Path) -> int:
    """`folder` may be still to come. Some network file systems report no sizes, and never fill."""
    usage = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists()))
    return usage.free if usage.free or usage.total else sys.maxsize


def check_space(folder: Path, needed: int, doing: str) -> None:
    """Refuse at the start what would fill the disk and fail at the end."""
    if needed > (free := free_space(folder)):
        raise DunnageError(
            f"there is not enough space to {doing}",
            detail=f"It needs {needed / 1e6:,.1f} MB, and {folder} has {free / 1e6:,.1f} MB.",
            remedy="Free some space there, or use another disk.",
        )


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Report a fault in the bytes as a fault of the file at `path`."""
    try:
        yield
    except Malformed as fault:
        raise DunnageError(
            f"{path} {fault.verdict}", detail=fault.detail, remedy=fault.remedy
        ) from fault


@contextmanager
def disk_errors(doing: str) -> Iterator[None]:
    """Report a refusal by the operating system as "cannot `doing`"."""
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
