"""Namespaces are kept out of releases, as Zarf keeps them, and outlive them.

Many parts may share one. So each sets only the labels and annotations that it declares, and
removes only those that it declared before.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object, unshared
from dunnage.cluster.objects import (
    dig,
    group_kind,
    label,
    mapping_at,
    name_of,
    namespace_of,
    without_source,
)
from dunnage.kinds.helm.live import unless_forbidden
from dunnage.kinds.helm.post_render import AGENT

Key = tuple[str, str]
"""`labels` or `annotations`, and a key in it."""

_MANAGED_BY: Key = ("labels", "app.kubernetes.io/managed-by")
_AGENT: Key = ("labels", AGENT)
_SERVERS_OWN: Key = ("labels", "kubernetes.io/metadata.name")
_NEVER_ADOPTED = ("default", "kube-node-lease", "kube-public", "kube-system")


def is_namespace(obj: Object) -> bool:
    return group_kind(obj) == ("", "Namespace")


class Namespaces:
    def __init__(
        self,
        cluster: Cluster,
        home: str,
        declared: Sequence[Object],
        earlier: Sequence[Object] = (),
        *,
        take_ownership: bool,
    ) -> None:
        """`earlier` has those that the part declared when it was last deployed."""
        self._cluster, self._home, self._adopting = cluster, home, take_ownership
        self.declared = {name_of(each): without_source(each) for each in declared}
        self._earlier = {
            name_of(each): without_source(each) for each in earlier if is_namespace(each)
        }
        self._live: dict[str, Object | None] = {}

    def used_by(self, objects: Iterable[Object]) -> list[str]:
        return sorted({self._home, *self.declared, *filter(None, map(namespace_of, objects))})

    def live(self, name: str) -> Object | None:
        if name not in self._live:
            # Someone who may deploy into a namespace need not be allowed to read it.
            read = partial(self._cluster.get, "v1", "Namespace", name)
            self._live[name] = unless_forbidden(read, _bare(name))
        return self._live[name]

    def is_hidden(self, name: str) -> bool:
        """Whether these credentials may not read it."""
        return self.live(name) == _bare(name)

    def to_write(self, name: str) -> Object | None:
        """The namespace to create, or a merge patch for the one that exists, if it needs one."""
        if not (edits := self._edits(name)):
            return None
        written = _bare(name)
        if self.live(name) is None:
            written = unshared(self.declared.get(name, written))
            written["metadata"].pop("namespace", None)
        for (section, key), value in edits.items():
            mapping_at(written, "metadata", section)[key] = value
        return written

    def as_written(self, name: str) -> Object:
        """The namespace once `to_write` has been applied."""
        result: Object = unshared(self.live(name) or self.to_write(name))
        for (section, key), value in self._edits(name).items():
            entries = mapping_at(result, "metadata", section)
            entries[key] = value
            if value is None:
                del entries[key]
        return result

    def conflicts(self, name: str) -> Iterator[str]:
        """Name each key that someone else has set, and that this part now declares otherwise."""
        found, earlier = _entries(self.live(name)), _entries(self._earlier.get(name))
        for key in self._edits(name).keys() & found.keys() - earlier.keys() - {_MANAGED_BY, _AGENT}:
            yield f"metadata.{key[0]}: {key[1]} is {found[key]}"

    def is_managed(self, name: str) -> bool:
        return bool(label(self.as_written(name), _MANAGED_BY[1]) == "zarf")

    def agent_label_of(self, obj: Object) -> str | None:
        name = namespace_of(obj) or self._home
        found: str | None = (
            "ignore" if name == "kube-system" else label(self.as_written(name), AGENT)
        )
        return found

    def _edits(self, name: str) -> dict[Key, Any]:
        """The labels and annotations that have to change. None removes one."""
        if self.is_hidden(name):
            return {}
        live, wanted = self.live(name), _entries(self.declared.get(name))
        found = _entries(live)
        if name in self.declared:
            earlier = _entries(self._earlier.get(name))
            wanted = {key: None for key in earlier if found.get(key) == earlier[key]} | wanted
        for key in (_MANAGED_BY, _SERVERS_OWN):
            wanted.pop(key, None)
        is_taken = live is None or (self._adopting and name not in _NEVER_ADOPTED)
        if is_taken:
            wanted[_MANAGED_BY] = "zarf"
        if is_taken or (_AGENT in wanted and found.get(_MANAGED_BY) == "zarf"):
            wanted[_AGENT] = wanted.get(_AGENT) or "mutate"
        return {key: value for key, value in wanted.items() if found.get(key) != value}


def _entries(namespace: Object | None) -> dict[Key, Any]:
    sections = {each: dig(namespace, "metadata", each) for each in ("labels", "annotations")}
    return {
        (section, key): "" if value is None else value
        for section, entries in sections.items()
        if isinstance(entries, dict)
        for key, value in entries.items()
    }


def _bare(name: str) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
