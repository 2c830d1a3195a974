"""Finding the values of Kubernetes Secrets, also in text that cannot be parsed.

A Secret may be a Helm template, lie in a heredoc or a list, or be written on one line.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from dunnage.secret_names import named_secrets
from dunnage.state.leaves import leaves_of

_KIND = re.compile(r"""["']?\bkind["']? *[:=] *["']?Secret\b""")
_DATA = re.compile(r"""["']?(?<![\w.-])(stringData|data)["']? *([:=]) *""")
_KEY = r"""["']?[\w./-]+["']? *(?::|=(?= |"))"""
_QUOTED = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_COMPUTED = re.compile(r"\$?\{\{.*?\}\}|\$\{[^{}]*\}|###ZARF_\w+###")
_IN_BRACES = re.compile(rf"{_KEY}|({_QUOTED})|([{{}}])|([^\s,{{}}][^,{{}}\n]*)")
_LITERAL_IN_TEMPLATE = re.compile(r'(?:\{\{-?|\b(?:default|b64enc|quote)|:?=) *\(?"([^"\n]+)"')


def secret_data_in(data: Any) -> Iterator[str]:
    """What Secrets hold, and the value beside `sensitive: true`, at any depth of parsed data."""
    for each in (pending := [data]):
        if isinstance(each, dict):
            keys = ["stringData", *["data"] * (each.get("kind") == "Secret")]
            keys += ["value"] * str(each.get("path")).startswith("/stringData")  # a JSON patch
            held = leaves_of({key: each.get(key) for key in keys})
            texts = (str(value) for _, value in held if isinstance(value, str | int))
            yield from (piece for text in texts for piece in _literals(text))
            if each.get("sensitive") in (True, "true"):
                yield from named_secrets([each.get("default"), each.get("value")], secret=True)
            pending += each.values()
        elif isinstance(each, list):
            pending += each
        elif isinstance(each, str):
            yield from secret_data_in_text(each)


def secret_data_in_text(text: str) -> Iterator[str]:
    """The values under each `stringData`, and under the `data` beside `kind: Secret`."""
    if "stringData" not in text and not _KIND.search(text):
        return
    lines = text.splitlines()
    kinds = [(n, found.start()) for n, line in enumerate(lines) if (found := _KIND.search(line))]
    beside_kind = {(n, column) for at, column in kinds for n in _mapping_around(lines, at, column)}
    with_kind = {number for number, _ in kinds}
    for number, line in enumerate(lines):
        for key in _DATA.finditer(line):
            if key[1] == "data" and not (
                (number, key.start()) in beside_kind or number in with_kind
            ):
                continue
            rest, below = line[key.end() :], _nested_lines(lines, number, key.start())
            if rest.startswith("{") and not rest.startswith("{{"):
                yield from _in_braces("\n".join([rest, *below]), quoted_only=key[2] == "=")
            elif key[2] == ":":
                yield from _in_block([rest, *below])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_filler(line: str) -> bool:
    """Whether its indentation says nothing."""
    return not line.strip() or line.lstrip().startswith(("{{", "#", "%{"))


def _mapping_around(lines: list[str], start: int, column: int) -> range:
    """The lines of the mapping that has a key at this place."""

    def is_inside(number: int) -> bool:
        line = lines[number]
        return _is_filler(line) or (_indent(line) >= column and line.strip() != "---")

    first, end = start, start + 1
    while first and is_inside(first):  # its first line may start with a dash
        first -= 1
    while end < len(lines) and is_inside(end):
        end += 1
    return range(first, end)


def _nested_lines(lines: list[str], start: int, column: int) -> list[str]:
    depth = min(column, len(lines[start]) - len(lines[start].lstrip(" \t-")))
    later = (lines[number] for number in range(start + 1, len(lines)))
    return list(takewhile(lambda line: _is_filler(line) or _indent(line) > depth, later))


def _in_block(lines: list[str]) -> Iterator[str]:
    """Keys stay visible. A deeper line is part of a value, whatever it looks like."""
    level = min((_indent(each) for each in lines[1:] if not _is_filler(each)), default=0)
    for line in lines:
        value = line.strip()
        if _indent(line) <= level:
            value = "" if value.startswith("#") else re.sub(rf"^{_KEY} *([|>][-+]?$)?", "", value)
        yield from _literals(value)


def _in_braces(text: str, *, quoted_only: bool) -> Iterator[str]:
    depth = 0
    yield from _LITERAL_IN_TEMPLATE.findall("".join(_COMPUTED.findall(text)))
    for quoted, brace, bare in _IN_BRACES.findall(_COMPUTED.sub("\0", text)):
        depth += {"{": 1, "}": -1}.get(brace, 0)
        if not depth:
            return
        yield from _literals(quoted or ("" if quoted_only else bare))


def _literals(value: str) -> Iterator[str]:
    """The parts of a value that are written out, as against those that a template computes."""
    yield from _LITERAL_IN_TEMPLATE.findall("".join(_COMPUTED.findall(value)))
    pieces = (each.strip("\"' ") for each in _COMPUTED.sub("\0", value).split("\0"))
    yield from (each for each in pieces if any(map(str.isalnum, each)))
