"""What one attempt prints: shown line by line, and kept if the action sets something from it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from dunnage.actions.settings import Action
from dunnage.process.redaction import MASK, Redactor

_LINES_IN_ERRORS = 10


class Transcript:
    def __init__(
        self, action: Action, *, mute: bool, show: Callable[[str], None], redactor: Redactor
    ) -> None:
        self._mute, self._show, self._redactor = mute, show, redactor
        self._keeps = bool(action.set_variables or action.set_values)
        self._secret = any(each.sensitive for each in action.set_variables)
        self._kept, self._out, self._err = bytearray(), bytearray(), bytearray()
        self._last: deque[str] = deque(maxlen=_LINES_IN_ERRORS)

    def take_stdout(self, chunk: bytes) -> None:
        if self._keeps:
            self._kept += chunk
        if not self._secret:
            self._take(self._out, chunk)

    def take_stderr(self, chunk: bytes) -> None:
        self._take(self._err, chunk)

    def close(self) -> str:
        """Show the rest, and return standard output without the white space around it."""
        output = self._kept.decode(errors="replace").strip()
        if self._secret and output:
            self._redactor.add(output)
            self._say(MASK.encode())
        for pending in filter(None, (self._out, self._err)):
            self._say(pending.removesuffix(b"\n"))
        return output

    @property
    def ending(self) -> str:
        return "Its output is hidden by `mute`." if self._mute else "\n".join(self._last)

    def _take(self, pending: bytearray, chunk: bytes) -> None:
        if self._mute:
            return
        pending += chunk
        # Standard error may repeat a secret that cannot be masked until the command has ended.
        if b"\n" in chunk and not self._secret:
            end = pending.rindex(b"\n")
            self._say(pending[:end])
            del pending[: end + 1]

    def _say(self, lines: bytes | bytearray) -> None:
        if self._mute:
            return
        for line in self._redactor.text(lines.decode(errors="replace")).split("\n"):
            self._last.append(line)
            self._show(line)
