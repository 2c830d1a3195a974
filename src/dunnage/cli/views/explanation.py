"""What `explain` and `new` tell."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from dunnage.cli.views.problems import problem_lines
from dunnage.cli.views.text import Part, columns, count, headed, line, value

if TYPE_CHECKING:
    from dunnage.kinds.explained import Configured, Explained, Setting, Source
    from dunnage.lifecycle.explaining import Explanation
    from dunnage.lifecycle.starting import Started

_LONGEST_VALUE = 200
_WIDEST_COLUMN = 52
_ROUTINE = {"the shell": "From the shell", "dunnage": "Set by dunnage"}
Row = tuple[Text, Text]


def explanation_lines(explanation: Explanation) -> Iterator[Text]:
    yield line((f"{explanation.package} as {explanation.deployment}", "bold"))
    for node in explanation.nodes:
        yield line()
        yield line((node.node, "bold"), (f"  {node.kind}", "dim"))
        yield from list(_node_lines(node)) or [line(("  It takes no inputs.", "dim"))]
    if explanation.left_out:
        yield line()
    for name, reason in explanation.left_out.items():
        yield line((f"{name} is left out: {reason}", "dim"))


def started_lines(started: Started) -> Iterator[Text]:
    total = count(len(started.components), "component")
    yield line("Wrote ", (str(started.path), "bold"), f", with {total} on {started.engine}.")
    yield line()
    rows = [headed("COMPONENT", "KIND", "SOURCE")]
    rows += ([each.name, each.kind, each.source] for each in started.components)
    yield from columns(rows, indent="  ")
    facts = {
        "Variables to set": started.variables,
        "Passed from the shell": sorted({p for each in started.components for p in each.pass_env}),
        "Tools carried": started.tools,
        "Needed where you deploy": started.not_carried,
        "Left out": tuple(started.passed_over),
    }
    listed: list[list[Part]] = [
        [(title, "dim"), ", ".join(names)] for title, names in facts.items() if names
    ]
    yield from [line(), *columns(listed, indent="  ")] if listed else []
    for component in started.components:
        for hint in component.hints:
            yield from (line(), line((f"{component.name}: ", "yellow"), hint))
    yield from [line(), *problem_lines(started.problems)] if started.problems else []
    folder = shlex.quote(str(started.path.parent))
    yield from (line(), line(f"Read it through, and then run `dunnage explain {folder}`."))


def _node_lines(node: Explained) -> Iterator[Text]:
    yield from _section(_title("Inputs"), node.inputs)
    routine = [each for each in node.environment if _routine_origin(each)]
    if node.environment:
        yield _title("Environment")
        yield from _table([each for each in node.environment if each not in routine])
    for origin, title in _ROUTINE.items():
        if names := [each.name for each in routine if _routine_origin(each) == origin]:
            yield line((f"    {title}: {', '.join(names)}", "dim"))
    if node.withheld:
        yield line(("    Set in this shell, and withheld: ", "yellow"), ", ".join(node.withheld))
    for file in node.generated:
        yield _title(f"Generated {file.path}", str(file.location or ""))
        yield from [line(("    " + file.waiting, "yellow"))] if file.waiting else []
        yield from (line(("    | ", "dim"), each) for each in file.text.strip("\n").splitlines())
    for provider in node.providers:
        yield from _block("Provider", provider)
    for target in node.targets:
        yield _title(f"Target of {target.provider}")
        yield line(f"    {target.describe(sources=True)}")
    if node.backend:
        yield from _block("Backend", node.backend)
    yield from (Text("  ") + each if each else each for each in problem_lines(node.problems))


def _routine_origin(setting: Setting) -> str | None:
    """Proxies and the like are told in full, since they decide what is reached."""
    origin = setting.source.origin if setting.source else None
    notable = "proxy" in setting.name.lower() or any(each.key for each in setting.overrode)
    return origin if origin in _ROUTINE and not notable else None


def _title(text: str, place: str = "") -> Text:
    return line((f"  {text}", "cyan"), (f"  {place}" if place else "", "dim"))


def _block(noun: str, block: Configured) -> Iterator[Text]:
    yield _title(f"{noun} {block.name}", str(block.location or ""))
    yield from [line((f"    {block.note}", "dim"))] if block.note else []
    yield from _table(block.settings)


def _section(title: Text, settings: Sequence[Setting]) -> list[Text]:
    return [title, *_table(settings)] if settings else []


def _table(settings: Sequence[Setting]) -> Iterator[Text]:
    """A long value does not push the others' sources to the right."""
    rows = [row for setting in settings for row in _rows(setting, "    ")]
    widths = (cell_len(left.plain) for left, _ in rows)
    width = max((each for each in widths if each <= _WIDEST_COLUMN), default=0)
    for left, right in rows:
        yield left + " " * max(2, width + 2 - cell_len(left.plain)) + right if right else left


def _rows(setting: Setting, indent: str, *, is_used: bool = False) -> Iterator[Row]:
    name: Part = (setting.name, "" if is_used else "bold")
    if not (source := setting.source):
        yield line(indent, name, (" has no value", "red")), line()
        return
    is_told_below = any(use.source is None or use.source.waiting for use in source.uses)
    if source.waiting and is_used:
        yield line(indent, (source.waiting, "yellow")), line()
    else:
        yield line(indent, name, " = ", _shown(source)), _origin(source)
        if source.waiting and not is_told_below:
            yield line(f"{indent}  ", (source.waiting, "yellow")), line()
    for use in source.uses:
        yield from _rows(use, f"{indent}  ", is_used=True)
    for other in setting.overrode:
        yield line((f"{indent}  overrides {_shown(other)[0]}", "dim")), _origin(other)


def _shown(source: Source) -> tuple[str, str]:
    if source.value is None and (source.waiting or source.written):
        text, style = (None if source.uses else source.written) or "(not known yet)", "yellow"
        text = " ".join(text.split())
    else:
        text, style = value(source.value), ""
    return (text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"), style


def _origin(source: Source) -> Text:
    is_known = source.value is not None and not source.uses
    written = " ".join((source.written or "").split()) if is_known else ""
    parts = (source.origin, source.location, written if len(written) <= _WIDEST_COLUMN else "")
    return line((", ".join(str(each) for each in parts if each), "dim"))
