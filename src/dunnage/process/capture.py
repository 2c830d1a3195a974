"""Running a short program to its end, and keeping what it printed."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dunnage.errors import DunnageError
from dunnage.system import native


@dataclass(frozen=True)
class Captured:
    code: int
    stdout: bytes
    stderr: str


def capture(
    arguments: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    stdin: bytes = b"",
) -> Captured:
    """For programs that change nothing, so that dying with dunnage does no harm."""
    try:
        done = subprocess.run(
            arguments,
            env=env,
            cwd=cwd,
            input=stdin,
            capture_output=True,
            check=False,
            **native.PRIVATE,
        )
    except OSError as error:
        raise cannot_start(arguments[0], error) from error
    return Captured(done.returncode, done.stdout, done.stderr.decode(errors="replace"))


def cannot_start(program: str | Path, error: OSError) -> DunnageError:
    return DunnageError(
        f"cannot start {Path(program).name}: {error.strerror}",
        detail=f"The program is {program}.",
        remedy="Check that it is built for this machine, and that its disk is not mounted noexec.",
    )
