"""Running Terragrunt with a shim as its engine, which relays each call to dunnage.

So the engine is dunnage's own child, as for any root: it holds the lock, writes to a file, gets one
interrupt, and outlives both dunnage and Terragrunt.
"""

from __future__ import annotations

import json
import select
import shlex
import socket
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from dunnage import disk
from dunnage.process.child import Child


@dataclass(frozen=True)
class EngineCall:
    arguments: list[str]
    folder: Path
    env: dict[str, str]


@dataclass(frozen=True)
class EngineReply:
    code: int = 0
    text: str = ""
    program: str = ""
    """What the stand-in is to become instead, with the same arguments."""


Answer = Callable[[EngineCall], EngineReply]


def write_script(path: Path, text: str) -> None:
    disk.write_private(path, f"#!/bin/sh\n{text}\n".encode(), durable=False)
    path.chmod(0o700)


@dataclass(frozen=True)
class Relay:
    stand_in: Path
    version: str
    """The first line of the engine's `-version`, which Terragrunt asks for at every start."""
    tmpdir: Path

    def run(self, child: Child, on_line: Callable[[str], None], answer: Answer) -> int:
        """If `answer` raises, the call fails, and the error is raised once Terragrunt has ended."""
        output = self.stand_in.with_name("terragrunt.log")
        output.unlink(missing_ok=True)
        failures: list[Exception] = []
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="", dir=self.tmpdir))
            stack.callback(output.unlink, missing_ok=True)
            ending, ended = map(stack.enter_context, socket.socketpair())
            pool = stack.enter_context(ThreadPoolExecutor(1))
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(f"{folder}/relay")
            server.listen(64)
            self._write_stand_in(f"{folder}/relay")
            running = pool.submit(child.run, output, on_line, lambda: None)
            running.add_done_callback(lambda _: ending.close())
            while ended not in select.select([server, ended], [], [])[0]:
                with server.accept()[0] as connection, connection.makefile("rb") as stream:
                    reply = EngineReply(1)
                    try:
                        if not failures:
                            asked = json.load(stream)
                            reply = answer(EngineCall(**asked | {"folder": Path(asked["folder"])}))
                    except Exception as error:
                        failures.append(error)
                    with suppress(OSError):  # an interrupted Terragrunt may have ended it
                        stream.read()
                        connection.sendall(json.dumps(asdict(reply)).encode())
        if failures:
            raise failures[0]
        return running.result()

    def _write_stand_in(self, address: str) -> None:
        shim = [sys.executable, "-I", "-S", str(Path(__file__).with_name("shim.py")), address]
        version = f'case "$*" in -version|--version) echo {shlex.quote(self.version)}; exit;; esac'
        write_script(self.stand_in, f'{version}\nexec {shlex.join(shim)} "$@"')
