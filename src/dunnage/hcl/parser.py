"""Reading HCL's native syntax, with bare Zarf tokens wherever a name or a statement may stand."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dunnage.hcl.ast import Block, Expression, HclError, too_deep
from dunnage.hcl.expressions import read_expression, read_template
from dunnage.hcl.lexer import Lexeme, LexemeCursor


def parse_file(source: str) -> Block:
    """The file as one block. It raises HclError at the first fault."""
    cursor, file = LexemeCursor(source), Block()
    with _bounded(cursor):
        cursor.skip_lines()
        while cursor.peek().kind != "end":
            _statement(cursor, file)
            _end_of_line(cursor)
    return file


def parse_expression(source: str) -> Expression:
    cursor = LexemeCursor(source + "\n", lines_count=False)  # a heredoc's marker needs a line end
    with _bounded(cursor):
        expression = read_expression(cursor).checked()
        if cursor.peek().kind != "end":
            raise cursor.unexpected("the end of the value")
    return expression


def parse_template(source: str) -> Expression:
    """Text with `${…}` in it and no quotes around it."""
    cursor = LexemeCursor(source, template=True)
    with _bounded(cursor):
        return read_template(cursor, Lexeme("open", "", 0)).checked()


@contextmanager
def _bounded(cursor: LexemeCursor) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise too_deep(cursor.end) from None


def _statement(cursor: LexemeCursor, parent: Block) -> None:
    first = cursor.peek()
    name = cursor.name()
    if cursor.accept("="):
        if name in parent.attributes:
            raise HclError(f"'{name}' is set twice", first.start)
        parent.attributes[name] = read_expression(cursor).checked()
        return
    if name.startswith("#") and cursor.peek().text != "{" and cursor.peek().kind != "open":
        return  # a Zarf token that stands for whole statements
    labels = []
    while cursor.peek().kind == "name" or cursor.peek().text == '"':
        labels.append(_label(cursor))
    if cursor.peek().text != "{":
        raise cursor.unexpected("'{' on the same line" if labels else "'=' or '{'")
    block = Block(name, tuple(labels), first.start)
    parent.blocks.append(block)
    with cursor.inside(cursor.take(), lines_count=True):
        _body(cursor, block)


def _label(cursor: LexemeCursor) -> str:
    if cursor.peek().kind == "name":
        return cursor.name()
    label: str = read_template(cursor, cursor.take()).data()
    return label


def _body(cursor: LexemeCursor, block: Block) -> None:
    if cursor.peek().kind == "newline":
        cursor.skip_lines()
        while cursor.peek().text != "}":
            _statement(cursor, block)
            _end_of_line(cursor)
    elif cursor.peek().text != "}":
        _statement(cursor, block)
        if block.blocks or cursor.peek().text != "}":
            cause = "a block that starts on one line holds one argument, and ends there"
            raise HclError(cause, block.start)
    cursor.take()


def _end_of_line(cursor: LexemeCursor) -> None:
    if cursor.peek().kind not in ("newline", "end"):
        raise cursor.unexpected("a new line")
    cursor.skip_lines()
