"""The Terragrunt trees in a directory, and what each of them needs. Nothing is run."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dunnage.disk import is_file, real
from dunnage.hcl.module import Module, ModuleOrigin, load_module
from dunnage.hcl.values import UNKNOWN, is_known, known_string
from dunnage.kinds.terraform.discover.commands import StartedPrograms
from dunnage.kinds.terraform.discover.credentials import needed_environment
from dunnage.kinds.terraform.discover.roots import engine_sign, holds_state, providers_of, wanted_by
from dunnage.kinds.terraform.pack.interface import backend_of
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph
from dunnage.kinds.terragrunt.config.functions import UNIT_FILES
from dunnage.kinds.terragrunt.config.references import Disk
from dunnage.kinds.terragrunt.config.units import (
    STACK_FILE,
    UnitConfig,
    UnitTree,
    configs_of,
    read_tree,
)
from dunnage.process.environment import closed_environment
from dunnage.protocol.discover import (
    ComponentDraft,
    Discovered,
    EngineSign,
    folders_below,
    is_sample,
)
from dunnage.sources.ignore_file import Exclusions

_FUNCTIONS = {r"\bget_aws_\w+\(": "AWS_*", r"\bsops_decrypt_file\(": "SOPS_*"}


def discover_trees(top: Path) -> Discovered:
    origin, survey = ModuleOrigin(top, Exclusions(top, top)), Discovered()
    markers = (*UNIT_FILES, STACK_FILE)
    marked = [f for f in folders_below(top) if any(is_file(f / name) for name in markers)]
    samples = [folder for folder in marked if is_sample(folder, top)]
    survey.passed_over = dict.fromkeys(samples, "an example or a test")

    def read(folder: Path) -> UnitTree:
        def is_left_out(path: Path) -> object:
            return origin.exclusions.reason(path) or is_sample(path, top)

        return read_tree(folder, disk=Disk(top, origin.show), is_left_out=is_left_out)

    whole = read(top) if marked else UnitTree(top, Disk(top, origin.show))
    folders = {unit.stack or unit.folder for unit in whole.units}
    folders |= {member.file.parent for member in whole.remote_members}
    survey.claimed = {*marked}
    for source in _sources(folders, samples):
        survey.drafts.append(_DraftBuilder(read(source), origin, survey.claimed).draft)
    return survey


def _sources(folders: Collection[Path], samples: Sequence[Path]) -> Iterator[Path]:
    """A component deploys all below its source, so that must hold no example."""
    if not folders:
        return
    common = Path(os.path.commonpath(list(folders)))
    if common in folders or not any(each.is_relative_to(common) for each in samples):
        yield common
        return
    for name in sorted({folder.relative_to(common).parts[0] for folder in folders}):
        yield from _sources([f for f in folders if f.is_relative_to(common / name)], samples)


class _DraftBuilder:
    def __init__(self, tree: UnitTree, origin: ModuleOrigin, claimed: set[Path]) -> None:
        self._tree, self._origin, self._claimed = tree, origin, claimed
        self._programs, self._graphs = StartedPrograms(origin.show), list[ModuleGraph]()
        self.draft = draft = ComponentDraft(tree.folder)
        for unit in tree.units:
            self._add(unit)
        nodes = [node for graph in self._graphs for node in graph.nodes]
        backends = [unit.backend or "" for unit in tree.units]
        backends += (b.type for g in self._graphs if (b := backend_of(g.nodes[0].module)))
        blocks = [block for node in nodes for _, block in node.module.blocks("provider")]
        draft.programs = self._programs.found
        needed = needed_environment(providers_of(nodes), backends, draft.programs, blocks)
        draft.pass_env = needed | draft.pass_env
        draft.wanted = list({each.name: each for each in draft.wanted}.values())
        if tree.units[1:]:
            draft.description = f"{len(tree.units)} Terragrunt units"
        if tree.remote_members or any(u.source and not u.source.folder for u in tree.units):
            draft.hints.append("Remote sources were not read. They may need more than is listed.")

    def _add(self, unit: UnitConfig) -> None:
        draft, folder = self.draft, unit.folder
        configs = configs_of(self._tree.disk, folder, unit.stack)
        graph = ModuleGraph(self._module(unit), {}, "opentofu")
        self._graphs.append(graph)
        self._claimed.update(node.module.folder for node in graph.nodes)
        self._programs.add_modules(graph.nodes[0].module.folder, graph.nodes)
        for command, place in unit.notes.commands:
            self._programs.add_command(command, place, [folder, graph.nodes[0].module.folder])
        supplied: set[Any] = set()
        for config in configs:
            inputs = config.data.get("inputs", {})
            supplied |= set(inputs) if isinstance(inputs, dict) else {UNKNOWN}
            if re.search(r"_var_files|\"-var|TF_VAR_", config.file.text):
                supplied.add(UNKNOWN)
            if binary := known_string(config.data.get("terraform_binary")):
                name = "opentofu" if "tofu" in binary else "terraform"
                draft.engine = EngineSign(name, f"the terraform_binary of {config.file.shown}")
        # Where only a run can tell what is supplied, a variable might override it.
        if is_known(list(supplied)):
            own = load_module(unit.config.parent, self._origin, "opentofu")
            draft.wanted += wanted_by(graph.nodes[0].module, supplied, beside=own)
        draft.engine = draft.engine or engine_sign(folder, self._origin.base, self._origin.show)
        self._add_environment(unit)
        for dependency in unit.dependencies:
            if dependency.path and not dependency.path.is_relative_to(draft.folder):
                draft.needs.setdefault(dependency.path, dependency.location)
        for file in filter(holds_state, unit.state_files):
            draft.states[file] = unit.name

    def _add_environment(self, unit: UnitConfig) -> None:
        passed = self.draft.pass_env
        for name, read in unit.environment.items():
            is_passable = re.fullmatch(r"[^=\s]+", name) and not closed_environment({name: ""}, ())
            if is_passable and (read.required or name not in passed):
                which = "required" if read.required else "optional"
                passed[name] = f"the {which} get_env at {read.location}"
        for path in (each for each in unit.files if each.suffix == ".hcl"):
            with suppress(OSError):
                text = re.sub(r"(?m)^\s*(#|//).*", "", path.read_text("utf-8", "replace"))
                for call, variables in _FUNCTIONS.items():
                    if found := re.search(call, text):
                        passed.setdefault(variables, f"{found[0]}) in {self._origin.show(path)}")

    def _module(self, unit: UnitConfig) -> Module:
        """Its local source, its own files, and what it generates."""
        local = unit.source and unit.source.folder
        folders = [real(self._tree.disk.actual(local))] if local else []
        folders.append(unit.config.parent)
        files = {
            f.name: f for at in folders for f in load_module(at, self._origin, "opentofu").files
        }
        files |= {each.path: each.code for each in unit.generated if each.code}
        return Module(folders[0], self._origin, tuple(files.values()), ())
