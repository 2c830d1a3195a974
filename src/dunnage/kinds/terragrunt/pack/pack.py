"""Packing a tree with its sources, modules, providers, engine and Terragrunt.

Terragrunt is not run here. Rendering a tree would start its commands, ask for credentials, and
write this machine's environment into what it generates.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Iterable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dunnage import disk, host
from dunnage.archive.manifest import Carried, Packed
from dunnage.definition.models import Tool
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.events import Note, Warned
from dunnage.hcl.module import ModuleOrigin
from dunnage.hcl.module_address import redact
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.pack.ephemeral import find_ephemeral
from dunnage.kinds.terraform.pack.fetch import Engines, download_calls, origin_of
from dunnage.kinds.terraform.pack.interface import variables_of
from dunnage.kinds.terraform.pack.lint import disk_error
from dunnage.kinds.terraform.pack.logins import remove_logins
from dunnage.kinds.terraform.pack.module_download import Downloads, ModuleRequest
from dunnage.kinds.terraform.pack.module_graph import Download
from dunnage.kinds.terraform.pack.omissions import Omissions
from dunnage.kinds.terraform.pack.providers import bundle_providers, engine_warnings
from dunnage.kinds.terraform.pack.referenced_files import FileReferences
from dunnage.kinds.terraform.pack.root import PROVIDER_LOCK
from dunnage.kinds.terraform.pack.stage import write_module_list
from dunnage.kinds.terraform.pack.tree import FileTree
from dunnage.kinds.terragrunt.config.functions import UNIT_FILES
from dunnage.kinds.terragrunt.config.generated import GenerateBlock
from dunnage.kinds.terragrunt.config.sources import UnitSource
from dunnage.kinds.terragrunt.config.units import UnitConfig
from dunnage.kinds.terragrunt.pack.files import choose_files, file_problems, redirect_to_downloads
from dunnage.kinds.terragrunt.pack.lint import (
    lint_tree,
    states_of,
    undeclared_inputs,
    unit_warnings,
)
from dunnage.kinds.terragrunt.pack.modules import UnitModule, source_problem
from dunnage.kinds.terragrunt.pack.project import KEY, Project
from dunnage.kinds.terragrunt.packed import (
    DOWNLOADS,
    OVERLAYS,
    TREE,
    GeneratedFrom,
    PackedTree,
    PackedUnit,
)
from dunnage.kinds.terragrunt.paths import check_names
from dunnage.kinds.terragrunt.settings import TerragruntSettings
from dunnage.process.capture import capture
from dunnage.protocol.pack import PackContext
from dunnage.sources.engines import why_not_portable
from dunnage.sources.tools import fetch_tool

NAME = "terragrunt"
_USUAL = Tool(name=NAME, conda="terragrunt=1.*")
_GO_PACKAGE = b"github.com/gruntwork-io/terragrunt/"
_OLDEST = (0, 80)
"""Earlier ones have another command line."""


def pack_tree(settings: TerragruntSettings, context: PackContext) -> Packed:
    try:
        return _TreePacker(settings, context).run()
    except OSError as error:
        raise disk_error(error, context, KEY) from error


class _TreePacker:
    def __init__(self, settings: TerragruntSettings, context: PackContext) -> None:
        self._settings, self._context = settings, context
        self._engines = Engines(settings.engine, KEY, context)
        self._sources: dict[tuple[str, str], tuple[Download, ModuleOrigin, Downloads]] = {}
        self._origins: list[ModuleOrigin] = []
        self._digests: dict[Path, str] = {}
        self._carried: list[Carried] = []
        self._reported = set(lint_tree(settings, context).problems)
        """`lint` has warned about all that it could see."""
        raise_errors(self._reported)

    def run(self) -> Packed:
        settings, context = self._settings, self._context
        fetcher = context.fetcher
        own = (context.folder, context.scratch, fetcher.cache, fetcher.scratch)
        project = Project(settings, context, own, lambda s: self._fetch(s)[1].base, self._origins)
        self._report(project.problems)
        self._report(filter(None, (source_problem(project, unit) for unit in project.units)))
        self._carried += [*self._engines.carried(), *bundle_terragrunt(settings, context)]
        units = [self._pack_unit(project, unit, str(n)) for n, unit in enumerate(project.units)]
        modules = [module for module, _ in units]
        self._report(undeclared_inputs(modules, context))
        mentioned = [(each, FileReferences(each.folder, each.graph.nodes)) for each in modules]
        tree = choose_files(project, mentioned)
        self._report([*tree.problems, *(w for _, each in mentioned for w in each.warnings)])
        self._report(file_problems(project, mentioned, tree))
        self._note_outsiders(project, tree)
        if text := Omissions(project.origin.exclusions, tree.git_ignored).note():
            fetcher.emit(Note(text=text, node=context.component.name))
        tree.write(context.folder / TREE)
        self._redirect_stacks(project, tree.top)
        nodes = [node for each in modules for node in each.graph.nodes]
        sources = [address for address, _ in self._sources]
        remove_logins((context.folder / TREE).parent, nodes, sources, context)
        described = {m.unit.name: describe(project, m, tree.top, **more) for m, more in units}
        packed = tuple(described[name] for name in TopologicalSorter(project.needs).static_order())
        carried = {each.model_dump_json(): each for each in self._carried}
        data = PackedTree(units=packed).model_dump(mode="json")
        return Packed(data=data, carried=tuple(carried.values()))

    def _fetch(self, source: UnitSource) -> tuple[Download, ModuleOrigin, Downloads]:
        key = (source.address, source.version)
        if key not in self._sources:
            # The lock names no addresses, so a pin goes by the order of first use.
            downloads = self._downloads(f"source-{len(self._sources) + 1}")
            (download,) = downloads.fetch([ModuleRequest("", *key, source.location)])
            origin = origin_of(download, source.written)
            downloads.pin("", download, f"sha256:{self._store(download, origin)}")
            self._origins.append(origin)
            self._sources[key] = download, origin, downloads
        return self._sources[key]

    def _downloads(self, name: str) -> Downloads:
        return Downloads(self._context, self._engines, name)

    def _store(self, download: Download, origin: ModuleOrigin) -> str:
        """Put it among the downloads, and return its name there."""
        if download.package not in self._digests:
            tree, scratch = FileTree(origin), self._context.scratch / "download"
            tree.take(download.package, ".", Location(origin.prefix))
            self._report(tree.problems)
            digest = self._digests[download.package] = tree.write(scratch).removeprefix("sha256:")
            if not (target := self._context.folder / DOWNLOADS / digest).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                scratch.rename(target)
            disk.remove_tree(scratch)
        return self._digests[download.package]

    def _pack_unit(
        self, project: Project, unit: UnitConfig, overlay: str
    ) -> tuple[UnitModule, dict[str, Any]]:
        source, downloads = unit.source, self._downloads(unit.name)
        more: dict[str, Any] = {"overlay": overlay, "subfolder": source.subfolder if source else ""}
        if source and source.address:
            download, origin, shared = self._fetch(source)
            module = UnitModule(project, unit, origin)
            subfolder = "" if download.subfolder == "." else download.subfolder
            more |= {"download": self._store(download, origin), "subfolder": subfolder}
            added = (*module.own.files, *filter(None, (each.code for each in module.generated)))
            if not any(file.body.nested("module") for file in added):
                downloads = shared  # it has fetched what the source calls already
        else:
            module = UnitModule(project, unit)
        self._report([*module.problems, *unit_warnings(project, unit)])
        self._context.note_local_states(states_of(project, unit), unit.name)
        called = download_calls(module.graph, downloads)
        more["downloads"] = {key: self._store(*each) for key, each in called.items()}
        for key, (download, _) in called.items():
            downloads.pin(key, download, f"sha256:{more['downloads'][key]}")
        nodes, needs = module.graph.nodes, module.needs()
        more["modules"] = {
            n.folder: redact(n.call.source) for n in nodes if n.call and n.key in called
        }
        self._report(
            [*needs.problems, *engine_warnings((n.module for n in nodes), self._carried[0])]
        )
        providers = bundle_providers(needs, module.locked, project.engine, self._context)
        self._carried += providers.carried
        more["providers"] = sorted({f"{each.name} {each.version}" for each in providers.carried})
        self._write_overlay(module, overlay, more["subfolder"], providers.lock_file)
        return module, more

    def _write_overlay(self, module: UnitModule, name: str, subfolder: str, lock: str) -> None:
        folder = self._context.folder / OVERLAYS / name / subfolder
        folder.mkdir(parents=True)
        for call in filter(None, (node.call for node in module.graph.nodes)):
            if posixpath.normpath(f"./{subfolder}/{call.caller.folder}").startswith(".."):
                continue  # Terragrunt does not copy it, and the engine will say so
            (folder / call.caller.folder).mkdir(parents=True, exist_ok=True)
        write_module_list(module.graph.nodes, folder)
        (folder / PROVIDER_LOCK).write_text(lock, encoding="utf-8")

    def _redirect_stacks(self, project: Project, top: Path) -> None:
        packed = self._context.folder
        places = {
            origin.base: posixpath.normpath(f"{self._digests[each.package]}/{each.subfolder}")
            for each, origin, _ in self._sources.values()
        }
        for file, text in redirect_to_downloads(project.tree.remote_members, places).items():
            if package := project.origin_of(file).package:
                target = packed / DOWNLOADS / self._digests[package] / file.relative_to(package)
            else:
                target = packed / TREE / file.relative_to(top)
            target.write_text(text, encoding="utf-8")

    def _report(self, problems: Iterable[Problem]) -> None:
        found = list(dict.fromkeys(problems))
        raise_errors(found)
        for problem in (each for each in found if each not in self._reported):
            self._reported.add(problem)
            self._context.fetcher.emit(Warned(problem=problem))

    def _note_outsiders(self, project: Project, tree: FileTree) -> None:
        for path, location in sorted(tree.taken.items()):
            if path != project.tree.folder and tree.taken.keys().isdisjoint(path.parents):
                name = project.show(path) + (os.sep if path.is_dir() else "")
                text = f"Packing {name} from outside the tree, for {location}"
                self._context.fetcher.emit(Note(text=text, node=self._context.component.name))


def bundle_terragrunt(settings: TerragruntSettings, context: PackContext) -> list[Carried]:
    definition, fetcher, binary = context.definition, context.fetcher, settings.binary
    tool = next((each for each in definition.package.tools if each.name == NAME), None)
    if binary and (binary.conda or binary.source):
        tool = Tool.model_validate(binary.model_dump(by_alias=True) | {"name": NAME})
    # A version in the lock means that it came from conda-forge, and it goes on doing so.
    from_conda = any(pin.version for pin in fetcher.lock.pinned("tool", NAME))
    if not tool and not from_conda and context.platforms == (host.this_platform(),):
        tool = fetcher.once(("on PATH", NAME), lambda: _installed(context))
    try:
        return [
            fetch_tool(tool or _USUAL, platform=platform, base=definition.folder, fetcher=fetcher)
            for platform in context.platforms
        ]
    except DunnageError as error:
        raise error.about(location=context.locate(NAME, "binary")) from error


def _installed(context: PackContext) -> Tool | None:
    for path in (Path(folder, NAME) for folder in os.get_exec_path()):
        if not (path.is_absolute() and path.is_file() and os.access(path, os.R_OK | os.X_OK)):
            continue
        if why_not_portable(path, "Terragrunt", _GO_PACKAGE):
            continue
        said = capture([path, "--version"], env={}, cwd=Path("/")).stdout
        version = re.search(rb"(\d+)\.(\d+)", said)  # conda-forge's build names none
        if said and not (version and tuple(map(int, version.groups())) < _OLDEST):
            context.fetcher.emit(Note(text=f"Using Terragrunt from {path}"))
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            return Tool(name=NAME, source=str(path), shasum=digest)
    return None


def describe(project: Project, module: UnitModule, top: Path, **more: Any) -> PackedUnit:
    unit, needs = module.unit, project.needs[module.unit.name]

    def relative(path: Path | None) -> str | None:
        return os.path.relpath(path, unit.folder) if path else None

    variables = {
        # The line of a generated one is evaluated text.
        name: each.model_copy(update={"location": Location(each.location.file, each.location.line)})
        for name, each in variables_of(module.module).items()
    }
    package = unit.source.package if unit.source and project.listed(unit).source else None
    root, config = unit.folder.relative_to(top).as_posix(), Location(project.show(unit.config))
    check_names(root, relative(unit.source.package if unit.source else None) or "", config)
    return PackedUnit(
        name=unit.name,
        root=root,
        origin=_prefix(project.origin.show(unit.folder)),
        config=config,
        module_origin=_prefix(module.origin.show(module.folder)),
        variables=variables,
        ephemeral=find_ephemeral(
            [file.body for file in module.module.files],
            [unit.notes.disk.parse(path).body for path in unit.files if _is_config(path)],
        ),
        outputs=tuple(sorted(module.module.declared("output"))),
        needs=tuple(sorted(needs)),
        dependencies={
            os.path.relpath(
                path if path.name in UNIT_FILES else path / UNIT_FILES[0], unit.folder
            ): name
            for name, path in sorted(needs.items())
        },
        own_files=tuple(file.name for file in module.own.files),
        generated={
            each.path: _generated_from(each) for each in module.generated if GAP not in each.path
        },
        listed_source=relative(package),
        required_environment={n: e.location for n, e in unit.environment.items() if e.required},
        hooks=unit.hooks,
        repository=relative(unit.notes.repository),
        stack=relative(unit.stack),
        **more,
    )


def _is_config(path: Path) -> bool:
    return path.name.endswith((".hcl", ".hcl.json")) and path.is_file()


def _prefix(shown: str) -> str:
    return "" if shown == "." else f"{shown.removesuffix('/.')}/"


def _generated_from(file: GenerateBlock) -> GeneratedFrom:
    offset = (file.location.line or 0) - file.has_signature if file.is_heredoc else None
    return GeneratedFrom(location=file.location, offset=offset)
