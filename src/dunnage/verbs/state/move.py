"""`state move`: giving a deployment another main store."""

from __future__ import annotations

import uuid
from contextlib import ExitStack
from typing import Unpack

from dunnage import disk, host
from dunnage.deployment.open import open_session
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import named_store, own_store
from dunnage.deployment.stores.migrate import arrange, copy_all
from dunnage.deployment.stores.pivot import move_out, place_records
from dunnage.deployment.stores.working_copies import wipe_working_copies
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, StrPath, explaining_os_errors
from dunnage.state.deployments import check_name, is_recorded
from dunnage.state.encryption.convert import keep_encrypted
from dunnage.state.ledger import Ledger
from dunnage.state.placement.model import (
    CLUSTER_STORE,
    MOVED_TO,
    in_own_cluster,
    moved_to,
    note_move,
    read_placement,
    write_placement,
)
from dunnage.state.stores.base import Store, overwrite
from dunnage.state.stores.open import open_store

_PURPOSE = "dunnage state move"


class Moved(Frozen):
    deployment: str
    origin: str
    store: str
    also_in: tuple[str, ...] = ()
    """The stores of layers, and that which keeps what made its cluster."""


@explaining_os_errors()
def move_state(
    name: str, to: StrPath, *, decrypt: bool = False, **options: Unpack[Options]
) -> Moved:
    """Copy, verify, switch, and then delete. After an interruption, call it again.

    With `decrypt`, it may go from an encrypted store to one that is not.
    """
    return move_to_store(name, to, RunSettings.of(options), decrypt=decrypt)


def move_to_store(name: str, to: StrPath, settings: RunSettings, *, decrypt: bool = False) -> Moved:
    check_name(name)
    if not str(to):
        raise DunnageError("there is no store to move to", remedy="Name one with --to.")
    resumed = finish_move(name, settings)
    with open_session(name, _PURPOSE, settings, existing=True) as session:
        ledger, origin = session.ledger, session.ledger.store.label
        target = _target(session, str(to))
        if target.identity == ledger.store.identity:
            return _moved(ledger, resumed or origin)
        if target.label == CLUSTER_STORE and _provides(ledger, target):
            return _into_own_cluster(session, origin)
        check_outlives(ledger, target)
        came_from = ledger.outside or (own_store(settings) if ledger.placement.is_inside else None)
        if not came_from or came_from.identity != target.identity:
            check_vacant(target, ledger)
        if not decrypt:
            keep_encrypted(ledger.store, target)
        if ledger.placement.phase != "home":
            # Or the next deploy would move it in again.
            ledger.placement = ledger.placement.with_(move_in=False)
            move_out(session)
        if target.identity != ledger.store.identity:
            _transfer(session, target)
        wipe_working_copies(moved := Ledger(target, name), settings)
        return _moved(moved, origin)


def check_outlives(ledger: Ledger, store: Store) -> None:
    """Refuse a store that the deployment itself created, since its state would go with it."""
    if _provides(ledger, store):
        raise DunnageError(
            f"{ledger.name} made the cluster that holds {store.label}, so that cannot be its "
            "only store",
            remedy=f"Choose a store outside it. From there, `dunnage state move {ledger.name} "
            f"--to {CLUSTER_STORE}` moves in, and leaves a copy of what made the cluster.",
        )
    bucket = store.label.removeprefix("s3://").partition("/")[0]
    for node in ledger.nodes.values() if store.label.startswith("s3://") else ():
        if any((each.type, each.id) == ("aws_s3_bucket", bucket) for each in node.resources):
            raise DunnageError(
                f"{node.name} made the bucket {bucket}, so that cannot be its only store",
                remedy="Choose another store. A removal would destroy the records in this one.",
            )


def _provides(ledger: Ledger, store: Store) -> bool:
    if not store.address.startswith("kubernetes://"):
        return False
    from dunnage.state.stores.kubernetes import ClusterStore

    assert isinstance(store, ClusterStore)
    made = {node.provides.identity for node in ledger.nodes.values() if node.provides}
    return store.target.identity in made


def _target(session: Session, address: str) -> Store:
    """Open the target store. An address that names no cluster means the one that it provides."""
    provided = next((n.provides for n in session.ledger.in_order() if n.provides), None)
    if provided and in_own_cluster(address):
        from dunnage.state.stores.kubernetes import ClusterStore, check_namespace

        check_namespace(namespace := address.removeprefix("kubernetes://").rstrip("/"))
        return ClusterStore(session.clusters.reach(provided), namespace)
    return open_store(address, **session.settings.cluster.access)


def _into_own_cluster(session: Session, origin: str) -> Moved:
    ledger = session.ledger
    ledger.placement = ledger.placement.with_(move_in=True)
    place_records(session)
    if not ledger.placement.is_inside:
        raise DunnageError(
            f"{ledger.name} could not move into its cluster",
            remedy="Nothing is lost. Finish its deploy, or fix what the warning names.",
        )
    return _moved(ledger, origin)


def check_vacant(target: Store, ledger: Ledger) -> None:
    """Refuse a target that holds the name, except from this same move or for one of its layers."""
    name, identity = ledger.name, ledger.placement.id
    found = read_placement(target, name)
    owner = target.get(f"deployments/{name}/belongs-to")
    begun = found.phase == "arriving" and found.id == identity
    is_a_layers = owner and owner.data == identity.encode() and not is_recorded(target, name)
    if set(target.children(f"deployments/{name}")) - {MOVED_TO} and not (begun or is_a_layers):
        raise DunnageError(
            f"the store {target.label} already holds a deployment named {name}",
            remedy="Nothing was moved. Remove that one, or choose another store.",
        )


def _transfer(session: Session, target: Store) -> None:
    ledger, name = session.ledger, session.name
    session.locks.hold(target)
    check_vacant(target, ledger)
    arrange(ledger)
    identity = ledger.placement.id or uuid.uuid4().hex
    ledger.placement = placement = ledger.placement.with_(id=identity, workspace=session.owner)
    ledger.save_placement()
    # A root module's workspace must keep its absolute path.
    disk.write_private(host.home_folder() / "owners" / session.owner, identity.encode())
    # An address that names no cluster must go on meaning the one that it does now.
    chosen = {
        layer: ledger.open(address).address if in_own_cluster(address) else address
        for layer, address in placement.chosen.items()
        if ledger.open(address).identity != target.identity
    }
    move = uuid.uuid4().hex
    write_placement(target, name, placement.with_(phase="arriving", chosen=chosen, move=move))
    copy_all(ledger, Ledger(target, name, ledger.access))
    note_move(ledger.store, name, target)
    write_placement(ledger.store, name, placement.with_(phase="left", move=move))  # the switch
    _finish(name, ledger.store, target)


def finish_move(name: str, settings: RunSettings) -> str | None:
    """Finish a move that was interrupted after the switch. Return the store that it came from."""
    origin = named_store(settings)
    left = read_placement(origin, name)
    if left.phase != "left" or left.cluster or not (target := moved_to(origin, name)):
        return None
    with ExitStack() as locks:
        for store in (origin, target):
            locks.enter_context(store.lock(name, _PURPOSE))
        arrived = read_placement(target, name)
        if (arrived.id, arrived.move) != (left.id, left.move):
            raise DunnageError(
                f"{name} was on its way to {target.label}, and is no longer there",
                remedy="Nothing was deleted. Restore it from a backup, in another store.",
            )
        _finish(name, origin, target)
    return origin.label


def _finish(name: str, origin: Store, target: Store) -> None:
    write_placement(target, name, read_placement(target, name).with_(phase="home"))
    for item in ("belongs-to", MOVED_TO):
        overwrite(target, f"deployments/{name}/{item}", None)
    # What says that it has left goes last, so that this can be repeated.
    for key in sorted(
        origin.keys(f"deployments/{name}"), key=lambda key: key.endswith("placement.json")
    ):
        if key != f"deployments/{name}/{MOVED_TO}":
            overwrite(origin, key, None)


def _moved(ledger: Ledger, origin: str) -> Moved:
    others = [ledger.home_of(slot).partition("?")[0] for slot in ledger.nodes]
    others.append(ledger.outside.label if ledger.outside else "")
    also_in = tuple(dict.fromkeys(filter(None, others)))
    return Moved(deployment=ledger.name, origin=origin, store=ledger.store.label, also_in=also_in)
