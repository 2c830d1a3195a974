"""Moving the state between the store and the backend, and keeping an encrypted safety copy."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.kinds.terraform.bootstrap.bucket import is_gone
from dunnage.kinds.terraform.bootstrap.location import (
    THE_STORE,
    Backend,
    BackendLocation,
    StateLocation,
    address_of,
    location_of,
    run_at,
)
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.kinds.terraform.run.working_dir import WorkingDir, open_root
from dunnage.kinds.terraform.tfstate.bucket_objects import effective_config
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.kinds.terraform.tfstate.managed import KeptState
from dunnage.kinds.terraform.tfstate.migrate import MOVING_FILE, push_state
from dunnage.protocol.steps import Run
from dunnage.state.stores.base import overwrite

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

_ITEM = "safety-copy.enc"


@contextmanager
def opened_at(run: Run, backend: Backend) -> Iterator[WorkingDir]:
    with open_root(run_at(run, backend)) as opened:
        opened.guard_targets()
        opened.initialise()
        yield opened


def read_active_state(run: Run, place: BackendLocation, backend: Backend) -> TerraformState | None:
    """Read the state from the active backend. None if the state or its bucket is gone."""
    with open_root(run_at(run, backend)) as opened:
        opened.guard_targets()
        try:
            opened.initialise()
            return opened.read_state()
        except DunnageError:
            run.stop.check()
            if not is_gone(opened, place):
                raise
        errored = opened.engine.folder / "errored.tfstate"
        if errored.exists() and (latest := TerraformState.parse(errored.read_bytes())):
            save_safety_copy(run, latest)  # it vanished during an apply
            errored.unlink()
    return None


def restore(run: Run, place: BackendLocation) -> TerraformState:
    """Put the safety copy in the store, without making the store the active location."""
    state = read_safety_copy(run, f"{place.name} no longer holds its state")
    _put_in_store(run, state)
    return state


def recover(run: Run, place: BackendLocation) -> None:
    state = restore(run, place)
    location_of(run).with_copy(place).save(run)
    _say(run, f"recovered its state from the safety copy ({state.describe()})")


def move_back(run: Run, backend: Backend) -> None:
    with opened_at(run, backend) as opened:
        state = opened.read_state()
        if state is None:
            raise DunnageError(
                f"{opened.root.state_home_name} no longer holds its state",
                remedy="Run the same command again, which plans from the safety copy.",
            )
        place = _place(opened, backend, state.marks)
    _put_in_store(run, state)
    location_of(run).with_copy(place).save(run)
    _say(run, f"moved its state from {place.name} back to dunnage's store")


def move_out(run: Run, backend: Backend) -> dict[str, Any]:
    """Move the state from the store to the backend, and return the node's facts."""
    with opened_at(run, THE_STORE) as opened:
        state = opened.read_state()
    assert state is not None
    where = location_of(run)
    with opened_at(run, backend) as opened:
        found, place = opened.read_state(), _place(opened, backend, state.marks)
        ours = [m for each in where.copies if each.address == place.address for m in each.marks]
        if found and not found.empty and not _is_earlier(found, state, ours):
            raise DunnageError(
                f"its state is to move to {place.name}, which holds another one",
                detail=f"In the store: {state.describe()}\nAlready there: {found.describe()}",
                remedy="Nothing was overwritten, and the store keeps the state. Choose an unused "
                "place, such as another key.",
                location=opened.root.locate("terraform.backend"),
            )
        marks = tuple(dict.fromkeys([*ours, *place.marks]))
        where.with_copy(place.model_copy(update={"marks": marks})).save(run)
        # A lock that a cut left here would be out of reach, since `exec` runs in the store.
        push_state(opened, state, "-lock=false")
        arrived = opened.read_state()
        if arrived is None or arrived.digest != state.digest:
            raise DunnageError(
                f"{place.name} did not give back the state that it was given",
                remedy="The store keeps the state. Fix the backend, and run the command again.",
            )
        facts = _make_active(opened, backend, arrived, where)
    _say(run, f"moved its state to {place.name}")
    return facts


def confirm(run: Run, backend: Backend) -> None:
    """Confirm that the backend stays the active location, after a run in it."""
    with opened_at(run, backend) as opened:
        if state := opened.read_state():
            _make_active(opened, backend, state, location_of(run))


def delete_plaintext(run: Run) -> None:
    """Delete the unencrypted copies of the state. Call it only while a backend is active."""
    workspace = Workspace(run.step.places.workspace, run.content)
    kept = KeptState(run, workspace)
    kept.lay_out(None)
    kept.discard()
    # The engine's backups, and what a killed run was in the middle of writing.
    folders = (workspace.root, *workspace.root.glob("terraform.tfstate.d/*"))
    files = [file for each in folders for file in each.glob("terraform.tfstate*.backup")]
    files += (file for each in (*folders, workspace.private) for file in each.glob(".partial-*"))
    for file in (*files, workspace.private / MOVING_FILE):
        file.unlink(missing_ok=True)


def _make_active(
    opened: WorkingDir, backend: Backend, state: TerraformState, where: StateLocation
) -> dict[str, Any]:
    run, place = opened.run, _place(opened, backend, state.marks)
    save_safety_copy(run, state)
    StateLocation(current=place, copies=where.copies_besides(place)).save(run)
    delete_plaintext(run)
    return opened.facts(state)


def _is_earlier(found: TerraformState, state: TerraformState, marks: list[str]) -> bool:
    if found.digest in (state.digest, *marks):
        return True
    return found.lineage == state.lineage and found.serial < state.serial


def _put_in_store(run: Run, state: TerraformState) -> None:
    """Store the state through the engine, which may have to encrypt it."""
    with opened_at(run, THE_STORE) as opened:
        push_state(opened, state)
        opened.kept.save()
        stored = opened.read_state()
    if stored is None or (stored.digest != state.digest and not state.encrypted):
        raise DunnageError(
            "its state did not arrive intact in dunnage's store",
            remedy="Nothing was deleted. Run the same command again.",
        )


def _place(opened: WorkingDir, backend: Backend, marks: tuple[str, ...]) -> BackendLocation:
    root = opened.root
    config = effective_config(opened) | backend.get("config", {})
    return BackendLocation(
        backend={"type": root.backend_type, "config": config},
        workspace=root.workspace_name,
        # An earlier version's place keeps the address that it was given then.
        address=_known_address(opened.run, backend) or address_of(root.desired, backend) or "",
        marks=marks,
    )


def _known_address(run: Run, backend: Backend) -> str | None:
    current = location_of(run).current
    return current.address if current and current.backend == backend else None


def _say(run: Run, text: str) -> None:
    run.emit(Note(text=text, node=run.step.node))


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
