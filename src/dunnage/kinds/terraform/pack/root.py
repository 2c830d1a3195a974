"""A root module read together with the settings that add files and values to it."""

from __future__ import annotations

import glob
import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from dunnage import host
from dunnage.disk import exists, real, real_parent
from dunnage.errors import Location, Problem
from dunnage.hcl.module import Argument, ModuleOrigin, SourceFile, load_module, read_file
from dunnage.kinds.terraform.pack.generated import GeneratedFiles
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph, suggest_path
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.kinds.terraform.var_file_choices import has_reference, names_fitting
from dunnage.protocol.pack import LintContext
from dunnage.sources.ignore_file import PROVIDER_LOCK as PROVIDER_LOCK
from dunnage.sources.ignore_file import Exclusions
from dunnage.sources.walker import named_in

_AUTOMATIC = ("terraform.tfvars", "terraform.tfvars.json")
_AUTOMATIC_SUFFIXES = (".auto.tfvars", ".auto.tfvars.json")


def automatic_names(present: Iterable[str]) -> list[str]:
    """The variable files that the engine looks for by itself. A later one wins."""
    return [*_AUTOMATIC, *sorted({n for n in present if n.endswith(_AUTOMATIC_SUFFIXES)})]


@dataclass(frozen=True)
class ListedPath:
    """A file or directory that the definition lists."""

    base: Path
    written: str
    location: Location

    @property
    def path(self) -> Path:
        return real_parent(self.base / self.written)


@dataclass(frozen=True)
class LockedProvider:
    """A provider's entry in the module's own lock file."""

    version: str
    hashes: tuple[str, ...]


def read_lock(
    origin: ModuleOrigin, folder: Path, problems: list[Problem]
) -> dict[str, LockedProvider]:
    if not (content := origin.content_of(folder / PROVIDER_LOCK)):
        return {}
    file = read_file(content, PROVIDER_LOCK, origin.show(content), problems, {})
    locked = {}
    for block in file.body.nested("provider"):
        data = {name: Argument(file, each).data() for name, each in block.attributes.items()}
        version, hashes = data.get("version"), data.get("hashes", [])
        if len(block.labels) == 1 and isinstance(version, str) and isinstance(hashes, list):
            locked[block.labels[0].lower()] = LockedProvider(version, tuple(map(str, hashes)))
        else:
            summary = "a locked provider needs an address, a version and a list of hashes"
            remedy = "Restore the file, or write it afresh with the engine's `init -upgrade`."
            problems.append(Problem(summary, "", remedy, file.locate(block.start)))
    return locked


class Extras:
    """What `include` and `workspaceFiles` name on the user's disk."""

    def __init__(
        self,
        settings: TerraformSettings,
        context: LintContext,
        root: Path | None,
        own: Iterable[Path] = (),
        *,
        key: str = "terraform",
        exclusions: type[Exclusions] = Exclusions,
    ) -> None:
        self.folder = real(context.definition.folder)
        own = (host.home_folder(), host.cache_folder(), *own)
        named = named_in(context.definition)
        walker = exclusions(root or self.folder, self.folder, own, named, ask_git=True)
        self.origin = ModuleOrigin(self.folder, walker)
        for name in settings.var_files:
            in_root = root and real_parent(root / name)
            walker.listed.add(
                in_root if in_root and exists(in_root) else real_parent(self.folder / name)
            )
        self.problems: list[Problem] = []
        self.includes: list[ListedPath] = []
        self.placed: list[tuple[int, ListedPath]] = []
        """The sources of `workspaceFiles`, each with its index there."""
        for index, pattern in enumerate(settings.include):
            self._include(pattern, context.locate(key, "include", index))
        for index, file in enumerate(settings.workspace_files):
            location = context.locate("terraform", "workspaceFiles", index, "source")
            if file.source and self.check(listed := ListedPath(self.folder, file.source, location)):
                self.placed.append((index, listed))

    def _include(self, pattern: str, location: Location) -> None:
        exact = ListedPath(self.folder, pattern, location)
        if exists(exact.path) or glob.escape(pattern) == pattern:
            self.includes += [exact] if self.check(exact) else []
            return
        found = glob.glob(pattern, root_dir=self.folder, recursive=True, include_hidden=True)  # noqa: PTH207
        listed = [ListedPath(self.folder, name, location) for name in sorted(found)]
        self.origin.exclusions.listed.update(each.path for each in listed)
        kept = [each for each in listed if not self.origin.exclusions.reason(each.path)]
        self.includes += kept
        if not kept:
            detail = "All that it matches is excluded from packages." if found else ""
            remedy = "Patterns start at the definition's directory, and ** crosses directories."
            self.problems.append(Problem(f"'{pattern}' matches nothing", detail, remedy, location))

    def check(self, listed: ListedPath, origin: ModuleOrigin | None = None) -> bool:
        self.origin.exclusions.listed.add(listed.path)
        if not exists(listed.path):
            summary, remedy = f"{listed.written} does not exist", suggest_path(listed.path)
        elif reason := (origin or self.origin).exclusions.reason(listed.path):
            summary = f"{listed.written} is not packed: {reason}"
            remedy = "Remove it here, or stop excluding it."
        else:
            return True
        self.problems.append(Problem(summary, "", remedy, listed.location))
        return False


class SourceRoot:
    def __init__(
        self,
        folder: Path,
        origin: ModuleOrigin,
        extras: Extras,
        settings: TerraformSettings,
        context: LintContext,
    ) -> None:
        self.folder, self.extras = folder, extras
        self.engine = (settings.engine or context.definition.package.engine).name
        stand_ins = {
            real_parent(folder / settings.workspace_files[index].target): listed.path
            for index, listed in extras.placed
            if listed.path.is_file()
        }
        self.origin = ModuleOrigin(
            origin.base, origin.exclusions, origin.prefix, origin.package, stand_ins
        )
        generated = GeneratedFiles(settings, context)
        self.collisions = list(generated.collisions(folder, self.origin, self.engine))
        sources = {real_parent(folder / path): file for path, file in generated.sources.items()}
        self.origin = replace(self.origin, generated=sources)
        self.module = load_module(folder, self.origin, self.engine)
        self.value_problems: list[Problem] = []
        automatic = {name: self._values(content, name) for content, name in self._automatic_files()}
        automatic |= {name: file for name, file in generated.sources.items() if "/" not in name}
        self.automatic = [
            automatic[name] for name in automatic_names(automatic) if name in automatic
        ]
        self.var_files: list[tuple[ListedPath, SourceFile]] = []
        self.var_file_entries: list[dict[str, int]] = []
        """For each entry of `varFiles`, its files' names, with their places in `var_files`."""
        fixed: list[SourceFile] = []
        for index, entry in enumerate(settings.var_files):
            start = len(self.var_files)
            self._add_entry(entry, context.locate("terraform", "varFiles", index))
            added = self.var_files[start:]
            names = (posixpath.normpath(listed.written) for listed, _ in added)
            self.var_file_entries.append({name: n for n, name in enumerate(names, start)})
            fixed += () if has_reference(entry) else (file for _, file in added)
        self.assigned: dict[str, Argument] = {
            name: Argument(file, expression)
            for file in (*self.automatic, *fixed)
            for name, expression in file.body.attributes.items()
        }
        values = {name: setting.data() for name, setting in self.assigned.items()}
        values |= context.component.inputs
        self.graph = ModuleGraph(self.module, values, self.engine)
        self.lock_problems: list[Problem] = []
        self.locked = read_lock(self.origin, folder, self.lock_problems)

    def include_target(self, listed: ListedPath) -> Path:
        """A downloaded root stands in for the definition's directory, so that paths hold there."""
        return real_parent(self.folder / os.path.relpath(listed.base / listed.written, listed.base))

    def _automatic_files(self) -> list[tuple[Path, str]]:
        if not self.module.files:
            return []
        paths = (*self.folder.iterdir(), *self.origin.stand_ins)
        return [
            (content, name)
            for name in automatic_names(path.name for path in paths)
            if (content := self.origin.content_of(self.folder / name))
        ]

    def _add_entry(self, entry: str, location: Location) -> None:
        names = [entry]
        if has_reference(entry):
            origins = {self.folder: self.origin, self.extras.folder: self.extras.origin}
            names = sorted(
                {
                    name
                    for folder, origin in origins.items()
                    for name in names_fitting(entry, folder)
                    if origin.holds(path := real_parent(folder / name))
                    and not origin.exclusions.reason(path)
                }
            )
        if not names:
            remedy = "A reference stands for part of one name. List git-ignored files in `include`."
            self.value_problems.append(Problem(f"no file fits {entry}", "", remedy, location))
        for name in names:
            self._add_var_file(name, location)

    def _add_var_file(self, name: str, location: Location) -> None:
        listed = ListedPath(self.folder, name, location)
        if generated := self.origin.generated.get(listed.path):
            self.var_files.append((listed, generated))
            return
        if content := self.origin.content_of(listed.path):
            self.var_files.append((listed, self._values(content, listed.path.name)))
            return
        origin = self.origin
        beside = ListedPath(self.extras.folder, name, location)
        if exists(beside.path) or not origin.holds(listed.path):
            listed, origin = beside, self.extras.origin
        if self.extras.check(listed, origin):
            shown = origin.show(listed.path)
            file = read_file(listed.path, listed.path.name, shown, self.value_problems)
            self.var_files.append((listed, file))

    def _values(self, content: Path, name: str) -> SourceFile:
        return read_file(content, name, self.origin.show(content), self.value_problems)
