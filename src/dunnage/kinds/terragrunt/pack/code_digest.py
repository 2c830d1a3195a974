"""A digest of the code that one unit runs, so that `--changed` can tell a tree's units apart.

It covers the whole packed tree, except the Terraform files and the other units' `terragrunt.hcl`
that the unit neither loads nor names. Any other file may be read under a name that only a run can
work out, and so counts for every unit.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dunnage.disk import real
from dunnage.hcl.values import leaves, pattern
from dunnage.kinds.terraform.pack.referenced_files import FileReferences
from dunnage.kinds.terragrunt.pack.modules import UnitModule
from dunnage.kinds.terragrunt.pack.project import Project
from dunnage.kinds.terragrunt.packed import DOWNLOADS, OVERLAYS, READS_INPUTS, TREE, PackedUnit
from dunnage.sources.ignore_file import PROVIDER_LOCK
from dunnage.state.records import digest_of

_FOR_THE_ENGINE = (".tf", ".tofu", ".tf.json", ".tofu.json", PROVIDER_LOCK)


def with_code_digests(
    units: Iterable[PackedUnit],
    project: Project,
    modules: Sequence[tuple[UnitModule, FileReferences]],
    top: Path,
    packed: Path,
) -> Iterator[PackedUnit]:
    """Give each unit its digest. `packed` has the copy of the tree at `top`."""
    files = _digests_below(packed / TREE)
    by_name = {module.unit.name: (module, mentions) for module, mentions in modules}
    configs = {module.unit.config for module, _ in modules}
    code = {
        top / name: files.pop(name)
        for name in list(files)
        if name.endswith(_FOR_THE_ENGINE) or top / name in configs
    }
    shared = digest_of(files)
    downloads = sorted(each.name for each in (packed / DOWNLOADS).glob("*"))  # named by digest
    # A stack's units get their values from what the stack reads.
    notes = (*project.stacks, *(each.notes for each in project.outsiders.values()))
    for_all = [path for each in notes for path in (*each.files, *each.landmarks)]
    for unit in units:
        module, mentions = by_name[unit.name]
        reads_all = _may_read_anything(module, project, top)
        named = [top] if reads_all else [*for_all, *_named_by(module), *mentions.read]
        taken = {each for path in named for each in (path, real(path))}
        own = {
            path.relative_to(top).as_posix(): digest
            for path, digest in code.items()
            if path in taken or not taken.isdisjoint(path.parents)
        }
        # An overlay's name is the unit's position, which moves when another unit is added.
        described = unit.model_dump(mode="json", exclude={"overlay"})
        overlay = _digests_below(packed / OVERLAYS / unit.overlay)
        digest = digest_of([described, overlay, own, shared, downloads if reads_all else []])
        yield unit.model_copy(update={"code_digest": digest})


def _named_by(module: UnitModule) -> Iterator[Path]:
    """The files and directories that Terragrunt and the engine load for it."""
    unit = module.unit
    yield from (unit.config.parent, *unit.files, *unit.notes.landmarks)
    yield from (node.module.folder for node in module.graph.nodes)


def _may_read_anything(module: UnitModule, project: Project, top: Path) -> bool:
    """Whether it runs a program, or reads code by a way that `create` does not follow."""
    unit = module.unit
    blocks = (
        block
        for node in module.graph.nodes
        for file in node.module.files
        for block in file.body.nested("data")
    )
    inputs = (pattern(each) for layer in unit.layers for each in leaves(layer.data.get("inputs")))
    above = {each for each in unit.folder.parents if each.is_relative_to(top)}
    texts = (unit.notes.disk.parse(p).text for p in unit.notes.evaluated if p.suffix == ".hcl")
    return bool(
        unit.hooks
        or any(each.commands or each.needs_site for each in (unit.notes, *project.stacks))
        or any(block.labels[:1] == ("external",) for block in blocks)
        or any(Path(os.path.normpath(text)) in above for text in inputs)
        or any(READS_INPUTS.search(text.encode(errors="replace")) for text in texts)
        or unit.folder in project.varying
        or (unit.stack and project.tree.remote_members)
    )


def _digests_below(folder: Path) -> dict[str, str]:
    """Of each file and link. Directories are left out, since a new unit brings one."""
    found = (each for each in folder.rglob("*") if each.is_symlink() or each.is_file())
    return {each.relative_to(folder).as_posix(): _digest(each) for each in found}


def _digest(path: Path) -> str:
    """It has only the run bit of a file's mode, as the tar does."""
    if path.is_symlink():
        return f"link {path.readlink()}"
    with path.open("rb") as stream:
        content = hashlib.file_digest(stream, "sha256").hexdigest()
    return f"{content} {bool(path.stat().st_mode & 0o111)}"
