"""Running a command in a process group of its own, so that all it started can be ended."""

from __future__ import annotations

import os
import selectors
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dunnage.process.capture import cannot_start
from dunnage.process.stop import Stop
from dunnage.system import native

_TICK_SECONDS = 0.05
_GRACE_SECONDS = 10

Sink = Callable[[bytes], None]


def run_group(
    arguments: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path,
    deadline: float | None,
    stop: Stop,
    stdout: Sink,
    stderr: Sink,
    stdin: int = subprocess.DEVNULL,
) -> int | None:
    """The exit code, or None if time ran out. As in Zarf, it lasts until its output is closed."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            arguments,
            env=env,
            cwd=cwd,
            stdin=stdin,
            stdout=pipe,
            stderr=pipe,
            **native.DETACHED,
        )
    except OSError as error:
        raise cannot_start(arguments[0], error) from error
    with process, native.pipe_selector() as selector:
        assert process.stdout
        assert process.stderr
        selector.register(process.stdout, selectors.EVENT_READ, stdout)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        try:
            in_time = _follow(process, selector, deadline, stop)
        except BaseException:
            native.end_group(process)
            raise
    return process.returncode if in_time else None


def _follow(
    process: subprocess.Popen[bytes],
    selector: selectors.BaseSelector,
    deadline: float | None,
    stop: Stop,
) -> bool:
    asked = late = False
    while selector.get_map() or process.poll() is None or (late and native.group_lives(process)):
        overdue = time.monotonic() - deadline if deadline is not None else -1
        if not asked and (stop.requested or overdue >= 0):
            # Only once: an engine that gets a second one exits without saving its state.
            asked, late = True, overdue >= 0
            native.end_group(process)
        if stop.abandoned or overdue > _GRACE_SECONDS:
            native.end_group(process, force=True)
            break
        for key, _ in selector.select(_TICK_SECONDS if selector.get_map() else 0.005):
            if chunk := os.read(key.fd, 1 << 16):
                key.data(chunk)
            else:
                selector.unregister(key.fileobj)
    return not late
