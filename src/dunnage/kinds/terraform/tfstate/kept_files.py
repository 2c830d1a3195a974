"""Files that a run writes and `keep` names. They are stored with the state, and travel with it."""

from __future__ import annotations

import base64
import glob
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from dunnage import disk
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of
from dunnage.state.stores.base import overwrite

_ITEM = "kept-files.json"


def restore_kept_files(run: Run, workspace: Workspace) -> None:
    """Restore the files that are missing here, or that a run elsewhere has changed."""
    stored = run.store.get(run.step.key(_ITEM))
    if stored is None:
        return
    marker = workspace.private / _ITEM
    seen = json.loads(marker.read_bytes()) if marker.exists() else {}
    files = json.loads(stored.data)
    for name, file in files.items():
        path = _inside(workspace, name)
        if path and (not path.exists() or seen.get(name) != digest_of(file)):
            disk.write_private(path, base64.b64decode(file["data"]))
            path.chmod(file["mode"])
    _mark(workspace, files)


def save_kept_files(run: Run, workspace: Workspace, patterns: Sequence[str]) -> None:
    files = {}
    for pattern in patterns:
        for each in (pattern, f"{pattern}/**"):
            found = glob.glob(each, root_dir=workspace.root, recursive=True, include_hidden=True)  # noqa: PTH207
            for name in map(os.path.normpath, found):
                path = _inside(workspace, name)
                if path and path.is_file() and _was_written_by_a_run(workspace, name, path):
                    data = base64.b64encode(path.read_bytes()).decode()
                    files[name] = {"data": data, "mode": path.stat().st_mode & 0o777}
    data_to_store = json.dumps(files, sort_keys=True).encode() if files else None
    overwrite(run.store, run.step.key(_ITEM), data_to_store)
    if files:
        _mark(workspace, files)


def _was_written_by_a_run(workspace: Workspace, name: str, path: Path) -> bool:
    """Code and state have their own ways here. An old copy of either must never come back."""
    ours = re.search(r"(^|/)\.terraform|\.tfstate|\.(tf|tofu)(\.json)?$", name)
    return not (ours or workspace.is_as_packed(name) or TerraformState.parse(path.read_bytes()))


def _inside(workspace: Workspace, name: str) -> Path | None:
    path = (workspace.root / name).resolve()
    top = (workspace.folder / workspace.levels[0]).resolve()
    return path if path.is_relative_to(top) else None


def _mark(workspace: Workspace, files: dict[str, dict[str, object]]) -> None:
    digests = {name: digest_of(file) for name, file in files.items()}
    disk.write_private(workspace.private / _ITEM, json.dumps(digests).encode(), durable=False)
