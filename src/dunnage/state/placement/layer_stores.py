"""The stores that one deployment is spread over, and what the main one knows of the others."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypedDict

from dunnage.archive.manifest import Packed
from dunnage.definition.consumed_outputs import ConsumedOutput
from dunnage.errors import DunnageError, Problem, from_os_error
from dunnage.formats import NewerFormat
from dunnage.secret_names import is_secret_name
from dunnage.state.digests import input_digest
from dunnage.state.drift import NodeDrift
from dunnage.state.encryption.convert import keep_encrypted
from dunnage.state.leaves import only_leaves
from dunnage.state.placement.model import Placement, in_own_cluster
from dunnage.state.records import CLAIM, HOST_KEYS, LEFT_IN, Desired, NodeRecord, Output, digest_of
from dunnage.state.stores.base import Store, overwrite
from dunnage.state.stores.open import open_store

_OPEN_FACTS = (CLAIM, HOST_KEYS, LEFT_IN, "installedCharts")
_SET_BY_OTHERS = ("needs", "uses", "fix_owes")
"""Work on another layer changes these, and may only be able to write the summary."""
SET_VARIABLE, SET_VALUES = "vars.", "values."
"""In `shared` and `withheld`, these start the name or the dotted path of what an action set."""


class ClusterAccess(TypedDict, total=False):
    """How a store in a cluster is reached."""

    kubeconfig: str | os.PathLike[str] | None
    context: str | None


class LayerStoreUnavailable(DunnageError):
    """A layer's store is forbidden or unreachable."""


class LayerStores:
    def __init__(self, main: Store, name: str, access: ClusterAccess) -> None:
        self._main, self._key = main, f"deployments/{name}/belongs-to"
        self._name, self._access = name, access
        self._claimed: set[str] = set()
        self._guard = threading.RLock()
        self.opened: dict[str, Store] = {}

    def open(self, address: str) -> Store:
        if not address:
            return self._main
        with self._guard:
            if address not in self.opened:
                self.opened[address] = self._open(address)
            return self.opened[address]

    def _open(self, address: str) -> Store:
        if in_own_cluster(address) and self._main.address.startswith("kubernetes://"):
            from dunnage.state.stores.kubernetes import ClusterStore

            assert isinstance(self._main, ClusterStore)
            return ClusterStore(self._main.target, address.removeprefix("kubernetes://"))
        if in_own_cluster(address):
            return open_store(address, **self._access)
        return open_store(address)

    def in_use(self) -> list[Store]:
        """The main store, and each layer's that this run has read."""
        with self._guard:
            return [self._main, *(each for each in self.opened.values() if each.was_read)]

    def claim(self, address: str, placement: Placement, *, write: bool = True) -> Store:
        """Open a store for writing. Two deployments of one name must not share a layer's store."""
        store = self.open(address)
        with self._guard:
            if address in self._claimed or store.identity == self._main.identity:
                return store
            found = store.get(self._key)
            is_main = store.get(f"deployments/{self._name}/record.json")
            if is_main or (found and found.data.decode(errors="replace") != placement.id):
                raise DunnageError(
                    f"the store {store.label} holds another deployment named {self._name}",
                    remedy="Give the main store that it was deployed with, or another address.",
                )
            if not found:
                keep_encrypted(self._main, store, write=write)
            if write:
                overwrite(store, self._key, placement.id.encode())
                self._claimed.add(address)
        return store

    def release(self, address: str) -> None:
        """Give up the claim on a store, if it holds nothing else of the deployment."""
        store = self.open(address)
        if store.children(f"deployments/{self._name}") == ["belongs-to"]:
            overwrite(store, self._key, None)
            self._claimed.discard(address)


@contextmanager
def naming_store(address: str, what: str) -> Iterator[None]:
    """Reword errors to say that `what`, such as `the layer infra`, is kept in that store."""
    try:
        yield
    except (LayerStoreUnavailable, NewerFormat):
        raise
    except (DunnageError, OSError) as error:
        if not address:
            raise
        cause = (error if isinstance(error, DunnageError) else from_os_error(error)).problems[0]
        label = address.partition("?")[0]
        problem = replace(
            cause,
            summary=f"{what} is kept in the store {label}, which cannot be used",
            detail=f"{cause.summary}\n{cause.detail}".strip(),
            remedy=f"{cause.remedy} Or leave it out, with --layer.".strip(),
        )
        raise LayerStoreUnavailable.of([problem]) from error


def summarise(node: NodeRecord, kept_in: str, digest: str) -> NodeRecord:
    """Reduce a record: no settings or inputs, and only the secrets that another layer uses."""
    if node.kept_in:
        return node.model_copy(update={"kept_in": kept_in})
    full = node.desired
    withheld = [key for key, o in node.outputs.items() if o.sensitive and key not in node.shared]
    variables = {
        name: each
        for name, each in node.variables.items()
        if SET_VARIABLE + name in node.shared or not (each.sensitive or is_secret_name(name))
    }
    unshared = [SET_VARIABLE + name for name in node.variables if name not in variables]

    def is_shared(path: tuple[str, ...]) -> bool:
        own = f"{SET_VALUES}{'.'.join(path)}."
        read = (f"{each.rstrip('.')}." for each in node.shared if each.startswith(SET_VALUES))
        if not (found := any(own.startswith(each) or each.startswith(own) for each in read)):
            unshared.append(own[:-1])
        return found

    values = only_leaves(node.values, is_shared)
    desired = Desired(
        settings=None,
        context=full.context,
        cluster=full.cluster,
        taken=tuple(_without_fast_digest(each, full) for each in full.taken),
        # These keep its programs from being freed by a run that sees only the summary.
        content=full.content,
        entries=full.entries,
        packed=Packed(carried=full.packed.carried, blobs=full.packed.blobs),
        tools=full.tools,
    )
    update = {
        "desired": desired,
        "outputs": node.outputs | dict.fromkeys(withheld, Output(sensitive=True)),
        "variables": variables,
        "values": values,
        "withheld": (*withheld, *unshared),
        "facts": {key: fact for key, fact in node.facts.items() if key.startswith(_OPEN_FACTS)},
        "kept_in": kept_in,
        "kept_as": digest,
    }
    return node.model_copy(update=update)


def _without_fast_digest(taken: ConsumedOutput, desired: Desired) -> ConsumedOutput:
    """Replace a secret's fast digest, against which a reader could test guesses."""
    for secret in (each for each in desired.secrets if digest_of(each) == taken.digest):
        return taken.model_copy(
            update={"digest": input_digest(secret, taken.reference, secret=True)}
        )
    return taken.model_copy(update={"digest": ""}) if taken.origin == "values" else taken


def amended(node: NodeRecord, summary: NodeRecord) -> NodeRecord:
    left = {name: fact for name, fact in summary.facts.items() if name.startswith(LEFT_IN)}
    update = {field: getattr(summary, field) for field in _SET_BY_OTHERS}
    return node.model_copy(update=update | {"facts": node.facts | left})


def without_values(drift: NodeDrift) -> NodeDrift:
    """Keep which resources drifted, and drop their values and the engine's errors."""
    findings = tuple(each.model_copy(update={"differences": ()}) for each in drift.findings)
    problems = tuple(
        Problem("it could not be checked", remedy="`dunnage drift` says why.", node=drift.node)
        for _ in drift.problems[:1]
    )
    bare = {"id": None, "import_command": None}
    untracked = tuple(each.model_copy(update=bare) for each in drift.untracked)
    update = {"findings": findings, "problems": problems, "untracked": untracked}
    checks = tuple(each.model_copy(update={"message": ""}) for each in drift.failed_checks)
    return drift.model_copy(update=update | {"failed_checks": checks})
