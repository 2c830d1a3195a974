"""An encrypted copy of the state in the store, for the day that its bucket has vanished."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.protocol.steps import Run
from dunnage.state.stores.base import overwrite

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

_ITEM = "safety-copy.enc"


def key_for_pod(run: Run) -> dict[str, bytes]:
    """This machine's encryption key for a pod, since a key made in the pod would be lost."""
    if run.step.verb in ("apply", "destroy") or run.step.its_turn:
        _make_key()
    file = _key_file()
    name = file.relative_to(host.home_folder()).as_posix()
    return {name: file.read_bytes()} if file.exists() else {}


def _make_key() -> None:
    from cryptography.fernet import Fernet

    file = _key_file()
    with disk.locked(disk.private_folder(file.parent) / ".lock"):
        if not file.exists():
            disk.write_private(file, Fernet.generate_key())


def save_safety_copy(run: Run, state: TerraformState) -> None:
    _make_key()
    overwrite(run.store, run.step.key(_ITEM), _cipher().encrypt(zlib.compress(state.raw)))


def delete_safety_copy(run: Run) -> None:
    overwrite(run.store, run.step.key(_ITEM), None)


def read_safety_copy(run: Run, gone: str) -> TerraformState:
    """`gone` says what made it necessary."""
    from cryptography.fernet import InvalidToken

    stored = run.store.get(run.step.key(_ITEM))
    try:
        state = stored and TerraformState.parse(zlib.decompress(_cipher().decrypt(stored.data)))
    except (FileNotFoundError, InvalidToken):
        state = None
    if state:
        return state
    raise DunnageError(
        f"{gone}, and this machine cannot read the safety copy",
        detail=f"The key is not in {_key_file()}." if stored else "The store has none.",
        remedy="Check that the engine has the same credentials as before. If the state is really "
        "gone, run this where the component was last applied, or bring that machine's key here. "
        f"A backup goes in with `dunnage state import {run.step.deployment} {run.step.node} FILE "
        "--force`.",
    )


def _key_file() -> Path:
    return host.home_folder() / "keys" / "safety-copy.key"


def _cipher() -> Fernet:
    from cryptography.fernet import Fernet

    try:
        return Fernet(_key_file().read_bytes().strip())
    except ValueError as error:
        raise DunnageError(
            f"the key {_key_file()} is damaged",
            remedy="Restore it. If you delete it instead, the next apply makes a new key and copy.",
        ) from error
