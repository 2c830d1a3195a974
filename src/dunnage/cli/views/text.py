"""The small pieces that every view is made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import chain

from rich.cells import cell_len
from rich.text import Span, Text

from dunnage.display import one_line

Part = str | tuple[str, str]

_ACTIONS = {
    "create": ("to create", "created"),
    "update": ("to update", "updated"),
    "replace": ("to replace", "replaced"),
    "delete": ("to destroy", "destroyed"),
    "import": ("to import", "imported"),
    "move": ("to move", "moved"),
    "push": ("to push", "pushed"),
    "run": ("to run", "run"),
    "forget": ("to forget", "forgotten"),
    "unknown": ("with an unknown action", "changed by an unknown action"),
}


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


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], *, most: int) -> str:
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"


def tally(total: Mapping[str, int], *, done: bool = False) -> str:
    return ", ".join(
        f"{total[key]} {words[done]}" for key, words in _ACTIONS.items() if key in total
    )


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


def moment(when: datetime) -> str:
    return when.astimezone().strftime("%Y-%m-%d %H:%M %Z")
