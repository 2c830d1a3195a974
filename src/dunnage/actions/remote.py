"""What an action sends to another host. All of it travels as input, and none as arguments."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tarfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from dunnage.actions.group import run_group
from dunnage.actions.settings import Upload
from dunnage.errors import DunnageError
from dunnage.process.ssh import Connection
from dunnage.process.stop import Stop

SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# With no terminal, sshd lets a command outlive its connection. So the input stays open, and a
# watcher ends the session's processes when it closes. The braces make the shell read it all first.
_SCRIPT = """{{
exec 3<&0
( read -r _ <&3; kill -TERM 0 ) >/dev/null 2>&1 &
dunnage_watcher=$!
(
set -e
{preamble}
eval {command}
) </dev/null 3<&-
dunnage_code=$?
{{ kill $dunnage_watcher; wait $dunnage_watcher; }} 2>/dev/null
exit $dunnage_code
}}
"""
# Each is one line with no single quote, so that any login shell hands it to sh unchanged.
_RECEIVE_FILE = (
    'IFS= read -r to; read -r mode size; part="$to.dunnage-$$"; '
    'if [ -d "$to" ]; then echo "it is a directory: end the target with /" >&2; exit 1; fi; '
    'mkdir -p "$(dirname "$to")"; umask 077; tidy() { rm -f "$part"; }; trap tidy EXIT; '
    'cat >"$part"; [ $(wc -c <"$part") -eq "$size" ]; chmod "$mode" "$part"; mv -f "$part" "$to"'
)
_RECEIVE_FOLDER = (
    'IFS= read -r to; mkdir -p "$(dirname "$to")"; umask 077; mkdir -p "$to"; cd "$to"; tar -xof -'
)


def script_for(command: str, env: Mapping[str, str], folder: str) -> bytes:
    """The script for a remote shell to read as input. Every value is quoted, so it stays text."""
    lines = [f"cd {shlex.quote(_from_home(folder))}"] if folder else []
    lines += (
        f"export {name}={shlex.quote(text)}"
        for name, text in env.items()
        if SHELL_NAME.fullmatch(name)
    )
    script = _SCRIPT.format(preamble="\n".join(lines), command=shlex.quote(command))
    return script.encode(errors="surrogateescape")


@contextmanager
def feeding(write: Callable[[IO[bytes]], object], *, held_open: bool = False) -> Iterator[int]:
    """A descriptor for a child's input. A thread writes, so that the child's output is heard."""
    reading, writing = os.pipe()
    ended = threading.Event()

    def feed() -> None:
        # If the child ends early, or gets too little, its exit code says so.
        with suppress(OSError), os.fdopen(writing, "wb") as stream:
            write(stream)
            stream.flush()
            if held_open:
                ended.wait()

    threading.Thread(target=feed, daemon=True).start()
    try:
        yield reading
    finally:
        ended.set()
        os.close(reading)


def send(
    upload: Upload, packed: Path, connection: Connection, *, deadline: float | None, stop: Stop
) -> None:
    """Upload a file atomically, or copy a directory's content over the target's."""
    target = _from_home(upload.target)
    if packed.is_file() and target.endswith("/"):
        target += PurePosixPath(upload.source).name

    def private(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        runs = entry.isdir() or upload.executable or entry.mode & 0o100
        entry.mode, entry.uid, entry.gid = 0o700 if runs else 0o600, 0, 0
        return entry

    def write(stream: IO[bytes]) -> None:
        stream.write(f"{target}\n".encode())
        if packed.is_file():
            stream.write(f"{700 if upload.executable else 600} {packed.stat().st_size}\n".encode())
            with packed.open("rb") as content:
                shutil.copyfileobj(content, stream)
            return
        # Not pax, which small tars cannot read.
        with tarfile.open(
            fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT, dereference=True
        ) as tar:
            for each in sorted(packed.iterdir()):
                tar.add(each, each.name, filter=private)

    transcript = bytearray()
    with feeding(write) as stdin:
        code = run_group(
            connection.arguments(
                f"sh -ec '{_RECEIVE_FILE if packed.is_file() else _RECEIVE_FOLDER}'"
            ),
            env=connection.env,
            cwd=connection.config.parent,
            deadline=deadline,
            stop=stop,
            stdin=stdin,
            stdout=transcript.extend,
            stderr=transcript.extend,
        )
    stop.check()
    if code != 0:
        raise DunnageError(
            f"cannot upload {upload.source} to {upload.target} on {connection.hops[0]}",
            detail=transcript.decode(errors="replace").strip() if code else "It timed out.",
            remedy="Choose a target that the user may write. `cmd` can move it on with sudo."
            if code
            else "Raise maxTotalSeconds if it needs longer.",
        )


def _from_home(path: str) -> str:
    """A path relative to the remote home. The dot keeps a name from being read as an option."""
    return path if path.startswith("/") else "./" + re.sub(r"^~(/|$)", "", path)
