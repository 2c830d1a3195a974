"""Running Terragrunt with a shim as its engine, which relays each call to dunnage.

So the engine is dunnage's own child, as for any root: it holds the lock, writes to a file, gets one
interrupt, and outlives both dunnage and Terragrunt.
"""

from __future__ import annotations

import json
import os
import re
import select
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
from dunnage.process.environment import plain_link_to

_LONGEST_INTERPRETER = 120  # a `#!` line may have 127 bytes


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


def write_script(path: Path, text: str, interpreter: str = "/bin/sh") -> None:
    disk.write_private(path, os.fsencode(f"#!{interpreter}\n{text}\n"), durable=False)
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
        """It is no shell script, since dash drops variables such as `TF_VAR_instance-type`."""
        python = Path(sys.executable)
        if len(os.fsencode(python)) > _LONGEST_INTERPRETER or re.search(r"\s", str(python)):
            python = plain_link_to(python.parent) / python.name
        lines = (
            "import sys",
            'if sys.argv[1:] in (["-version"], ["--version"]):',
            f"    sys.exit(print({self.version!r}))",
            f"sys.argv.insert(1, {address!a})",
            Path(__file__).with_name("shim.py").read_text(encoding="utf-8"),
        )
        write_script(self.stand_in, "\n".join(lines), interpreter=f"{python} -IS")
