"""The JSONPath that `kubectl wait` takes: fields, indexes, wildcards and filters."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from dunnage import limits
from dunnage.errors import DunnageError

_STEP = re.compile(
    r"""(?P<deep>\.(?=\.))
    | \.?\[\?\((?P<left>@.*?)(?:(?P<test>==|!=|<=|>=|<|>)(?P<right>.*?))?\)\]
    | \.?\[(?P<index>-?\d+)\]
    | (?P<all>\.\*|\.?\[\*\])
    | \.?\[['"]?(?P<quoted>[^\]'":?]+)['"]?\]
    | \.(?P<field>(?:\\.|[^.\[\]\s])+)""",
    re.VERBOSE,
)
_LONGEST = 1000
_MOST_MATCHES = 100_000
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def find(path: str, data: Any) -> list[Any]:
    if len(path) > _LONGEST:
        raise limits.over_limit("the JSONPath", f"has more than {_LONGEST:,} characters")
    rest = path.strip().lstrip("$@")
    rest = rest if rest[:1] in ".[" else f".{rest}"
    found = [data]
    while rest:
        if not (step := _STEP.match(rest)):
            raise DunnageError(
                f"cannot read the JSONPath {{{path}}} at '{rest}'",
                remedy="Write it like {.status.phase}=Running.",
            )
        matches = (each for value in found for each in _follow(step, value))
        if len(found := list(islice(matches, _MOST_MATCHES + 1))) > _MOST_MATCHES:
            raise limits.over_limit("the JSONPath", f"matches more than {_MOST_MATCHES:,} values")
        rest = rest[step.end() :]
    return found


def _follow(step: re.Match[str], value: Any) -> Iterator[Any]:
    items = value if isinstance(value, list) else []
    children = list(value.values()) if isinstance(value, dict) else items
    if step["deep"]:
        yield value
        yield from (each for child in children for each in _follow(step, child))
    elif step["all"]:
        yield from children
    elif step["index"]:
        if -len(items) <= (index := int(step["index"])) < len(items):
            yield items[index]
    elif step["left"]:
        yield from (item for item in items if _passes(step, item))
    elif isinstance(value, dict):
        key = re.sub(r"\\(.)", r"\1", step["field"] or step["quoted"])
        if key in value:
            yield value[key]


def _passes(step: re.Match[str], item: Any) -> bool:
    found = find(step["left"], item)
    if not found or not step["test"]:
        return bool(found)
    test, right = _TESTS[step["test"]], step["right"].strip()
    if type(found[0]) in (int, float) and re.fullmatch(r"-?\d+(\.\d+)?", right):
        return test(found[0], float(right))
    return test(as_text(found[0]), right.strip("'\""))
