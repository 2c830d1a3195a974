"""Namespaces are kept out of releases, as Zarf keeps them, and outlive them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import label, mapping_at, name_of, namespace_of, without_source
from dunnage.kinds.helm.live import unless_forbidden
from dunnage.kinds.helm.post_render import AGENT

_MANAGED_BY = "app.kubernetes.io/managed-by"
_NEVER_ADOPTED = ("default", "kube-node-lease", "kube-public", "kube-system")


class Namespaces:
    def __init__(
        self, cluster: Cluster, home: str, declared: Sequence[Object], *, take_ownership: bool
    ) -> None:
        self._cluster, self._home, self._adopting = cluster, home, take_ownership
        self._declared = {name_of(each): each for each in declared}
        self._live: dict[str, Object | None] = {}

    def used_by(self, objects: Iterable[Object]) -> list[str]:
        return sorted({self._home, *self._declared, *filter(None, map(namespace_of, objects))})

    def live(self, name: str) -> Object | None:
        if name not in self._live:
            # Someone who may deploy into a namespace need not be allowed to read it.
            read = partial(self._cluster.get, "v1", "Namespace", name)
            self._live[name] = unless_forbidden(read, _bare(name))
        return self._live[name]

    def to_write(self, name: str) -> Object | None:
        """The namespace as it should be, if it has to be made or adopted."""
        if self.live(name) and (not self._adopting or name in _NEVER_ADOPTED):
            return None
        wanted: Object = without_source(self._declared.get(name) or _bare(name))
        wanted["metadata"].pop("namespace", None)
        labels = mapping_at(wanted, "metadata", "labels")
        labels[_MANAGED_BY] = "zarf"
        labels.setdefault(AGENT, "mutate")
        return wanted

    def is_managed(self, name: str) -> bool:
        return bool(label(self.to_write(name) or self.live(name), _MANAGED_BY) == "zarf")

    def agent_label_of(self, obj: Object) -> str | None:
        name = namespace_of(obj) or self._home
        if name == "kube-system":
            return "ignore"
        found: str | None = label(self.to_write(name) or self.live(name), AGENT)
        return found


def _bare(name: str) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
