"""Who manages each field of a live object: dunnage, a person's tool, or a controller.

The API server records it in `metadata.managedFields`. What a mutating webhook adds has no manager,
since webhooks run after the record is made. Nor have the defaults of a server-side apply.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dunnage.cluster.documents import Object, unshared
from dunnage.cluster.objects import dig, group_kind, list_at
from dunnage.protocol.object_diff import FieldPath, Item, has_key, value_at

ZARF, HELM = "zarf", "helm"
BEFORE_ADOPTION = "before-adoption"
"""The manager of what people had set when a release adopted the object. It counts as a default."""

# A manager is named after its program, or after the first word of its User-Agent. Controllers have
# any name at all, so this lists the rest: command lines, consoles, and scripts' HTTP libraries.
_BY_HAND = re.compile(
    r"(kubectl|oc|googlecloudconsole|kubecolor|k9s|dashboard|headlamp|(free|open)?lens|node-fetch"
    r"|mozilla|curl|wget|httpie|postmanruntime|python|openapi-generator|swagger-codegen|ansible"
    r"|terraform|opentofu|hashicorp|pulumi)([-_. ].*)?",
    re.IGNORECASE,
)
# Few controllers edit the pods of someone else's workload, so there it is they who are listed.
_EDITS_PODS = re.compile(
    r"^manager$|-manager|agent|autoscal|inject|mesh|reloader|sidecar|vpa|webhook", re.IGNORECASE
)
_POD_SPEC = ("f:spec", "f:template", "f:spec")


def is_by_hand(live: Object, entry: Object) -> bool:
    """Whether an entry of the object's managed fields is that of a person's tool."""
    manager, fields = str(entry.get("manager") or ""), entry.get("fieldsV1")
    if manager in (ZARF, HELM, BEFORE_ADOPTION) or re.search("(?i)operator|controller", manager):
        return False
    is_workload = group_kind(live)[0] in ("apps", "batch")
    pods = dig(fields, *_POD_SPEC) or dig(fields, "f:spec", "f:jobTemplate", *_POD_SPEC)
    is_unexpected = is_workload and pods and not _EDITS_PODS.search(manager)
    return bool(_BY_HAND.fullmatch(manager) or is_unexpected)


@dataclass(frozen=True)
class _Claim:
    entry: Object
    fields: Object
    """In Kubernetes' FieldsV1 form, from the field in question downwards."""
    is_by_hand: bool
    inherited: bool = False
    """It is a claim on a value that holds the field, and that the server does not look into."""

    def below(self, member: str) -> _Claim:
        return _Claim(self.entry, self.fields[member], self.is_by_hand)

    @property
    def manager(self) -> str:
        return str(self.entry.get("manager") or "")

    @property
    def is_ours(self) -> bool:
        return self.manager in (ZARF, HELM)

    @property
    def is_whole(self) -> bool:
        return not self.fields or "." in self.fields


@dataclass(frozen=True)
class Owners:
    """The managers of one field, or of anything below it."""

    claims: tuple[_Claim, ...]

    @classmethod
    def of(cls, live: Object, path: FieldPath = ()) -> Owners:
        entries = list_at(live, "metadata", "managedFields")
        owners = cls(tuple(_Claim(e, _claimed(live, e), is_by_hand(live, e)) for e in entries))
        for depth, step in enumerate(path, 1):
            is_key = isinstance(step, str)
            owners = (
                owners.field(str(step)) if is_key else owners.item(value_at(live, path[:depth]))
            )
        return owners

    def field(self, name: str) -> Owners:
        key = f"f:{name}"
        below = (c.below(key) for c in self.claims if key in c.fields)
        return self._inherited() or Owners(tuple(below))

    def item(self, value: Any) -> Owners:
        below = (
            claim.below(member)
            for claim in self.claims
            for member, key in _items(claim.fields)
            if has_key(value, key)
        )
        return self._inherited() or Owners(tuple(below))

    def _inherited(self) -> Owners | None:
        if not self.claims or any(each.fields for each in self.claims):
            return None
        return Owners(tuple(replace(each, inherited=True) for each in self.claims))

    def item_keys(self) -> list[Any]:
        """The keys of a list's items. A list that the server treats as one value has none."""
        return [key for claim in self.claims for _, key in _items(claim.fields)]

    @property
    def applied_by_us(self) -> bool:
        """Whether the last server-side apply of dunnage or Helm stated it."""
        applied = (c for c in self.claims if c.entry.get("operation") == "Apply")
        return any(each.is_ours and not each.inherited for each in applied)

    @property
    def untouched(self) -> bool:
        """Whether it is as dunnage wrote it. Whoever changes a field takes it from its manager."""
        return bool(self.claims) and all(each.manager == ZARF for each in self.claims)

    @property
    def is_inherited(self) -> bool:
        return any(each.inherited for each in self.claims)

    @property
    def has_others(self) -> bool:
        return not all(each.is_ours for each in self.claims)

    @property
    def predate_adoption(self) -> bool:
        return any(each.manager == BEFORE_ADOPTION for each in self.claims)

    @property
    def by_hand(self) -> bool:
        return any(each.is_by_hand for each in self.claims)

    @property
    def made_by_hand(self) -> bool:
        """Whether a person added the field or item itself, and not only something in it."""
        return any(each.is_by_hand and each.is_whole for each in self.claims)

    @property
    def controllers(self) -> list[Object]:
        """The entries of the managers that are neither dunnage nor a person."""
        others = (c for c in self.claims if not (c.is_ours or c.is_by_hand))
        return [each.entry for each in others if each.manager != BEFORE_ADOPTION]

    @property
    def last_other(self) -> str | None:
        """The last manager but dunnage to set it. Nothing records who removed a field."""
        others = (each for each in self.claims if each.manager not in (ZARF, BEFORE_ADOPTION))
        latest = max(others, key=lambda each: each.entry.get("time") or "", default=None)
        return latest.manager if latest else None


def managed_paths(live: Object) -> dict[str, FieldPath]:
    """Every managed field, by the name that the server gives it in a conflict."""

    def walk(fields: Object, name: str, path: FieldPath) -> Iterator[tuple[str, FieldPath]]:
        yield name, path
        for member, below in fields.items():
            if member.startswith("f:"):
                yield from walk(below, f"{name}.{member[2:]}", (*path, member[2:]))
            elif member.startswith("k:"):
                key = json.loads(member[2:])
                terms = ",".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in key.items())
                yield from walk(below, f"{name}[{terms}]", (*path, Item(0, key)))

    entries = list_at(live, "metadata", "managedFields")
    return dict(pair for each in entries for pair in walk(each.get("fieldsV1") or {}, "", ()))


def claiming(live: Object, paths: Sequence[FieldPath], manager: str) -> list[Object]:
    """The managed fields, as if `manager` alone had applied these. Its next apply removes them."""
    entries: list[Object] = unshared(list_at(live, "metadata", "managedFields"))
    mine = {"manager": manager, "operation": "Apply"}
    own = next((e for e in entries if has_key(e, mine) and not e.get("subresource")), None)
    if own is None:
        entries.append(own := mine | {"apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"})
    for path in paths:
        for entry in entries:
            _release(entry.setdefault("fieldsV1", {}), path)
        fields = own["fieldsV1"]
        for step in path:
            fields = fields.setdefault(_member(fields, step), {})
    return [each for each in entries if each.get("fieldsV1")]


def _release(fields: Object, path: FieldPath) -> None:
    member = _member(fields, path[0])
    if path[1:] and not fields.get(member):
        return
    if path[1:]:
        _release(fields[member], path[1:])
    if not (path[1:] and fields[member]):
        fields.pop(member, None)


def _member(fields: Object, step: str | Item) -> str:
    if isinstance(step, str):
        return f"f:{step}"
    prefix = "k:" if isinstance(step.key, dict) else "v:"
    spelled = prefix + json.dumps(step.key, sort_keys=True, separators=(",", ":"))
    return next((member for member, key in _items(fields) if key == step.key), spelled)


def _items(fields: Object) -> Iterator[tuple[str, Any]]:
    return ((each, json.loads(each[2:])) for each in fields if each.startswith(("k:", "v:")))


def _claimed(live: Object, entry: Object) -> Object:
    """An entry's fields. Applying a Secret's `stringData` claims that, and not its `data`."""
    fields: Object = entry.get("fieldsV1") or {}
    if group_kind(live) != ("", "Secret") or not dig(fields, "f:stringData"):
        return fields
    return fields | {"f:data": fields.get("f:data", {}) | fields["f:stringData"]}
