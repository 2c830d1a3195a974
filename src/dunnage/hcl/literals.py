"""Writing data as HCL literals, and parsing them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from dunnage.hcl.parser import parse_expression

_SHORT_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def parse_literal(text: str) -> Any:
    """The data that `text` spells, such as `["a", "b"]` or `{a = 1}`. ValueError if it is code."""
    return parse_expression(text).data()


def quote(text: str) -> str:
    """An HCL string whose value is exactly `text`."""
    return f'"{escape(text)}"'


def escape(text: str) -> str:
    """`text` as it has to be written between double quotes."""

    def escaped(found: re.Match[str]) -> str:
        return "".join(_SHORT_ESCAPES.get(each, f"\\u{ord(each):04x}") for each in found[0])

    # HCL counts signs in pairs, so one that comes before another's `{` is spelled as a number.
    text = re.sub(r'[\\"\x00-\x1f\x7f\ufeff]|(?<![$%])[$%]+(?=[$%]\{)', escaped, text)
    return text.replace("${", "$${").replace("%{", "%%{")


def render(value: Any) -> str:
    """Data as an HCL expression, on one line."""
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, Mapping):
        items = (f"{quote(str(key))} = {render(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(render, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"HCL has no number {value}")
    return json.dumps(value)
