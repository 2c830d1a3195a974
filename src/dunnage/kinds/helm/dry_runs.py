"""Asking the API server what a write would give, and finding what stands in its way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from dunnage.cluster.api import ApiError, Cause
from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind, list_at, name_of, namespace_of, version_of
from dunnage.kinds.helm.field_owners import HELM, ZARF
from dunnage.kinds.helm.merge import merge_patch
from dunnage.kinds.helm.spellings import comparable
from dunnage.protocol.object_diff import FieldPath, Item, spelled, value_at, with_value

_CONFLICT = re.compile(r'conflicts? with "([^"]*)"[^:\n]*:((?: \S[^\n]*)|(?:\n- [^\n]+)+)')
_MOST_ROUNDS = 6


def try_apply(
    cluster: Cluster, sent: Object, manager: str
) -> tuple[Object | ApiError, dict[str, str]]:
    """Dry-run a server-side apply. Return its result or refusal, and the fields it takes over."""
    conflicts: dict[str, str] = {}
    try:
        try:
            return cluster.apply(sent, dry_run=True, manager=manager), {}
        except ApiError as error:
            if error.status != 409:
                raise
            conflicts = conflicts_in(str(error))
        return cluster.apply(sent, dry_run=True, force=True, manager=manager), conflicts
    except ApiError as error:
        return _as_refusal(error), conflicts


def conflicts_in(message: str) -> dict[str, str]:
    return {
        path.strip().removeprefix("- "): manager
        for manager, paths in _CONFLICT.findall(message)
        for path in paths.strip().splitlines()
        if manager not in (ZARF, HELM)
    }


def edit(
    cluster: Cluster, live: Object, target: Object, *, dry_run: bool = False, manager: str = ZARF
) -> Object:
    """Make the object `target`, which is in comparable form. It is a 409 if it has changed."""
    before = comparable(live)
    for each in ("labels", "annotations"):  # key by key, or what is not compared would go too
        if each in before["metadata"] and each not in target["metadata"]:
            target = with_value(target, ("metadata", each), {})
    patch = merge_patch(before, target)
    patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": version_of(live)}
    return cluster.api.json(
        "PATCH",
        path_of(cluster, live),
        query={"fieldManager": manager, "dryRun": dry_run and "All"},
        body=patch,
        content_type="application/merge-patch+json",
    )


def path_of(cluster: Cluster, live: Object) -> str:
    resource = cluster.resource(live["apiVersion"], live["kind"])
    assert resource is not None
    return resource.path(namespace_of(live), name_of(live))


def try_edit(cluster: Cluster, live: Object, target: Object) -> Object | ApiError:
    try:
        return edit(cluster, live, target, dry_run=True)
    except ApiError as error:
        if error.status == 409:
            raise
        return _as_refusal(error)


def try_create(cluster: Cluster, sent: Object, live: Object | None = None) -> ApiError | None:
    """Why the object could not be created, once `live` is deleted. Validation comes first."""
    if live and group_kind(live) == ("", "Service"):
        sent = without_allocations(sent, live)
    try:
        cluster.write(sent, new=True, dry_run=True)
    except ApiError as error:
        # The old object still has its name, and its share of the quota.
        held = error.status == 409 or Cause.QUOTA in error.causes
        return None if live and held else _as_refusal(error)
    return None


def without_allocations(service: Object, live: Object) -> Object:
    """The Service without the addresses and node ports that the live one would give up."""
    held = [dig(each, "nodePort") for each in list_at(live, "spec", "ports")]
    held += [dig(live, "spec", "healthCheckNodePort"), *list_at(live, "spec", "clusterIPs")]

    def is_held(value: Any) -> bool:
        values = value if isinstance(value, list) else [value]
        return all(each in held and each != "None" for each in values)

    paths: list[FieldPath] = [
        ("spec", k) for k in ("clusterIP", "clusterIPs", "healthCheckNodePort")
    ]
    ports = range(len(list_at(service, "spec", "ports")))
    paths += (("spec", "ports", Item(index), "nodePort") for index in ports)
    return without(service, [each for each in paths if is_held(value_at(service, each))])


def _as_refusal(error: ApiError) -> ApiError:
    if error.status in (0, 401):
        raise error
    return error


def refused_fields(error: ApiError) -> list[str]:
    """The fields that fail validation. The denial of an admission policy names none."""
    causes = error.details.get("causes") or () if error.status == 422 else ()
    return [str(each["field"]) for each in causes if dig(each, "field")]


def clear_the_way(
    cluster: Cluster, live: Object, target: Object, unstated: Sequence[FieldPath]
) -> tuple[Object | ApiError, list[FieldPath]]:
    """Dry-run an edit, without the fewest unstated fields that make it invalid. Return those too.

    Such are `rollingUpdate` beside `type: Recreate`, and `valueFrom` beside `value`. The server
    names a field near them, so the nearest go first, and each that was not to blame is put back.
    """

    def attempt(paths: Sequence[FieldPath]) -> Object | ApiError:
        return try_edit(cluster, live, without(target, paths))

    result = first = attempt(())
    gone: list[FieldPath] = []
    for _ in range(_MOST_ROUNDS):
        if not isinstance(result, ApiError):
            break
        left = [each for each in unstated if each not in gone]
        if not (nearest := _nearest(left, refused_fields(result))):
            break
        result = attempt(gone := gone + nearest)
    if isinstance(result, ApiError):
        return first, []
    for path in sorted(gone, key=len) if gone[1:] else ():
        fewer = [each for each in gone if each != path]
        if not isinstance(outcome := attempt(fewer), ApiError):
            result, gone = outcome, fewer
    return result, gone


def _nearest(paths: Sequence[FieldPath], refused: Sequence[str]) -> list[FieldPath]:
    def steps(text: str) -> list[str]:
        return re.findall(r"[^.\[\]]+", text)

    def nearness(path: FieldPath) -> int:
        pairs = (zip(steps(spelled(path)), steps(each), strict=False) for each in refused)
        return max(
            (len(list(takewhile(lambda p: p[0] == p[1], each))) for each in pairs), default=0
        )

    best = max(map(nearness, paths), default=0)
    return [each for each in paths if best and nearness(each) == best]


def without(obj: Object, paths: Sequence[FieldPath]) -> Object:
    for path in paths:
        obj = with_value(obj, path, None)
    return obj
