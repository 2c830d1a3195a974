"""What `create` tells `deploy` about a tree."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from pydantic import Field

from dunnage.archive.manifest import Inside
from dunnage.errors import Location
from dunnage.frozen import Frozen
from dunnage.kinds.terraform.packed import PackedRoot

TREE = "terragrunt/tree"
"""In the component's tar: the user's own files, below their common ancestor."""
DOWNLOADS = "terragrunt/downloads"
"""Each downloaded repository or archive, once, under its digest."""
OVERLAYS = "terragrunt/overlays"
"""For each unit, what goes over its copy of the source: the list of modules, and the lock."""
DOWNLOADS_VARIABLE = "DUNNAGE_DOWNLOADS"
"""Leads a stack's remote sources to `DOWNLOADS`."""
NEVER_APPLIED = "/"
"""In place of a unit's name, for a dependency outside the tree that has no state anywhere."""
READS_INPUTS = re.compile(rb"dependency\.[\w-]+\.inputs")
"""Finds a configuration that reads another unit's inputs."""


class GeneratedFrom(Frozen):
    location: Location
    offset: int | None = None
    """Added to a line of the generated file, it gives the line of the heredoc."""


class PackedUnit(PackedRoot):
    """`root` and `origin` are the unit's directory. Other paths start there, unless they say so."""

    name: str
    config: Location
    needs: tuple[str, ...] = ()
    dependencies: dict[str, str] = {}
    """The file by which Terragrunt will look for each unit that it needs, and that unit's name."""
    module_origin: str
    """Like `origin`, for the files of its source."""
    own_files: tuple[str, ...] = ()
    """Those in its directory, which Terragrunt copies over the source."""
    generated: dict[str, GeneratedFrom] = {}
    download: Inside | None = None
    """Its source, below `DOWNLOADS`."""
    listed_source: str | None = None
    """A local one that the definition gives it."""
    subfolder: Inside = ""
    """The module's, within the source."""
    overlay: Inside
    downloads: dict[Inside, Inside] = {}
    """Below `DOWNLOADS`, by the key of each module call."""
    required_environment: dict[str, Location] = {}
    hooks: dict[str, Location] = {}
    repository: str | None = None
    stack: str | None = None
    other_stacks: tuple[str, ...] = Field((), exclude_if=lambda stacks: not stacks)
    """Those that generate its dependencies."""
    plans_as_applied: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """A package of 0.1.0 does not: it was deployed with the variables that `plan` is given."""
    readable: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    """The units that it needs whose outputs Terragrunt can read, if dunnage has none of them."""
    reads_inputs: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """The tree reads `dependency.NAME.inputs`, as old versions of Terragrunt allow."""
    providers: tuple[str, ...] = ()
    """Each as `ADDRESS VERSION`."""
    varying_source: str | None = Field(None, exclude_if=lambda key: key is None)
    """The `source_key` of what was packed, if a deploy may work out another source."""
    remote_state: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """Terragrunt can read its outputs even if dunnage has never deployed it."""
    unpacked: tuple[Inside, ...] = Field((), exclude_if=lambda folders: not folders)
    """The tree's excluded units that could not be packed, by their directories in it."""
    code_digest: str = Field("", exclude_if=lambda digest: not digest)
    """Of the fields above and the files that it may read. A package of 0.1.0 has none."""


class PackedTree(Frozen):
    units: tuple[PackedUnit, ...]


def source_key(source: str, folder: Path, root: str) -> str:
    """A digest of a unit's source that is the same wherever its tree lies, with any login.

    `folder` is the unit's directory, and `root` is the same directory's path in the packed tree.
    """
    top = folder.parents[len(steps) - 1] if (steps := PurePosixPath(root).parts) else folder
    source = re.sub("://[^/@]*@", "://", source)
    package, _, subfolder = source.partition("//")
    if os.path.isabs(package) and Path(os.path.normpath(package)).is_relative_to(top):  # noqa: PTH117
        source = f"{os.path.relpath(package, folder)}//{subfolder}"
    return hashlib.sha256(source.encode()).hexdigest()


def source_directory(units: Collection[PackedUnit]) -> PurePosixPath:
    """The component's `source` in the packed tree: a unit's name is its path from there."""
    unit = next((each for each in units if each.name != "top"), next(iter(units)))
    steps, name = list(PurePosixPath(unit.root).parts), PurePosixPath(unit.name).parts
    for step in reversed(name):
        if steps[-1:] == [step]:
            steps.pop()
        while steps[-1:] == [".terragrunt-stack"]:
            steps.pop()
    return PurePosixPath(*steps)
