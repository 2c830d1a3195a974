"""Running one action's command, with its retries and its time limit."""

from __future__ import annotations

import re
import shlex
import shutil
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from dunnage import disk, host
from dunnage.actions.environment import with_zarf_path
from dunnage.actions.group import run_group
from dunnage.actions.results import Results, results_of
from dunnage.actions.settings import Action, Defaults
from dunnage.errors import DunnageError
from dunnage.process.environment import credentials_in
from dunnage.process.redaction import MASK, Redactor
from dunnage.process.ssh import Connection
from dunnage.process.stop import Stop

# Linux's limit on one argument, and on one entry of the environment.
_LONGEST_STRING = 128 * 1024 - 1

Stream = Literal["stdout", "stderr"]
Show = Callable[[str, Stream], None]
Attempt = Callable[..., int | None]
_LINES_IN_ERRORS = 10


@dataclass(frozen=True)
class ActionContext:
    folder: Path
    """The directory that `dir` is relative to."""
    scratch: Path
    env: Mapping[str, str]
    """From `environment.with_programs`."""
    stop: Stop
    redactor: Redactor
    show: Show
    warn: Callable[[str], None]
    connection: Connection | None = None
    """The host to run on, if not this one."""


def run_command(
    action: Action, defaults: Defaults, variables: Mapping[str, str], around: ActionContext
) -> Results:
    """Run a command whose template is rendered. `variables` are exported, and win over `env`."""
    settings = action.over(defaults)
    env = dict(entry.split("=", 1) for entry in settings.env)
    around.redactor.add(*credentials_in({**around.env, **env}))
    env |= _exportable(variables, action.cmd, around.warn)
    attempt = (_remote_attempt if around.connection else _local_attempt)(
        action, settings, env, around
    )
    limit = settings.max_total_seconds
    started, attempts = time.monotonic(), 0
    while True:
        around.stop.check()
        attempts += 1
        transcript = Transcript(
            action, mute=settings.mute, show=around.show, redactor=around.redactor
        )
        code = attempt(
            # As in Zarf, an attempt that starts in time gets the whole limit.
            deadline=time.monotonic() + limit if limit > 0 else None,
            stop=around.stop,
            stdout=transcript.take_stdout,
            stderr=transcript.take_stderr,
        )
        output, cause = transcript.close(), _cause(code, limit)
        if code == 0:
            try:
                return results_of(action, output, around.folder, around.warn)
            except DunnageError as error:
                cause = error.problems[0].summary
        around.stop.check()
        if attempts > settings.max_retries or 0 < limit <= time.monotonic() - started:
            times = f" {attempts} times" if attempts > 1 else ""
            raise DunnageError(
                f"the action '{action.label}' failed{times}: {cause}",
                detail=transcript.ending,
                remedy="Raise maxTotalSeconds if it needs longer."
                if code is None
                else "Fix the cause, and run the command again.",
            )


def _local_attempt(
    action: Action, settings: Defaults, env: dict[str, str], around: ActionContext
) -> Attempt:
    arguments, cwd = _arguments(action, settings, around), _folder(around.folder, settings.dir)
    return partial(run_group, arguments, env={**around.env, **env}, cwd=cwd)


def _remote_attempt(
    action: Action, settings: Defaults, env: dict[str, str], around: ActionContext
) -> Attempt:
    from dunnage.actions.remote import feeding, script_for

    connection = around.connection
    assert connection is not None
    # The key that opens a host may open others, and is often an output of the same component.
    keys = [hop.key.strip().splitlines()[1:2] for hop in connection.hops]
    env = {name: text for name, text in env.items() if not any(k and k[0] in text for k in keys)}
    # The defaults' `dir` and `shell` are this machine's.
    script = script_for(action.cmd, env, action.dir or "")
    shell = (action.shell and action.shell.linux) or "sh"
    arguments = connection.arguments(f"{shlex.quote(shell)} -s")

    def attempt(**rest: Any) -> int | None:
        with feeding(lambda stream: stream.write(script), held_open=True) as stdin:
            return run_group(arguments, env=connection.env, cwd=around.scratch, stdin=stdin, **rest)

    return attempt


def _cause(code: int | None, limit: int) -> str:
    if code is None:
        return f"it timed out after {limit} s"
    return f"it was ended by signal {-code}" if code < 0 else f"it exited with code {code}"


def _arguments(action: Action, settings: Defaults, around: ActionContext) -> list[str]:
    name: str = getattr(settings.shell, host.operating_system(), "") or "sh"
    shell = name if "/" in name else shutil.which(name, path=around.env["PATH"])
    if shell is None:
        raise DunnageError(
            f"the action '{action.label}' needs the shell {name}, which is not on PATH",
            remedy="Install it, or choose another with `shell`.",
        )
    command = with_zarf_path(action.cmd, around.env)
    powershell = name in ("pwsh", "powershell")
    # A template may have put a secret in the command, and anyone can read a process's arguments.
    if action.template or not _fits(command):
        script = around.scratch / ("action.ps1" if powershell else "action.sh")
        disk.write_private(script, command.encode(errors="surrogateescape"), durable=False)
        command = f". {shlex.quote(str(script))}"
    flags = ["-Command", "$ErrorActionPreference = 'Stop';"] if powershell else ["-e", "-c"]
    return [shell, *flags, command]


def _folder(base: Path, written: str) -> Path:
    # Zarf looks below the base even for an absolute path.
    for folder in (base / written.lstrip("/"), base / written):
        if folder.is_dir():
            return folder
    raise DunnageError(
        f"the action's directory {base / written} does not exist",
        remedy="Make it in an earlier action, or correct `dir`.",
    )


def _exportable(
    variables: Mapping[str, str], command: str, warn: Callable[[str], None]
) -> dict[str, str]:
    """The variables that fit in an environment. One huge output must not stop every action."""
    fitting = {name: text for name, text in variables.items() if _fits(f"{name}={text}")}
    for name in sorted(variables.keys() - fitting.keys()):
        summary = f"{name} cannot be exported: it is over 128 KiB, or holds a NUL"
        if re.search(rf"\b{re.escape(name)}\b", command):
            raise DunnageError(summary, remedy="Put its token in a file, and read that file.")
        if name.isupper():
            warn(summary)
    return fitting


def _fits(text: str) -> bool:
    return "\0" not in text and len(text.encode(errors="replace")) <= _LONGEST_STRING


class Transcript:
    def __init__(self, action: Action, *, mute: bool, show: Show, redactor: Redactor) -> None:
        self._mute, self._show, self._redactor = mute, show, redactor
        self._keeps = bool(action.set_variables or action.set_values)
        self._secret = any(each.sensitive for each in action.set_variables)
        self._kept, self._out, self._err = bytearray(), bytearray(), bytearray()
        self._last: deque[str] = deque(maxlen=_LINES_IN_ERRORS)

    def take_stdout(self, chunk: bytes) -> None:
        if self._keeps:
            self._kept += chunk
        if not self._secret:
            self._take(self._out, chunk, "stdout")

    def take_stderr(self, chunk: bytes) -> None:
        self._take(self._err, chunk, "stderr")

    def close(self) -> str:
        """Show the rest, and return standard output without the white space around it."""
        output = self._kept.decode(errors="replace").strip()
        if self._secret and output:
            self._redactor.add(output)
            self._say(MASK.encode(), "stdout")
        if self._out:
            self._say(self._out.removesuffix(b"\n"), "stdout")
        if self._err:
            self._say(self._err.removesuffix(b"\n"), "stderr")
        return output

    @property
    def ending(self) -> str:
        return "Its output is hidden by `mute`." if self._mute else "\n".join(self._last)

    def _take(self, pending: bytearray, chunk: bytes, stream: Stream) -> None:
        if self._mute:
            return
        pending += chunk
        # Standard error may repeat a secret that cannot be masked until the command has ended.
        if b"\n" in chunk and not self._secret:
            end = pending.rindex(b"\n")
            self._say(pending[:end], stream)
            del pending[: end + 1]

    def _say(self, lines: bytes | bytearray, stream: Stream) -> None:
        if self._mute:
            return
        for line in self._redactor.text(lines.decode(errors="replace")).split("\n"):
            self._last.append(line)
            self._show(line, stream)
