"""Filling tokens into a file by its format. JSON and TOML are here, and YAML in `in_yaml`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dunnage.templating.in_yaml import fill_yaml
from dunnage.templating.token import Edit, Token, edited, is_only_a_token, paste, quoted

Fill = Callable[[str, Sequence[Token]], str]
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_JSON_STRINGS = re.compile(rf"{_STRING}|//.*")
_TOML_STRINGS = re.compile(
    rf"""(?s:\"\"\"(?:[^\\]|\\.)*?\"\"\"|'''.*?''')|{_STRING}|'[^'\n]*'|#.*"""
)
_BEFORE_VALUE, _AFTER_VALUE = (":", "[", ","), re.compile(r"\s*[,\]}]")


def _fill_hcl(text: str, tokens: Sequence[Token], *, json: bool = False) -> str:
    from dunnage.hcl.zarf_tokens import substitute

    if is_only_a_token(text, tokens):
        return paste(text, tokens)
    # Each gets a name of its own, since built-ins and `autoIndent` are unknown to `substitute`.
    named = {f"ZARF_VAR_FILLED_{index}": token for index, token in enumerate(tokens)}
    marked = edited(text, ((t.start, t.end, f"###{name}###") for name, t in named.items()))
    strings = {name for name, token in named.items() if token.is_text}
    values = {name: token.value for name, token in named.items()}
    return substitute(marked, values, json=json, strings=strings, comments=True)


def fill_for(*names: str) -> Fill:
    """For the first name with a known ending. In any other file, values are pasted as they are."""
    fills = (f for name in names for ends, f in _BY_ENDING.items() if name.lower().endswith(ends))
    return next(fills, paste)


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


_BY_ENDING: dict[tuple[str, ...], Fill] = {
    (".yaml", ".yml"): fill_yaml,
    (".tf.json", ".tofu.json"): partial(_fill_hcl, json=True),
    (".json",): fill_json,
    (".toml",): fill_toml,
    (".tf", ".tofu", ".tfvars", ".hcl"): _fill_hcl,
}
