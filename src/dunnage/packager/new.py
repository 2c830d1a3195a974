"""`dunnage new`: writes a definition for Terraform or Terragrunt code, or for a UDS bundle."""

from __future__ import annotations

import os
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from dunnage.definition.locate import FILE_NAMES
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.frozen import Frozen
from dunnage.packager.lint import lint
from dunnage.packager.options import StrPath, explaining_os_errors
from dunnage.packager.scaffold import Outline, ScaffoldComponent, definition_text
from dunnage.protocol.capabilities import Converts, Discovers
from dunnage.protocol.discover import ComponentDraft, Converted, MissingInput
from dunnage.protocol.registry import kinds


class StartedComponent(Frozen):
    name: str
    kind: str
    source: str
    needs: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()


class Started(Frozen):
    """What `new` wrote."""

    path: Path
    name: str
    engine: str
    components: tuple[StartedComponent, ...]
    variables: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    not_carried: tuple[str, ...] = ()
    """Programs that the tree calls, and that the deploying machine has to have."""
    passed_over: dict[str, str] = {}
    """Directories with code that became no component, each with the reason."""
    other_files: tuple[Path, ...] = ()
    """What it wrote besides the definition."""
    notes: tuple[str, ...] = ()
    """What a conversion left out, or what works differently."""
    problems: tuple[Problem, ...] = ()
    """What `lint` says of it."""


@explaining_os_errors()
def new(
    folder: StrPath = ".", *, name: str | None = None, provider_mirrors: Sequence[str] = ()
) -> Started:
    """Write `dunnage.yaml` for the code in `folder`. Nothing is run, and nothing overwritten."""
    given = Path(folder)
    for key, kind in kinds().items():
        if isinstance(kind, Converts) and (converted := kind.convert(given, name)):
            return _write_converted(converted, key)
    _check_folder(given)
    top = given.resolve()
    found, passed_over = _survey(top)
    if not found:
        raise DunnageError(
            f"there is nothing to deploy in {given}",
            detail="\n".join(f"{path} is {why}." for path, why in passed_over.items()),
            remedy="Name a directory that holds root modules or Terragrunt units, or is one.",
        )
    package = _valid_name(name or top.name, "platform")
    entries = _in_order(_named(found, top, package))
    outline = Outline(
        name=package,
        entries=entries,
        variables=_share_variables(entries),
        provider_mirrors=[_from_folder(mirror, top) for mirror in provider_mirrors],
        passed_over=passed_over,
    )
    path = given / FILE_NAMES[0]
    text = definition_text(outline)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return Started(
        path=path,
        name=package,
        engine=outline.engine.name,
        components=tuple(map(_summary, entries)),
        variables=tuple(outline.variables),
        tools=tuple(outline.tools),
        not_carried=tuple(name for name in outline.programs if name not in outline.tools),
        passed_over=passed_over,
        problems=tuple(lint(given)),
    )


def _write_converted(converted: Converted, kind: str) -> Started:
    _check_absent(converted.files)
    top = converted.source.parent.resolve()
    surveys = (each.discover(top) for each in kinds().values() if isinstance(each, Discovers))
    code = sorted(_printable(draft.folder, top) for each in surveys for draft in each.drafts)
    for path, text in converted.files.items():
        path.parent.mkdir(exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    definition, *others = converted.files
    sources = converted.components.items()
    return Started(
        path=definition,
        name=converted.name,
        engine="",
        components=tuple(StartedComponent(name=n, kind=kind, source=each) for n, each in sources),
        variables=tuple(converted.variables),
        passed_over=dict.fromkeys(code, f"not part of {converted.source.name}"),
        other_files=tuple(others),
        notes=tuple(converted.notes),
        problems=tuple(lint(definition)),
    )


def _check_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise DunnageError(
            f"{folder} is not a directory", remedy="Name the directory that holds your code."
        )
    _check_absent(folder / name for name in FILE_NAMES)


def _check_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise DunnageError(
                f"{path} exists already", remedy="Edit it, or move it away to start again."
            )


def _survey(top: Path) -> tuple[list[tuple[str, ComponentDraft]], dict[str, str]]:
    surveys = {
        key: each.discover(top) for key, each in kinds().items() if isinstance(each, Discovers)
    }
    raise_errors(problem for survey in surveys.values() for problem in survey.problems)
    found, passed_over = list[tuple[str, ComponentDraft]](), dict[Path, str]()
    for key, survey in surveys.items():
        taken = {path for other, each in surveys.items() if other != key for path in each.claimed}
        passed_over |= {path: why for path, why in survey.passed_over.items() if path not in taken}
        for draft in (each for each in survey.drafts if each.folder not in taken):
            # These cannot be escaped in a `source`.
            if re.search(r"\$\{\{|###ZARF_|[\ud800-\udfff]", os.path.relpath(draft.folder, top)):
                passed_over[draft.folder] = "named in a way that a definition cannot spell"
            elif draft.may_be_module and taken:
                passed_over[draft.folder] = "a module, to judge by its lack of backend and provider"
            else:
                found.append((key, draft))
    shown = {_printable(path, top): why for path, why in sorted(passed_over.items())}
    return sorted(found, key=lambda each: each[1].folder), shown


def _printable(path: Path, top: Path) -> str:
    return os.fsencode(os.path.relpath(path, top)).decode(errors="replace")


def _valid_name(text: str, otherwise: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain)[:60].strip("-") or otherwise


def _unique(name: str, taken: Sequence[str], joint: str) -> str:
    numbered = (f"{name}{joint}{number}" for number in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)


def _named(
    found: list[tuple[str, ComponentDraft]], top: Path, package: str
) -> list[ScaffoldComponent]:
    """Name the components by their paths, without the directories that all of them share."""
    shared = os.path.commonpath([draft.folder.parent for _, draft in found])
    entries: list[ScaffoldComponent] = []
    for kind, draft in found:
        source = os.path.relpath(draft.folder, top)
        path = os.path.relpath(draft.folder, max(shared, str(top), key=len))
        name = _valid_name(path, package if source == "." else "root")
        name = _unique(name, [each.name for each in entries], "-")
        entries.append(
            ScaffoldComponent(name, kind, "." if source == "." else f"./{source}", draft)
        )
        for file, part in draft.states.items():
            node = shlex.join([f"{name}/{part}".rstrip("/"), os.path.relpath(file, top)])
            draft.hints.append(
                "It has local state, which is never packed. To keep what exists, run this in "
                "the definition's directory before the first deploy:\n"
                f"  dunnage state import {package} {node}"
            )
    return entries


def _in_order(entries: list[ScaffoldComponent]) -> list[ScaffoldComponent]:
    by_name = {entry.name: entry for entry in entries}
    for entry in entries:
        for folder, location in entry.draft.needs.items():
            holders = (each for each in entries if folder.is_relative_to(each.draft.folder))
            holder = max(holders, key=lambda each: each.draft.folder, default=entry)
            if holder is not entry:
                entry.needs.setdefault(holder.name, location)
    while True:
        try:
            order = TopologicalSorter({each.name: each.needs for each in entries}).static_order()
            return [by_name[name] for name in order]
        except CycleError as error:
            needed, needing = error.args[1][:2]
            location = by_name[needing].needs.pop(needed)
            by_name[needing].draft.hints.append(
                f"{location} reads the state of {needed}, which waits for this one. "
                "No order suits both."
            )


def _share_variables(
    entries: list[ScaffoldComponent],
) -> dict[str, list[tuple[ScaffoldComponent, MissingInput]]]:
    """Inputs of one name and type share a variable, unless it would replace another's default."""

    def spelled(text: str) -> str:
        return _valid_name(text, "input").upper().replace("-", "_")

    defaulted = [name.upper() for entry in entries for name in entry.draft.defaulted]
    wanted = [(entry, each) for entry in entries for each in entry.draft.wanted]
    forms = {(each.name, each.type) for _, each in wanted}
    meanings = Counter(spelled(name) for name, _ in forms)
    variables: dict[str, list[tuple[ScaffoldComponent, MissingInput]]] = {}
    for entry, each in wanted:
        name = spelled(each.name)
        if name in defaulted or meanings[name] > 1:
            name = _unique(
                f"{spelled(entry.name)}_{name}", [*variables, *defaulted, *meanings], "_"
            )
        variables.setdefault(name, []).append((entry, each))
        entry.inputs[each.name] = name
    return variables


def _from_folder(mirror: str, top: Path) -> str:
    """Rewrite a relative mirror path so that it starts from the definition's directory."""
    if Path(mirror).is_absolute() or not Path(mirror).is_dir():
        return mirror
    return f"./{os.path.relpath(Path(mirror).resolve(), top)}"


def _summary(entry: ScaffoldComponent) -> StartedComponent:
    return StartedComponent(
        name=entry.name,
        kind=entry.kind,
        source=entry.source,
        needs=tuple(entry.needs),
        pass_env=tuple(entry.draft.pass_env),
        hints=tuple(entry.draft.hints),
    )
