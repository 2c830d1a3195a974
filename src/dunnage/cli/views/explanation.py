"""What `explain` and `new` tell."""

from __future__ import annotations

import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from dunnage.cli.views.problems import problem_lines
from dunnage.cli.views.text import Part, columns, count, headed, line
from dunnage.display import literal

if TYPE_CHECKING:
    from dunnage.errors import Problem
    from dunnage.packager.new import Started
    from dunnage.protocol.explain import Configured, Explained, Setting, SettingSource
    from dunnage.verbs.explain.explain import Explanation

_LONGEST_VALUE = 200
_WIDEST_COLUMN = 52
_ROUTINE = {"the shell": "From the shell", "dunnage": "Set by dunnage"}
Row = tuple[Text, Text]


def explanation_lines(explanation: Explanation) -> Iterator[Text]:
    yield line((f"{explanation.package} as {explanation.deployment}", "bold"))
    told: set[Problem] = set()
    environments: dict[str, str] = {}
    for node in explanation.nodes:
        # The units of a tree share their component's environment, and its faults.
        key = node.model_dump_json(include={"environment", "withheld"})
        first = environments.setdefault(key, node.node) if node.environment else node.node
        problems = [each for each in node.problems if each not in told]
        told.update(problems)
        yield line()
        yield line((node.node, "bold"), (f"  {node.kind}", "dim"))
        yield from list(_node_lines(node, first)) or [line(("  It takes no inputs.", "dim"))]
        yield from (Text("  ") + each if each else each for each in problem_lines(problems))
    if explanation.left_out:
        yield line()
    for name, reason in explanation.left_out.items():
        yield line((f"{name} is left out: {reason}", "dim"))


def started_lines(started: Started) -> Iterator[Text]:
    total = count(len(started.components), "component")
    engine = f" on {started.engine}" if started.engine else ""
    yield line("Wrote ", (str(started.path), "bold"), f", with {total}{engine}.")
    yield from (line("Wrote ", (str(each), "bold"), ".") for each in started.other_files)
    yield line()
    rows = [headed("COMPONENT", "KIND", "SOURCE")]
    rows += ([each.name, each.kind, each.source] for each in started.components)
    yield from columns(rows, indent="  ")
    facts = {
        "Variables to set": started.variables,
        "Passed from the shell": sorted({p for each in started.components for p in each.pass_env}),
        "Tools bundled": started.tools,
        "Needed where you deploy": started.not_carried,
        "Left out": tuple(started.passed_over),
    }
    listed: list[list[Part]] = [
        [(title, "dim"), ", ".join(names)] for title, names in facts.items() if names
    ]
    yield from [line(), *columns(listed, indent="  ")] if listed else []
    for component in started.components:
        for hint in component.hints:
            said, *command = hint.split("\n  ", 1)  # a command to run has a line of its own
            yield from (line(), line((f"{component.name}: ", "yellow"), said))
            yield from (line("  ", each) for each in command)
    for note in started.notes:
        yield from (line(), line(("Note: ", "yellow"), note))
    yield from [line(), *problem_lines(started.problems)] if started.problems else []
    folder = shlex.quote(str(started.path.parent))
    yield from (line(), line(f"Read it through, and then run `dunnage explain {folder}`."))


def _node_lines(node: Explained, same_environment: str) -> Iterator[Text]:
    yield from [_title("Inputs"), *_table(node.inputs)] if node.inputs else []
    if same_environment != node.node:
        yield _title("Environment", f"as for {same_environment}")
    elif node.environment:
        yield from _environment(node)
    for file in node.generated:
        yield _title(f"Generated {file.path}", str(file.location or ""))
        yield from [line(("    " + file.waiting, "yellow"))] if file.waiting else []
        yield from (
            line(("    | " if each else "    |", "dim"), each)
            for each in file.text.strip("\n").splitlines()
        )
    for provider in (each for each in node.providers if each.settings):
        yield from _block("Provider", provider)
    if bare := [each.name for each in node.providers if not each.settings]:
        yield _title("Providers with no settings", ", ".join(bare))
    for target in node.targets:
        yield _title(f"Target of {target.provider}")
        yield from _wrapped(target.describe(sources=True), "")
    if node.backend:
        yield from _block("Backend", node.backend)


def _environment(node: Explained) -> Iterator[Text]:
    yield _title("Environment")
    yield from _table([each for each in node.environment if not _routine_origin(each)])
    for origin, title in _ROUTINE.items():
        if names := [each.name for each in node.environment if _routine_origin(each) == origin]:
            yield from _wrapped(f"{title}: {', '.join(names)}", "dim")
    if node.withheld:
        yield from _wrapped(
            f"Set in this shell, and withheld: {', '.join(node.withheld)}", "yellow"
        )


def _width() -> int | None:
    """None off a terminal, where a row stays one line, for `grep`."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def _wrapped(text: str, style: str) -> Iterator[Text]:
    wrapper = textwrap.TextWrapper(max(_width() or 100, 20), "    ", "      ")
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    return (line((each, style)) for each in wrapper.wrap(text))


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


def _table(settings: Sequence[Setting]) -> Iterator[Text]:
    """A long value does not push the others' sources to the right."""
    rows = [row for setting in settings for row in _rows(setting, "    ")]
    widths = (cell_len(left.plain) for left, right in rows if right)
    column = 2 + max((each for each in widths if each <= _WIDEST_COLUMN), default=0)
    most = _width()
    for left, right in rows:
        row = left + " " * max(2, column - cell_len(left.plain)) + right if right else left
        if right and most and cell_len(row.plain) > most:
            indent = len(left.plain) - len(left.plain.lstrip()) + 4
            yield from (left, Text(" " * indent) + right)
        else:
            yield row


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


def _shown(source: SettingSource) -> tuple[str, str]:
    if source.value is None and (source.waiting or source.written):
        text, style = (None if source.uses else source.written) or "(not known yet)", "yellow"
        text = " ".join(text.split())
    else:
        text, style = literal(source.value), ""
    return (text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"), style


def _origin(source: SettingSource) -> Text:
    is_known = source.value is not None and not source.uses
    written = " ".join((source.written or "").split()) if is_known else ""
    parts = (source.origin, source.location, written if len(written) <= _WIDEST_COLUMN else "")
    return line((", ".join(str(each) for each in parts if each), "dim"))
