"""A reader of HCL 1, the older and looser syntax in which the engines' CLI configuration is."""

from __future__ import annotations

import json
import re
from collections import deque
from typing import Any

from dunnage.limits import MAX_DEPTH

_TOKEN = re.compile(
    r"""\s+ | (?:\#|//)[^\n]* | /\*.*?\*/
    | ( "(?:[^"\\\n]|\\.)*" | <<-?(\w+)\r?\n.*?^[ \t]*\2\r?$ | [\w.+-]+ | . )""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def parse(text: str) -> dict[str, Any]:
    """Read native syntax or JSON. A block's labels become nested keys, and repeated blocks merge.

    It raises `ValueError`, whose text quotes nothing of the file.
    """
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
    tokens = deque(found[1] for found in _TOKEN.finditer(text) if found[1])
    tokens.append("}")
    try:
        body = _object(tokens, 0)
    except IndexError:
        raise ValueError("a block or a list is not closed") from None
    if tokens:
        raise ValueError("it has a '}' too many")
    return body


def _object(tokens: deque[str], depth: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    while (token := tokens.popleft()) != "}":
        if token == ",":
            continue
        keys = [_scalar(token)]
        while tokens[0] not in ("=", "{"):
            keys.append(_scalar(tokens.popleft()))
        if tokens[0] == "=":
            tokens.popleft()
        value = _value(tokens, depth + len(keys))
        for key in reversed(keys):
            value = {key: value}
        found = _merged(found, value)
    return found


def _merged(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}


def _value(tokens: deque[str], depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    token = tokens.popleft()
    if token == "{":
        return _object(tokens, depth)
    if token != "[":
        return _scalar(token)
    items = []
    while tokens[0] != "]":
        items.append(_value(tokens, depth + 1))
        if tokens[0] == ",":
            tokens.popleft()
    tokens.popleft()
    return items


def _scalar(token: str) -> str:
    if token.startswith("<<"):
        return token.partition("\n")[2].rpartition("\n")[0] + "\n"
    if re.fullmatch(r"[\w.+-]+", token):
        return token
    if len(token) < 2:
        raise ValueError("a name or a value is missing")
    return str(json.loads(token, strict=False))
