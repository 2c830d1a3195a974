"""Opening the store that an address names."""

from __future__ import annotations

import os
from pathlib import Path

from dunnage import host
from dunnage.errors import DunnageError
from dunnage.state.folder import FolderStore
from dunnage.state.store import Store


def open_store(address: str | os.PathLike[str] | None = None) -> Store:
    address = str(address or os.environ.get("DUNNAGE_STORE") or host.home_folder() / "store")
    scheme, separator, _ = address.partition("://")
    if separator:
        raise DunnageError(
            f"this version of dunnage has no {scheme}:// store", remedy="Name a folder instead."
        )
    return FolderStore(Path(address).expanduser().resolve())
