"""The state that dunnage stores for a root module, with the files that `keep` names."""

from __future__ import annotations

import base64
import glob
import hashlib
import json
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.frozen import Frozen
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.process.environment import in_pod
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of
from dunnage.state.stores.base import Stored, overwrite
from dunnage.state.stores.remote import RemoteStore

STATE_ITEM = "state.tfstate"
_MARKER = "synced.json"
_ITEM = "kept-files.json"


class _Synced(Frozen):
    """The last moment at which the workspace and the store agreed."""

    path: str | None = None
    digest: str | None = None
    sent: tuple[str, ...] = ()
    """Later versions from here, any of which may have reached the store."""


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def forget_workspace_copy(workspace: Path) -> None:
    """Make the next run take the store's state, whatever the workspace holds."""
    (workspace / "private" / _MARKER).unlink(missing_ok=True)


def saved_working_copy(workspace: Workspace) -> Path | None:
    """The place of the engine's state file, unless that has changes which were never stored."""
    marker = workspace.private / _MARKER
    if not marker.exists() or not (synced := _Synced.model_validate_json(marker.read_bytes())).path:
        return None
    file = workspace.root / synced.path
    data = file.read_bytes() if file.exists() else b""
    return file if not data or _digest(data) == synced.digest else None


class KeptState:
    def __init__(self, run: Run, workspace: Workspace) -> None:
        self._run, self._workspace = run, workspace
        self._key = run.step.key(STATE_ITEM)
        self._marker = workspace.private / _MARKER
        self._synced = _Synced()
        if self._marker.exists():
            self._synced = _Synced.model_validate_json(self._marker.read_bytes())
        self._stored: Stored | None = run.store.get(self._key)
        self._seen: tuple[int, int] | None = None

    @property
    def stored(self) -> TerraformState | None:
        if self._stored is None:
            return None
        if state := TerraformState.parse(self._stored.data):
            return state
        raise DunnageError(
            f"the state {self._key} in the store {self._run.store.address} is damaged",
            remedy=f"Restore it with `{self._import_command('FILE')}`. The engine leaves a "
            f"*.backup file in {self._workspace.root}.",
        )

    def recover(self) -> None:
        """Store what an engine wrote after dunnage had exited."""
        local = self._local()
        stored = self._stored.data if self._stored else None
        if local is None or _digest(local.raw) in (self._synced.digest, _digest(stored)):
            return
        if _digest(stored) not in (self._synced.digest, *self._synced.sent):
            theirs = self.stored.describe() if self.stored else "none"
            raise DunnageError(
                "there are two versions of the state, and each has changes that the other lacks",
                detail=f"In the store: {theirs}\nIn the workspace: {local.describe()}",
                remedy=f"To keep the workspace's, run `{self._import_command(str(self.file))}`. "
                "To keep the store's, move that file away.",
            )
        self.store(local)
        text = f"recovered the state that an unfinished run left ({local.describe()})"
        self._run.emit(Note(text=text, node=self._run.step.node))

    def adopt_unstored(self, path: str) -> None:
        """Store the state at `path`, if the last run looked for it elsewhere and stored none."""
        file = self._workspace.root / path
        looked_elsewhere = self._synced.path not in (None, path) and not self._stored
        found = file.read_bytes() if looked_elsewhere and file.is_file() else b""
        if state := TerraformState.parse(found):
            self.store(state)

    def lay_out(self, path: str | None) -> None:
        """Give the engine the stored state at `path`, or none if it has a backend."""
        state = self.stored
        if self.file and self._synced.path != path:
            self.file.unlink(missing_ok=True)
            self._backup(self.file).unlink(missing_ok=True)
        if path is not None:
            file, data = self._workspace.root / path, state.raw if state else b""
            found = file.read_bytes() if file.exists() else None
            if found and found != data and (not state or _digest(found) != self._synced.digest):
                # The store never had this one, or has lost it. It may yet be wanted.
                aside = self._workspace.private / f"unstored-{time.time_ns()}.tfstate"
                disk.write_private(aside, found)
            if found != data:
                # An empty file is no state to the engine, which keeps the mode that it finds.
                disk.write_private(file, data, durable=False)
        self._mark(_Synced(path=path, digest=_digest(state.raw if state else None)))

    def take_over(self, file: Path) -> None:
        """Adopt a state that the engine wrote elsewhere, whose serial may be too low to push."""
        if self.file and file.exists() and TerraformState.parse(file.read_bytes()):
            file.replace(self.file)

    def follow(self) -> None:
        """Store each new version of the state while the engine runs."""
        if self.file:
            with suppress(FileNotFoundError):
                status = self.file.stat()
                if self._seen != (status.st_mtime_ns, status.st_size):
                    self._store_if_newer()
                    self._seen = (status.st_mtime_ns, status.st_size)

    def save(self) -> None:
        if self.file is None:
            return
        for file in (self.file, self._backup(self.file)):
            with suppress(FileNotFoundError):
                file.chmod(0o600)
        try:
            self._store_if_newer()
        except (OSError, DunnageError) as error:
            if in_pod():
                raise DunnageError(
                    "the state could not be saved to the store, and goes with this pod",
                    detail=str(error),
                    remedy="Fix the store and run the same command again, which names what the "
                    "state lacks, as far as the journal reached the store.",
                ) from error
            raise DunnageError(
                "the state could not be saved to the store",
                detail=f"{error}\nThe engine's own copy is complete, at {self.file}.",
                remedy="Fix the store and run the same command again, which saves that copy.",
            ) from error

    def store(self, state: TerraformState) -> None:
        # Or else, after a cut just past the write, our own version would look like a stranger's.
        sent = tuple(dict.fromkeys([*self._synced.sent, _digest(state.raw)]))
        try:
            self._mark(self._synced.model_copy(update={"sent": sent}))
        except OSError:
            if not isinstance(self._run.store, RemoteStore):  # which has room, unlike this disk
                raise
        expected = self._stored.version if self._stored else None
        self._stored = Stored(
            state.raw, self._run.store.put(self._key, state.raw, expected=expected)
        )
        self._mark(self._synced.model_copy(update={"digest": _digest(state.raw), "sent": ()}))

    def discard(self) -> None:
        """Delete the stored state once a backend holds it, since the copy would only mislead."""
        if self._stored:
            self._run.store.delete(self._key, expected=self._stored.version)
            self._stored = None
            self._mark(_Synced())

    @property
    def file(self) -> Path | None:
        """The engine's state file. None while a backend has the state."""
        return self._workspace.root / self._synced.path if self._synced.path else None

    def _local(self) -> TerraformState | None:
        return (
            TerraformState.parse(self.file.read_bytes())
            if self.file and self.file.exists()
            else None
        )

    def _store_if_newer(self) -> None:
        if (local := self._local()) and _digest(local.raw) != self._synced.digest:
            self.store(local)

    def _mark(self, synced: _Synced) -> None:
        if synced != self._synced:
            disk.write_private(self._marker, synced.model_dump_json().encode())
            self._synced = synced

    def _backup(self, file: Path) -> Path:
        return file.with_name(f"{file.name}.backup")

    def _import_command(self, file: str) -> str:
        step = self._run.step
        return f"dunnage state import {step.deployment} {step.node} {file} --force"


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
