"""`state restore`: making the stores hold what a backup does, and losing nothing on the way."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Unpack

from dunnage import disk, formats, host
from dunnage.deployment.clusters.gone import gone_with_cluster
from dunnage.deployment.open import open_session
from dunnage.deployment.revisions import source_homes
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import named_store, owner_name, owner_of
from dunnage.deployment.stores.migrate import arrange, copy_all
from dunnage.deployment.stores.pivot import drop_forwarding_note
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, StrPath, explaining_os_errors
from dunnage.protocol.capabilities import HasState
from dunnage.protocol.registry import kinds
from dunnage.state.backup_file import BackupManifest, damaged, read_backup
from dunnage.state.consumers import is_about_uses
from dunnage.state.encryption.convert import require_encryption
from dunnage.state.encryption.files import encrypt_file
from dunnage.state.ledger import Ledger
from dunnage.state.placement.lineage import LINEAGE, Copy
from dunnage.state.placement.model import Placement
from dunnage.state.records import DeploymentRecord, NodeRecord
from dunnage.state.stores.base import RECORD, Store, called, node_folder, overwrite, read_folder
from dunnage.state.stores.memory import ReadOnlyStore
from dunnage.verbs.state.backup import STATE, entries_of, replaced_folder, save_backup
from dunnage.verbs.state.move import check_outlives


class Mismatch(Frozen):
    subject: str
    """A node, or `history`."""
    stored: str
    backup: str
    objection: str = ""
    """Why replacing it needs `force`."""

    def __str__(self) -> str:
        return f"{self.subject}\n  in the store:  {self.stored}\n  in the backup: {self.backup}"


class Restored(Frozen):
    deployment: str
    store: str
    differences: tuple[Mismatch, ...] = ()
    replaced: Path | None = None
    """A backup of what the store held before."""
    not_held: tuple[str, ...] = ()


@explaining_os_errors()
def restore_state(
    file: StrPath, *, force: bool = False, decrypt: bool = False, **options: Unpack[Options]
) -> Restored:
    """Restore a backup. `force` replaces a namesake deployment, or newer or damaged state.

    With `decrypt`, an encrypted backup may go into a store that is not encrypted.
    """
    path = host.typed_path(file)
    manifest, entries = read_backup(path)
    name = manifest.deployment
    saved = _ledger_of(path, name, entries)
    settings = RunSettings.of(options)
    _set_damage_aside(name, settings, force=force)
    with open_session(name, "dunnage state restore", settings) as session:
        ledger = session.ledger
        ledger.layers |= {slot: node.layer for slot, node in saved.nodes.items()}
        if ledger.placement.phase == "forwarded":
            gone_with_cluster(session, ledger.in_order())  # refuses a cluster that answers
        if ledger.record is None:
            _choose_placement(ledger, manifest, force=force)
        if not ledger.placement.is_inside:
            check_outlives(saved, ledger.store)
        present = _present(ledger, saved)
        differences = tuple(_differences(ledger, present, saved, entries))
        if not force and (objections := [each.objection for each in differences if each.objection]):
            raise DunnageError(
                f"{name} was not restored: the store {ledger.store.label} has {objections[0]}",
                detail="\n".join(map(str, differences)),
                remedy="Add --force to replace it. What it holds now is backed up first.",
            )
        if not decrypt:
            _keep_encrypted(ledger, manifest, path)
        replaced = None
        if differences:
            replaced = replaced_folder() / f"{name}-{time.time_ns()}.zip"
            save_backup(session, replaced, present, manifest.package)
        if ledger.record:  # who uses it today is not for an old backup to say
            entries = {key: data for key, data in entries.items() if not is_about_uses(key)}
            entries |= {key: data for key, data in present.items() if is_about_uses(key)}
        _write(ledger, _ledger_of(path, name, entries))
        return Restored(
            deployment=name,
            store=ledger.store.label,
            differences=differences,
            replaced=replaced,
            not_held=manifest.not_held,
        )


def _ledger_of(path: Path, name: str, entries: Mapping[str, bytes]) -> Ledger:
    keys = {f"deployments/{name}/{entry}": data for entry, data in entries.items()}
    saved = Ledger(ReadOnlyStore(str(path), keys), name)
    if saved.record is None or saved.record.name != name:
        raise damaged(path, f"It has no record of {name}.")
    # A slot becomes a path, and a pointer would lead to a store that the user did not name.
    strays = [slot for slot, node in saved.nodes.items() if node.slot != slot or node.kept_in]
    if strays or saved.placement != Placement() or any(source_homes(saved).values()):
        raise damaged(path, "A record in it points to another place.")
    return saved


def _keep_encrypted(ledger: Ledger, manifest: BackupManifest, path: Path) -> None:
    """Give each unused store the recipients that its data had, once all have been checked."""
    for write in (False, True):
        for layer, recipients in sorted(manifest.recipients.items()):
            store = ledger.open(ledger.placement.address_of(layer))
            require_encryption(store, recipients, f"the backup {path}", write=write)


def _set_damage_aside(name: str, settings: RunSettings, *, force: bool) -> None:
    """Move unreadable records away, since no session can be opened while one is there."""
    store = named_store(settings)
    if not store.children(f"deployments/{name}"):
        return
    with store.lock(name, "dunnage state restore"):
        found = ((key, store.get(key)) for key in store.keys(f"deployments/{name}"))
        bad = {key: each.data for key, each in found if each and _is_damaged(store, key, each.data)}
        if bad and not force:
            raise DunnageError(
                f"{name} was not restored: the store {store.label} has damaged records, which "
                "cannot be compared with the backup",
                detail="\n".join(bad),
                remedy=f"Add --force to replace them. They are kept in {replaced_folder()}.",
            )
        folder = replaced_folder() / f"{name}-{time.time_ns()}"
        for key, data in bad.items():
            disk.write_private(folder / key.replace("/", "+"), encrypt_file(data, [store]))
            overwrite(store, key, None)


def _is_damaged(store: Store, key: str, data: bytes) -> bool:
    _, _, *path = key.split("/")
    model: type[Frozen] = NodeRecord if path[1:] else DeploymentRecord
    if path[-1] != RECORD and path != ["placement.json"]:
        return False
    try:
        formats.parse(model if path[-1] == RECORD else Placement, data, called(store, key))
    except ValueError:
        return True
    return False


def _choose_placement(ledger: Ledger, manifest: BackupManifest, *, force: bool) -> None:
    placement = ledger.placement
    apart = {
        k: address for k, address in manifest.layer_stores.items() if k not in placement.chosen
    }
    if apart and not force:
        flags = " ".join(f"--store {layer}={address}" for layer, address in apart.items())
        raise DunnageError(
            f"{ledger.name} kept {', '.join(apart)} apart, and this would put all in one store",
            remedy=f"Add {flags}, or another address. To keep them together, add --force.",
        )
    if placement.phase != "home":
        return
    own = manifest.workspace == owner_name(ledger.name, ledger.store)
    if manifest.id or placement.id or not (own and manifest.move_in):
        identity = manifest.id if _is_the_original(ledger, manifest) else ""
        ledger.placement = placement.with_(
            id=identity or placement.id or uuid.uuid4().hex,
            workspace=manifest.workspace,
            move_in=manifest.move_in,
        )


def _is_the_original(ledger: Ledger, manifest: BackupManifest) -> bool:
    """Whether this restores the deployment in place. A copy must not share its identity."""
    if manifest.moved_in:
        return False
    key = f"deployments/{ledger.name}/belongs-to"
    marks = (ledger.open(address).get(key) for address in ledger.placement.chosen.values())
    same_store = manifest.store == ledger.store.identity
    return same_store or any(each and each.data == manifest.id.encode() for each in marks)


def _present(ledger: Ledger, saved: Ledger) -> dict[str, bytes]:
    """What the stores hold now, including a layer's nodes that the main store has lost."""
    present = entries_of(ledger)
    for slot in saved.nodes.keys() - ledger.nodes.keys():
        if home := ledger.placement.address_of(saved.nodes[slot].layer):
            store = ledger.stores.claim(home, ledger.placement, write=False)
            items = read_folder(store, node_folder(ledger.name, slot))
            present |= {f"nodes/{slot}/{i}": data for i, data in items.items() if i != LINEAGE}
    return present


def _differences(
    ledger: Ledger, present: Mapping[str, bytes], saved: Ledger, entries: Mapping[str, bytes]
) -> Iterator[Mismatch]:
    assert saved.record is not None
    if ledger.record and ledger.record != saved.record:
        yield Mismatch(
            subject="history",
            stored=_latest(ledger.record),
            backup=_latest(saved.record),
            objection=_against_history(ledger.record, saved.record),
        )
    for slot in sorted({key.split("/")[1] for key in present if key.startswith("nodes/")}):
        folder, node = f"nodes/{slot}", ledger.nodes.get(slot) or saved.nodes.get(slot)
        here, there = (Copy(ReadOnlyStore("", each), folder) for each in (present, entries))
        if here.digest != there.digest:
            yield Mismatch(
                subject=node.name if node else slot,
                stored=here.describe(),
                backup=there.describe() if there.items else "nothing",
                objection=_against_node(here, there, node.name if node else slot),
            )


def _latest(record: DeploymentRecord) -> str:
    runs = (f", revision {e.number} at {e.started:%Y-%m-%d %H:%M:%S}" for e in record.history[-1:])
    return f"{record.package}{''.join(runs)}"


def _against_history(stored: DeploymentRecord, saved: DeploymentRecord) -> str:
    ours, theirs = ({e.number: (e.started, e.package) for e in r.history} for r in (stored, saved))
    if any(ours[number] != theirs[number] for number in ours.keys() & theirs.keys()):
        return "another deployment of that name"
    return "later revisions" if max(ours, default=0) > max(theirs, default=0) else ""


def _against_node(here: Copy, there: Copy, name: str) -> str:
    if not there.items:
        return f"{name}, which the backup lacks"
    if STATE not in here.items or here.items[STATE] == there.items.get(STATE):
        newer = here.record and there.record and here.record.updated > there.record.updated
        return f"a newer record of {name}" if newer else ""
    try:
        ours, theirs = json.loads(here.items[STATE]), json.loads(there.items[STATE])
        if ours["lineage"] != theirs["lineage"]:
            return f"an unrelated state of {name}"
        return "" if ours["serial"] < theirs["serial"] else f"a newer state of {name}"
    except (ValueError, KeyError, TypeError):
        return f"a state of {name} that cannot be compared with the backup"


def _write(ledger: Ledger, saved: Ledger) -> None:
    if ledger.placement.phase == "forwarded":  # with --cluster-gone
        drop_forwarding_note(ledger)
    arrange(ledger)
    workspaces = host.home_folder() / "workspaces" / owner_of(ledger)
    for slot in {*ledger.nodes, *saved.nodes, *saved.unclaimed}:
        for kind in kinds().values():
            if isinstance(kind, HasState):
                kind.state_replaced(workspaces / slot)
    for slot in ledger.nodes.keys() - saved.nodes.keys():
        ledger.delete_node(slot)
    ledger.nodes.clear()  # or what is in memory would outlast the copy
    copy_all(saved, ledger)
    overwrite(ledger.store, f"deployments/{ledger.name}/drift.json", None)
    for slot in ledger.twinned:
        folder = node_folder(ledger.name, slot)
        inside = Copy(ledger.open(ledger.home_of(slot)), folder)
        inside.pass_to(Copy(ledger.store_of(slot), folder))
    ledger.load(ledger.twinned)
