"""The grammar of HCL's expressions and templates."""

from __future__ import annotations

import re
from itertools import pairwise

from dunnage.hcl.ast import Expression, HclError
from dunnage.hcl.lexer import Lexeme, LexemeCursor

_KEYWORDS = {"true": True, "false": False, "null": None}
_TRUE = Expression("literal", True, (), 0, 0)
_LOOSEST_FIRST = ("||", "&&", "== !=", "< <= > >=", "+ -", "* / %")
_PRECEDENCE = {each: level for level, row in enumerate(_LOOSEST_FIRST) for each in row.split()}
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
    operands, operators = [_operand(cursor)], []
    while cursor.peek().text in _PRECEDENCE:
        operators.append(cursor.take().text)
        operands.append(_operand(cursor))
    result = _by_precedence(operands, operators)
    if cursor.accept("?"):
        chosen = read_expression(cursor)
        cursor.expect(":")
        branches = (result, chosen, read_expression(cursor))
        return Expression("operation", "?", branches, result.start, cursor.end)
    return result


def _by_precedence(operands: list[Expression], operators: list[str]) -> Expression:
    if not operators:
        return operands[0]
    loosest = min(_PRECEDENCE[each] for each in operators)
    cuts = [at for at, each in enumerate(operators) if _PRECEDENCE[each] == loosest]
    parts = tuple(
        _by_precedence(operands[left + 1 : right + 1], operators[left + 1 : right])
        for left, right in pairwise([-1, *cuts, len(operators)])
    )
    chain = tuple(operators[at] for at in cuts)
    return Expression("binary", chain, parts, parts[0].start, parts[-1].end)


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


def _loop_head(cursor: LexemeCursor) -> tuple[tuple[str, str], Expression]:
    """What follows `for`: the names of the key and the value, and the collection."""
    first = cursor.name()
    names = (first, cursor.name()) if cursor.accept(",") else ("", first)
    cursor.expect("in")
    return names, read_expression(cursor)


def _comprehension(cursor: LexemeCursor, opener: Lexeme) -> Expression:
    with cursor.inside(opener, lines_count=False):
        names, collection = _loop_head(cursor)
        cursor.expect(":")
        form, results = "tuple", [read_expression(cursor)]
        if opener.text == "{":
            cursor.expect("=>")
            results.append(read_expression(cursor))
            form = "groups" if cursor.accept("...") else "object"
        condition = read_expression(cursor) if cursor.accept("if") else _TRUE
        cursor.expect("}" if opener.text == "{" else "]")
    parts = (collection, condition, *results)
    return Expression("for", (form, *names), parts, opener.start, cursor.end)


def read_template(cursor: LexemeCursor, opener: Lexeme) -> Expression:
    """The rest of a string or heredoc. With an empty `opener`, the rest of the text."""
    parts: list[Expression] = []
    after_text = strips_next = False
    while (lexeme := cursor.take()).kind != ("close" if opener.text else "end"):
        if lexeme.kind == "text":
            text = _unescaped(lexeme).lstrip() if strips_next else _unescaped(lexeme)
            part, strips_next = Expression("literal", text, (), lexeme.start, cursor.end), False
        elif lexeme.kind == "symbol":
            if after_text and "~" in lexeme.text:
                parts[-1] = parts[-1]._replace(value=parts[-1].value.rstrip())
            part, strips_next = _sequence(cursor, lexeme)
        else:
            raise HclError("this string is not closed on its line", lexeme.start)
        parts.append(part)
        after_text = lexeme.kind == "text"
    if opener.text.startswith("<<-"):
        parts = _flush_left(parts)
    return Expression("template", None, _nest_directives(parts), opener.start, cursor.end)


def _sequence(cursor: LexemeCursor, opener: Lexeme) -> tuple[Expression, bool]:
    """`${…}` or a `%{…}` directive, and whether it strips the space that follows it."""
    with cursor.inside(opener, lines_count=False):
        if opener.text.startswith("$"):
            result = read_expression(cursor)
        elif (keyword := cursor.name()) == "for":
            names, collection = _loop_head(cursor)
            result = Expression("directive", (keyword, *names), (collection, _TRUE), 0, 0)
        else:
            condition = (read_expression(cursor),) if keyword == "if" else ()
            result = Expression("directive", (keyword,), condition, 0, 0)
        strips = cursor.peek().text == "~}"
        cursor.expect("}", "~}")
    return result._replace(start=opener.start, end=cursor.end), strips


def _nest_directives(parts: list[Expression]) -> tuple[Expression, ...]:
    """Turn each `if` and `for` directive, with all up to its end, into one expression."""
    top: list[Expression] = []
    unended: list[tuple[Expression, list[list[Expression]]]] = []
    for part in parts:
        keyword = part.value[0] if part.kind == "directive" else ""
        innermost = unended[-1][0].value[0] if unended else ""
        if keyword in ("if", "for"):
            unended.append((part, [[]]))
            continue
        if (keyword, innermost) == ("else", "if") and len(unended[-1][1]) == 1:
            unended[-1][1].append([])
            continue
        if keyword and (not innermost or keyword != f"end{innermost}"):
            raise HclError(f"the directive '{keyword}' cannot stand here", part.start)
        finished = _directive(*unended.pop(), part.end) if keyword else part
        (unended[-1][1][-1] if unended else top).append(finished)
    if unended:
        keyword = unended[-1][0].value[0]
        raise HclError(f"this '{keyword}' has no 'end{keyword}'", unended[-1][0].start)
    return tuple(top)


def _directive(head: Expression, bodies: list[list[Expression]], end: int) -> Expression:
    first, second, *_ = (Expression("tuple", None, (*b,), head.start, end) for b in (*bodies, []))
    if head.value[0] == "if":
        return Expression("operation", "if", (*head.parts, first, second), head.start, end)
    return Expression("for", ("template", *head.value[1:]), (*head.parts, first), head.start, end)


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
