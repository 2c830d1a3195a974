"""The state files that a plain run of the engine leaves beside a root. None is ever packed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.kinds.terraform.packed import DeclaredBackend, PackedRoot
from dunnage.kinds.terraform.tfstate.file import TerraformState

_DEFAULT = "terraform.tfstate"


def local_states(
    folder: Path, declared: DeclaredBackend | None, settings: Mapping[str, Any]
) -> list[Path]:
    """The state files that are not empty. `settings` are the component's `terraform` block.

    A file at a backend's absolute path is not among them, since a deploy uses it where it is.
    """
    configs = [declared.config] if declared and declared.type == "local" else []
    configs.append((settings.get("backend") or {}).get("config") or {})

    def places(key: str, default: str) -> list[Path]:
        written = [default, *(each.get(key) for each in configs)]
        last = next(each for each in reversed(written) if each)
        paths = [folder / each for each in written if isinstance(each, str) and each]
        return [path for path in paths if str(path) != last]

    named = [
        file
        for parent in places("workspace_dir", f"{_DEFAULT}.d")
        for file in sorted(parent.glob(f"*/{_DEFAULT}"))
    ]
    workspace = str(settings.get("workspace") or "")
    if workspace == "default":
        return holding_state(places("path", _DEFAULT))
    if workspace and "${{" not in workspace:
        return holding_state(file for file in named if file.parent.name == workspace)
    return holding_state([*places("path", _DEFAULT), *named])


def states_near(
    data: Mapping[str, Any], settings: Mapping[str, Any], folder: Path, *, alone: bool
) -> list[Path]:
    """A packed root module's state files, if `folder` is a checkout of it or its definition."""
    root = PackedRoot.model_validate(data)
    folders = dict.fromkeys([folder / root.origin, *[folder] * alone])
    found = [file for each in folders for file in local_states(each, root.backend, settings)]
    return found + holding_state(file for each in folders for file in cached_states(each))


def cached_states(folder: Path) -> list[Path]:
    """The state files in Terragrunt's cache, where a unit with no backend has them."""
    return sorted(folder.glob(".terragrunt-cache/**/*.tfstate"))


def holding_state(files: Iterable[Path]) -> list[Path]:
    found = []
    for file in dict.fromkeys(Path(os.path.normpath(each)) for each in files):
        if os.path.isfile(file):  # noqa: PTH113
            state = TerraformState.parse(disk.decode(file.read_bytes()).encode())
            found += [file] if state and not state.empty else []
    return found
