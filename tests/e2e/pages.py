"""Reading the manual's pages, and following them in a terminal. CONTRIBUTING.md has the rules."""

import os
import pty
import re
import shlex
import textwrap
from contextlib import suppress
from dataclasses import dataclass

from tests.bed.cli import CHECKOUT

PAGES = [
    *CHECKOUT.glob("*.md"),
    *(CHECKOUT / "docs").rglob("*.md"),
    *(CHECKOUT / "examples").rglob("README.md"),
]
_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
_FILE_NAME = re.compile(r"# ([\w/]+\.\w+)\n")
_QUESTION = "[y/N] "
_MARK = "\x1e"


def read(name):
    return (CHECKOUT / "docs" / name).read_text()


def blocks(text):
    """Each fenced block's language and content."""
    return [(each[2], textwrap.dedent(each[3])) for each in _BLOCK.finditer(text)]


def prose(text):
    return _BLOCK.sub("", text)


def files(text):
    return {found[1]: body for _, body in blocks(text) if (found := _FILE_NAME.match(body))}


@dataclass(frozen=True)
class Step:
    command: str
    shown: tuple = ()


def steps(text):
    for language, body in blocks(text):
        if found := _FILE_NAME.match(body):
            name = found[1]
            yield Step(f'mkdir -p "$(dirname {name})" && printf %s {shlex.quote(body)} > {name}')
        elif language == "console":
            for entry in re.split(r"^\$ ", body.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, *shown = entry.splitlines()
                yield Step(command, tuple(shown))


def follow(cli, *texts, first=""):
    """Type the steps into one shell, and return what each command printed."""
    todo = [step for text in texts for step in steps(text)]
    report = f"status=$?; printf '{_MARK}%s{_MARK}' $status; (exit $status)"
    script = "\n".join([first, *(f"{step.command}\n{report}" for step in todo)])
    parts = _in_a_terminal(cli, script).split(_MARK)
    outputs, codes = parts[:-1:2], parts[1::2]
    following = [*todo[1:], Step("")]
    for step, after, output, code in zip(todo, following, outputs, codes, strict=True):
        context = f"$ {step.command}\n{output}"
        assert code == "0" or after.command == "echo $?", context
        assert output.count(_QUESTION) == "".join(step.shown).count(_QUESTION), context
        lines = (line.strip() for line in output.splitlines())
        for shown in step.shown:
            pattern = ".*".join(map(re.escape, shown.strip().split("…")))
            assert any(re.fullmatch(pattern, line) for line in lines), f"no {shown!r} in\n{context}"
    return {step.command: output for step, output in zip(todo, outputs, strict=True)}


def _in_a_terminal(cli, script):
    """Says yes to every question."""
    ours, theirs = pty.openpty()
    plain = cli.with_env(NO_COLOR="1", TERM="dumb", COLUMNS="100")
    with plain.spawn("bash", "-c", script, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        seen = b""
        # On Linux, the end of a terminal is an error.
        with suppress(OSError), os.fdopen(ours, "r+b", buffering=0) as terminal:
            while chunk := terminal.read(65536):
                seen += chunk
                if seen.endswith(_QUESTION.encode()):
                    terminal.write(b"y\n")
    return seen.decode().replace("\r\n", "\n")
