"""Verdicts and notices as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rich.text import Text

from dunnage.cli.views.text import line
from dunnage.verbs.report.notices import Notice
from dunnage.verbs.report.verdicts import TONES, Verdict

STYLES = {"bad": "red", "warn": "yellow", "info": "cyan", "good": "green", "none": "", "": ""}


def styled(*verdicts: Verdict) -> tuple[str, str]:
    """Their words together, in the colour of the worst."""
    worst = min((each.tone for each in verdicts), key=TONES.index)
    return ", ".join(each.word for each in verdicts), STYLES[worst]


def notice_lines(notices: Iterable[Notice], indent: str, *, named: bool = False) -> Iterator[Text]:
    """With `named`, each starts with its node."""
    for each in notices:
        node = f"{each.node}: " if named and each.node else ""
        head = f"{each.sign} {node}{each.subject or each.text}"
        yield line(indent, (head, STYLES[each.tone]), f"  {each.text}" if each.subject else "")
        inner = f"{indent}    "
        if place := each.location:
            source = f"  {place.text}" if place.text else ""
            yield line(inner, "at ", (str(place), "cyan"), (source, "dim"))
        for text in (*each.detail.splitlines(), *each.remedy.splitlines()):
            yield line(f"{inner}{text}".rstrip())
        if each.log:
            yield line(inner, ("Full log: ", "dim"), each.log)
