"""Finding the store that has a deployment, and following it into its cluster."""

from __future__ import annotations

import hashlib
import os
import re
import uuid
from contextlib import suppress
from typing import TYPE_CHECKING

from dunnage import disk, host
from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.settings import RunSettings, StoreFlags
from dunnage.deployment.stores.managed import (
    listed_in,
    packages_of_cluster,
    promised_store,
    store_of_package,
)
from dunnage.errors import DunnageError, Problem
from dunnage.state.deployments import check_deployed, check_name, deployment_names, is_recorded
from dunnage.state.ledger import Ledger
from dunnage.state.placement.model import (
    CLUSTER_STORE,
    MOVED_TO,
    follow_moves,
    in_own_cluster,
    read_placement,
)
from dunnage.state.stores.base import RECORD, Forbidden, Store
from dunnage.state.stores.open import open_store

if TYPE_CHECKING:
    from dunnage.archive.package import BuiltPackage
    from dunnage.crd.client import ListedResource


class RecordsGone(DunnageError):
    """A forwarding note leads to a cluster that answers, and no longer has the records."""


class Moving(DunnageError):
    """The records are between two stores, and neither has them whole."""


def named_store(settings: RunSettings) -> Store:
    return open_store(settings.stores.store, **settings.cluster.access)


def own_store(settings: RunSettings) -> Store:
    """This user's default, even if DUNNAGE_STORE names the cluster's."""
    if os.environ.get("DUNNAGE_STORE", "").startswith("kubernetes://"):
        return open_store(host.home_folder() / "store")
    return open_store(None, **settings.cluster.access)


def cluster_store(target: ClusterTarget) -> Store:
    from dunnage.state.stores.kubernetes import ClusterStore

    return ClusterStore(target, CLUSTER_STORE.removeprefix("kubernetes://"))


def uses_ambient_cluster(package: BuiltPackage) -> bool:
    from dunnage.packager.nested import PackageTree

    parts = [
        part
        for tree in PackageTree(package).with_inner()
        for component in tree.components.values()
        for _, part in tree.parts(component)
    ]
    return any(p.needs_cluster for p in parts) and not any(p.provides_cluster for p in parts)


def find_store(
    name: str, settings: RunSettings, *, existing: bool, ambient: bool = True, managed: bool = True
) -> Store:
    """The named or default store, or else the cluster's. `ambient` lets KUBECONFIG say which.

    With `managed`, a Package of that name in any of its namespaces is looked for too.
    """
    check_name(name)
    store = named_store(settings)
    if is_recorded(store, name):
        return _outside_if_known(store, name, settings)
    if moved := follow_moves(store, name):
        return moved
    store = promised_store(store, name) or store
    trouble = None
    named = settings.cluster.kubeconfig or (ambient and _shell_cluster(settings))
    if named and _is_default(store, settings):
        is_away = False
        try:
            inside = open_store(CLUSTER_STORE, **settings.cluster.access)
            if is_recorded(inside, name):
                return inside
        except DunnageError as error:
            # Taking it for a first deploy would make a second cluster.
            if not (ambient or existing or isinstance(error, Forbidden)):
                raise
            trouble, is_away = error.problems[0].summary, not isinstance(error, Forbidden)
        if managed and not is_away:
            store = store_of_package(name, settings.cluster) or store
    try:
        if existing:
            check_deployed(store, name)
    except DunnageError as error:
        if not trouble:
            raise
        absent = error.problems[0]
        detail = f"{absent.detail} The cluster's store could not be read: {trouble}."
        raise DunnageError(absent.summary, detail=detail, remedy=absent.remedy) from error
    return store


def check_not_in_shell_cluster(ledger: Ledger, settings: RunSettings) -> None:
    """Refuse a first deploy if the cluster in KUBECONFIG already has this deployment's records.

    The shell never chooses such a deployment's store. It only shows that this is no first deploy.
    """
    if ledger.record or settings.cluster.kubeconfig or not _shell_cluster(settings):
        return
    found = False
    with suppress(DunnageError):  # most often it is an unrelated cluster
        is_default = _is_default(ledger.store, settings)
        found = is_default and is_recorded(open_store(CLUSTER_STORE), ledger.name)
    if found:
        raise DunnageError(
            f"{ledger.name} is already deployed: the cluster that KUBECONFIG names has its records",
            detail="This machine has none, so a deploy would create everything a second time.",
            remedy='To work on it, add --kubeconfig "$KUBECONFIG". For a separate deployment, '
            "choose another --name or unset KUBECONFIG.",
        )


def stores_by_name(settings: RunSettings, *, ambient: bool = False) -> dict[str, Store]:
    """Every deployment that `find_store` would find."""
    store = named_store(settings)
    store.keyring()  # names are listed without a key, and a list of them would pass for a check
    found = _recorded_or_moved(store, settings)
    if _also_in_cluster(store, settings, ambient=ambient):
        with suppress(DunnageError):  # the cluster is only one more place to look
            inside = open_store(CLUSTER_STORE, **settings.cluster.access)
            found = dict.fromkeys(deployment_names(inside), inside) | found
    return dict(sorted(found.items()))


def visible_packages(
    settings: RunSettings, *, ambient: bool = False
) -> list[tuple[Store, ListedResource]]:
    """The controller's Packages, each with its store, from where `stores_by_name` looks."""
    store = named_store(settings)
    if _also_in_cluster(store, settings, ambient=ambient):
        return packages_of_cluster(settings.cluster)
    return [(store, each) for each in listed_in(store)]


def _also_in_cluster(store: Store, settings: RunSettings, *, ambient: bool) -> bool:
    named = settings.cluster.is_named or (ambient and _shell_cluster(settings))
    return bool(named) and _is_default(store, settings)


def _shell_cluster(settings: RunSettings) -> str | None:
    return settings.cluster.context or os.environ.get("KUBECONFIG")


def _is_default(store: Store, settings: RunSettings) -> bool:
    """Whether no store was chosen. A user who names one must never get another's deployment."""
    return not settings.stores.store and not store.address.startswith("kubernetes://")


def _recorded_or_moved(store: Store, settings: RunSettings) -> dict[str, Store]:
    paths = [key.split("/") for key in store.keys("deployments")]
    found = {path[1]: store for path in paths if path[2:] == [RECORD]}
    for name in (path[1] for path in paths if path[2:] == [MOVED_TO] and path[1] not in found):
        try:
            if moved := follow_moves(store, name):
                found[name] = moved
        except DunnageError as error:
            found[name] = store  # so that a check of all deployments cannot pass without it
            settings.warn(error.problems[0])
    return found


def _outside_if_known(store: Store, name: str, settings: RunSettings) -> Store:
    """Prefer this machine's outside copy to the cluster's store, so that it stays current."""
    placement = read_placement(store, name)
    if placement.is_inside:
        own = own_store(settings)
        note = read_placement(own, name)
        if note.id == placement.id and note.phase in ("forwarded", "returned"):
            return own
    return store


def follow(outside: Ledger, inside: Store, *, locked: bool) -> Ledger:
    """The ledger that a forwarding note leads to. A move that was cut short is finished."""
    name, note = outside.name, outside.placement
    ledger = Ledger(inside, name, outside.access)
    found = ledger.placement
    if found.id == note.id and found.phase == "left" and found.move == note.move:
        if locked:
            outside.placement = note.with_(phase="returned")
            outside.save_placement()
        return outside
    if found.id != note.id or found.phase == "left" or ledger.record is None:
        raise RecordsGone(
            f"the records of {name} moved into its cluster, and are no longer there",
            detail=f"Someone has moved them out of {inside.label}, as a removal does.",
            remedy="Ask who has them. To go on from the copy outside alone, which has only what "
            f"outlives the cluster, run `dunnage state choose {name} outside`.",
        )
    if found.phase == "arriving" and locked:
        ledger.placement = found.with_(phase="inside")
        ledger.save_placement()
    ledger.outside = outside.store
    return ledger


def check_not_moving(ledger: Ledger) -> None:
    """Refuse a store whose records are halfway through a move."""
    if ledger.placement.phase in ("arriving", "left"):
        way = "into" if ledger.placement.phase == "arriving" else "out of"
        raise Moving(
            f"the records of {ledger.name} are on their way {way} {ledger.store.label}",
            remedy="Whoever began the move finishes it by running their command again.",
        )


def without_cluster(outside: Ledger) -> Problem | None:
    """Leave out what only the lost cluster knew. The warning names what may have outlived it."""
    lost = [n for n in outside.in_order() if n.kept_in and in_own_cluster(n.kept_in)]
    for node in lost:
        del outside.nodes[node.slot]
    names = [n.name for n in lost if n.resources and not (n.in_cluster or n.fleeting)]
    if not names:
        return None
    return Problem(
        f"the records of {', '.join(names)} were in the cluster, and are gone with it",
        remedy="Whatever they made outside the cluster is not destroyed.",
        severity="warning",
    )


def choose_stores(ledger: Ledger, flags: StoreFlags) -> None:
    """Apply the store flags in memory. Nothing moves or is saved before a change is approved."""
    placement = ledger.placement
    chosen = dict(placement.chosen)
    for layer, given in flags.layer_stores.items():
        text = str(given)
        address = text.rstrip("/") if "://" in text else str(host.typed_path(given).resolve())
        if not text or re.search(r"://[^/]*@", address):
            raise DunnageError(
                f"the store of the layer {layer} is empty, or holds credentials",
                remedy="Write it like --store infra=s3://BUCKET/PREFIX.",
            )
        chosen[layer] = address
        if address in (each.label for each in (ledger.store, ledger.outside) if each):
            del chosen[layer]
            if address == CLUSTER_STORE and placement.is_inside:
                chosen[layer] = address  # which overrides the store that it would be given
    move_in = placement.move_in if flags.move_in is None else flags.move_in
    if (chosen, move_in) != (placement.chosen, placement.move_in):
        identity = placement.id or uuid.uuid4().hex
        ledger.placement = placement.with_(id=identity, chosen=chosen, move_in=move_in)


def owner_name(deployment: str, store: Store) -> str:
    """The name of a deployment's pins and workspaces, which is unique among the stores."""
    if store.address == str(host.home_folder() / "store"):
        return deployment
    return f"{deployment}.{hashlib.sha256(store.identity.encode()).hexdigest()[:10]}"


def owner_of(ledger: Ledger) -> str:
    """Its `owner_name` from before any move, unless another deployment here has that name."""
    placement = ledger.placement
    if not placement.workspace or not re.fullmatch(r"\w[\w.-]*", placement.workspace):
        return owner_name(ledger.name, ledger.store)
    mark = host.home_folder() / "owners" / placement.workspace
    taken = (host.home_folder() / "workspaces" / placement.workspace).exists()
    is_own = placement.workspace == owner_name(ledger.name, ledger.outside or ledger.store)
    marked = mark.exists() and mark.read_text() == placement.id
    apart = f"{ledger.name}.{hashlib.sha256(placement.id.encode()).hexdigest()[:10]}"
    if (host.home_folder() / "workspaces" / apart).exists() or (taken and not (is_own or marked)):
        return apart
    if not (marked or is_own):
        disk.write_private(mark, placement.id.encode())
    return placement.workspace
