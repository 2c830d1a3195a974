"""The versions of Terragrunt that dunnage can drive, and how to tell which one a program is."""

from __future__ import annotations

import mmap
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from dunnage.errors import DunnageError

GO_PACKAGE = b"github.com/gruntwork-io/terragrunt/"


@dataclass(frozen=True)
class Release:
    """A range of versions that have the same commands."""

    series: str
    """The version that stands for the range."""
    first: tuple[int, int]
    landmark: bytes
    """What its builds hold and earlier ones do not, for a build that states no version."""
    has_old_commands: bool = False
    """It has `run-all`, `--terragrunt-*` and `TERRAGRUNT_*`, and no `run`."""
    has_skip: bool = False
    has_stacks: bool = True
    asks_about_other_units: bool = False
    """It asks whether to run dependencies outside the tree, and looks for dependents to warn of."""
    graph_takes_flags: bool = True
    version: str = ""
    """The program's exact version, if that is known."""
    knows_its_version: bool = False
    """If not, as in conda-forge's builds, it checks `terragrunt_version_constraint` against 0.0."""


RELEASES = (
    Release(
        "0.67",
        (0, 67),
        b"forward-tf-stdout",
        has_old_commands=True,
        has_skip=True,
        has_stacks=False,
        asks_about_other_units=True,
    ),
    Release(
        "0.85",
        (0, 78),
        GO_PACKAGE + b"cli/commands/dag",
        has_skip=True,
        asks_about_other_units=True,
        graph_takes_flags=False,
    ),
    Release(
        "0.99",
        (0, 93),
        GO_PACKAGE + b"internal/component",
        asks_about_other_units=True,
        graph_takes_flags=False,
    ),
    Release("1.0", (1, 0), GO_PACKAGE + b"internal/tips"),
    Release("1.1", (1, 1), GO_PACKAGE + b"internal/venv"),
)
FIRST_UNSUPPORTED = (1, 2)
SUPPORTED = f"{RELEASES[0].series} to {RELEASES[-1].series}"

_LINKER_FLAGS = b"\nbuild\t-ldflags="
_LINKED_VERSION = re.compile(rb"-X[ =]'?(\S*version\.Version|main\.VERSION)=v?(\d+\.\d+\.\d+)")


def identify(program: Path, stated: str = "") -> Release:
    """The release of a build for any platform. `stated` is the version that its source gave."""
    release, version = _read(program, stated)
    if release is None or _numbers(version) >= FIRST_UNSUPPORTED:
        subject = f"Terragrunt {version}" if version else f"this build of {program.name}"
        raise DunnageError(
            f"{subject} is not supported",
            detail=f"dunnage drives Terragrunt {SUPPORTED}.",
            remedy="Choose one of those with `terragrunt.binary`, such as {conda: terragrunt=1.0}.",
        )
    return release


def bundled_release(program: Path, stated: str) -> Release:
    """Like `identify`, but never refuses: what a package has deployed must stay removable."""
    return _read(program, stated)[0] or RELEASES[-1]


@cache
def _read(program: Path, stated: str) -> tuple[Release | None, str]:
    if not program.stat().st_size:
        return None, stated
    with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(_LINKER_FLAGS)
        linked = _LINKED_VERSION.search(data[start : start + 1000]) if start >= 0 else None
        version = linked[2].decode() if linked else stated
        if numbers := _numbers(version):
            found = (each for each in reversed(RELEASES) if each.first <= numbers)
        else:
            found = (each for each in reversed(RELEASES) if data.find(each.landmark) >= 0)
        release = next(found, None)
    # Terragrunt does not read `main.VERSION`.
    knows = bool(linked and linked[1].endswith(b"version.Version"))
    return release and replace(release, version=version, knows_its_version=knows), version


def _numbers(version: str) -> tuple[int, ...]:
    found = re.match(r"v?(\d+)\.(\d+)", version)
    return (int(found[1]), int(found[2])) if found else ()
