"""Keeping what a deploy was made from, so that it can be made again without the archive."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from dunnage.archive.content import Blob, ContentStore
from dunnage.archive.package import BuiltPackage, Noting
from dunnage.errors import DunnageError
from dunnage.events import Emit
from dunnage.frozen import Frozen
from dunnage.kinds.registry import block_models
from dunnage.lifecycle.request import Request
from dunnage.state.ledger import Ledger
from dunnage.state.records import FORMAT, digest_of
from dunnage.state.store import overwrite

REVISIONS_WITH_CONTENT = 5


class Source(Frozen):
    """A package and a request. It holds secrets."""

    format: int = FORMAT
    request: Request
    definition: Blob
    checksums: dict[str, str]
    sizes: dict[str, int]
    digests: tuple[str, ...]
    """The blobs that the deploy used, which are in the content store."""


class _Recalled:
    def __init__(self, source: Source, content: ContentStore) -> None:
        self._source, self._content = source, content
        self.checksums = source.checksums
        self.definition = self._bytes(source.definition.digest)

    def size(self, name: str) -> int:
        return self._source.sizes.get(name) or len(self.read(name))

    def read(self, name: str) -> bytes:
        return self._bytes(self.checksums[name])

    def provenance(self, name: str) -> bytes | None:
        return None

    def unpack(self, names: Iterable[str], content: ContentStore, emit: Emit) -> None:
        if not all(content.has(self.checksums[name]) for name in names):
            raise _gone()

    def verify(self, emit: Emit) -> None:
        """Each blob was checked on its way into the store."""

    def _bytes(self, digest: str) -> bytes:
        if not self._content.has(digest):
            raise _gone()
        return self._content.path(digest).read_bytes()


def source_key(package_digest: str, request: Request) -> str:
    return digest_of([package_digest, request.model_dump(mode="json")])[:24]


def describe_source(noting: Noting, request: Request, used: Iterable[str]) -> Source:
    definition = hashlib.sha256(noting.definition).hexdigest()
    digests = {definition, *used, *(noting.checksums[name] for name in noting.small)}
    return Source(
        request=request,
        definition=Blob(digest=definition, size=len(noting.definition)),
        checksums=dict(noting.checksums),
        sizes=dict(sorted(noting.sizes.items())),
        digests=tuple(sorted(digests)),
    )


def save_source(
    ledger: Ledger, content: ContentStore, key: str, source: Source, noting: Noting
) -> None:
    for data in (noting.definition, *noting.small.values()):
        content.add_bytes(data)
    overwrite(ledger.store, _key(ledger, key), source.model_dump_json().encode())


def recall(ledger: Ledger, content: ContentStore, key: str) -> tuple[BuiltPackage, Request]:
    source = _read(ledger, key)
    if source is None:
        raise _gone()
    return BuiltPackage(_Recalled(source, content), blocks=block_models()), source.request


def are_alike(ledger: Ledger, one: str, other: str) -> bool:
    """The same package and choices, wherever each deploy was started and whatever it pruned."""
    first, second = _read(ledger, one), _read(ledger, other)
    if first is None or second is None:
        return one == other
    aside = {"folder", "prune", "pass_env", "take_ownership", "force_conflicts"}
    choices = [each.request.model_dump(exclude=aside) for each in (first, second)]
    return first.definition == second.definition and choices[0] == choices[1]


def kept_sources(ledger: Ledger) -> list[str]:
    return [name.removesuffix(".json") for name in ledger.store.children(_folder(ledger))]


def prune_sources(ledger: Ledger, keep: int) -> set[str]:
    """Forget all but the latest `keep` and those in use. Return the blobs that the rest need."""
    history = ledger.record.history if ledger.record else ()
    latest = list(dict.fromkeys(each.source for each in reversed(history) if each.source))[:keep]
    wanted, digests = {*latest, *(node.source for node in ledger.nodes.values())}, set[str]()
    for key in kept_sources(ledger):
        if key not in wanted:
            overwrite(ledger.store, _key(ledger, key), None)
        elif source := _read(ledger, key):
            digests.update(source.digests)
    return digests


def _read(ledger: Ledger, key: str) -> Source | None:
    stored = ledger.store.get(_key(ledger, key))
    try:
        return Source.model_validate_json(stored.data) if stored else None
    except ValueError:
        return None  # it serves only rollback, and a damaged one must not block a deploy


def _folder(ledger: Ledger) -> str:
    return f"deployments/{ledger.name}/sources"


def _key(ledger: Ledger, key: str) -> str:
    return f"{_folder(ledger)}/{key}.json"


def _gone() -> DunnageError:
    return DunnageError(
        "the content of that revision is no longer on this machine",
        detail=f"It is kept for the last {REVISIONS_WITH_CONTENT} different deploys.",
        remedy="Deploy it from its archive instead.",
    )
