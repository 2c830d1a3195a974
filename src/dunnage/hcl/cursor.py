"""The parser's position in a list of lexemes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from dunnage.hcl.ast import MAX_LEXEMES, HclError, HclOverLimit, too_deep
from dunnage.hcl.lexer import Lexeme, lex
from dunnage.limits import MAX_DEPTH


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
