"""Arranging a root module's files as the engine would have left them after `get`."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from dunnage.disk import is_file, real_parent
from dunnage.errors import Location, Problem, raise_errors
from dunnage.hcl.literals import quote
from dunnage.hcl.module import ModuleOrigin
from dunnage.hcl.module_address import is_relative, redact
from dunnage.kinds.terraform.pack.module_graph import MODULE_LIST, MODULES, ModuleInstance
from dunnage.kinds.terraform.pack.omissions import Omissions
from dunnage.kinds.terraform.pack.referenced_files import FileReferences
from dunnage.kinds.terraform.pack.root import ListedPath, SourceRoot
from dunnage.kinds.terraform.pack.tree import FileTree
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.protocol.pack import LintContext

_ADDRESS_OVERRIDE = "zz_dunnage_override.tf"
_VAR_FILES = "dunnage-var-files"


def choose_files(
    root: SourceRoot, mentions: FileReferences, settings: TerraformSettings
) -> FileTree:
    """All that comes from the root module's own origin, and what the definition adds to it."""
    tree, extras = FileTree(root.origin), root.extras
    tree.take(root.origin.package or root.folder, ".", Location(root.origin.show(root.folder)))
    for node in root.graph.nodes:
        if node.call and node.module.origin is root.origin:
            tree.take(root.folder, node.folder, node.call.location)
    for mention in mentions.read.values():
        tree.take(mention.base, mention.path, mention.location)
    for mention in mentions.written.values():
        tree.make_room(mention.base, mention.path)
    for listed in extras.includes:
        if root.origin.package:
            tree.graft(listed.path, root.include_target(listed), extras.origin)
        else:
            tree.take(listed.base, listed.written, listed.location)
    for index, (listed, _) in enumerate(root.var_files):
        if listed.path in root.origin.generated:
            continue
        if _is_foreign(listed, root):
            tree.graft(listed.path, root.folder / var_file_name(root, index), extras.origin)
        else:
            tree.take(listed.base, listed.written, listed.location)
    for file in settings.workspace_files:
        if not is_in_download(file.target):
            tree.make_way(root.folder, file.target)
    for index, listed in extras.placed:
        file = settings.workspace_files[index]
        if not is_in_download(file.target):
            target = real_parent(root.folder / file.target)
            tree.graft(listed.path, target, extras.origin, runnable=file.executable)
    return tree


def is_in_download(target: str) -> bool:
    return os.path.normpath(target).startswith(f"{MODULES}/")


def place_in_downloads(root: SourceRoot, settings: TerraformSettings, staged_root: Path) -> None:
    """The `workspaceFiles` that go over a downloaded module's files, once those are there."""
    for index, listed in root.extras.placed:
        file = settings.workspace_files[index]
        if is_in_download(file.target):
            tree = FileTree(root.extras.origin)
            target = real_parent(staged_root / file.target)
            tree.graft(listed.path, target, tree.origin, runnable=file.executable)
            raise_errors(tree.secret_problems(listed.location))
            tree.write(tree.top)


def _is_foreign(var_file: ListedPath, root: SourceRoot) -> bool:
    """Whether it lies beside the definition while the root module is a download."""
    return root.origin.package is not None and var_file.base != root.folder


def var_file_name(root: SourceRoot, index: int) -> str:
    """Where one of `varFiles` is packed, from the root module."""
    listed, _ = root.var_files[index]
    if _is_foreign(listed, root):
        return f"{_VAR_FILES}/{index}/{listed.path.name}"
    return os.path.relpath(listed.path, root.folder)


def unpacked_warnings(root: SourceRoot, mentions: FileReferences, tree: FileTree) -> list[Problem]:
    return [
        Problem(
            f"a downloaded module names {root.origin.show(path)}, which is not packed",
            "A downloaded module is not trusted to choose among this machine's files.",
            "If it needs this, list it under `include`.",
            mention.location,
            "warning",
        )
        for path, mention in mentions.beyond_package.items()
        if path not in tree and not root.origin.package and not root.origin.exclusions.reason(path)
    ]


def file_problems(
    root: SourceRoot, mentions: FileReferences, tree: FileTree, context: LintContext
) -> list[Problem]:
    """The files that have to be named or ignored before the root module can be packed."""
    source = context.locate("terraform", "source")
    omissions = Omissions(root.origin.exclusions, tree.git_ignored)
    omissions.check_engine((node.module.folder for node in root.graph.nodes), [root.folder], source)
    omissions.check_mentions(mentions)
    values = (*root.automatic, *(file for _, file in root.var_files))
    texts = {Location(file.shown): file.text for file in values}
    texts[context.locate("inputs")] = json.dumps(context.component.inputs, default=str)
    omissions.check_texts(texts, mentions.written)
    leftovers = leftover_problems(root.origin, mentions, tree)
    return [*omissions.problems(), *tree.secret_problems(source), *leftovers]


def leftover_problems(
    origin: ModuleOrigin, mentions: FileReferences, tree: FileTree
) -> list[Problem]:
    walker, detail = origin.exclusions, "It may be left from an earlier run, and hold its secrets."
    return [
        walker.undecided(path, "would be packed, though the code writes it", detail, each.location)
        for path, each in mentions.written.items()
        if path in tree
        and is_file(path)
        and not (origin.package or path in origin.stand_ins or walker.is_named(path))
        and not walker.secret_problem(path)
    ]


def write_module_list(nodes: Iterable[ModuleInstance], staged_root: Path) -> None:
    """`init -get=false` wants every call listed, local ones too, under the address in the code."""
    records = []
    overrides: dict[str, dict[str, str]] = defaultdict(dict)
    for node in sorted(nodes, key=lambda node: node.key):
        source = node.source if is_relative(node.source) else redact(node.source)
        version = {"Version": node.version} if node.version else {}
        records.append({"Key": node.key, "Source": source, **version, "Dir": node.folder})
        # So an address with credentials needs an override, to match a list that has none.
        if node.call and source != node.source:
            block = f"module {quote(node.call.name)} {{\n  source = {quote(source)}\n}}\n"
            overrides[node.call.caller.folder][node.call.name] = block
    for folder, blocks in overrides.items():
        header = "# Written by `dunnage create`: the same addresses, without their credentials.\n"
        text = header + "".join(blocks.values())
        (staged_root / folder / _ADDRESS_OVERRIDE).write_text(text, encoding="utf-8")
    if len(records) > 1:
        (staged_root / MODULES).mkdir(parents=True, exist_ok=True)
        listing = json.dumps({"Modules": records}, indent=2)
        (staged_root / MODULE_LIST).write_text(listing + "\n", encoding="utf-8")
