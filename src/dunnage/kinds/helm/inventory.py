"""The inventory: every object that a part's revisions, finished or not, may have made or adopted.

It is a fact in the part's record, written before each change. Helm's revisions add what that lacks,
which is everything in a deployment that Zarf made. An entry only says where to look. The live
object's release annotation says whose it is now, so an object is in one part's hands at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from dunnage.cluster.client import Cluster, new_object
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import (
    HOOK,
    annotation,
    dig,
    group_kind,
    is_definition,
    is_kept,
    label,
    name_of,
)
from dunnage.frozen import Frozen
from dunnage.kinds.helm.api_versions import served
from dunnage.kinds.helm.live import LiveObjects, owner_of, unless_forbidden
from dunnage.kinds.helm.recorded_releases import OWNER_FACT, releases_in
from dunnage.kinds.helm.releases import (
    OWNER,
    HelmRevision,
    History,
    ReleaseId,
    created,
    read_history,
)
from dunnage.protocol.steps import Run
from dunnage.state.records import INVENTORY

Role = Literal["object", "hook", "standing"]
"""In the release's manifest, made by a hook, or outside the release like a CRD from `crds/`."""


class Entry(Frozen):
    api_version: str
    kind: str
    name: str
    namespace: str = ""
    role: Role = "object"
    keep: bool = False
    """A chart that may have been applied marks it `keep`, or a plan has promised to keep it."""
    adopted: bool = False
    """It was there before the deployment had it."""

    def stub(self) -> Object:
        return new_object(self.api_version, self.kind, self.name, self.namespace)


class InventoryFact(Frozen):
    releases: tuple[ReleaseId, ...] = ()
    """Those whose names its objects may bear, even after they are uninstalled."""
    entries: tuple[Entry, ...] = ()

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> InventoryFact:
        return cls.model_validate(facts.get(INVENTORY, {}))


@dataclass(frozen=True)
class Held:
    """An entry whose object exists, and is this part's."""

    address: str
    entry: Entry
    live: Object
    release: ReleaseId

    @property
    def why_spared(self) -> str:
        """Why nothing may delete it. Empty if it may be deleted."""
        if self.entry.keep or is_kept(self.live):
            return "its resource policy is `keep`"
        if self.entry.adopted:
            return "it was adopted, and not created by this deployment"
        if self.entry.role == "hook" and self.entry.kind not in ("Job", "Pod"):
            return "a hook made it, and it outlives the release"
        return "it outlives the release" if self.entry.role == "standing" else ""

    @property
    def terminating(self) -> bool:
        return bool(dig(self.live, "metadata", "deletionTimestamp"))


class Inventory:
    """One part's inventory, as the cluster is now. Make another after changing the cluster."""

    def __init__(
        self,
        live: LiveObjects,
        facts: Mapping[str, Any],
        histories: Mapping[ReleaseId, History],
        siblings: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """`histories` has each release whose objects count as the part's."""
        self.live, self.histories = live, histories
        self.entries: dict[str, Entry] = {}
        self.listed: set[str] = set()
        """The addresses in the manifests that Helm would upgrade from."""
        self._objects: dict[str, Object] = {}
        self._deployed: dict[str, ReleaseId] = {}
        self._found: dict[str, Object | None] = {}
        self._siblings = siblings
        entries = InventoryFact.of(facts).entries
        stubs = served(live.cluster, map(Entry.stub, entries))
        for entry, stub in zip(entries, stubs, strict=True):
            address = live.address(stub)
            self.entries[address], self._objects[address] = entry, stub
        for release, history in histories.items():
            self._add_history(release, history, everything=INVENTORY not in facts)

    @classmethod
    def read(cls, run: Run, live: LiveObjects, history: History | None = None) -> Inventory:
        """The inventory of a step's part. With a `history`, the part deploys `live.release`."""
        facts, ours = run.facts, run.facts.get(OWNER_FACT)
        histories = {} if history is None else {live.release: history}
        for release in releases_of(facts):
            if release not in histories:
                other = read_history(live.cluster, release)
                if not (ours and other.last) or label(other.last.secret, OWNER) in (None, ours):
                    histories[release] = other
        if history is not None and INVENTORY not in facts:  # the release may be a renamed part's
            same = (f for f in run.step.siblings.values() if live.release in releases_in(f))
            facts = next(same, facts)
        return cls(live, facts, histories, list(run.step.siblings.values()))

    def holder_of(self, address: str, found: Object) -> ReleaseId | None:
        """The release of this part that a live object belongs to, if any."""
        if owner := owner_of(found):
            return owner if owner in self.histories else None
        entry = self.entries.get(address)
        is_its_hook = entry and entry.role == "hook" and annotation(found, HOOK)
        if entry and (is_its_hook or entry.role == "standing" or entry.adopted):
            return next(iter(self.histories), None)
        return self._deployed.get(address)  # someone has taken the annotation off

    def held(self, addresses: Iterable[str]) -> list[Held]:
        """Look up these entries in the cluster, and return those that are the part's."""
        known = [each for each in addresses if each in self.entries]
        return [
            Held(address, self.entries[address], found, release)
            for address, found in zip(known, self._find(known), strict=True)
            if found and (release := self.holder_of(address, found))
        ]

    def unwanted(self, wanted: Iterable[Object]) -> list[Held]:
        """What the part holds of its releases' manifests, past or present, besides `wanted`."""
        staying = set(map(self.live.address, wanted))
        return self.held(
            a for a, entry in self.entries.items() if entry.role == "object" and a not in staying
        )

    def strays(self, wanted: Iterable[Object]) -> list[Object]:
        """The live objects that a deploy of `wanted` would delete."""
        return [e.live for e in self.unwanted(wanted) if not (e.why_spared or e.terminating)]

    def protected(self) -> set[str]:
        """The addresses that any part of the deployment has adopted, or has to keep."""
        theirs = (entry for facts in self._siblings for entry in InventoryFact.of(facts).entries)
        stubs = (e.stub() for e in (*self.entries.values(), *theirs) if e.keep or e.adopted)
        return set(map(self.live.address, served(self.live.cluster, stubs)))

    def entry_for(self, obj: Object, role: Role = "object", *, adopted: bool = False) -> Entry:
        return _entry(self.live, obj, role, adopted=adopted)

    def before_change(self, new: Mapping[str, Entry]) -> dict[str, Any]:
        """The fact to record before applying `new`, which may stop at any point."""
        entries = dict(self.entries)
        for address, entry in new.items():
            old = entries.get(address)
            if old is None or old.role != "object":
                entries[address] = entry
            elif entry.role == "object":
                entries[address] = entry.model_copy(update={"keep": entry.keep or old.keep})
        return _fact(self.histories, entries)

    def after_change(
        self, objects: Sequence[Object], others: Mapping[str, Entry], kept: Collection[str]
    ) -> dict[str, Any]:
        """The fact to record once `objects` are deployed, with the hooks and CRDs in `others`."""
        entries = dict(others)
        for obj in filter(name_of, objects):
            old = self.entries.get(address := self.live.address(obj))
            entries[address] = self.entry_for(obj, adopted=bool(old and old.adopted))
        remaining = self.held(each for each in self.entries if each not in entries)
        for each in remaining:
            is_promised = each.address in kept and not each.entry.adopted
            update = {"keep": True} if is_kept(each.live) else {"role": "standing"}
            promise = update if is_promised and not each.entry.keep else {}
            entries[each.address] = each.entry.model_copy(update=promise)
        return _fact({self.live.release, *(each.release for each in remaining)}, entries)

    def _find(self, addresses: Sequence[str]) -> list[Object | None]:
        unread = [each for each in addresses if each not in self._found]

        def get(obj: Object) -> Object | None:
            if self.entries[self.live.address(obj)].role == "object":
                return self.live.get(obj)
            # Deploying needs no right to read a test's hook, so neither does removing.
            return unless_forbidden(partial(self.live.get, obj), None)

        found = self.live.for_each(get, [self._objects[each] for each in unread])
        self._found.update(zip(unread, found, strict=True))
        return [self._found[each] for each in addresses]

    def _add_history(self, release: ReleaseId, history: History, *, everything: bool) -> None:
        """Add what Helm's revisions list. `everything` includes failures that were rolled back."""
        live = (
            self.live if release == self.live.release else LiveObjects(self.live.cluster, release)
        )
        recent, unrecorded = (history.current, *history.unfinished), []
        for revision in reversed(history.revisions):
            if revision not in recent and not (everything and revision.status == "failed"):
                continue
            for role, obj in _contents(live.cluster, revision):
                address, entry = live.address(obj), _entry(live, obj, role)
                if address not in self.entries:
                    self.entries[address], self._objects[address] = entry, live.placed(obj)
                    unrecorded += [address] * (role == "object")
                if role == "object" and revision is history.current:
                    old = self.entries[address]
                    update = {"role": role, "keep": old.keep or entry.keep}
                    self.entries[address] = old.model_copy(update=update)
                    self._objects[address] = live.placed(obj)
                    self.listed.add(address)
                    if revision.succeeded:
                        self._deployed[address] = release
        found = dict(zip(unrecorded, self._find(unrecorded), strict=True))
        for address in _older_than_their_revision(live, history, found):
            self.entries[address] = self.entries[address].model_copy(update={"adopted": True})


def releases_of(facts: Mapping[str, Any]) -> list[ReleaseId]:
    """Every release whose name a part's objects may bear."""
    stored = facts.get(INVENTORY, {}).get("releases", ())
    return list(dict.fromkeys([*releases_in(facts), *(ReleaseId(**each) for each in stored)]))


def _entry(live: LiveObjects, obj: Object, role: Role, *, adopted: bool = False) -> Entry:
    return Entry(
        api_version=str(obj["apiVersion"]),
        kind=str(obj["kind"]),
        name=name_of(obj),
        namespace=live.namespace(obj),
        role=role,
        keep=is_kept(obj),
        adopted=adopted,
    )


def _fact(releases: Iterable[ReleaseId], entries: Mapping[str, Entry]) -> dict[str, Any]:
    fact = InventoryFact(
        releases=tuple(sorted(releases, key=str)),
        entries=tuple(entries[address] for address in sorted(entries)),
    )
    return fact.model_dump(mode="json", exclude_defaults=True)


def _contents(cluster: Cluster, revision: HelmRevision) -> Iterator[tuple[Role, Object]]:
    yield from (("object", each) for each in served(cluster, revision.objects) if name_of(each))
    yield from (("hook", each) for each in served(cluster, revision.hooks) if name_of(each))


def _older_than_their_revision(
    live: LiveObjects, history: History, found: Mapping[str, Object | None]
) -> Iterator[str]:
    """Tell adoption where nothing recorded it: the object predates the first revision with it."""
    unseen = {address: created(each) for address, each in found.items() if each}
    for revision, earlier in zip(history.revisions, (None, *history.revisions), strict=False):
        if not unseen:
            return
        objects = served(live.cluster, revision.objects)
        kinds = set(map(group_kind, objects))
        # Where Helm has pruned the revision before, that one may have made the object.
        is_next = revision.number == (earlier.number if earlier else 0) + 1
        for each in objects:
            made = unseen.pop(address := live.address(each), None)
            defined = (dig(each, "spec", "group"), dig(each, "spec", "names", "kind"))
            if is_definition(each) and defined in kinds:
                continue  # it has to be created before Helm runs
            if made and is_next and not revision.is_correction and made < created(revision.secret):
                yield address
