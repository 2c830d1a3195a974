"""Filling tokens into JSON, and into TOML, whose strings are escaped in the same way."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

from dunnage.templating.token import Edit, Token, edited, is_only_a_token, paste, quoted

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_JSON_STRINGS = re.compile(rf"{_STRING}|//.*")
_TOML_STRINGS = re.compile(
    rf"""(?s:\"\"\"(?:[^\\]|\\.)*?\"\"\"|'''.*?''')|{_STRING}|'[^'\n]*'|#.*"""
)
_BEFORE_VALUE, _AFTER_VALUE = (":", "[", ","), re.compile(r"\s*[,\]}]")


def fill_json(text: str, tokens: Sequence[Token]) -> str:
    if is_only_a_token(text, tokens):
        return paste(text, tokens)
    return edited(text, (_in_json(text, *each) for each in _within(text, tokens, _JSON_STRINGS)))


def fill_toml(text: str, tokens: Sequence[Token]) -> str:
    return edited(
        text,
        (
            (token.start, token.end, quoted(token.value)[1:-1] if opening == '"' else token.pasted)
            for token, opening in _within(text, tokens, _TOML_STRINGS)
        ),
    )


def _within(
    text: str, tokens: Sequence[Token], strings: re.Pattern[str]
) -> Iterator[tuple[Token, str]]:
    """Each token, with the first character of the string or comment that it stands in."""
    skeleton = edited(text, ((t.start, t.end, "x" * (t.end - t.start)) for t in tokens))
    found = strings.finditer(skeleton)
    string = next(found, None)
    for token in tokens:
        while string and string.end() <= token.start:
            string = next(found, None)
        yield token, string[0][0] if string and string.start() < token.start else ""


def _in_json(text: str, token: Token, opening: str) -> Edit:
    if opening:
        return token.start, token.end, quoted(token.value)[1:-1]
    before = text[max(token.start - 1000, 0) : token.start].rstrip()[-1:]
    is_value = before in _BEFORE_VALUE and _AFTER_VALUE.match(text, token.end)
    # After a comma or a bracket, the value may spell several items or members.
    forms = ["%s"] if before == ":" else ["[%s]", "{%s}"]
    is_json = any(_is_json(form % token.value) for form in forms)
    needs_quotes = is_value and (token.is_text or not is_json)
    return token.start, token.end, quoted(token.value) if needs_quotes else token.pasted


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_constant=int)  # which refuses NaN and Infinity, as JSON does
    except (ValueError, RecursionError):
        return False
    return True
