"""The small pieces that every view is made of."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from rich.cells import cell_len
from rich.text import Span, Text

from dunnage.display import count as count
from dunnage.display import listed as listed
from dunnage.display import moment as moment
from dunnage.display import one_line
from dunnage.display import tally as tally

Part = str | tuple[str, str]


def line(*parts: Part) -> Text:
    """Build one line from texts and (text, style) pairs. None of it is read as markup."""
    whole, spans = "", []
    for text, style in map(_with_style, parts):
        start, whole = len(whole), whole + one_line(text)
        if style and text:
            spans.append(Span(start, len(whole), style))
    return Text(whole, spans=spans)


def _with_style(part: Part) -> tuple[str, str]:
    return (part, "") if isinstance(part, str) else part


def columns(rows: Sequence[Sequence[Part]], *, indent: str = "") -> list[Text]:
    """Align rows in columns, without cutting them, so that a script can read them too."""
    taken = [[cell_len(one_line(_with_style(cell)[0])) for cell in row] for row in rows]
    widths = [max(column) for column in zip(*taken, strict=True)]
    lines = []
    for row, lengths in zip(rows, taken, strict=True):
        gaps = (" " * (width - length + 2) for width, length in zip(widths, lengths, strict=True))
        lines.append(line(indent, *chain.from_iterable(zip(row, gaps, strict=True))))
        lines[-1].rstrip()
    return lines


def prose(description: str) -> str:
    """Join the lines of a description, which its author wrapped to suit the definition."""
    return " ".join(description.split())


def headed(*titles: str) -> list[Part]:
    return [(title, "dim") for title in titles]


def size(length: float) -> str:
    for unit in ("B", "kB", "MB"):
        if length < 999.5:
            return f"{length:.0f} {unit}"
        length /= 1000
    return f"{length:.2f} GB"


def duration(seconds: float) -> str:
    if seconds >= 60:
        return f"{int(seconds // 60)} min {int(seconds % 60)} s"
    return f"{round(seconds, 1):g} s"
