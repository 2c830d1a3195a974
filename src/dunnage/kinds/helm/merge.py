"""The three-way merge of a live object with the wanted manifest and the last applied ones.

It asks no server. The keys of lists come from the object's managed fields, so it needs no schema.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig
from dunnage.kinds.helm.field_owners import Owners
from dunnage.kinds.helm.spellings import (
    as_stored,
    comparable,
    is_default,
    says_the_same,
    with_defaults,
)
from dunnage.protocol.object_diff import FieldPath, Item, key_of

# People are meant to set these: for a restart, a note, a protection, or to bind a volume claim.
# The server sets a namespace's label, in the name of whoever creates it.
_NO_ADDITIONS = {
    "kubectl.kubernetes.io/restartedAt",
    "kubernetes.io/change-cause",
    "deployment.kubernetes.io/revision",
    "helm.sh/resource-policy",
    "kubernetes.io/metadata.name",
    "storageClassName",
    "volumeName",
}


class Merge:
    """What a live object should become, and which of its fields have to go for that."""

    def __init__(
        self,
        live: Object,
        wanted: Object,
        earlier: Sequence[Object],
        *,
        removes_addition: Callable[[FieldPath], bool] | None = None,
        estimating: bool = False,
    ) -> None:
        """With `estimating`, no server will see the result, so it keeps the server's spellings."""
        self._removes_addition, self._estimating = removes_addition, estimating
        self.removed: list[FieldPath] = []
        """What left the manifest, took the place of one of its items, or was added by hand."""
        self.unstated: list[FieldPath] = []
        """What stays though the manifest does not ask for it: defaults, and additions."""
        self.awkward: list[FieldPath] = []
        """The lists that a client-side apply cannot merge: a key was edited, or is repeated."""
        stated, *before = (comparable(as_stored(each)) for each in (wanted, *earlier))
        self.result: Object = self._mapping((), comparable(live), stated, before, Owners.of(live))

    def _stated(
        self, path: FieldPath, found: Any, stated: Any, before: list[Any], owners: Owners
    ) -> Any:
        if isinstance(stated, dict) and isinstance(found, dict):
            return self._mapping(path, found, stated, before, owners)
        both_lists = isinstance(stated, list) and isinstance(found, list)
        if both_lists and (names := _key_names(found, owners)) is not None:
            return self._list(path, found, stated, before, owners, names)
        if self._estimating:
            if says_the_same(path, stated, found):
                return found
            if stated in ("", 0) and not owners.claims and path[0] != "data":
                return found  # the server has filled it in, as it does `clusterIP`
            # The server or a webhook has rewritten it. A Secret's `data` has no exact record.
            recorded = path[0] != "data" and not (found is None and owners.is_inherited)
            if recorded and owners.untouched and before and all(e == stated for e in before):
                return found
            if isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
                return [with_defaults(path, *each) for each in zip(stated, found, strict=True)]
        return stated

    def _mapping(
        self, path: FieldPath, found: Object, stated: Object, before: list[Any], owners: Owners
    ) -> Object:
        result = {}
        for key in found | stated:
            below, theirs = (*path, key), owners.field(key)
            was = [each[key] for each in before if dig(each, key) is not None]
            if key in stated:
                value = self._stated(below, found.get(key), stated[key], was, theirs)
            elif self._estimating and not was and is_default(below, found[key], found):
                value = found[key]
            else:
                value = self._not_stated(below, found[key], was, theirs)
            if value is not None or (key in found and found[key] is None):
                result[key] = value
        return result

    def _not_stated(self, path: FieldPath, found: Any, before: list[Any], owners: Owners) -> Any:
        """What stays of a field that the wanted manifest lacks."""
        dropped = bool(before) or owners.applied_by_us
        names = _key_names(found, owners) if isinstance(found, list) else None
        if owners.has_others and found and (isinstance(found, dict) or names is not None):
            removed, unstated = len(self.removed), len(self.unstated)
            if isinstance(found, dict):
                rest: Any = self._mapping(path, found, {}, before, owners)
                # The defaults inside a dropped mapping do not keep it.
                stays = any(not dropped or owners.field(key).has_others for key in rest)
            else:
                stays = bool(rest := self._list(path, found, [], before, owners, names or ()))
            if stays:
                self.unstated.append(path)
                return rest
            del self.removed[removed:], self.unstated[unstated:]  # it goes as a whole instead
            self.removed.append(path)
            return None
        return self._unless_removed(path, found, owners, dropped=dropped)

    def _unless_removed(self, path: FieldPath, found: Any, owners: Owners, *, dropped: bool) -> Any:
        is_item = isinstance(path[-1], Item)
        is_theirs = owners.controllers and not (is_item and (dropped or owners.made_by_hand))
        is_addition = owners.made_by_hand and path[-1] not in _NO_ADDITIONS
        is_unwanted = is_addition and self._removes_addition and self._removes_addition(path)
        if (dropped or is_unwanted) and not is_theirs:
            self.removed.append(path)
            return None
        self.unstated.append(path)
        return found

    def _list(
        self,
        path: FieldPath,
        found: list[Any],
        stated: list[Any],
        before: list[Any],
        owners: Owners,
        names: Sequence[str],
    ) -> list[Any]:
        old = [item for each in before if isinstance(each, list) for item in each]
        found_keys, stated_keys, old_keys = (
            [key_of(item, names) if names else item for item in each]
            for each in (found, stated, old)
        )
        missing = [item for item, key in zip(old, old_keys, strict=True) if key not in found_keys]
        merged = list(stated)
        places: dict[int, int] = {}  # from a place in `found` to one in `stated`
        others: dict[int, Any] = {}
        for index, (item, key) in enumerate(zip(found, found_keys, strict=True)):
            below, theirs = (*path, Item(index, key)), owners.item(item)
            was = [each for each, its in zip(old, old_keys, strict=True) if its == key]
            same = [i for i, its in enumerate(stated_keys) if its == key]
            if free := [i for i in same if i not in places.values()]:
                place = places[index] = free[0]
                if len(same) == found_keys.count(key) == 1:
                    merged[place] = self._stated(below, item, stated[place], was, theirs)
                elif says_the_same(below, stated[place], item):
                    merged[place] = item
            elif same:
                continue  # a repetition that is no longer wanted
            elif theirs.made_by_hand and any(_is_edit_of(each, item, names) for each in missing):
                self.removed.append(below)
                self.awkward.append(path)
            else:
                dropped = bool(was) or theirs.applied_by_us
                if self._unless_removed(below, item, theirs, dropped=dropped) is not None:
                    others[index] = item
        result = _in_order(merged, places, others)
        if result != found and any(map(_repeats, (found_keys, stated_keys))):
            self.awkward.append(path)
        return result


def _key_names(found: list[Any], owners: Owners) -> Sequence[str] | None:
    """The fields that key a list: none for a set, and None for a list that is one value."""
    if keys := owners.item_keys():
        return sorted({name for key in keys if isinstance(key, dict) for name in key})
    is_named = all(isinstance(dig(each, "name"), str) for each in found)
    return ["name"] if is_named and not owners.claims else None


def _repeats(keys: list[Any]) -> bool:
    return any(keys.count(each) > 1 for each in keys)


def _is_edit_of(stated: Any, found: Any, names: Sequence[str]) -> bool:
    """Whether an item is the stated one with another key, such as a port with another number."""
    if not (isinstance(stated, dict) and isinstance(found, dict)):
        return False
    if "name" not in names and stated.get("name"):
        return bool(stated["name"] == found.get("name"))
    rest = (key for key in stated if key not in names)
    return all(says_the_same((key,), stated[key], found.get(key)) for key in rest)


def _in_order(merged: list[Any], places: dict[int, int], others: dict[int, Any]) -> list[Any]:
    """The stated items in their order, with each of the others after the one that it followed."""
    after: dict[int, list[Any]] = {}
    for index, item in others.items():
        place = next((places[i] for i in range(index, -1, -1) if i in places), -1)
        after.setdefault(place, []).append(item)
    result = after.get(-1, [])
    for place, item in enumerate(merged):
        result += [item, *after.get(place, ())]
    return result


def merge_patch(before: Object, after: Object) -> Object:
    """The JSON merge patch that turns one into the other."""
    patch: Object = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if value != before.get(key):
            nested = isinstance(value, dict) and isinstance(before.get(key), dict)
            patch[key] = merge_patch(before[key], value) if nested else value
    return patch
