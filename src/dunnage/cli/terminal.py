"""Where a command's results, progress and questions go."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, TextIO, TypeVar, cast

from pydantic import BaseModel
from rich.console import Console
from rich.text import Text

from dunnage.cli.json_log import log_line, problem_line
from dunnage.cli.progress import Progress
from dunnage.cli.views import problems
from dunnage.cli.views.text import line, prose
from dunnage.deployment.suggested_commands import Access, problem_with_access, results_with_access
from dunnage.display import one_line, visible
from dunnage.errors import DunnageError, Problem
from dunnage.events import ChildOutput, Event, Warned
from dunnage.system import native

if TYPE_CHECKING:
    from dunnage.definition.models import Variable
    from dunnage.deployment.results import Plan

T = TypeVar("T")


class _Unbreakable:
    """An output stream that ignores a closed pipe or terminal, which must not end a deploy."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.encoding = stream.encoding

    def write(self, text: str) -> int:
        try:
            self._stream.write(text.encode(self.encoding, "replace").decode(self.encoding))
            self._stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)

    def flush(self) -> None:
        """Each write is flushed."""

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()


def _console(stream: TextIO, colour: bool = True, *, live: bool = True) -> Console:
    plain = not (colour and stream.isatty()) or bool(os.environ.get("NO_COLOR"))
    return Console(
        file=cast("IO[str]", _Unbreakable(stream)),
        force_terminal=live and stream.isatty(),
        color_system=None if plain else "auto",
        highlight=False,
    )


class Terminal:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._out, self._err = _console(sys.stdout), _console(sys.stderr)
        self._progress = Progress(self._err)
        self._quiet = self._logs_json = False
        self.passes_output = False
        """Actions' output goes as it is to the stream that they printed to, as in Zarf."""
        self._templates: dict[str, str | None] = {}
        self.warnings: list[Problem] = []
        """All that it has printed, for a page to repeat."""
        self.access: Access = {}
        """The flags that it adds to the commands which its messages suggest."""
        self.interactive = bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._progress.close()

    def restyle(self, flags: Mapping[str, Any]) -> None:
        """Follow Zarf's global flags. Only before any work has begun."""
        colour = not flags.get("--no-color")
        self._out, self._err = _console(sys.stdout, colour), _console(sys.stderr, colour)
        self._logs_json = flags.get("--log-format", "").lower() == "json"
        still = flags.get("--no-progress") or self._logs_json
        console = _console(sys.stderr, False, live=False) if still else self._err
        self._progress = Progress(console, as_json=self._logs_json)
        self._quiet = flags.get("--log-level", "").lower() in ("warn", "error")

    def on_event(self, event: Event) -> None:
        if isinstance(event, Warned):
            event = Warned(problem=problem_with_access(event.problem, self.access))
            if event.problem not in self.warnings:
                self.warnings.append(event.problem)
        if self.passes_output and isinstance(event, ChildOutput) and event.stream:
            console = self._err if self._as_json or event.stream == "stderr" else self._out
            text = visible(event.text) if console.is_terminal else event.text
            self._progress.write(console, f"{text}\n")
        elif not self._quiet or isinstance(event, Warned):
            self._progress.on_event(event)

    def asker(self, confirm: bool) -> Callable[[str], str | None] | None:
        return self.ask_template if self.interactive and not confirm else None

    def password(self, given: str | None) -> str | Callable[[], str] | None:
        """Return a signing key's password from the flag, or a function that asks for it."""
        if given is not None or not self.interactive:
            return given
        return lambda: self.ask_password("Password of the signing key: ")

    def listeners(self) -> dict[str, Any]:
        approve = self._approve if self.interactive else None
        return {"on_event": self.on_event, "show": self._show, "approve": approve}

    def say(self, text: Text) -> None:
        """Print to standard error, which a script does not capture."""
        self._print(self._err, [log_line("INFO", text.plain) if self._logs_json else text])

    def result(self, data: Any, lines: Callable[[], Iterable[Text]]) -> None:
        if self._as_json:
            self._print_result(
                data.model_dump(mode="json") if isinstance(data, BaseModel) else data
            )
        else:
            self._print(self._out, lines())

    def bare(self, value: Any) -> None:
        """Print text as it is, for a pipe. Print anything else as JSON."""
        if self._as_json or not isinstance(value, str):
            self._print_json(value)
        else:
            text = visible(value) if self._out.is_terminal else value
            self._out.file.write(text if text.endswith("\n") else f"{text}\n")

    def fail(self, error: DunnageError) -> None:
        found = [problem_with_access(each, self.access) for each in error.problems]
        lines = problems.problem_lines(found)
        data: dict[str, Any] = {"ok": False}
        if result := getattr(error, "result", None):
            from dunnage.cli.views.result import shortfall_lines

            lines = [line(), *shortfall_lines(result), line(), *lines]
            data = result.model_dump(mode="json")
        elif denied := getattr(error, "plan", None):
            data = denied.model_dump(mode="json") | data
        self._print(self._err, map(problem_line, found) if self._logs_json else lines)
        if self._as_json:
            self._print_result(data | {"problems": problems.as_data(found)})

    def ask_variable(self, variable: Variable) -> str | None:
        import getpass

        default = "" if variable.sensitive or not variable.default else f" [{variable.default}]"
        prompt = one_line(f"{variable.name}{default}: ")
        with self._progress.paused():
            if variable.description:
                self._err.print(line((prose(variable.description), "dim")))
            try:
                return (getpass.getpass if variable.sensitive else self._read)(prompt) or None
            except EOFError:
                return None

    def ask_password(self, prompt: str) -> str:
        import getpass

        with self._progress.paused(), suppress(EOFError):
            return getpass.getpass(prompt)
        raise DunnageError("no password was typed", remedy="Type one, or set COSIGN_PASSWORD.")

    def ask_template(self, name: str) -> str | None:
        """Ask for a package template once, however often the definition is read."""
        if name not in self._templates:
            with self._progress.paused(), suppress(EOFError):
                self._templates[name] = self._read(f"Package template {name}: ", strict=True)
        return self._templates.setdefault(name, None)

    def choose(self, question: str, answers: Mapping[str, T]) -> T:
        """Ask until the answer is one of these."""
        with self._progress.paused(), suppress(EOFError):
            while True:
                answer = self._read(one_line(question), strict=True).strip().lower()
                if answer in answers:
                    return answers[answer]
        raise DunnageError("the question got no answer", remedy="Choose with --components.")

    def _show(self, plan: Plan) -> None:
        from dunnage.cli.views.plan import plan_lines

        lines = [line(), *plan_lines(plan, self.access), line()]
        self._print(self._err if self._as_json else self._out, lines)

    def _approve(self, question: str) -> bool:
        with self._progress.paused():
            # What was typed before the question is no answer to it.
            native.discard_typed_input()
            return self._read(f"{one_line(question)} [y/N] ").strip().lower() in ("y", "yes")

    def _read(self, prompt: str, *, strict: bool = False) -> str:
        self._err.file.write(prompt)
        answer = ""
        try:
            answer = sys.stdin.readline()
        finally:
            if not answer.endswith("\n"):
                self._err.file.write("\n")
        if strict and not answer:
            raise EOFError
        return answer.removesuffix("\n")

    def _print(self, console: Console, lines: Iterable[Text]) -> None:
        lines = list(lines)
        with self._progress.paused():
            if console.color_system is None:  # rich would take long to find nothing to do
                console.file.write("".join(f"{each.plain.expandtabs()}\n" for each in lines))
            elif lines:
                console.print(Text("\n").join(lines), soft_wrap=True)

    def _print_result(self, data: Any) -> None:
        self._print_json(results_with_access(data, self.access) if self.access else data)

    def _print_json(self, data: Any) -> None:
        with self._progress.paused():
            self._out.file.write(json.dumps(data, indent=2) + "\n")
