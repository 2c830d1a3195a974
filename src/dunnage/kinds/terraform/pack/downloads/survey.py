"""What a component's code requests, given its definition. Nothing is fetched here."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

from dunnage import host
from dunnage.disk import real_parent
from dunnage.hcl.module import Argument, SourceFile
from dunnage.hcl.values import UNKNOWN, Unknown
from dunnage.kinds.terraform.pack.downloads.decide import Decision, Listed
from dunnage.kinds.terraform.pack.downloads.find import Code, Finder
from dunnage.kinds.terraform.pack.downloads.needs import FileNeed
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph
from dunnage.kinds.terraform.pack.root import SourceRoot
from dunnage.kinds.terraform.pack.shell.files import CodeFiles
from dunnage.kinds.terraform.pack.shell.text import LATER
from dunnage.kinds.terraform.settings import Download, TerraformSettings
from dunnage.protocol.pack import LintContext

_MOST_CHOICES = 1000
_REFERENCE = re.compile(r"\$\{\{\s*(var|const)(?:ant)?s\.(\w+)\s*\}\}|###ZARF_(VAR|CONST)_(\w+)###")


class Survey:
    def __init__(
        self, entries: Sequence[Download], env: Mapping[str, Any], key: str, context: LintContext
    ) -> None:
        """`key` is the block that has the `downloads` and the `env`."""
        self._context, self._package = context, context.definition.package
        self._env = {name: each if isinstance(each, str) else UNKNOWN for name, each in env.items()}
        self._constants = {f"CONST_{each.name}": each.value for each in self._package.constants}
        self._defaults = {
            f"VAR_{each.name}": each.default
            for each in self._package.variables
            if each.default is not None and each.type == "raw" and not each.sensitive
        }
        self.listed = Listed.of(
            (entry, replace(context.locate(key, "downloads", index), text=None))
            for index, entry in enumerate(entries)
        )

    def code(
        self,
        graph: ModuleGraph,
        files: CodeFiles,
        assigned: Iterable[Mapping[str, Any]],
        inputs: Mapping[Any, Any] | None = None,
    ) -> Code:
        """`assigned` has the values in each choice of variable files. `inputs` are Terragrunt's."""
        names, zarf = graph.nodes[0].module.variables, {e.name for e in self._package.variables}
        weaker: dict[Any, Any] = {
            n: f"###ZARF_VAR_{n.upper()}###" for n in names if n.upper() in zarf
        }
        if any(isinstance(name, Unknown) for name in inputs or ()):
            weaker = dict.fromkeys(names, UNKNOWN)
        weaker |= inputs or {}
        weaker |= {n: self._env[f"TF_VAR_{n}"] for n in names if f"TF_VAR_{n}" in self._env}
        values = [{**weaker, **each, **self._context.component.inputs} for each in assigned]
        platforms = self._package.platforms or (host.this_platform(),)
        tools = [tool.name for tool in self._package.tools]
        return Code(graph, files, values, platforms, self._env, tools)

    def decide(
        self, code: Code, read: Callable[[set[str], FileNeed], str] = lambda *_: LATER
    ) -> Decision:
        """`read` takes the secrets so far, and gives the text of a download that a script reads."""
        decision = Decision(self.listed, secrets := set[str]())
        usual = self._constants | self._defaults
        for need in Finder(code, secrets, partial(_filled, usual), partial(read, secrets)).find():
            decision.add(need)
        if self._defaults:
            # A deploy may turn on what a variable's default turns off.
            otherwise = Decision(self.listed, secrets)
            for need in Finder(code, secrets, partial(_filled, self._constants)).find():
                otherwise.add(need)
            known = {(each.owner, each.address, each.chart) for each in decision.charts}
            decision.charts += (
                c for c in otherwise.charts if (c.owner, c.address, c.chart) not in known
            )
            decision.files += otherwise.files
            decision.live += otherwise.live
        found = {each.address for each in decision.files if each.is_listed}
        files = (each for each in self.listed.needs if isinstance(each, FileNeed))
        decision.files += (each for each in files if each.address not in found)
        decision.charts += (each for each in self.listed.needs if not isinstance(each, FileNeed))
        decision.live += self.listed.live
        return decision


def survey_root(
    root: SourceRoot, settings: TerraformSettings, context: LintContext
) -> tuple[Code, Survey]:
    survey = Survey(settings.downloads, settings.env, "terraform", context)
    sources = {index: listed.path for index, listed in root.extras.placed}
    placed: dict[Path, Path | None] = {}
    for index, file in enumerate(settings.workspace_files):
        placed[real_parent(root.folder / file.target)] = sources.get(index)
        # A downloaded module lies elsewhere until it is packed.
        for node in (each for each in root.graph.nodes if each.module.origin.package):
            if os.path.normpath(file.target).startswith(f"{node.folder}/"):
                inner = os.path.relpath(file.target, node.folder)
                placed[node.module.folder / inner] = sources.get(index)
    files = CodeFiles(root.folder, root.graph.origins(), placed)
    entries = ([root.var_files[at][1] for at in each.values()] for each in root.var_file_entries)
    choices = islice(product(*filter(None, entries)), _MOST_CHOICES)
    assigned = (values_in([*root.automatic, *chosen]) for chosen in choices)
    return survey.code(root.graph, files, assigned), survey


def values_in(files: Iterable[SourceFile]) -> dict[str, Any]:
    """What variable files assign. A later one wins."""
    given = ((name, Argument(f, each)) for f in files for name, each in f.body.attributes.items())
    return {name: each.data(UNKNOWN) for name, each in given}


def _filled(known: Mapping[str, str], text: str) -> str:
    def value(found: re.Match[str]) -> str:
        return known.get("_".join(filter(None, found.groups())).upper(), found[0])

    return _REFERENCE.sub(value, text)
