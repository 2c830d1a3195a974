"""The grammar of HCL's expressions. Nothing is computed, so operators have no precedence."""

from __future__ import annotations

import re

from dunnage.hcl.ast import Expression, HclError
from dunnage.hcl.cursor import LexemeCursor
from dunnage.hcl.lexer import Lexeme

_KEYWORDS = {"true": True, "false": False, "null": None}
_OPERATORS = frozenset(("+", "-", "*", "/", "%", "==", "!=", "<", "<=", ">", ">=", "&&", "||"))
_ESCAPE = re.compile(r"\$\$\{|%%\{|\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.?)")
_ESCAPED = {
    "$${": "${",
    "%%{": "%{",
    r"\n": "\n",
    r"\r": "\r",
    r"\t": "\t",
    r"\"": '"',
    r"\\": "\\",
}


def read_expression(cursor: LexemeCursor) -> Expression:
    parts, operator = [_operand(cursor)], ""
    while cursor.peek().text in _OPERATORS:
        taken = cursor.take().text
        operator = operator or taken
        parts.append(_operand(cursor))
    result = parts[0]
    if operator:
        result = Expression("operation", operator, tuple(parts), result.start, cursor.end)
    if cursor.accept("?"):
        chosen = read_expression(cursor)
        cursor.expect(":")
        branches = (result, chosen, read_expression(cursor))
        return Expression("operation", "?", branches, result.start, cursor.end)
    return result


def _operand(cursor: LexemeCursor) -> Expression:
    first = cursor.peek()
    if cursor.accept("-", "!"):
        inner = _operand(cursor)
        if first.text == "-" and type(inner.value) in (int, float):
            return Expression("literal", -inner.value, (), first.start, cursor.end)
        return Expression("operation", first.text, (inner,), first.start, cursor.end)
    result = _term(cursor)
    while (step := cursor.peek()).text in (".", "["):
        cursor.take()
        if step.text == "[":
            with cursor.inside(step, lines_count=False):
                index = () if cursor.accept("*") else (read_expression(cursor),)
                cursor.expect("]")
            result = Expression("operation", "[", (result, *index), first.start, cursor.end)
        else:
            unnamed = cursor.peek().kind == "number" or cursor.peek().text == "*"
            name = cursor.take().text if unnamed else cursor.name()
            result = Expression("attribute", name, (result,), first.start, cursor.end)
    return result


def _term(cursor: LexemeCursor) -> Expression:
    first = cursor.peek()
    if first.kind not in ("name", "number", "open") and first.text not in ("(", "[", "{"):
        raise cursor.unexpected("a value")
    cursor.take()
    if first.kind == "name":
        return _named(cursor, first)
    if first.kind == "number":
        return Expression("literal", _number(first), (), first.start, cursor.end)
    if first.kind == "open":
        with cursor.inside(first, lines_count=True):
            return read_template(cursor, first)
    with cursor.inside(first, lines_count=first.text == "{"):
        if first.text == "(":
            inner = read_expression(cursor)
            cursor.expect(")")
            return inner._replace(start=first.start, end=cursor.end)
        cursor.skip_lines()
        if cursor.accept("for"):
            return _comprehension(cursor, first)
        if first.text == "[":
            return Expression("tuple", None, _listed(cursor, "]"), first.start, cursor.end)
        return Expression("object", None, _items(cursor), first.start, cursor.end)


def _number(lexeme: Lexeme) -> int | float:
    try:
        number = int(lexeme.text) if lexeme.text.isdigit() else float(lexeme.text)
    except ValueError:
        raise HclError("this number is too long", lexeme.start) from None
    return int(number) if number < 2**53 and number == int(number) else number


def _named(cursor: LexemeCursor, first: Lexeme) -> Expression:
    name = first.text
    while cursor.accept("::"):
        name += f"::{cursor.name()}"
    if cursor.peek().text == "(":
        with cursor.inside(cursor.take(), lines_count=False):
            return Expression("call", name, _listed(cursor, ")"), first.start, cursor.end)
    if name in _KEYWORDS:
        return Expression("literal", _KEYWORDS[name], (), first.start, cursor.end)
    return Expression("name", name, (), first.start, cursor.end)


def _listed(cursor: LexemeCursor, closer: str) -> tuple[Expression, ...]:
    parts = []
    while not cursor.accept(closer):
        parts.append(read_expression(cursor))
        if closer == ")" and cursor.accept("..."):
            parts[-1] = Expression("operation", "...", (parts[-1],), parts[-1].start, cursor.end)
        if cursor.peek().text != closer and not cursor.accept(","):
            raise cursor.unexpected(f"',' or '{closer}'")
    return tuple(parts)


def _items(cursor: LexemeCursor) -> tuple[Expression, ...]:
    parts: list[Expression] = []
    while not cursor.accept("}"):
        first = cursor.peek()
        key = read_expression(cursor)
        if first.kind == "name" and key.end == first.start + len(first.text):
            key = key._replace(kind="literal", value=first.text)
        if first.text.startswith("#") and cursor.peek().text not in ("=", ":"):
            parts += [key, key._replace(kind="name")]  # a Zarf token that stands for whole items
        else:
            cursor.expect("=", ":")
            parts += [key, read_expression(cursor)]
        if not (cursor.accept(",", "\n", "\r\n") or cursor.peek().text == "}"):
            raise cursor.unexpected("',', a new line or '}'")
        cursor.skip_lines()
    return tuple(parts)


def _collection(cursor: LexemeCursor) -> Expression:
    """What follows `for`: one or two names, `in`, and the collection."""
    cursor.name()
    if cursor.accept(","):
        cursor.name()
    cursor.expect("in")
    return read_expression(cursor)


def _comprehension(cursor: LexemeCursor, opener: Lexeme) -> Expression:
    with cursor.inside(opener, lines_count=False):
        parts = [_collection(cursor)]
        cursor.expect(":")
        parts.append(read_expression(cursor))
        if opener.text == "{":
            cursor.expect("=>")
            parts.append(read_expression(cursor))
            cursor.accept("...")
        if cursor.accept("if"):
            parts.append(read_expression(cursor))
        cursor.expect("}" if opener.text == "{" else "]")
    return Expression("operation", "for", tuple(parts), opener.start, cursor.end)


def read_template(cursor: LexemeCursor, opener: Lexeme) -> Expression:
    """The rest of a string or heredoc. With an empty `opener`, the rest of the text."""
    parts: list[Expression] = []
    unended: list[Expression] = []
    while (lexeme := cursor.take()).kind != ("close" if opener.text else "end"):
        if lexeme.kind == "text":
            parts.append(Expression("literal", _unescaped(lexeme), (), lexeme.start, cursor.end))
        elif lexeme.kind == "symbol":
            parts.append(_sequence(cursor, lexeme, unended))
        else:
            raise HclError("this string is not closed on its line", lexeme.start)
    if unended:
        keyword = unended[-1].value
        raise HclError(f"this '{keyword}' has no 'end{keyword}'", unended[-1].start)
    if opener.text.startswith("<<-"):
        parts = _flush_left(parts)
    return Expression("template", None, tuple(parts), opener.start, cursor.end)


def _sequence(cursor: LexemeCursor, opener: Lexeme, unended: list[Expression]) -> Expression:
    """`${…}`, or a `%{…}` directive."""
    with cursor.inside(opener, lines_count=False):
        keyword = cursor.name() if opener.text.startswith("%") else ""
        parts: tuple[Expression, ...] = ()
        if keyword in ("", "if", "for"):
            parts = (_collection(cursor) if keyword == "for" else read_expression(cursor),)
        strips = "~" in opener.text + cursor.peek().text
        cursor.expect("}", "~}")
    if not keyword and not strips:
        return parts[0]._replace(start=opener.start, end=cursor.end)
    result = Expression("operation", keyword or "~", parts, opener.start, cursor.end)
    if keyword in ("if", "for"):
        unended.append(result)
    elif keyword:
        innermost = unended[-1].value if unended else None
        if (keyword, innermost) not in (("else", "if"), ("endif", "if"), ("endfor", "for")):
            raise HclError(f"the directive '{keyword}' cannot stand here", opener.start)
        if keyword != "else":
            unended.pop()
    return result


def _unescaped(lexeme: Lexeme) -> str:
    def meaning(found: re.Match[str]) -> str:
        if found[0] in _ESCAPED:
            return _ESCAPED[found[0]]
        code = int(found[0][2:], 16) if len(found[0]) > 2 else -1
        if 0 <= code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
            return chr(code)
        cause = f"'{found[0]}' is not an escape; write a backslash as two"
        raise HclError(cause, lexeme.start + found.start())

    if lexeme.within == '"':
        return _ESCAPE.sub(meaning, lexeme.text)
    return lexeme.text.replace("$${", "${").replace("%%{", "%{")


def _flush_left(parts: list[Expression]) -> list[Expression]:
    """Take the common indentation off the lines of a `<<-` heredoc. Blank lines do not count."""
    indents, starts_line = {}, True
    for index, part in enumerate(parts):
        text = part.value if part.kind == "literal" and isinstance(part.value, str) else ""
        if starts_line and (text.strip() or not text.endswith("\n")):
            indents[index] = len(text) - len(text.lstrip())
        starts_line = text.endswith("\n")
    if common := min(indents.values(), default=0):
        for index in indents:
            parts[index] = parts[index]._replace(value=parts[index].value[common:])
    return parts
