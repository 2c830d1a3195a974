"""What `diff` shows of two packages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from dunnage.cli.views.text import count, line
from dunnage.packager.diff import Difference, PackageDiff

_TITLES = {
    "definition": "Definition",
    "policy": "Policies",
    "code": "Code and files",
    "other": "Other entries",
    "index": "What `create` worked out",
    "build": "About the builds",
}
_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}
_STYLES = {"+": "green", "-": "red", "@": "dim"}


def diff_lines(found: PackageDiff, *, summary: bool) -> Iterator[Text]:
    for word, package in (("old", found.old), ("new", found.new)):
        yield line((f"{word}  ", "dim"), (str(package), "bold"), f"  {package.digest}")
    for category, group in groupby(found.differences, lambda each: each.category):
        yield line()
        yield line((_TITLES.get(category, f"{category.capitalize()}s"), "bold"))
        alike: dict[Difference, list[str]] = {}
        for each in group:
            alike.setdefault(each.model_copy(update={"component": ""}), []).append(each.component)
        for each, components in alike.items():
            yield _heading(each, components)
            for text in () if summary else each.lines:
                yield line("      ", (text, _STYLES.get(text[0], "")))
    number = sum(each.category != "build" for each in found.differences)
    yield line()
    yield line("The packages hold the same." if found.same else f"{count(number, 'difference')}.")


def _heading(each: Difference, components: Sequence[str]) -> Text:
    owners = f"{', '.join(components)}: " if any(components) else ""
    facts = " -> ".join(filter(None, (each.before, each.after)))
    facts = re.sub(r"(?<=sha256:[0-9a-f]{12})[0-9a-f]{52}", "", facts)
    return line("  ", _SIGNS[each.change], f" {owners}{each.name}", (f"  {facts}".rstrip(), "dim"))
