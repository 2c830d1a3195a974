"""The Terragrunt trees in a directory, and what each of them needs. Nothing is run."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from dunnage import host
from dunnage.disk import is_file, real
from dunnage.errors import Location
from dunnage.hcl.ast import Block, Expression
from dunnage.hcl.evaluator import Evaluator
from dunnage.hcl.module import Module, ModuleOrigin, SourceFile, load_module
from dunnage.hcl.values import GAP, pattern
from dunnage.kinds.terraform.discover.commands import StartedPrograms
from dunnage.kinds.terraform.discover.credentials import needed_environment
from dunnage.kinds.terraform.discover.roots import engine_sign, holds_state, providers_of, wanted_by
from dunnage.kinds.terraform.pack import command_paths
from dunnage.kinds.terraform.pack.downloads.drafts import draft_downloads
from dunnage.kinds.terraform.pack.downloads.find import Code
from dunnage.kinds.terraform.pack.interface import backend_of
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph
from dunnage.kinds.terraform.pack.shell.files import CodeFiles
from dunnage.kinds.terragrunt.config.functions import UNIT_FILES
from dunnage.kinds.terragrunt.config.references import Disk, EnvironmentRead, UnitReferences
from dunnage.kinds.terragrunt.config.stacks import STACK_FILE
from dunnage.kinds.terragrunt.config.tree import UnitTree, has_filter_file, read_tree
from dunnage.kinds.terragrunt.config.unit import UnitConfig, open_config, unit_of
from dunnage.kinds.terragrunt.pack.downloads import inputs_of
from dunnage.kinds.terragrunt.pack.requirements import engine_named
from dunnage.process.environment import closed_environment
from dunnage.protocol.discover import (
    ComponentDraft,
    Discovered,
    EngineSign,
    folders_below,
    is_sample,
)
from dunnage.sources.ignore_file import Exclusions

_FUNCTIONS = {r"get_aws_\w+": "AWS_*", "sops_decrypt_file": "SOPS_*"}


def discover_trees(top: Path) -> Discovered:
    origin, survey = ModuleOrigin(top, Exclusions(top, top)), Discovered()
    markers = (*UNIT_FILES, STACK_FILE)
    marked = [f for f in folders_below(top) if any(is_file(f / name) for name in markers)]
    disk = Disk(top, origin.show)

    def read(folder: Path) -> UnitTree:
        return read_tree(folder, disk=disk.seeing({}), is_left_out=origin.exclusions.reason)

    whole = read(top)
    apart = dict.fromkeys(filter(whole.is_pattern, marked), "a pattern that a stack copies")
    apart |= dict.fromkeys(_samples(marked, whole, top), "an example or a test")
    folders = {unit.stack or unit.folder for unit in whole.units if unit.role != "root"}
    folders |= {each.folder for each in whole.stacks if each.folder in marked}
    hidden = folders.difference(marked)
    folders = folders - hidden - apart.keys() or hidden
    # A filter file shows where Terragrunt is started, and counts only there.
    filtered = {folder: at for folder in folders if (at := _filtered_from(folder, top))}
    sources = sorted({*filtered.values()})
    sources += _sources(folders - filtered.keys(), [*apart, *sources])
    survey.claimed = {*marked}
    for source in sources:
        tree = whole if source == top else read(source)
        survey.drafts.append(_DraftBuilder(tree, origin, survey.claimed).draft)
    roots = {unit.folder for unit in whole.units if unit.role == "root"}
    for folder in (*marked, *hidden):
        if folder not in roots and not any(map(folder.is_relative_to, sources)):
            why = "in a hidden directory" if folder in hidden else "excluded from packages"
            survey.passed_over[folder] = apart.get(folder, why)
    return survey


def _filtered_from(folder: Path, top: Path) -> Path | None:
    way = (each for each in reversed((folder, *folder.parents)) if each.is_relative_to(top))
    return next(filter(has_filter_file, way), None)


def _samples(marked: Sequence[Path], tree: UnitTree, top: Path) -> list[Path]:
    """One that lies amid the other units, and includes what they do, is a unit like them."""
    samples = [folder for folder in marked if is_sample(folder, top)]
    others = [unit for unit in tree.units if (unit.stack or unit.folder) not in samples]
    others = [unit for unit in others if unit.role != "root"]
    estate = Path(os.path.commonpath([unit.folder for unit in others] or [top]))
    shared = {each.path for unit in others for each in unit.layers}
    alike = {
        unit.folder
        for unit in tree.units
        if top != estate and unit.folder.is_relative_to(estate)
        if any(each.path in shared for each in unit.layers)
    }
    return [folder for folder in samples if folder not in alike]


def _sources(folders: Collection[Path], apart: Sequence[Path]) -> Iterator[Path]:
    """A component deploys all below its source, so that must hold no example and no pattern."""
    if not folders:
        return
    common = Path(os.path.commonpath(list(folders)))
    if common in folders or not any(each.is_relative_to(common) for each in apart):
        yield common
        return
    for name in sorted({folder.relative_to(common).parts[0] for folder in folders}):
        yield from _sources([f for f in folders if f.is_relative_to(common / name)], apart)


class _DraftBuilder:
    def __init__(self, tree: UnitTree, origin: ModuleOrigin, claimed: set[Path]) -> None:
        self._tree, self._origin, self._claimed = tree, origin, claimed
        self._programs, self._graphs = StartedPrograms(origin.show), list[ModuleGraph]()
        self.draft = draft = ComponentDraft(tree.folder)
        units = [unit for unit in tree.units if unit.role != "root"]
        for unit in units:
            self._add(unit)
        notes = [*(unit.notes for unit in units), *tree.stacks]
        # A unit that a stack has yet to download includes files that nothing here leads to.
        unseen = [unit_of(open_config(tree.disk, path)) for path in self._unread_files(notes)]
        self._graphs += (ModuleGraph(self._generated(each), {}, "opentofu") for each in unseen)
        for each in (*tree.stacks, *(unit.notes for unit in unseen)):
            for command, place, _ in each.commands:
                self._programs.add_command(command, place, [each.folder])
        self._add_environment(units, notes, [unit.notes for unit in unseen])
        self._choose_programs([*units, *unseen])
        nodes = [node for graph in self._graphs for node in graph.nodes]
        backends = [unit.backend or "" for unit in (*units, *unseen)]
        backends += (b.type for g in self._graphs if (b := backend_of(g.nodes[0].module)))
        blocks = [block for node in nodes for _, block in node.module.blocks("provider")]
        draft.programs = self._programs.found
        needed = needed_environment(providers_of(nodes), backends, draft.programs, blocks)
        draft.pass_env = needed | draft.pass_env
        draft.wanted = list({each.name: each for each in draft.wanted}.values())
        if (count := len(units) + len(tree.remote_members)) > 1:
            draft.description = f"{count} Terragrunt units"
        if excluded := [unit.name or "its unit" for unit in units if unit.role == "excluded"]:
            draft.hints.append(f"`exclude` or `skip` keeps Terragrunt from {', '.join(excluded)}.")
        if tree.remote_members or any(u.source and not u.source.folder for u in units):
            draft.hints.append("Remote sources were not read. They may need more than is listed.")

    def _add(self, unit: UnitConfig) -> None:
        draft, folder = self.draft, unit.folder
        graph = ModuleGraph(self._module(unit), {}, "opentofu")
        self._graphs.append(graph)
        self._claimed.update(node.module.folder for node in graph.nodes)
        self._claimed.update(_possible_sources(unit))
        self._programs.add_modules(graph.nodes[0].module.folder, graph.nodes)
        for command, place, _ in unit.notes.commands:
            self._programs.add_command(command, place, [folder, graph.nodes[0].module.folder])
        files = CodeFiles(
            graph.nodes[0].module.folder,
            [self._origin],
            {},
            unit.config.parent,
            tuple(unit.notes.anchors),
        )
        code = Code(
            graph, files, [inputs_of(unit)], [host.this_platform()], commands=unit.notes.commands
        )
        draft.downloads += draft_downloads(code)
        # Where only a run can tell what is supplied, a variable might override it.
        if unit.role == "unit" and (supplied := unit.supplied_inputs) is not None:
            own = load_module(unit.config.parent, self._origin, "opentofu")
            draft.wanted += wanted_by(graph.nodes[0].module, supplied, beside=own)
        for dependency in unit.dependencies:
            if dependency.path and not dependency.path.is_relative_to(draft.folder):
                draft.needs.setdefault(dependency.path, dependency.location)
        for file in filter(holds_state, unit.state_files):
            draft.states[file] = unit.name

    def _unread_files(self, notes: Sequence[UnitReferences]) -> list[Path]:
        """The other .hcl files in and above the tree, if some of its units could not be read."""
        if not (self._tree.remote_members or any(each.awaited for each in notes)):
            return []
        folder, read = self._tree.folder, {path for each in notes for path in each.evaluated}
        above = (each for each in folder.parents if each.is_relative_to(self._origin.base))
        found = (path for each in (*folders_below(folder), *above) for path in each.glob("*.hcl"))
        return [
            path
            for path in sorted(found)
            if path not in read and path.name[0] != "." and self._origin.content_of(path)
        ]

    def _add_environment(
        self,
        units: Sequence[UnitConfig],
        notes: Sequence[UnitReferences],
        unseen: Sequence[UnitReferences],
    ) -> None:
        draft, every = self.draft, UnitReferences(self._tree.disk, self._tree.folder)
        for each in (*notes, *unseen):
            every.inherit(each)
        awaited = {name: place for each in notes for name, place in each.awaited.items()}
        for source in (unit.source for unit in units if unit.role == "unit"):
            if source and source.unknown:
                awaited = dict.fromkeys(source.unknown.awaits, source.location) | awaited
        files = sorted({path for each in (*notes, *unseen) for path in each.evaluated})
        for file in (self._tree.disk.parse(path) for path in files if _is_config(path)):
            for call in _calls_in(file.body):
                self._add_call(call, file, every)
        needed = []
        for name, read in every.environment.items():
            is_passable = re.fullmatch(r"[^=\s]+", name) and not closed_environment({name: ""}, ())
            if is_passable and name not in awaited:
                which = "required" if read.required else "optional"
                draft.pass_env[name] = f"the {which} get_env at {read.location}"
                needed += [name] * read.required
        if needed:
            draft.hints.append(f"Set these in the shell where you deploy: {', '.join(needed)}.")
        if awaited:
            names = ", ".join(f"{name} ({place})" for name, place in awaited.items())
            draft.hints.append(f"What is packed depends on {names}. Give each a value under `env`.")

    def _add_call(self, call: Expression, file: SourceFile, every: UnitReferences) -> None:
        """Add what a call reads, even if it lies in a branch or a loop that was not evaluated."""
        place = Location(file.shown, file.locate(call.start).line)
        for functions, variables in _FUNCTIONS.items():
            if re.fullmatch(functions, call.value):
                self.draft.pass_env.setdefault(variables, f"{call.value}() in {file.shown}")
        if call.value == "get_env" and call.parts:
            name = pattern(Evaluator(file.shown, {}, {}).evaluate(call.parts[0]))
            wanted = name.replace(GAP, "*")
            is_known = any(fnmatchcase(each, wanted) for each in every.environment)
            if not is_known and name.strip(GAP):
                every.note_variable(wanted, EnvironmentRead(required=False, location=place))
            elif not name.strip(GAP) and not every.environment:
                self.draft.hints.append(f"Add what the get_env at {place} reads to `passEnv`.")

    def _choose_programs(self, units: Sequence[UnitConfig]) -> None:
        draft = self.draft
        for unit in units:
            binary, place = unit.requirements.get("terraform_binary", (None, None))
            if isinstance(binary, str) and place and (name := engine_named(binary)):
                draft.engine = EngineSign(name, f"the terraform_binary of {place.file}")
        folders = (*(unit.folder for unit in units), self._tree.folder)
        signs = (engine_sign(each, self._origin.base, self._origin.show) for each in folders)
        pinned = next(filter(None, signs), None)
        if pinned and (not draft.engine or (draft.engine.name == pinned.name and pinned.version)):
            draft.engine = pinned

    def _generated(self, unit: UnitConfig) -> Module:
        files = tuple(filter(None, (each.code for each in unit.generated)))
        return Module(unit.folder, self._origin, files, ())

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


def _possible_sources(unit: UnitConfig) -> Iterator[Path]:
    """The directories between which an undecided source chooses. They are no root modules."""
    for config in unit.layers if unit.source and unit.source.unknown else ():
        blocks = config.file.body.nested("terraform")
        for written in filter(None, (block.attributes.get("source") for block in blocks)):
            for text in (
                config.evaluate(each) for each in written.walk() if each.kind == "template"
            ):
                if not pattern(text).startswith(GAP):
                    found = command_paths.matches(unit.folder, pattern(text).partition("?")[0])
                    yield from (real(unit.folder / each) for each in found)


def _is_config(path: Path) -> bool:
    return path.name.endswith((".hcl", ".hcl.json"))


def _calls_in(body: Block) -> Iterator[Expression]:
    for written in (each for block in body.walk() for each in block.attributes.values()):
        yield from (each for each in written.walk() if each.kind == "call")
