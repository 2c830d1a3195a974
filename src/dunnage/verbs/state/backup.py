"""`state backup`: all that the stores hold of one deployment, in one file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Unpack

from dunnage import disk, host
from dunnage.deployment.open import open_session
from dunnage.deployment.revisions import source_homes
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, StrPath, explaining_os_errors
from dunnage.state.backup_file import BackupManifest, is_backup, write_backup
from dunnage.state.consumers import is_about_uses
from dunnage.state.ledger import Ledger
from dunnage.state.placement.layer_stores import naming_store
from dunnage.state.placement.lineage import LINEAGE
from dunnage.state.records import CLAIM, PackageId, now
from dunnage.state.stores.base import RECORD, node_folder, read_folder

STATE = "state.tfstate"


class Backup(Frozen):
    path: Path
    deployment: str
    package: PackageId
    nodes: tuple[str, ...]
    states: tuple[str, ...]
    """The nodes whose engine state it holds."""
    not_held: tuple[str, ...]
    encrypted: bool = False


@explaining_os_errors()
def backup_state(name: str, output: StrPath, **options: Unpack[Options]) -> Backup:
    """Write a private file, which holds secrets. It replaces only an earlier backup."""
    path = host.typed_path(output).absolute()
    if path.is_dir() or not path.parent.is_dir() or (path.exists() and not is_backup(path)):
        why = "it is not an earlier backup" if path.exists() else "its directory does not exist"
        raise DunnageError(f"cannot write {output}: {why}", remedy="Name another file with -o.")
    with open_session(
        name, "dunnage state backup", RunSettings.of(options), existing=True
    ) as session:
        session.ledger.load(session.ledger.nodes)
        return save_backup(session, path, entries_of(session.ledger))


def replaced_folder() -> Path:
    """The directory for the backups that dunnage makes before it replaces or forgets state."""
    return disk.private_folder(host.home_folder() / "replaced")


def entries_of(ledger: Ledger) -> dict[str, bytes]:
    """All stored data of a deployment, from every store, by key below the deployment's own."""
    top, entries = f"deployments/{ledger.name}", dict[str, bytes]()
    for item in ledger.store.children(top):
        if (item == RECORD or is_about_uses(item)) and (found := ledger.store.get(f"{top}/{item}")):
            entries[item] = found.data
    for slot in (*ledger.nodes, *ledger.unclaimed):
        with naming_store(ledger.home_of(slot), slot):
            items = read_folder(ledger.store_of(slot), node_folder(ledger.name, slot))
        entries |= {f"nodes/{slot}/{item}": data for item, data in items.items() if item != LINEAGE}
    for key, home in source_homes(ledger).items():
        with naming_store(home, "an earlier revision"):
            if found := ledger.open(home).get(f"{top}/sources/{key}.json"):
                entries[f"sources/{key}.json"] = found.data
    return entries


def save_backup(
    session: Session, path: Path, entries: Mapping[str, bytes], package: PackageId | None = None
) -> Backup:
    """Write a backup file. `package` is used if the deployment's own record is lost."""
    ledger, records = session.ledger, session.ledger.in_order()
    package = ledger.record.package if ledger.record else package
    assert package is not None
    placement = ledger.placement
    stores = {"": ledger.store} | {each.layer: ledger.store_of(each.slot) for each in records}
    keyrings = {layer: store.keyring() for layer, store in stores.items()}
    manifest = BackupManifest(
        deployment=ledger.name,
        package=package,
        made=now(),
        who=host.who(),
        id=placement.id,
        store=ledger.store.identity,
        workspace=session.owner,
        layer_stores={layer: each.partition("?")[0] for layer, each in placement.chosen.items()},
        moved_in=placement.phase != "home",
        move_in=placement.move_in,
        states=tuple(each.name for each in records if f"nodes/{each.slot}/{STATE}" in entries),
        not_held=tuple(_not_held(ledger)),
        recipients={layer: each.recipients for layer, each in keyrings.items() if each},
    )
    write_backup(path, manifest, entries, [*ledger.stores.in_use(), *stores.values()])
    return Backup(
        path=path,
        deployment=ledger.name,
        package=package,
        nodes=tuple(each.name for each in records),
        states=manifest.states,
        not_held=manifest.not_held,
        encrypted=bool(manifest.recipients),
    )


def _not_held(ledger: Ledger) -> Iterator[str]:
    for record in ledger.in_order():
        if record.facts.get(CLAIM):
            yield f"the state of {record.name}, which is in its own backend"
        elif record.status in ("applying", "removing"):
            yield f"what an unfinished run left in the workspace of {record.name}"
    if ledger.placement.phase == "forwarded":
        yield "the records that were only in the cluster"
    packages = dict.fromkeys(str(each.package) for each in ledger.in_order())
    if packages:
        yield f"code and programs, which come from the package {', '.join(packages)}"
