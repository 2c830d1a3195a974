"""A skeleton: a definition and its local sources, unbuilt, for other definitions to import."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from dunnage import disk, host
from dunnage.archive.assemble import Assembly, build_block, without_credentials
from dunnage.archive.checksums import aggregate_checksum
from dunnage.archive.content_store import ContentStore
from dunnage.archive.manifest import component_entry
from dunnage.archive.names import SKELETON, file_name_of
from dunnage.archive.tarball import pack_folder
from dunnage.archive.zarf_versions import NEEDS_DUNNAGE
from dunnage.definition.document import dump_yaml
from dunnage.definition.import_merge import (
    NOT_IN_SKELETON,
    has_create_actions,
    local_sources,
    rebase,
)
from dunnage.definition.load import compose_definition
from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.names import NAME_PATTERN
from dunnage.disk import real_parent
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.packager.create import build_time
from dunnage.packager.input_mistakes import packed_default
from dunnage.packager.lint import load, problems_in, skeleton_fetcher, uses_extensions
from dunnage.packager.settings import BuildSettings
from dunnage.packager.skeleton_layout import can_move, in_zarfs_layout
from dunnage.protocol.capabilities import PublishesModules
from dunnage.protocol.registry import kinds
from dunnage.sources.ignore_file import GIT_IGNORED, Exclusions
from dunnage.sources.walker import GIT_DATA, IGNORE_FILE, literal_pattern, named_by

_NOT_IMPORTED = ("documentation", "build", "policies")
_UNKNOWN_YET = re.compile(r"\{os\}|\{arch\}|###ZARF_PKG_\w+###")
# A space may be part of it. In YAML, one before `#` starts a comment unless there are quotes.
_QUOTED = r"(\.\.?/[^\n\"'$]*)[\"']"
_BARE = r"(\.\.?/(?:[^\s\"'$,\]]| +(?=[^\s#\"'$,\]]))*)"
# By a file's name, how it names files that may lie outside its directory.
_POINTERS = (
    (r".*\.(tf|tofu|hcl)", rf"(?m)^[^#\n]*\bsource\s*=\s*\"{_QUOTED}"),
    (r".*\.(tf|tofu)\.json", rf"\"source\"\s*:\s*\"{_QUOTED}"),
    (r"[kK]ustomization(\.ya?ml)?", rf"(?m)^\s*(?:- |-? ?path: )\s*(?:[\"']{_QUOTED}|{_BARE})"),
    (
        r"(Chart|requirements)\.yaml",
        rf"(?m)^[^#\n]*(?:[\"']file://{_QUOTED}|(?<![\"'])file://{_BARE})",
    ),
)


def build_skeleton(path: Path, content: ContentStore, settings: BuildSettings) -> Assembly:
    """Build a skeleton. A tar keeps the source's layout, unless it can and should have Zarf's."""
    flavor, architecture = settings.flavor, settings.architecture
    tree = compose_definition(path, flavor, architecture, skeleton_fetcher(settings))
    needs = [NEEDS_DUNNAGE] if _checked(path, tree, settings) else []
    as_zarf = settings.zarf_spelling and not needs
    folder = Path(tree.location.file).parent.resolve()
    components = {each.text("name"): each for each in tree.items("components")}
    for name, component in components.items():
        if not re.fullmatch(NAME_PATTERN, name):
            raise DunnageError(f"'{name}' cannot name a component", location=component.location)
    files = {name: _files_of(tree, each, folder) for name, each in components.items()}
    raise_errors(dict.fromkeys(problem for each in files.values() for problem in each.secrets))
    if _has_templates(tree):  # else lint has looked, and knows better
        raise_errors(dict.fromkeys(p for each in files.values() for p in each.omissions))
    top = Path(os.path.commonpath([folder, *(p for each in files.values() for p in each.folders)]))
    way, entries = folder.relative_to(top).as_posix(), {}
    for name, component in components.items():
        staged = disk.private_folder(content.root / "staged" / name)
        files[name].copy(top, staged)
        if as_zarf and files[name].are_independent and can_move(component, staged, way):
            staged = in_zarfs_layout(component, staged / way, content.root, settings.emit)
        else:
            if has_create_actions(component):
                (staged / way).mkdir(parents=True, exist_ok=True)
            rebase(LocatedTree({}, tree.location), component, way, folder)
        if tar := pack_folder(staged, name, content):
            entries[component_entry(name)] = tar
        component.put(("only", "flavor"), None)  # the tag tells it
    rebase(tree, LocatedTree({}, tree.location), way, folder)
    for source in tree.find("engine.source"):
        if "://" not in source.text():
            source.value = f"{way}/{source.text()}"

    data = without_credentials(tree.document().data)
    data = {key: value for key, value in data.items() if key not in _NOT_IMPORTED}
    data["metadata"] |= {"architecture": SKELETON, "aggregateChecksum": aggregate_checksum(entries)}
    if version := tree.text("metadata", "version"):
        data["metadata"]["version"] = version
    data["build"] = build_block(SKELETON, build_time(), flavor, needs, {})
    return Assembly(file_name_of(data), dump_yaml(data).encode(), entries, content)


def _checked(path: Path, tree: LocatedTree, settings: BuildSettings) -> bool:
    """Refuse what could not be imported. Returns whether it uses more than Zarf knows."""
    for pattern in NOT_IN_SKELETON:
        for found in (each for each in tree.find(pattern) if each.value):
            raise DunnageError(
                f"a skeleton cannot include '{pattern.rpartition('.')[2]}'",
                remedy="Publish the built package instead, for others to nest.",
                location=found.location,
            )
    for variable in tree.items("variables"):
        is_secret = variable.text("sensitive").lower() == "true" and variable.text("type") != "file"
        # A package template is the importer's to fill.
        if is_secret and (default := variable.text("default")) and "###ZARF_PKG_" not in default:
            raise_errors([packed_default(variable.text("name"), variable.location)])
    if not _has_templates(tree):
        definition = load(path, settings)
        raise_errors(problems_in(definition))
        return uses_extensions(definition)
    # Templates are the importer's to fill, so only then can the rest be checked.
    ours = [key for key, kind in kinds().items() if not kind.zarf_knows]
    ours += ("inputs", "needs", "layer", *(f"{key}.*.patches" for key in kinds()))
    return any(tree.find(f"components.*.{key}") for key in ours)


def _has_templates(tree: LocatedTree) -> bool:
    return "###ZARF_PKG_" in dump_yaml(tree.document().data)


def _files_of(package: LocatedTree, component: LocatedTree, folder: Path) -> LocalFiles:
    named = {p for each in package.items("components") for p in named_by(package, each, folder)}
    modules = [
        (kind, block)
        for key, kind in kinds().items()
        if isinstance(kind, PublishesModules)
        for block in component.find(key)
    ]
    listed = {real_parent(p) for kind, block in modules for p in kind.listed_files(block, folder)}
    files = LocalFiles(folder, named, listed)
    for source in local_sources(package, component, folder):
        if source.text().startswith(("/", "~/")):
            source.value = os.path.relpath(host.typed_path(source.text()), folder)
        owner = next((kind for kind, block in modules if source is block.get("source")), None)
        found = files.take(source.text(), source.location, owner)
        if not found and not has_create_actions(component):
            raise DunnageError(
                f"{source.text()} does not exist, or is never packed",
                remedy="The path starts from the definition's directory.",
                location=source.location,
            )
    return files


class _LocalSource(NamedTuple):
    root: Path
    walker: Exclusions
    location: Location


class LocalFiles:
    """The files of one component, chosen as at `create`. State and plans are never included."""

    def __init__(
        self, definition: Path, named: Collection[Path] = (), listed: Collection[Path] = ()
    ) -> None:
        """`listed` is what `include` and `varFiles` name, which git cannot keep out."""
        self._definition, self._named, self._listed = definition, named, listed
        self._files: set[Path] = set()
        self._git_ignored: list[Path] = []
        self._code: dict[Location, str] = {}
        self._pointed_at: dict[Path, Location] = {}
        self._unignored: set[Path] = set()
        self._leads_outside = False
        self._kinds: set[PublishesModules] = set()
        self.secrets: list[Problem] = []
        """The refusals of private keys and credentials files that nothing names."""
        self.omissions: list[Problem] = []
        """Those of git-ignored files that the code seems to need."""
        self.folders: set[Path] = set()

    def take(
        self, written: str, location: Location | None = None, kind: PublishesModules | None = None
    ) -> bool:
        """Add a path or a glob, relative to the definition. Returns whether it matched."""
        self._kinds |= {kind} if kind else set()
        location = location or Location(written)
        names = [written]
        if not (self._definition / written).exists():
            pattern = _UNKNOWN_YET.sub("*", written)
            names = glob.glob(pattern, root_dir=self._definition, recursive=True)  # noqa: PTH207
        paths = [Path(os.path.normpath(self._definition / name)) for name in names]
        for path in paths:
            walker = Exclusions(
                real_parent(path),
                self._definition,
                (host.home_folder(), host.cache_folder()),
                self._named,
                ask_git=kind is not None,
            )
            walker.listed.update(self._listed)
            # What the definition names is taken, wherever it is: an imported skeleton, say.
            self._add(path, _LocalSource(real_parent(path), walker, location), is_named=True)
            if kind:  # a definition with templates cannot be linted, so the code's text has to tell
                self.omissions += kind.check_ignored(
                    walker, self._git_ignored, self._code, self._pointed_at, location
                )
        return bool(paths)

    @property
    def are_independent(self) -> bool:
        """Whether each source can be moved by itself. A kustomization can, once it is built."""
        return not (self._unignored or self._leads_outside)

    def copy(self, top: Path, target: Path) -> None:
        for folder in self.folders:
            (target / folder.relative_to(top)).mkdir(parents=True, exist_ok=True)
        for file in self._files:
            shutil.copy(file, target / file.relative_to(top))
        for kind in self._kinds:
            kind.remove_logins(target)
        # The importer's `create` has to know what the author named.
        names = sorted(path.relative_to(top).as_posix() for path in self._unignored)
        if lines := "".join(f"!/{literal_pattern(name)}\n" for name in names):
            (target / IGNORE_FILE).write_text(lines, encoding="utf-8")

    def _add(self, path: Path, source: _LocalSource, *, is_named: bool = False) -> None:
        walker, actual = source.walker, real_parent(path)
        if path in self._files or not path.exists():
            return
        reason = walker.reason(actual)
        if reason and not (is_named and reason != GIT_DATA):
            self._git_ignored += [actual] if reason == GIT_IGNORED else []
            return
        if walker.is_unignored(actual):
            self._unignored.add(path)
        if path.is_file():
            if problem := walker.secret_problem(actual, source.location):
                self.secrets.append(problem)
            self._files.add(path)
            self.folders.add(path.parent)
            self._follow(path, source)
            return
        if path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve()):
            raise DunnageError(
                f"{path} links to a directory that holds it", remedy="Remove the link."
            )
        self.folders.add(path)
        for child in sorted(path.iterdir()) if path.is_dir() else ():
            self._add(child, source)

    def _follow(self, file: Path, source: _LocalSource) -> None:
        for name, pointer in _POINTERS:
            if re.fullmatch(name, file.name):
                text = disk.decode(file.read_bytes())
                self._code[Location(source.walker.show(file))] = text
                for found in re.finditer(pointer, text):
                    written = found[found.lastindex or 0]
                    target = Path(os.path.normpath(file.parent / written))
                    self._pointed_at[real_parent(target)] = source.location
                    self._leads_outside |= not (
                        file.name.lower().startswith("kustomization")
                        or real_parent(target).is_relative_to(source.root)
                    )
                    self._add(target, source)
