"""Running a short program to its end, and keeping what it printed."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dunnage.errors import DunnageError
from dunnage.process.retry import poll
from dunnage.process.stop import Stop
from dunnage.system import native

_ORPHANS_GRACE_SECONDS = 2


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
    """Run a program that changes nothing, so that it does no harm if it dies with dunnage."""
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


def capture_group(
    arguments: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    cwd: Path,
    stop: Stop,
    pass_fds: Sequence[int] = (),
) -> Captured:
    """Run a program whose children must not outlive it. A new stop request kills them all."""
    options = {"env": env, "cwd": cwd, "pass_fds": pass_fds, **native.DETACHED, **native.PRIVATE}
    requests, pipe = stop.requests, subprocess.PIPE
    try:
        process = subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, **options
        )
    except OSError as error:
        raise cannot_start(arguments[0], error) from error
    with process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    stdout, stderr = process.communicate(timeout=0.1)
                    break
                if stop.requests > requests:
                    stop.check()
                end_orphans(process)  # they may be what keeps its output open
        except BaseException:
            native.end_group(process, force=True)
            raise
    end_orphans(process)
    return Captured(process.returncode, stdout, stderr.decode(errors="replace"))


def end_orphans(process: subprocess.Popen[bytes]) -> None:
    """End the children of a `DETACHED` process that was killed, such as its providers."""
    if (process.poll() or 0) >= 0:
        return
    native.end_group(process)
    for _ in poll(_ORPHANS_GRACE_SECONDS, Stop(), every=0.02):
        if not native.group_lives(process):
            break
    native.end_group(process, force=True)


def cannot_start(program: str | Path, error: OSError) -> DunnageError:
    return DunnageError(
        f"cannot start {Path(program).name}: {error.strerror}",
        detail=f"The program is {program}.",
        remedy="Check that it is built for this machine, and that its disk is not mounted noexec.",
    )
