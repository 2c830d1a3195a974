"""Whose the objects are that a release wants: its own, another part's, or to be adopted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import name_of
from dunnage.errors import Problem
from dunnage.frozen import Frozen
from dunnage.kinds.helm.api_versions import served
from dunnage.kinds.helm.inventory import Entry, Inventory, InventoryFact, releases_of
from dunnage.kinds.helm.live import LiveObjects, owner_of
from dunnage.kinds.helm.recorded_releases import releases_in
from dunnage.kinds.helm.releases import History, ReleaseId, read_history
from dunnage.protocol.steps import Run


class Handover(Frozen):
    """An object that comes from another release of the deployment."""

    release: ReleaseId
    last_applied: Object | None
    """As that release has it, if Helm still has a revision that says."""


def ending(releases: Iterable[ReleaseId], handovers: Mapping[str, Handover]) -> list[ReleaseId]:
    """The old releases whose delete hooks run. Those of one that lives on might wipe its data."""
    givers = {each.release for each in handovers.values()}
    return [each for each in releases if each not in givers]


class LastApplied(NamedTuple):
    stored: list[Object]
    """From the revision that Helm goes on from, or from the release that hands the object over."""
    unfinished: list[Object]
    """From the release's other revisions that may have been applied in part."""


def last_applied(
    cluster: Cluster, history: History, handovers: Mapping[str, Handover]
) -> LastApplied:
    current = history.current
    stored = served(cluster, current.objects if current else ())
    stored += (each.last_applied for each in handovers.values() if each.last_applied)
    others = (obj for each in history.unfinished if each is not current for obj in each.objects)
    return LastApplied(stored, served(cluster, others))


def not_handed_over(run: Run, live: LiveObjects, objects: Sequence[Object]) -> list[Object]:
    """The objects that no other part has taken over, as one may from a part that is dropped."""
    named = {(each["kind"], name_of(each)) for each in objects}
    theirs = {
        (live.address(entry.stub()), release)
        for facts in run.step.siblings.values()
        for release in releases_in(facts).keys() - {live.release}
        for entry in InventoryFact.of(facts).entries
        if entry.role == "object" and (entry.kind, entry.name) in named
    }
    contested = {address for address, _ in theirs}

    def is_theirs(obj: Object) -> bool:
        found = live.get(obj) if live.address(obj) in contested else None
        return found is not None and (live.address(obj), owner_of(found)) in theirs

    return [each for each in objects if not is_theirs(each)]


class Ownership:
    """Decides how each wanted object gets into a part's inventory."""

    def __init__(self, run: Run, inventory: Inventory) -> None:
        self._run, self._inventory, self._live = run, inventory, inventory.live
        self._parts = {r: name for name, f in run.step.siblings.items() for r in releases_of(f)}
        self._others: dict[ReleaseId, Inventory] = {}
        self._applied: dict[ReleaseId, dict[str, Object]] = {}
        self.entries: dict[str, Entry] = {}
        self.handovers: dict[str, Handover] = {}
        self.takes: dict[str, str] = {}
        """The addresses of what other parts have to leave in place, each with that part."""
        self.problems: list[Problem] = []
        self.foreign: set[str] = set()
        """The addresses of objects that exist without the release's annotation."""

    def claim(self, obj: Object, found: Object | None) -> None:
        """Enter an object of the manifest. `found` is the live object."""
        if name_of(obj):
            address = self._live.address(obj)
            adopted = found is not None and self._is_adopted(address, found)
            self.entries[address] = self._inventory.entry_for(obj, adopted=adopted)
            if found and owner_of(found) != self._live.release:
                self.foreign.add(address)

    def claim_standing(self, obj: Object, found: Object | None) -> None:
        """Note an object outside the release, which another part must then not delete."""
        owner = owner_of(found) if found else None
        if owner and owner in self._parts and owner not in self._inventory.histories:
            entry = self._inventory_of(owner).entries.get(address := self._live.address(obj))
            if entry and entry.role == "object":
                self.takes[address] = self._parts[owner]

    def _is_adopted(self, address: str, found: Object) -> bool:
        inventory, owner = self._inventory, owner_of(found)
        holder = inventory.holder_of(address, found)
        if holder is None and owner and owner in self._parts:
            inventory, holder = self._inventory_of(owner), owner
            self.takes[address] = self._parts[owner]
        if holder is None:
            if not (self._run.context.take_ownership or self._needs_no_flag(address, found)):
                whose = f"belongs to the release {owner}" if owner else "is not part of any release"
                remedy = "Add --take-ownership to adopt it, or delete it."
                self.problems.append(Problem(f"{address} exists, and {whose}", remedy=remedy))
            return True
        if owner and owner != self._live.release:
            applied = self._applied_by(inventory, owner).get(address)
            self.handovers[address] = Handover(release=owner, last_applied=applied)
        entry = inventory.entries.get(address)
        return entry is None or entry.adopted or entry.role != "object"

    def _needs_no_flag(self, address: str, found: Object) -> bool:
        """Whether this release has deployed it, or another part has it outside its release."""
        inventory = self._inventory
        if inventory.histories[self._live.release].installed and address in inventory.listed:
            return True
        entries = (e for f in self._run.step.siblings.values() for e in InventoryFact.of(f).entries)
        standing = (self._live.address(e.stub()) for e in entries if e.role == "standing")
        return owner_of(found) is None and address in standing

    def _inventory_of(self, release: ReleaseId) -> Inventory:
        if release not in self._others:
            cluster, facts = self._live.cluster, self._run.step.siblings[self._parts[release]]
            histories = {release: read_history(cluster, release)}
            self._others[release] = Inventory(LiveObjects(cluster, release), facts, histories)
        return self._others[release]

    def _applied_by(self, inventory: Inventory, release: ReleaseId) -> dict[str, Object]:
        """The objects of a release's latest revisions. It may have dropped them just now."""
        if release not in self._applied:
            live = LiveObjects(self._live.cluster, release)

            def objects() -> Iterator[Object]:
                revisions = inventory.histories[release].revisions
                for each in [r for r in revisions if r.succeeded][-2:] or revisions[-1:]:
                    yield from served(live.cluster, each.objects)

            self._applied[release] = {live.address(each): live.placed(each) for each in objects()}
        return self._applied[release]
