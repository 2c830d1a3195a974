"""The HCL lexer. It refuses nothing, so it works on broken text too."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

ZARF_TOKEN = r"[#]{3}ZARF_(?:VAR|CONST)_[A-Z0-9_]+[#]{3}"

Kind = Literal[
    "name", "number", "symbol", "newline", "comment", "open", "text", "close", "invalid", "end"
]


class Lexeme(NamedTuple):
    kind: Kind
    """`open` and `close` enclose a string or a heredoc, and `text` is what stands in one."""
    text: str
    start: int
    within: str = ""
    """For `text`: a double quote, a heredoc's marker, or nothing in a bare template."""


# A bare Zarf token would be a comment to HCL. It is a name here, as it stands for code.
_CODE = re.compile(
    rf"""[ \t\ufeff]*(?:
      (?P<name>(?:[^\W\d]|\d*{ZARF_TOKEN})(?:[\w\-\u00b7\u0300-\u1aff]|{ZARF_TOKEN})*)
    | (?P<newline>\r?\n)
    | (?P<comment>(?:\#|//)[^\n]*|/\*.*?\*/)
    | (?P<open>"|<<-?(?P<marker>[^\W\d][\w-]*)\r?\n)
    | (?P<number>\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)
    | (?P<symbol>\.\.\.|::|=>|[=!<>]=|&&|\|\||~\}}|(?!/\*)[-+*/%=!<>?:.,()\[\]{{}}])
    | (?P<invalid>/\*.*|.)
    | (?P<end>\Z))""",
    re.VERBOSE | re.DOTALL,
)
_SEQUENCE = re.compile(r"[$%]\{~?")
_QUOTED_TEXT = re.compile(r'(?:[^"\\$%\n]+|\\[^\n]?|\$\$\{|%%\{|[$%](?!\{))++')
_TEMPLATE_LINE = re.compile(r"(?:[^$%\n]+|\$\$\{|%%\{|[$%](?!\{))*+\n?")


def lex(source: str, *, template: bool = False) -> Iterator[Lexeme]:
    """With `template`, the source is the inside of a string, as in a JSON configuration."""
    # What is open: None for a brace with code inside, and for a string, how it ends.
    nesting: list[str | None] = [""] if template else []
    position = 0
    while position < len(source):
        within = nesting[-1] if nesting else None
        if within is None:
            lexeme = _in_code(source, position, nesting)
        else:
            lexeme = _in_string(source, position, within)
            if lexeme.kind == "symbol":
                nesting.append(None)
            elif lexeme.kind != "text":
                nesting.pop()
        if lexeme.kind == "end":
            break
        position = lexeme.start + len(lexeme.text)
        yield lexeme
    yield Lexeme("end", "", len(source))


def _in_code(source: str, position: int, nesting: list[str | None]) -> Lexeme:
    found = _CODE.match(source, position)
    assert found is not None
    kind: Kind = found.lastgroup  # type: ignore[assignment]
    text = found[kind]
    if kind == "open":
        nesting.append(found["marker"] or '"')
    elif text == "{":
        nesting.append(None)
    elif text in ("}", "~}") and nesting:
        nesting.pop()
    return Lexeme(kind, text, found.start(kind))


def _in_string(source: str, position: int, within: str) -> Lexeme:
    if found := _SEQUENCE.match(source, position):
        return Lexeme("symbol", found[0], position)
    if within == '"':
        if found := _QUOTED_TEXT.match(source, position):
            return Lexeme("text", found[0], position, within)
        return Lexeme("close" if source[position] == '"' else "newline", source[position], position)
    found = _TEMPLATE_LINE.match(source, position)
    assert found is not None
    whole_line = source[position - 1] == "\n" and not _SEQUENCE.match(source, found.end())
    if within and whole_line and found[0].strip() == within:
        return Lexeme("close", found[0].rstrip("\r\n"), position)
    return Lexeme("text", found[0], position, within)
