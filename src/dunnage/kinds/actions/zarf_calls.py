"""Finding the `./zarf …` calls in an action, and asking the command line whether it has them."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from dunnage.errors import DunnageError
from dunnage.process.capture import capture

_HEREDOC = re.compile(r"""(?ms)(<<-?\s*['"\\]?(\w+)['"]?[^\n]*\n).*?^\s*\2$""")
_COMMENT = re.compile(r"(?m)^\s*#.*")
_ZARF = re.compile(r"(?<![\w./-])(\./)?zarf[ \t]+")
# A bare `zarf` is also a namespace and a word, so it counts only where a command starts.
_STARTS_COMMAND = re.compile(r"(^|[;&|(`]|\b(if|then|else|do|while|until|exec)\b|!)\s*$")
_PRINTS = re.compile(r"\b(echo|printf)\b((?!\$\(|`)[^;&|]|(?<=\\)`)*$")
_TESTED = re.compile(r"(?:\b(?:if|elif|while|until)\b|!)[^;]*$")
_ARGUMENTS = re.compile(r"""('[^']*'|"[^"]*"|\$\([^()]*\)|\{\{.*?\}\}|\\.|[^\n;&|<>()`'"#\\])*""")
_EXPANSION = re.compile(r"\$\([^()]*\)|\{\{.*?\}\}")


@dataclass(frozen=True)
class ZarfCall:
    words: tuple[str, ...]
    """Its arguments. One that the shell or a template fills in holds a `$`."""
    may_fail: bool
    """The script tests its exit code."""


def calls_in(script: str) -> Iterator[ZarfCall]:
    """The calls in a shell script, other than in comments, messages and here-documents."""
    text = _COMMENT.sub("", _HEREDOC.sub(r"\1", script)).replace("\\\n", " ")
    for found in _ZARF.finditer(text):
        before = text[: found.start()].rpartition("\n")[2]
        if _PRINTS.search(before) or not (found[1] or _STARTS_COMMAND.search(before)):
            continue
        written = _ARGUMENTS.match(text, found.end())
        assert written
        after = text[written.end() :].partition("\n")[0]
        words = shlex.split(_EXPANSION.sub("$_", written[0]))
        if after[:1] in ("<", ">") and words[-1:] and words[-1].isdigit():
            words.pop()  # as in 2>/dev/null
        yield ZarfCall(tuple(words), "||" in after or bool(_TESTED.search(before)))


@cache
def refusals(calls: frozenset[tuple[str, ...]]) -> Mapping[tuple[str, ...], tuple[str, str]]:
    """The cause and the remedy for each of these calls that the command line would refuse.

    It is asked in a process of its own, as an action would ask it.
    """
    ordered = sorted(calls)
    command = [sys.executable, "-P", "-m", "dunnage", "internal", "check-calls"]
    done = capture(command, env=os.environ, stdin=json.dumps(ordered).encode())
    if done.code:
        raise DunnageError("cannot check the calls of ./zarf", detail=done.stderr.strip())
    answers = zip(ordered, json.loads(done.stdout), strict=True)
    return {call: (answer[0], answer[1]) for call, answer in answers if answer}
