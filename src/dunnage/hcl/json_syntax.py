"""Reading HCL's JSON form, which takes a schema to tell blocks from attributes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from dunnage.hcl.ast import MAX_LEXEMES, Block, Expression, HclError, HclOverLimit, too_deep
from dunnage.hcl.lexer import ZARF_TOKEN
from dunnage.hcl.parser import parse_template
from dunnage.limits import MAX_DEPTH

Schema = Mapping[str, Mapping[str, int]]
"""By block type (the file's is empty): the blocks that it may hold, and their number of labels."""

_SPACE = re.compile(r"[ \t\r\n]*")
_BARE_TOKEN = re.compile(ZARF_TOKEN)
_DECODER = json.JSONDecoder()


def parse_json(source: str, schema: Schema) -> Block:
    if source.count(",") > MAX_LEXEMES:
        raise HclOverLimit(f"has more than {MAX_LEXEMES:,} words and signs", 0)
    value = _value(source, 0, 0)
    if (end := _skip(source, value.end)) < len(source):
        raise HclError("more text follows the JSON object", end)
    file = Block()
    for body in _objects(value):
        _fill(file, body, schema)
    return file


def _fill(block: Block, body: Expression, schema: Schema) -> Block:
    nested = schema.get(block.type, {})
    for key, value in body.items():
        if key.value in nested:
            for labels, start, inner in _labelled(value, nested[key.value], key.start):
                block.blocks.append(_fill(Block(key.value, labels, start), inner, schema))
        elif key.value != "//":
            block.attributes[key.value] = value
    return block


def _labelled(
    value: Expression, count: int, start: int
) -> Iterator[tuple[tuple[str, ...], int, Expression]]:
    for body in _objects(value):
        if count == 0:
            yield (), start, body
            continue
        for key, inner in body.items():
            for labels, place, found in _labelled(inner, count - 1, key.start):
                yield (key.value, *labels), place, found


def _objects(value: Expression) -> Iterator[Expression]:
    for each in value.parts if value.kind == "tuple" else (value,):
        if each.kind == "object":
            yield each
        elif each.kind != "name" and each[:2] != ("literal", None):
            raise HclError("a JSON object is expected here", each.start)


def _skip(source: str, position: int) -> int:
    found = _SPACE.match(source, position)
    return found.end() if found else position


def _value(source: str, position: int, depth: int) -> Expression:
    start = _skip(source, position)
    if source.startswith(("{", "["), start):
        if depth >= MAX_DEPTH:
            raise too_deep(start)
        return _collection(source, start, depth + 1)
    if token := _BARE_TOKEN.match(source, start):
        return Expression("name", token[0], (), start, token.end())
    try:
        value, end = _DECODER.raw_decode(source, start)
    except ValueError:
        raise HclError("expected a JSON value", start) from None
    if not isinstance(value, str):
        return Expression("literal", value, (), start, end)
    try:
        parts = parse_template(value).parts
    except HclError:  # only some strings are templates, and the engine knows which
        parts = (Expression("literal", value, (), start, end),)
    return _placed(Expression("template", value, parts, start, end), start, end)


def _placed(expression: Expression, start: int, end: int) -> Expression:
    """Offsets within a decoded string mean nothing in the file, so all get the string's own."""
    parts = tuple(_placed(part, start, end) for part in expression.parts)
    return expression._replace(parts=parts, start=start, end=end)


def _collection(source: str, start: int, depth: int) -> Expression:
    closer = "}" if source[start] == "{" else "]"
    parts: list[Expression] = []
    position = _skip(source, start + 1)
    while not source.startswith(closer, position):
        if parts:
            position = _after(source, position, ",", f"',' or '{closer}'")
        if closer == "}":
            _after(source, position, '"', "a key in double quotes")
            parts.append(_value(source, position, depth))
            position = _after(source, parts[-1].end, ":", "':'")
        parts.append(_value(source, position, depth))
        position = _skip(source, parts[-1].end)
    return Expression(
        "object" if closer == "}" else "tuple", None, tuple(parts), start, position + 1
    )


def _after(source: str, position: int, symbol: str, wanted: str) -> int:
    position = _skip(source, position)
    if not source.startswith(symbol, position):
        raise HclError(f"expected {wanted}", position)
    return position + 1
