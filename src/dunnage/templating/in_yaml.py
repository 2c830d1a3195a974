"""Filling tokens into YAML.

A value is pasted as Zarf pastes it wherever that reads back as the value, or as the number,
boolean, list or map that it spells. Otherwise its scalar is written in double quotes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import yaml

from dunnage.definition.scalars import is_respelled, read_unquoted
from dunnage.templating.token import Edit, Token, edited, is_only_a_token, paste, quoted
from dunnage.templating.yaml_scalars import Scalar, find_scalars

_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_BLOCK_SCALAR = re.compile(r"[|>][-+1-9]{0,2}[ \t]*\n")
_ADDRESS = re.compile(r"[\w*-]+([./:@]+[\w*-]+)+/?")
_STRING_TAG = "tag:yaml.org,2002:str"


def fill_yaml(text: str, tokens: Sequence[Token]) -> str:
    if not tokens or is_only_a_token(text, tokens):
        return paste(text, tokens)
    layout = find_scalars(text, tokens)
    edits: list[Edit] = [(each.start, each.end, each.pasted) for each in layout.structure]
    edits += ((each.start, each.end, _on_one_line(each.value)) for each in layout.comments)
    for scalar in layout.scalars:
        write = _block if scalar.style in ("|", ">") else _quoted if scalar.style else _plain
        edits.append((scalar.start, scalar.end, write(text, scalar)))
    return edited(text, edits)


def _on_one_line(value: str) -> str:
    return "".join(each if each.isprintable() else " " for each in value)


def _value(scalar: Scalar, values: Sequence[str] = ()) -> str:
    values = [*(values or (each.value for each in scalar.tokens)), ""]
    return "".join(piece + value for piece, value in zip(scalar.pieces, values, strict=True))


def _source(text: str, scalar: Scalar, written: Sequence[str]) -> str:
    edits = ((t.start, t.end, new) for t, new in zip(scalar.tokens, written, strict=True))
    return edited(text, edits, scalar.start, scalar.end)


def _events(text: str) -> list[Any]:
    """Those of its one document, or none if it is not YAML."""
    try:
        return list(yaml.parse(text, yaml.CBaseLoader))[2:-2]
    except (yaml.YAMLError, UnicodeError):
        return []


def _read_back(source: str, *, in_flow: bool = False) -> str | None:
    events = _events(f"{{k: {source} }}" if in_flow else f"k: {source}")
    is_scalar = len(events) == 4 and isinstance(events[2], yaml.ScalarEvent)
    return events[2].value if is_scalar else None


def _quoted(text: str, scalar: Scalar) -> str:
    escaped = [
        each.value.replace("'", "''") if scalar.style == "'" else quoted(each.value)[1:-1]
        for each in scalar.tokens
    ]
    source, value = _source(text, scalar, escaped), _value(scalar)
    return source if _read_back(source) == value and _is_one_line(*escaped) else quoted(value)


def _block(text: str, scalar: Scalar) -> str:
    original = text[scalar.start : scalar.end]
    first_line = re.search(r"\n( *)[^ \r\n]", original)
    margin = len(first_line[1]) if first_line else 0
    indents = [max(each.indent or 0, margin) for each in scalar.tokens]

    def indented(less: int) -> list[str]:
        pairs = zip(scalar.tokens, indents, strict=True)
        return [each.value.replace("\n", "\n" + " " * (indent - less)) for each, indent in pairs]

    source, value = _source(text, scalar, indented(0)), _value(scalar, indented(margin))
    found = _read_back(source)
    # The block's header decides about the last line break, and `>` with `autoIndent` about all.
    folds = scalar.style == ">" and all(each.indent is not None for each in scalar.tokens)
    if found is not None and (folds or found.rstrip("\n") == value.rstrip("\n")):
        return source
    if scalar.pieces[-1] == "\n" and value.endswith("\n\n"):
        value = value.removesuffix("\n")
    return quoted(value) + original[len(original.rstrip()) :]


def _plain(text: str, scalar: Scalar) -> str:
    source = _source(text, scalar, [each.pasted for each in scalar.tokens])
    is_text = any(each.is_text for each in scalar.tokens)
    value = _value(scalar)
    # A token with no value leaves the spaces around it, which belong to no value.
    if not (scalar.pieces[0] or scalar.tokens[0].value):
        value = value.lstrip(" ")
    if not (scalar.pieces[-1] or scalar.tokens[-1].value):
        value = value.rstrip(" ")
    if not (is_text or scalar.is_key) and _is_fragment(text, scalar, source):
        return source
    reads_back = _read_back(source, in_flow=scalar.in_flow) == value
    is_one_line = _is_one_line(*(each.value for each in scalar.tokens))
    if reads_back and is_one_line and _keeps_its_meaning(value, scalar, is_text=is_text):
        return source
    return quoted(value)


def _is_one_line(*values: str) -> bool:
    return not any(map(_LINE_BREAK.search, values))


def _keeps_its_meaning(value: str, scalar: Scalar, *, is_text: bool) -> bool:
    """Whether the type that YAML gives to `value` without quotes is one that it may have."""
    read = read_unquoted(value)
    if value == "<<" or value.startswith(("---", "...")) or is_respelled(value):
        return False
    if is_text:
        # A placed file may go to a reader that takes `1:30` for a number, or knows dates.
        tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, value, (True, False))  # type: ignore[no-untyped-call]
        return isinstance(read, str) and tag == _STRING_TAG
    return not scalar.is_key or str(read) == value or value in ("true", "false")


def _is_fragment(text: str, scalar: Scalar, source: str) -> bool:
    """Whether the value spells YAML that fits here: nothing, a list, a map or a block scalar."""
    if not source.strip():
        return not any(each.value for each in scalar.tokens)
    if "".join(scalar.pieces).strip() and _is_one_line(source):
        return False  # it is part of a text, as in `- --message=TOKEN`
    if scalar.fills_list and len(items := _events(f"[{source}]")[1:-1]) > 1:
        return all(_is_list_item(each) for each in items if isinstance(each, yaml.ScalarEvent))
    if source.lstrip().startswith(("[", "{")):
        return _is_flow_collection(source.strip())
    if scalar.in_flow:
        return False
    column = scalar.start - text.rfind("\n", 0, scalar.start) - 1
    events = _events(" " * column + source) if scalar.starts_line else _events(f"k: {source}")[2:-1]
    if _BLOCK_SCALAR.match(source):
        return len(events) == 1
    if not (events and isinstance(events[0], yaml.CollectionStartEvent)):
        # Lines that the value indents for itself may go on to add siblings to its list item.
        line = text[scalar.start - column : scalar.start]
        return scalar.starts_line and "-" in line and _adds_items(line + source)
    # `host:` and `-` are more likely text than a map or a list with nothing in it.
    return "\n" in source.strip() or not any(map(_is_empty, events))


def _adds_items(lines: str) -> bool:
    events = _events(lines)
    return not _is_one_line(lines.strip()) and bool(re.search(r"\n *- ", lines)) and len(events) > 3


def _is_empty(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not (event.value or event.style)


def _is_list_item(event: Any) -> bool:
    """`"a", "b"`, `80, 443` and `a.io, 10.0.0.0/8` are lists' items. `Doe, Jane` is one text."""
    is_typed = not isinstance(read_unquoted(event.value), str) and not is_respelled(event.value)
    is_address = not is_respelled(event.value) and _ADDRESS.fullmatch(event.value)
    return bool(event.style or is_typed or is_address)


def _is_flow_collection(source: str) -> bool:
    """`[a] #b`, `{name}` and `{{ x }}` are YAML only by accident."""
    events = _events(source)
    if not events or (_is_one_line(source) and events[-1].end_mark.index != len(source)):
        return False
    is_map = isinstance(events[0], yaml.MappingStartEvent)
    return not (is_map and any(map(_is_empty, events)))
