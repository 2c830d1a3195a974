"""Files that planning writes, such as an `archive_file`. Applying in another pod needs them too."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from dunnage import disk
from dunnage.kinds.terraform.run.workspace import Workspace
from dunnage.state.retrying import grace_seconds

Stamps = dict[Path, tuple[int, int]]
_HAVE_THEIR_OWN_WAY = re.compile(r"^\.terra|\.tfstate|\.(tf|tofu|tfvars)(\.json)?$")


def stamps_in(workspace: Workspace) -> Stamps:
    """Empty outside a pod, where the workspace is still there when the plan is applied."""
    found: Stamps = {}
    for parent, folders, names in os.walk(_top(workspace)) if grace_seconds() else ():
        folders[:] = (each for each in folders if each != "providers" or not _is_data(parent))
        for path in (Path(parent, each) for each in names if not _HAVE_THEIR_OWN_WAY.search(each)):
            if path.is_file() and not path.is_symlink():
                found[path] = (path.stat().st_mtime_ns, path.stat().st_size)
    return found


def products_since(before: Stamps, workspace: Workspace) -> dict[str, tuple[int, bytes]]:
    top, after = _top(workspace), stamps_in(workspace)
    written = (path for path, stamp in after.items() if before.get(path) != stamp)
    return {
        path.relative_to(top).as_posix(): (path.stat().st_mode & 0o777, path.read_bytes())
        for path in written
    }


def restore_products(products: Mapping[str, tuple[int, bytes]], workspace: Workspace) -> None:
    top = _top(workspace).resolve()
    for name, (mode, data) in products.items():
        if (path := (top / name).resolve()).is_relative_to(top):
            disk.write_private(path, data, durable=False)
            path.chmod(mode)


def _top(workspace: Workspace) -> Path:
    return workspace.folder / workspace.levels[0]


def _is_data(folder: str) -> bool:
    return Path(folder).name == ".terraform"
