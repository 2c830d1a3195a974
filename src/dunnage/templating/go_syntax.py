"""Just enough of Go's template syntax to hand data to Helm and to make missing keys fail."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

from dunnage import limits
from dunnage.templating.token import TOKEN

KEY_CHECK = "dunnage.require"
"""The template that is given a line, a value and the keys that lead into that value."""

_OPENING = re.compile(r"\{\{(?:-\s)?(?:/\*.*?(?:\*/|\Z))?", re.DOTALL)
_TOKEN = re.compile(
    r"""(?P<end>(?:\s+-)?\}\})
      | (?P<space>\s+)
      | (?P<chain>(?:\$\w*)?(?:\.[^\W\d]\w*)+)
      | "(?:[^"\\\n]|\\.)*+"? | `[^`]*` | '(?:[^'\\\n]|\\.)*+'?
      | \.?\d[\w.]* | \$?\w+ | .""",
    re.VERBOSE | re.DOTALL,
)
_COMMAND_ENDS = re.compile(r"\s*(?:[|)]|-?\}\})")
_COMMAND_STARTS = {"", "(", "|", "=", "if", "with", "range"}
_KEYWORD = re.compile(r"\{\{-?\s*(define|block|if|range|with|end)\b")
_ESCAPED = re.compile(rb'[^ -~]|["\\]')


def literal(value: Any) -> str:
    """An expression for `value`. Helm's own values would turn every whole number into a float."""
    if isinstance(value, dict):
        pairs = (f" {literal(str(key))} {literal(item)}" for key, item in value.items())
        return f"(dict{''.join(pairs)})"
    if isinstance(value, list | tuple):
        return f"(list{''.join(f' {literal(item)}' for item in value)})"
    if value is None:
        return "nil"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and abs(value) < 2**63:
        return str(value)
    if isinstance(value, int | float):
        return repr(float(value)) if math.isfinite(value) else f'(float64 "{value}")'
    raw = str(value).encode(errors="surrogateescape")
    return '"' + _ESCAPED.sub(lambda byte: b"\\x%02x" % ord(byte[0]), raw).decode() + '"'


def printed_as_is(template: str) -> Callable[[int], bool]:
    """Whether the text at a position goes straight to the output.

    Text within an action does not. Nor may that of a `define`, which `include` can pipe on.
    """
    spans: list[range] = []
    depth = start = 0
    for action in _actions(template)[0]:
        found = _KEYWORD.match(template, action.start)
        keyword = found[1] if found else ""
        if not depth:
            start, depth = action.start, int(keyword in ("define", "block"))
        elif keyword:
            depth += -1 if keyword == "end" else 1
        if not depth:
            spans.append(range(start, action.stop))
    return lambda at: not any(at in each for each in spans)


def _actions(template: str) -> tuple[list[range], list[range]]:
    """Where each action stands, and each string in double quotes within one."""
    actions: list[range] = []
    quoted: list[range] = []
    position = 0
    while opening := _OPENING.search(template, position):
        position = opening.end()
        while token := _TOKEN.match(template, position):
            position = token.end()
            quoted += [range(*token.span())] * token[0].startswith('"')
            if token["end"]:
                break
        actions.append(range(opening.start(), position))
    return actions, quoted


def values_read(template: str) -> Iterator[tuple[tuple[str, ...], bool]]:
    """The path of each value that it names, and whether rendering is sure to fail without it."""
    depth = 0
    for action in _actions(template)[0]:
        text = _OPENING.sub("", template[action.start : action.stop], count=1)
        words = [each[0] for each in _TOKEN.finditer(text) if not each["space"]]
        is_sure = not depth and not {"and", "or"}.intersection(words)
        for index, word in enumerate(words):
            root, *path = word.removeprefix("$").removeprefix(".").split(".")
            if root != "Values" or word[0] not in ".$" or words[index - 1] == ")":
                continue
            if is_sure or word[0] == ".":  # Zarf looks at no other
                yield tuple(path), is_sure
            if words[index - 1] == "index" and word[0] == ".":
                keys = list(takewhile(lambda each: each[0] in '"`', words[index + 1 :]))
                if _COMMAND_ENDS.match("".join(words[index + 1 + len(keys) :])):
                    yield (*path, *(each[1:-1] for each in keys)), False
        if keyword := _KEYWORD.match(template, action.start):
            depth += -1 if keyword[1] == "end" else 1


def token_is_code(template: str) -> bool:
    """Whether a Zarf token stands within an action, and not in double quotes."""
    if not (starts := [each.start() for each in TOKEN.finditer(template)]):
        return False
    actions, quoted = _actions(template)
    return any(
        any(at in each for each in actions) and not any(at in each for each in quoted)
        for at in starts
    )


def as_text_in(template: str) -> Callable[[int, str], str]:
    """How to write a value at a position of `template`, so that it stays text.

    Within an action that takes double quotes. Anywhere else in one, the value is code.
    """
    actions, quoted = _actions(template)

    def written(at: int, value: str) -> str:
        if any(at in each for each in quoted):
            return literal(value)[1:-1]
        if any(at in each for each in actions):
            return value
        text = re.sub(r"\{\{+|\A\{|\{\Z", lambda braces: f'{{{{"{braces[0]}"}}}}', value)
        # It must not touch a brace before it. The dash takes the space out again.
        touches = value.startswith("{") and template[:at].endswith("{")
        return " {{- " + text[2:] if touches else text

    return written


def with_key_checks(
    template: str, plain: Callable[[str], str] = str, name: str = "the template"
) -> str:
    """Helm cannot be told to fail on a missing key, so each `.a.b` is checked before it is read.

    Every line stays where it was. What is not valid is left for Helm to report. The text between
    actions passes through `plain`.
    """
    pieces: list[str] = []
    position, line = 0, 1
    while opening := _OPENING.search(template, position):
        line += template.count("\n", position, opening.end())
        pieces += (plain(template[position : opening.start()]), opening[0])
        action, position = _checked_action(template, opening.end(), line, name)
        line += action.count("\n")
        pieces.append(action)
    return "".join(pieces) + plain(template[position:])


def _checked_action(template: str, position: int, line: int, name: str) -> tuple[str, int]:
    pieces: list[str] = []
    opened: list[tuple[int, str]] = []
    closed: tuple[int, str] | None = None
    previous = ""
    while token := _TOKEN.match(template, position):
        text, position = token[0], token.end()
        if token["chain"]:
            # In `(…).key` the operand began at the parenthesis.
            start, before = closed or (len(pieces), previous)
            last = _COMMAND_ENDS.match(template, position)
            is_method_call = before == "|" or (before in _COMMAND_STARTS and not last)
            if not is_method_call:
                pieces[start:] = [_checked("".join(pieces[start:]), text, line)]
                previous, closed = text, None
                continue
        if text == "(":
            opened.append((len(pieces), previous))
            if len(opened) > limits.MAX_DEPTH:
                raise limits.too_deep(name, line=line)
        closed = opened.pop() if text == ")" and opened else None
        pieces.append(text)
        line += text.count("\n")
        if token["end"]:
            break
        if not token["space"]:
            previous = text
    return "".join(pieces), position


def _checked(group: str, chain: str, line: int) -> str:
    variable, *keys = chain.split(".")
    subject = variable or "."
    if group:
        subject, chain = f"($dunnage := {group})", f"$dunnage{chain}"
    # The check prints nothing, so `or` goes on to the value.
    return f'(or (include "{KEY_CHECK}" (list {line} {subject} {literal(keys)})) {chain})'
