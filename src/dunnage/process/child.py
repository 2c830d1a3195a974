"""Running a program that must never be killed: it gets one interrupt, and may outlive dunnage."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from dunnage.errors import DunnageError, Interrupted
from dunnage.process.capture import cannot_start, end_orphans
from dunnage.process.stop import Stop
from dunnage.system import native

_TICK_SECONDS = 0.1


@dataclass(frozen=True)
class Child:
    arguments: Sequence[str | Path]
    env: Mapping[str, str]
    cwd: Path
    stop: Stop
    lock_file: Path | None = None
    """Stays locked for as long as the program lives."""
    gives_up: Callable[[], bool] = lambda: False
    """Once this is true, the program gets its interrupt as if the user had asked."""

    def run(
        self, journal: Path, on_line: Callable[[str], None], on_tick: Callable[[], None]
    ) -> int:
        """Append all output to `journal`, and follow it. A pipe would break if dunnage died."""
        with ExitStack() as stack:
            descriptor = os.open(journal, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            stack.callback(os.close, descriptor)
            reader = stack.enter_context(journal.open("rb"))
            reader.seek(0, os.SEEK_END)
            lines = _Lines(reader, on_line)

            def tick() -> None:
                lines.follow()
                on_tick()

            streams = {"stdin": subprocess.DEVNULL, "stdout": descriptor, "stderr": descriptor}
            code = self._supervise(streams, tick)
            lines.follow(to_the_end=True)
        return code

    def run_attached(self, on_tick: Callable[[], None]) -> int:
        """Run with dunnage's own standard input and output."""
        return self._supervise({}, on_tick)

    def _supervise(self, streams: dict[str, Any], tick: Callable[[], None]) -> int:
        self.stop.check()
        process = self._start(streams)
        ended = threading.Event()

        def wait() -> None:
            process.wait()
            ended.set()

        threading.Thread(target=wait, daemon=True).start()
        interrupted = False
        failure: Exception | None = None
        while not ended.wait(_TICK_SECONDS):
            if not interrupted and (self.stop.requested or self.gives_up()):
                # A second one makes an engine exit at once, which can truncate its state.
                interrupted = True
                native.interrupt(process)
            if self.stop.abandoned:
                raise Interrupted(
                    f"left the engine to stop by itself, as process {process.pid}",
                    remedy="Run the same command again when it has ended. That picks up its state.",
                )
            try:
                tick()
            except Exception as error:  # walking away now would leave the program unwatched
                failure = failure or error
        end_orphans(process)
        if failure:
            raise failure
        return process.returncode

    def _start(self, streams: dict[str, Any]) -> subprocess.Popen[bytes]:
        options = {"env": self.env, "cwd": self.cwd, **native.DETACHED, **streams}
        try:
            if self.lock_file:
                return native.start_holding(self.lock_file, self.arguments, **options)
            return subprocess.Popen(self.arguments, **options)
        except OSError as error:
            raise cannot_start(self.arguments[0], error) from error
        except subprocess.SubprocessError as error:
            self.stop.check()
            raise DunnageError(
                f"cannot lock {self.lock_file}", remedy="Use a disk that supports file locks."
            ) from error


class _Lines:
    def __init__(self, reader: IO[bytes], on_line: Callable[[str], None]) -> None:
        self._reader, self._on_line = reader, on_line
        self._unfinished = b""

    def follow(self, *, to_the_end: bool = False) -> None:
        *lines, self._unfinished = (self._unfinished + self._reader.read()).split(b"\n")
        if to_the_end and self._unfinished:
            lines.append(self._unfinished)
        for line in lines:
            self._on_line(line.decode(errors="replace"))
