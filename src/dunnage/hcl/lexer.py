"""The HCL lexer, which also works on broken text, and the parser's cursor over its lexemes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Literal, NamedTuple

from dunnage.hcl.ast import MAX_LEXEMES, HclError, HclOverLimit, too_deep
from dunnage.limits import MAX_DEPTH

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


class LexemeCursor:
    def __init__(self, source: str, *, template: bool = False, lines_count: bool = True) -> None:
        lexemes = (each for each in lex(source, template=template) if each.kind != "comment")
        self._lexemes = list(islice(lexemes, MAX_LEXEMES + 1))
        if (last := self._lexemes[-1]).kind != "end":
            raise HclOverLimit(f"has more than {MAX_LEXEMES:,} words and signs", last.start)
        self._index = self._depth = 0
        self._lines_count = lines_count
        self.end = 0
        """The offset after what was taken last."""

    def peek(self) -> Lexeme:
        while not self._lines_count and self._lexemes[self._index].kind == "newline":
            self._index += 1
        return self._lexemes[self._index]

    def take(self) -> Lexeme:
        lexeme = self.peek()
        if lexeme.kind != "end":
            self._index += 1
            self.end = lexeme.start + len(lexeme.text)
        return lexeme

    def accept(self, *texts: str) -> bool:
        if found := self.peek().text in texts:
            self.take()
        return found

    def expect(self, *texts: str) -> None:
        if not self.accept(*texts):
            raise self.unexpected(f"'{texts[0]}'")

    def name(self) -> str:
        if self.peek().kind != "name":
            raise self.unexpected("a name")
        return self.take().text

    def skip_lines(self) -> None:
        while self.peek().kind == "newline":
            self.take()

    @contextmanager
    def inside(self, opener: Lexeme, *, lines_count: bool) -> Iterator[None]:
        """Between brackets, where a line break either ends an item or means nothing."""
        if self._depth >= MAX_DEPTH:
            raise too_deep(opener.start)
        self._depth += 1
        outside, self._lines_count = self._lines_count, lines_count
        try:
            yield
        except HclError as error:
            # The end of the file says nothing about where the fault is. The opener does.
            if error.start == self._lexemes[-1].start:
                cause = f"this '{opener.text.strip()}' is never closed"
                raise HclError(cause, opener.start) from None
            raise
        finally:
            self._lines_count = outside
            self._depth -= 1

    def unexpected(self, wanted: str) -> HclError:
        lexeme = self.peek()
        if lexeme.kind == "invalid" and lexeme.text.startswith("/*"):
            return HclError("this comment is never closed", lexeme.start)
        if lexeme.text in ("'", "\u2018", "\u2019", "\u201c", "\u201d"):
            return HclError("a string takes plain double quotes", lexeme.start)
        # Names and numbers are not repeated: in a file of variables they may be secrets.
        found = {
            "newline": "the end of the line",
            "end": "the end of the text",
            "open": "a string",
            "name": "a name",
            "number": "a number",
        }.get(lexeme.kind, repr(lexeme.text))
        return HclError(f"expected {wanted}, found {found}", lexeme.start)
