"""Choosing which of the user's own files a tree takes along."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from dunnage.errors import DunnageError, Location
from dunnage.kinds.terraform.pack.mentions import Mentions
from dunnage.kinds.terraform.pack.paths import is_file
from dunnage.kinds.terraform.pack.tree import Tree
from dunnage.kinds.terragrunt.pack.modules import UnitModule
from dunnage.kinds.terragrunt.pack.project import Project
from dunnage.kinds.terragrunt.packed import DOWNLOADS_VARIABLE
from dunnage.kinds.terragrunt.reading import RemoteMember


def choose_files(project: Project, modules: Sequence[tuple[UnitModule, Mentions]]) -> Tree:
    tree, folder = Tree(project.origin), project.tree.folder

    def take(path: Path, location: Location) -> None:
        if project.origin_of(path) is project.origin:
            tree.take(folder, os.path.relpath(path, folder), location)

    take(folder, Location(project.show(folder)))
    for listed in project.extras.includes:
        tree.take(listed.base, listed.written, listed.location)
    units = (*project.units, *project.outsiders.values())
    all_notes = [*(unit.notes for unit in units), *project.tree.stacks]
    for notes in all_notes:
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
    # The top folder's own name is the builder's affair, unless the files work with it.
    if any(notes.reads_names for notes in all_notes):
        tree.make_room(tree.top, "../name")
    return tree


def lead_to_downloads(
    members: Sequence[RemoteMember], places: Mapping[Path, str]
) -> dict[Path, str]:
    """The text of each stack file that has remote sources, with those naming the packed copies.

    Terragrunt has no setting that redirects them. `places` has each one's path among the downloads.
    """
    spans: dict[Path, dict[tuple[int, int], str]] = {}
    for member in members:
        assert member.folder is not None
        span, place = (member.expression.start, member.expression.end), places[member.folder]
        if spans.setdefault(member.file, {}).setdefault(span, place) != place:
            raise DunnageError(
                "this stack is used twice, and this source differs between the two",
                remedy="Give each use a stack file of its own.",
                location=member.source.location,
            )
    texts = {}
    for file, changes in spans.items():
        text = file.read_bytes().decode("utf-8-sig", errors="replace")
        for (start, end), place in sorted(changes.items(), reverse=True):
            lines = "\n" * text.count("\n", start, end)
            source = f'("${{get_env("{DOWNLOADS_VARIABLE}")}}/{place}"{lines})'
            text = text[:start] + source + text[end:]
        texts[file] = text
    return texts
