"""A token's place in a text, and the value that replaces it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

TOKEN = re.compile(r"###(ZARF_[A-Z0-9_]+)###")
VARIABLE, CONSTANT = "ZARF_VAR_", "ZARF_CONST_"

Edit = tuple[int, int, str]
"""The start and end of a piece of text, and what takes its place."""

_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class Token:
    start: int
    end: int
    value: str
    is_text: bool = False
    """The value is a string, whatever it looks like."""
    indent: int | None = None
    """With `autoIndent`, the spaces before each further line of the value."""

    @property
    def pasted(self) -> str:
        """The value as Zarf writes it, with no escaping."""
        return self.value.replace("\n", "\n" + " " * (self.indent or 0))


def edited(text: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]`, with the edits made."""
    pieces: list[str] = []
    for first, last, new in sorted(edits):
        pieces += (text[start:first], new)
        start = last
    return "".join(pieces) + text[start:end]


def paste(text: str, tokens: Sequence[Token]) -> str:
    return edited(text, ((each.start, each.end, each.pasted) for each in tokens))


def is_only_a_token(text: str, tokens: Sequence[Token]) -> bool:
    """Whether one token is the whole text, so that its value is the file, as a kubeconfig is."""
    return len(tokens) == 1 and not edited(text, [(tokens[0].start, tokens[0].end, "")]).strip(
        "\ufeff \t\r\n"
    )


def quoted(text: str) -> str:
    """A string in double quotes, which JSON, YAML and TOML all read back as `text`."""
    written = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", written)
