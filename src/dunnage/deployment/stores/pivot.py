"""Moving a deployment's records into the cluster that it provides, and out again."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dunnage import disk
from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.session import Session
from dunnage.deployment.stores.locate import cluster_store, own_store
from dunnage.deployment.stores.migrate import arrange, copy_all
from dunnage.errors import DunnageError, Problem, from_os_error
from dunnage.events import Note
from dunnage.protocol.steps import Planned
from dunnage.state.deployments import is_recorded
from dunnage.state.encryption.convert import keep_encrypted
from dunnage.state.ledger import Ledger
from dunnage.state.placement import replica
from dunnage.state.placement.model import (
    CLUSTER_STORE,
    automatic_store,
    in_own_cluster,
    read_placement,
    write_placement,
)
from dunnage.state.pod_runs import dispatches
from dunnage.state.stores.base import Store, clear_folder, node_folder, overwrite


def place_records(session: Session) -> None:
    """After a deploy, move each record to the store where it belongs. A failure loses nothing."""
    ledger = session.ledger
    if ledger.record is None:
        return
    with _errors_as_warnings(session):
        if dispatches(ledger.store, ledger.name):  # a pod's state has to be copied back first
            return
        _share_outputs(ledger)
        target = next(
            (n.provides for n in ledger.in_order() if n.status == "deployed" and n.provides), None
        )
        if not ledger.placement.is_inside:
            arrange(ledger)
            if target and ledger.placement.move_in and not session.stop.requested:
                _move_in(session, target)
        elif not ledger.placement.move_in:
            move_out(session)
        else:
            automatic = ledger.placement.automatic | layers_apart(ledger)
            ledger.placement = ledger.placement.with_(automatic=automatic)
            arrange(ledger)


def move_out_if_at_risk(session: Session, plans: Mapping[str, Planned]) -> None:
    """Move the records out before a deploy that may replace their cluster."""
    ledger = session.ledger
    below = (ledger.nodes[slot] for slot in ledger.foundation())
    planned = [
        plans[n.name].plan for n in below if n.name in plans and not n.fleeting and not n.provides
    ]
    actions = {change.action for each in planned for change in each.changes}
    at_risk = actions & {"delete", "replace", "unknown"} or any(each.deferred for each in planned)
    if ledger.placement.is_inside and (at_risk or (planned and session.settings.cluster.retarget)):
        move_out(session)


def move_out(session: Session) -> None:
    """Move all records out of the cluster before it is destroyed. It is safe to repeat."""
    ledger = session.ledger
    if ledger.placement.phase == "forwarded":
        drop_forwarding_note(ledger, session.workspaces)
    elif ledger.placement.is_inside:
        _leave(session)
    if (target := ledger.placement.cluster) and ledger.placement.phase == "returned":
        if not session.settings.cluster.cluster_gone:
            with _errors_as_warnings(session):
                _empty(Ledger(cluster_store(session.clusters.reach(target)), ledger.name), ledger)
        session.locks.release_cluster()
        drop_forwarding_note(ledger)


def _share_outputs(ledger: Ledger) -> None:
    """Publish the outputs that a higher layer has begun to use since their node was deployed."""
    for slot, node in list(ledger.nodes.items()):
        if not node.kept_in and (more := set(ledger.shares.get(slot, ())) - set(node.shared)):
            shared = tuple(sorted({*node.shared, *more}))
            ledger.save_node(node.model_copy(update={"shared": shared}))


def layers_apart(ledger: Ledger) -> dict[str, str]:
    """A store for each layer up to the cluster's provider, if a higher layer exists."""
    recorded = [node.layer for node in ledger.in_order()]
    every = [*ledger.layers.values()] if ledger.will_provide else recorded
    own = {ledger.nodes[slot].layer for slot in ledger.foundation()}
    own.update(every[: max((every.index(layer) for layer in own if layer in every), default=0)])
    if own.issuperset(every):
        own.discard(every[-1])
    return {layer: automatic_store(layer) for layer in sorted(own)}


def _move_in(session: Session, target: ClusterTarget) -> None:
    ledger, name = session.ledger, session.name
    if ledger.placement.phase == "forwarded":
        return
    store, origin = cluster_store(session.clusters.reach(target)), ledger.store
    if store.identity == origin.identity:
        return
    identity = ledger.placement.id or uuid.uuid4().hex
    ledger.placement = home = ledger.placement.with_(id=identity, workspace=session.owner)
    ledger.save_placement()
    session.locks.hold(store, in_cluster=True)
    new = Ledger(store, name, ledger.access)
    if new.placement.id != identity and (new.record or new.placement.id):
        raise _occupied(store, name)
    if new.placement.phase == "inside":
        raise DunnageError(
            f"{name} has records both in {origin.label} and in its cluster",
            remedy=f"Compare them with `dunnage status {name}` and the same with --store "
            f"{CLUSTER_STORE}. To use the cluster's, move those in {origin.label} away.",
        )
    keep_encrypted(origin, store)
    # An address that meant another cluster must not come to mean this one.
    chosen = {
        layer: ledger.open(address).address if in_own_cluster(address) else address
        for layer, address in home.chosen.items()
    }
    moved = home.with_(
        cluster=target, chosen=home.chosen_inside | chosen, chosen_inside={}, move=""
    )
    new.placement = moved.with_(phase="arriving", automatic=layers_apart(ledger))
    new.save_placement()
    copy_all(ledger, new)
    write_placement(origin, name, moved.with_(phase="forwarded", chosen=chosen))
    ledger.reopen(store)
    ledger.outside = origin
    ledger.placement = ledger.placement.with_(phase="inside")
    ledger.save_placement()
    replica.reconcile(ledger)
    replica.refresh(ledger)
    text = f"the records of {name} are now in its cluster, at {CLUSTER_STORE}"
    session.emit(Note(text=f"{text}. What outlives the cluster is also kept in {origin.label}"))


def _leave(session: Session) -> None:
    ledger, name = session.ledger, session.name
    inside, store = ledger.placement, ledger.outside
    if store is None:
        store = own_store(session.settings)
        if is_recorded(store, name) and read_placement(store, name).id != inside.id:
            raise _occupied(store, name)
        session.locks.hold(store)
    ledger.load(slot for slot in ledger.nodes if in_own_cluster(ledger.home_of(slot)))
    for home in filter(in_own_cluster, {"", *map(ledger.home_of, ledger.nodes)}):
        keep_encrypted(ledger.open(home), store)
    chosen = {layer: each for layer, each in inside.chosen.items() if not in_own_cluster(each)}
    note = inside.with_(phase="forwarded", move=uuid.uuid4().hex, chosen=chosen, automatic={})
    new = Ledger(store, name, ledger.access)
    waiting = {layer: each for layer, each in inside.chosen.items() if layer not in chosen}
    new.placement = note = note.with_(untidy=(), chosen_inside=waiting)
    new.save_placement()
    copy_all(ledger, new)
    write_placement(ledger.store, name, inside.with_(phase="left", move=note.move))
    write_placement(store, name, note.with_(phase="returned"))
    ledger.outside, ledger.twinned = None, set()
    ledger.reopen(store)
    session.emit(Note(text=f"the records of {name} have moved out of its cluster to {store.label}"))


def _empty(left: Ledger, successor: Ledger) -> None:
    if (left.placement.id, left.placement.phase) != (successor.placement.id, "left"):
        return
    placement = left.placement
    addresses = {*placement.automatic.values(), *placement.chosen.values(), *placement.untidy}
    for address in [*filter(in_own_cluster, sorted(addresses - {"", CLUSTER_STORE})), ""]:
        store = left.stores.claim(address, placement, write=False)
        # What says whose it is goes last, so that this can be repeated.
        last = ("placement.json", "belongs-to")
        for key in sorted(
            store.keys(f"deployments/{left.name}"), key=lambda key: key.endswith(last)
        ):
            overwrite(store, key, None)


def drop_forwarding_note(ledger: Ledger, workspaces: Path | None = None) -> None:
    """Make this the only store again, without the nodes that only a lost cluster had."""
    is_lost = ledger.placement.phase == "forwarded"
    for slot in Ledger(ledger.store, ledger.name).nodes.keys() - ledger.nodes if is_lost else ():
        clear_folder(ledger.store, node_folder(ledger.name, slot))
        # An engine's copy of its state may be the last trace of what it made elsewhere.
        if workspaces and not any((workspaces / slot).rglob("*.tfstate")):
            disk.remove_tree(workspaces / slot)
    ledger.placement = ledger.placement.with_(phase="home", cluster=None, move="", automatic={})
    write_placement(ledger.store, ledger.name, ledger.placement)


def _occupied(store: Store, name: str) -> DunnageError:
    return DunnageError(
        f"the store {store.label} holds another deployment named {name}",
        remedy="Nothing was moved. Remove that one, or use another DUNNAGE_STORE or --name.",
    )


@contextmanager
def _errors_as_warnings(session: Session) -> Iterator[None]:
    try:
        yield
    except (DunnageError, OSError) as error:
        cause = error if isinstance(error, DunnageError) else from_os_error(error)
        summary = f"the records of {session.name} could not all be moved"
        remedy = "Nothing is lost. The next deploy or removal goes on from here."
        session.settings.warn(Problem(summary, str(cause), remedy))
