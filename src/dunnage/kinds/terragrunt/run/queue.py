"""Asking Terragrunt which units `run --all` would run, and what each depends on.

`find` and `list` build their own queue, which differs: they overlook `prevent_destroy`, and the
`if` of an `exclude`. So this starts the real `run --all`, which prints its queue and asks whether
to go on. With no terminal to answer, it ends there, before any hook or engine has run.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terragrunt.run.cli import ONE_UNIT, Terragrunt
from dunnage.kinds.terragrunt.run.relay import EngineCall, EngineReply

_QUESTION = "Are you sure you want to run"
# A list, or from 1.1 on a tree.
_QUEUED = re.compile(r"^(?:- (?:Unit|Module) |[│ ]*[├╰└]── )(.+)$", re.MULTILINE)
_IN_GRAPH = re.compile(r'^\t"(.*?)"(?: -> "(.*)")? ?(?:\[.*\])?;$', re.MULTILINE)
_CONFIGS = ("terragrunt.hcl", "terragrunt.hcl.json")
_MADE_BY_RUNS = (".terragrunt-cache", ".terraform")

Explain = Callable[[EngineReport], DunnageError]
"""Makes the error for a Terragrunt command that failed."""


def plain_error(report: EngineReport) -> DunnageError:
    [first, *_] = report.diagnostics("error")
    return DunnageError(first["summary"], detail=first["detail"])


def no_outputs(call: EngineCall) -> EngineReply:
    """Answer for the engine as if nothing had been applied."""
    return EngineReply(text="{}" if call.arguments[:1] == ["output"] else "")


def generate_stacks(
    terragrunt: Terragrunt, stacks: Iterable[Path], explain: Explain = plain_error
) -> None:
    for stack in stacks:
        report = terragrunt.run(["stack", "generate"], stack, no_outputs, settings=ONE_UNIT)
        if report.code != 0:
            terragrunt.stop.check()
            raise explain(report)


def config_folders(top: Path) -> Iterator[Path]:
    """The directories that Terragrunt takes for units, whether or not they are meant as such."""
    for parent, folders, files in os.walk(top):
        folders[:] = sorted(each for each in folders if each not in _MADE_BY_RUNS)
        if any(name in files for name in _CONFIGS):
            yield Path(parent)


class Queue:
    """The questions about a throwaway copy of a tree, whose stacks are generated already."""

    def __init__(
        self,
        terragrunt: Terragrunt,
        folder: Path,
        not_units: Collection[Path] = (),
        explain: Explain = plain_error,
    ) -> None:
        """`not_units` hold a `terragrunt.hcl` that is only included, or copied by a stack."""
        self._terragrunt, self._folder, self._explain = terragrunt, folder, explain
        paths = (f"./{os.path.relpath(each, folder)}" for each in not_units)
        self._not_units = [path.removesuffix("/.") for path in paths]
        self._flags = terragrunt.excluding(self._not_units)

    def units(self, command: str) -> set[Path]:
        """The directories in which `run --all` would run `apply` or `destroy`."""
        terragrunt = self._terragrunt
        # Either would answer the question with yes.
        settings: dict[str, str | None] = {"TG_NON_INTERACTIVE": None, "TF_INPUT": None}
        if terragrunt.release.asks_about_other_units:
            settings["TG_QUEUE_EXCLUDE_EXTERNAL"] = "true"
        arguments = terragrunt.for_all(command, self._flags)
        report = terragrunt.run(arguments, self._folder, no_outputs, settings=settings)
        queue, asked, _ = report.plain_text().partition(_QUESTION)
        terragrunt.stop.check()
        if not asked and report.code != 0:
            raise self._explain(report)
        if not asked:
            raise DunnageError(
                "Terragrunt did not say which units it would run", detail=report.plain_text()
            )
        return set(map(self._path, _QUEUED.findall(queue)))

    def dependencies(self) -> dict[Path, set[Path]]:
        """What each unit depends on. A unit that a filter leaves out may be missing."""
        flags = self._flags
        if not self._terragrunt.release.graph_takes_flags:
            flags = []
            with (self._folder / ".terragrunt-excludes").open("a", encoding="utf-8") as file:
                file.writelines(f"\n{each}" for each in self._not_units)
        report = self._terragrunt.run(self._terragrunt.for_graph(flags), self._folder, no_outputs)
        if report.code != 0:
            self._terragrunt.stop.check()
            raise self._explain(report)
        graph: dict[Path, set[Path]] = {}
        for unit, dependency in _IN_GRAPH.findall(report.plain_text()):
            needs = graph.setdefault(self._path(unit), set())
            needs.update([self._path(dependency)] if dependency else ())
        return graph

    def _path(self, printed: str) -> Path:
        path = Path(os.path.normpath(self._folder / printed))
        return path.parent if path.name in (*_CONFIGS, "terragrunt.stack.hcl") else path
