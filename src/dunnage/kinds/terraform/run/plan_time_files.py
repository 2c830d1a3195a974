"""Files that planning writes, such as an `archive_file`. They are part of the plan.

Any other plan in the workspace may overwrite them, and another machine or pod never had them.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.process.environment import in_pod

Stamps = dict[Path, tuple[int, int, int]]
Products = dict[str, tuple[int, bytes]]
_HAVE_THEIR_OWN_WAY = re.compile(r"^\.terra|\.tfstate|\.(tf|tofu|tfvars)(\.json)?$")
_CACHE = ".terragrunt-cache"
"""Its directories are named by a hash of the unit's absolute path, so they fit no other home."""
_LISTING = "written-by-plans.json"
_MOST_FROM_EARLIER_PLANS = 64 << 20
_LARGEST_CARRIED = 256 << 20


def stamps_in(workspace: Workspace) -> Stamps:
    """The change time shows a rewrite that kept the bytes and the modification time."""
    found: Stamps = {}
    for parent, folders, names in os.walk(_top(workspace)):
        folders[:] = (each for each in folders if each != "providers" or not _is_data(parent))
        for path in (Path(parent, each) for each in names if not _HAVE_THEIR_OWN_WAY.search(each)):
            if path.is_file() and not path.is_symlink():
                status = path.stat()
                found[path] = (status.st_ctime_ns, status.st_mtime_ns, status.st_size)
    return found


def written_since(before: Stamps, workspace: Workspace) -> list[Path]:
    """What this plan wrote, and the newest of what earlier ones did.

    A build script may have found its output up to date, and left it alone.
    """
    top, after, listing = _top(workspace), stamps_in(workspace), workspace.private / _LISTING
    written = [path for path, stamp in after.items() if before.get(path) != stamp]
    earlier: set[Path] = set()
    with suppress(FileNotFoundError, ValueError):
        earlier = {top / name for name in json.loads(listing.read_bytes())}
    room = _MOST_FROM_EARLIER_PLANS
    left = (earlier & after.keys()) - set(written)
    for path in sorted(left, key=after.__getitem__, reverse=True):
        if (room := room - after[path][2]) >= 0:
            written.append(path)
    if set(written) != earlier:
        names = [_name(path, workspace) for path in written]
        disk.write_private(listing, json.dumps(names).encode(), durable=False)
    return written


def collect_products(
    paths: Iterable[Path], workspace: Workspace
) -> tuple[Products, dict[str, str]]:
    """The files with their modes, and the checksums of those too large to hold in a plan."""
    products: Products = {}
    checksums = {}
    for path in filter(Path.is_file, paths):
        name, status = _name(path, workspace), path.stat()
        if _CACHE in path.parts:
            name = str(path)
        if status.st_size > _LARGEST_CARRIED and not in_pod():
            checksums[name] = _checksum(path)
        else:
            products[name] = (status.st_mode & 0o777, path.read_bytes())
    return products, checksums


def restore_products(products: Products, workspace: Workspace) -> None:
    for name, (mode, data) in products.items():
        path = _top(workspace) / name
        if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
            path.parent.mkdir(parents=True, exist_ok=True)
            with disk.replacing(path.resolve(), durable=False) as stream:
                stream.write(data)
        if path.stat().st_mode & 0o777 != mode:
            path.chmod(mode)


def check_large_products(checksums: Mapping[str, str], workspace: Workspace) -> None:
    for name, checksum in checksums.items():
        path = _top(workspace) / name
        if not path.is_file() or _checksum(path) != checksum:
            raise DunnageError(
                f"the saved plan is stale: {path.name} is no longer the file that planning wrote",
                detail=f"A plan holds only the checksum of a file this large: {path}",
                remedy="Plan again, and apply that plan on the same machine.",
            )


def _name(path: Path, workspace: Workspace) -> str:
    """Relative for a file in the workspace, and absolute for any other."""
    for top in (_top(workspace), _top(workspace).resolve()):
        if path.is_relative_to(top):
            return path.relative_to(top).as_posix()
    return str(path)


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _top(workspace: Workspace) -> Path:
    return workspace.folder / workspace.levels[0]


def _is_data(folder: str) -> bool:
    return Path(folder).name == ".terraform"
