"""Packing a tree with its sources, modules, providers, engine and Terragrunt."""

from __future__ import annotations

import os
import posixpath
import tempfile
from collections.abc import Iterable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.archive.manifest import Carried, Packed
from dunnage.errors import DunnageError, Interrupted, Location, Problem, raise_errors
from dunnage.events import Note, Warned
from dunnage.hcl.module import ModuleOrigin
from dunnage.hcl.module_address import redact
from dunnage.kinds.terraform.pack.downloads.bundle import DownloadBundler, offer_images
from dunnage.kinds.terraform.pack.fetch import Engines, download_calls, origin_of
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
from dunnage.kinds.terraform.pack.validate import validate_module
from dunnage.kinds.terragrunt.config.sources import UnitSource
from dunnage.kinds.terragrunt.config.unit import UnitConfig
from dunnage.kinds.terragrunt.pack.check import discover_packed
from dunnage.kinds.terragrunt.pack.code_digest import with_code_digests
from dunnage.kinds.terragrunt.pack.describe import describe
from dunnage.kinds.terragrunt.pack.downloads import survey_unit
from dunnage.kinds.terragrunt.pack.files import choose_files, file_problems, redirect_to_downloads
from dunnage.kinds.terragrunt.pack.lint import (
    lint_tree,
    may_be_left_out,
    states_of,
    undeclared_inputs,
    unit_warnings,
)
from dunnage.kinds.terragrunt.pack.modules import UnitModule, config_problems
from dunnage.kinds.terragrunt.pack.program import BundledTerragrunt
from dunnage.kinds.terragrunt.pack.project import KEY, Project
from dunnage.kinds.terragrunt.pack.validate import staged_unit
from dunnage.kinds.terragrunt.packed import DOWNLOADS, OVERLAYS, TREE, PackedTree
from dunnage.kinds.terragrunt.settings import TerragruntSettings
from dunnage.protocol.pack import PackContext

_Packed = tuple[UnitModule, dict[str, Any]]
"""A unit's module, with the fields of its `PackedUnit` that packing decided."""
_Unpacked = tuple[UnitConfig, DunnageError]


def pack_tree(settings: TerragruntSettings, context: PackContext) -> Packed:
    try:
        return _TreePacker(settings, context).run()
    except OSError as error:
        raise disk_error(error, context, KEY) from error


def find_tree_images(
    settings: TerragruntSettings, context: PackContext, kube_version: str | None
) -> set[str]:
    return _TreePacker(settings, context).images(kube_version)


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
        context, project = self._context, self._read_project()
        terragrunt, engines = BundledTerragrunt(project, context), self._engines.carried()
        self._report(
            [*terragrunt.problems, *project.requirements.engine_problems(engines[0].version)]
        )
        self._carried += [*engines, *terragrunt.carried]
        units, unpacked = self._pack_units(project)
        modules = [module for module, _ in units]
        self._report(undeclared_inputs(modules, context))
        mentioned = [(each, FileReferences(each.folder, each.graph.nodes)) for each in modules]
        tree = choose_files(project, mentioned)
        self._report([*tree.problems, *(w for _, each in mentioned for w in each.warnings)])
        self._report(file_problems(project, mentioned, tree))
        self._note_outsiders(project, tree)
        if text := Omissions(project.origin.exclusions, tree.git_ignored).note():
            context.fetcher.emit(Note(text=text, node=context.component.name))
        tree.write(context.folder / TREE)
        self._redirect_stacks(project, tree.top)
        nodes = [node for each in modules for node in each.graph.nodes]
        sources = [address for address, _ in self._sources]
        remove_logins((context.folder / TREE).parent, nodes, sources, context)
        lacking = self._check(project, terragrunt, tree.top, unpacked)
        common = {"unpacked": [each.relative_to(tree.top).as_posix() for each in lacking]}
        names = {each.unit.name for each in modules}
        described = {
            m.unit.name: describe(project, m, tree.top, names, **common, **more)
            for m, more in units
        }
        order = TopologicalSorter(project.needs).static_order()
        ordered = (described[name] for name in order if name in names)
        packed = tuple(with_code_digests(ordered, project, mentioned, tree.top, context.folder))
        carried = {each.model_dump_json(): each for each in self._carried}
        data = PackedTree(units=packed).model_dump(mode="json")
        offer_images((each.served for each in packed), context)
        blobs = dict.fromkeys(b for each in packed if each.served for b in each.served.blobs())
        return Packed(data=data, carried=tuple(carried.values()), blobs=tuple(blobs))

    def images(self, kube_version: str | None) -> set[str]:
        project, found = self._read_project(), set[str]()
        for unit in (each for each in project.units if each.role in ("unit", "hidden")):
            raise_errors(config_problems(project, unit))
            origin = self._fetch(unit.source)[1] if unit.source and unit.source.address else None
            module = UnitModule(project, unit, origin)
            download_calls(module.graph, self._downloads(unit.name))
            found |= DownloadBundler(*survey_unit(project, module), self._context).images(
                kube_version
            )
        return found

    def _read_project(self) -> Project:
        context = self._context
        own = (context.folder, context.scratch, context.fetcher.cache, context.fetcher.scratch)
        project = Project(
            self._settings, context, own, lambda s: self._fetch(s)[1].base, self._origins
        )
        self._report(project.problems)
        self._engines = Engines(project.requirements.engine, KEY, context)
        return project

    def _pack_units(self, project: Project) -> tuple[list[_Packed], list[_Unpacked]]:
        """A unit that cannot be packed is an error, unless Terragrunt may never run it."""
        problems = {unit.folder: config_problems(project, unit) for unit in project.units}
        needed = (unit for unit in project.units if not may_be_left_out(project, unit))
        self._report(problem for unit in needed for problem in problems[unit.folder])
        packed, unpacked = list[_Packed](), list[_Unpacked]()
        # The others come last, so that they do not renumber the pins of those that run.
        for unit in sorted(project.units, key=lambda each: each.role != "unit"):
            try:
                raise_errors(problems[unit.folder])
                packed.append(self._pack_unit(project, unit, str(len(packed))))
            except DunnageError as error:
                if isinstance(error, Interrupted) or not may_be_left_out(project, unit):
                    raise
                unpacked.append((unit, error))
        if not packed:
            raise unpacked[0][1] if unpacked else DunnageError.of([project.no_units])
        return packed, unpacked

    def _check(
        self, project: Project, terragrunt: BundledTerragrunt, top: Path, unpacked: list[_Unpacked]
    ) -> list[Path]:
        """Refuse a package that lacks a unit which Terragrunt would run. Returns the directories
        of those that it lacks, and that Terragrunt excludes for now."""
        context, known = self._context, {unit.folder for unit in project.units}
        not_units = {unit.folder for unit, _ in unpacked if unit.role in ("root", "pattern")}
        queued = discover_packed(project, context, terragrunt, self._carried[0], top, not_units)
        excluded = [each for each in unpacked if each[0].folder not in not_units]
        for unit, error in excluded:
            if unit.role != "excluded" if queued is None else unit.folder in queued:
                raise error
            summary = f"the excluded {project.show(unit.config)} cannot be packed, and is left out"
            remedy = "Correct that if a deploy may turn it on, or if it is deployed already."
            self._report([Problem(summary, str(error), remedy, severity="warning")])
        raise_errors(
            Problem(
                f"Terragrunt would run {project.show(folder)}, which was not packed as a unit",
                remedy=f"Make `{KEY}.source` a directory that holds it, or exclude it.",
                location=context.locate(KEY, "source"),
            )
            for folder in sorted((queued or set()) - known)
        )
        return [unit.folder for unit, _ in excluded]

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

    def _pack_unit(self, project: Project, unit: UnitConfig, overlay: str) -> _Packed:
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
        with tempfile.TemporaryDirectory(dir=self._context.scratch) as scratch:
            programs = [*self._engines.carried(), *providers.carried]
            validate_module(
                staged_unit(module, Path(scratch)), programs, self._engines, self._context
            )
        bundler = DownloadBundler(*survey_unit(project, module), self._context)
        self._report(bundler.decision.problems)
        more["served"] = bundler.bundle()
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
