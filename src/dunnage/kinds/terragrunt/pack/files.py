"""Choosing which of the user's files are packed with a Terragrunt tree."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dunnage.disk import is_file
from dunnage.errors import Location, Problem
from dunnage.hcl.literals import quote
from dunnage.kinds.terraform.pack.omissions import Omissions
from dunnage.kinds.terraform.pack.referenced_files import FileReferences
from dunnage.kinds.terraform.pack.stage import leftover_problems
from dunnage.kinds.terraform.pack.tree import FileTree
from dunnage.kinds.terragrunt.config.stacks import Member
from dunnage.kinds.terragrunt.config.tree import FILTER_FILES
from dunnage.kinds.terragrunt.pack.modules import UnitModule
from dunnage.kinds.terragrunt.pack.project import KEY, Project
from dunnage.kinds.terragrunt.packed import DOWNLOADS_VARIABLE

_LOGIN = "://[^/@]*@"


def choose_files(
    project: Project, modules: Sequence[tuple[UnitModule, FileReferences]]
) -> FileTree:
    tree, folder = FileTree(project.origin), project.tree.folder

    def take(path: Path, location: Location) -> None:
        if project.origin_of(path) is project.origin:
            tree.take(folder, os.path.relpath(path, folder), location)

    take(folder, Location(project.show(folder)))
    for listed in project.extras.includes:
        tree.take(listed.base, listed.written, listed.location)
    for notes in project.notes:
        for path, location in notes.files.items():
            take(path, location)
        for path in notes.landmarks:
            if is_file(path):
                take(path, Location(project.show(notes.folder)))
            elif project.origin_of(path) is project.origin:
                tree.make_way(path, ".")
        if notes.repository:
            tree.make_way(notes.repository, ".")
    for module, mentions in modules:
        if module.origin is not project.origin:
            continue
        source = module.unit.source
        if source and source.folder:
            take(project.tree.disk.actual(source.folder), source.location)
        for node in module.graph.nodes:
            if node.call and node.module.origin is project.origin:
                tree.take(module.folder, node.folder, node.call.location)
        for mention in mentions.read.values():
            tree.take(mention.base, mention.path, mention.location)
    # The top directory's own name is the builder's affair, unless the files work with it.
    if any(notes.reads_names for notes in project.notes):
        tree.make_room(tree.top, "../name")
    return tree


def file_problems(
    project: Project, modules: Sequence[tuple[UnitModule, FileReferences]], tree: FileTree
) -> list[Problem]:
    """The files that have to be named or ignored before the tree can be packed."""
    source, walker = project.context.locate(KEY, "source"), project.origin.exclusions
    units = (*project.units, *project.outsiders.values())
    local = [(module, each) for module, each in modules if module.origin is project.origin]
    omissions = Omissions(walker, tree.git_ignored)
    # Terragrunt copies a unit's own files over its source, and the engine reads both.
    roots = [*(unit.config.parent for unit in units), *(module.folder for module, _ in local)]
    called = [node.module.folder for module, _ in local for node in module.graph.nodes]
    omissions.check_engine([*roots, *called], roots, source)
    for _, mentions in local:
        omissions.check_mentions(mentions)
    filters = filter(is_file, (project.tree.folder / name for name in FILTER_FILES))
    omissions.check_paths(dict.fromkeys(filters, source))
    configs: set[Path] = set()
    for notes in project.notes:
        read = dict.fromkeys(filter(is_file, notes.landmarks), source) | notes.files
        read = {p: place for p, place in read.items() if project.origin_of(p) is project.origin}
        omissions.check_paths(read)
        configs.update(path for path in read if path.suffix == ".hcl" and is_file(path))
    parsed = map(project.tree.disk.parse, sorted(configs) if omissions.left_out else ())
    written = [path for _, mentions in modules for path in mentions.written]
    written += (unit.config.parent / file.path for unit in units for file in unit.generated)
    omissions.check_texts({Location(file.shown): file.text for file in parsed}, written)
    problems = [*omissions.problems(), *tree.secret_problems(source)]
    for _, mentions in local:
        problems += leftover_problems(project.origin, mentions, tree)
    for unit in project.units:
        for file in (each for each in unit.generated if each.secrets and not each.has_signature):
            path = Path(os.path.normpath(unit.config.parent / file.path))
            if path in tree and not walker.is_named(path):
                fault = "would be packed, though Terragrunt writes a secret into it"
                problems.append(walker.undecided(path, fault, "", file.location))
    return problems


def redirect_to_downloads(members: Sequence[Member], places: Mapping[Path, str]) -> dict[Path, str]:
    """The text of each stack file that has remote sources, with those naming the packed copies.

    Terragrunt has no setting that redirects them. Each source becomes a key into a map of what was
    packed, so that Terragrunt fails if a deploy works out another. `places` has each one's path
    among the downloads.
    """
    spans: dict[Path, dict[tuple[int, int], dict[str, str]]] = {}
    for member in members:
        assert member.origin is not None
        span, key = (member.expression.start, member.expression.end), member.source.written
        packed = spans.setdefault(member.file, {}).setdefault(span, {})
        packed[re.sub(_LOGIN, "://", key)] = places[member.origin]
    texts = {}
    for file, changes in spans.items():
        text = file.read_bytes().decode("utf-8-sig", errors="replace")
        for (start, end), packed in sorted(changes.items(), reverse=True):
            entries = ", ".join(f"{quote(key)} = {quote(place)}" for key, place in packed.items())
            key = f'replace({text[start:end]}, "/{_LOGIN}/", "://")'
            source = f'join("/", [get_env("{DOWNLOADS_VARIABLE}"), lookup({{{entries}}}, {key})])'
            text = text[:start] + source + text[end:]
        texts[file] = text
    return texts
