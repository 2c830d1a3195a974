"""Storing each revision's package and request, so that a rollback needs no archive."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import dropwhile

from dunnage import formats
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.package import BuiltPackage, RecordingContents
from dunnage.errors import DunnageError
from dunnage.events import Emit
from dunnage.frozen import Frozen
from dunnage.packager.nested import PackageTree
from dunnage.packager.request import DeployRequest
from dunnage.protocol.registry import block_models
from dunnage.state.deployments import source_path
from dunnage.state.ledger import Ledger
from dunnage.state.placement.layer_stores import LayerStoreUnavailable, naming_store
from dunnage.state.placement.model import in_own_cluster
from dunnage.state.records import digest_of
from dunnage.state.sources import kept_sources
from dunnage.state.stores.base import overwrite, read_stored, write_checked

REVISIONS_WITH_CONTENT = 5


class RevisionSource(Frozen):
    """The package and request of a revision. It holds secrets."""

    format: int = formats.RECORD
    request: DeployRequest
    definition: Blob
    checksums: dict[str, str]
    sizes: dict[str, int]
    digests: tuple[str, ...]
    """The blobs that the deploy used, which are in the content store."""
    layers: tuple[str, ...] = ()
    """Those that it deployed, lowest first. It is kept in the first store that one of them has."""
    secrets_in: tuple[str, ...] = ()
    """The layers that keep the secrets which they read, each as the source `KEY.LAYER`."""


class _Pointer(Frozen):
    """What the main store knows of a source, wherever that is."""

    format: int = formats.RECORD
    kept_in: str = ""
    digests: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()


class _StoredContents:
    def __init__(self, source: RevisionSource, content: ContentStore) -> None:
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


def source_key(package_digest: str, request: DeployRequest) -> str:
    return digest_of([package_digest, request.model_dump(mode="json")])[:24]


def describe_source(
    contents: RecordingContents, request: DeployRequest, used: Iterable[str], layers: Iterable[str]
) -> RevisionSource:
    definition = hashlib.sha256(contents.definition).hexdigest()
    digests = {definition, *used, *(contents.checksums[name] for name in contents.small)}
    return RevisionSource(
        request=request,
        definition=Blob(digest=definition, size=len(contents.definition)),
        checksums=dict(contents.checksums),
        sizes=dict(sorted(contents.sizes.items())),
        digests=tuple(sorted(digests)),
        layers=tuple(layers),
    )


def save_source(
    ledger: Ledger,
    content: ContentStore,
    key: str,
    source: RevisionSource,
    contents: RecordingContents,
    secrets: Mapping[str, DeployRequest],
) -> None:
    """Store a source. `secrets` has the part of the request that only each layer's store holds."""
    for data in (contents.definition, *contents.small.values()):
        content.add_bytes(data)
    for layer, request in secrets.items():
        bare = {"checksums": {}, "sizes": {}, "digests": (), "layers": (layer,)}
        _save(ledger, f"{key}.{layer}", source.model_copy(update=bare | {"request": request}))
    _save(ledger, key, source.model_copy(update={"secrets_in": tuple(secrets)}))


def rewrite_sources(ledger: Ledger, change: Callable[[DeployRequest], DeployRequest]) -> None:
    """Change the kept requests that this run can reach.

    A source's key is a digest of its request, so the records get its new key too.
    """
    for key, pointer in _pointers(ledger).items():
        source = _read_one(ledger, key) if _is_open(ledger, pointer.kept_in) else None
        if not source or (request := change(source.request)) == source.request:
            continue
        users = [each for each in ledger.nodes.values() if each.source == key]
        keeps_key = "." in key or source.secrets_in or any(each.kept_in for each in users)
        new = key if keeps_key else source_key(f"sha256:{source.definition.digest}", request)
        _save(ledger, new, source.model_copy(update={"request": request}))
        if new == key or not ledger.record:
            continue
        for node in users:
            ledger.save_node(node.model_copy(update={"source": new}))
        history = tuple(
            each.model_copy(update={"source": new}) if each.source == key else each
            for each in ledger.record.history
        )
        ledger.save(ledger.record.model_copy(update={"history": history}))
        overwrite(ledger.open(pointer.kept_in), _key(ledger, key), None)
        overwrite(ledger.store, _key(ledger, key), None)


def copy_sources(old: Ledger, new: Ledger) -> None:
    """Copy each source to where `new` keeps its layers. Its pointer is written last."""
    for key, pointer in _pointers(old).items():
        layers = pointer.layers or tuple(dict.fromkeys(each.layer for each in old.in_order()))
        home = _home(new, layers)
        if home == pointer.kept_in and not in_own_cluster(home):
            write_checked(new.store, _key(new, key), pointer.model_dump_json().encode())
        elif home != pointer.kept_in or new is not old:
            with naming_store(pointer.kept_in, "an earlier revision"):
                stored = old.open(pointer.kept_in).get(_key(old, key))
            if stored:
                _write(new, key, stored.data, pointer.digests, layers)


def source_homes(ledger: Ledger) -> dict[str, str]:
    return {key: pointer.kept_in for key, pointer in _pointers(ledger).items()}


def kept_digests(ledger: Ledger) -> set[str]:
    return {digest for pointer in _pointers(ledger).values() for digest in pointer.digests}


def load_revision(
    ledger: Ledger, content: ContentStore, key: str
) -> tuple[BuiltPackage, DeployRequest]:
    source = _read(ledger, key)
    if source is None:
        raise _gone()
    return BuiltPackage(
        _StoredContents(source, content), blocks=block_models(), any_zarf=True
    ), source.request


def recorded_request(ledger: Ledger, key: str) -> DeployRequest | None:
    """What that deploy was given, unless it is kept in a store that this run does not use."""
    is_open = _is_open(ledger, _pointer(ledger, key).kept_in)
    source = _read(ledger, key, only_open=True) if is_open else None
    return source.request if source else None


def are_alike(ledger: Ledger, one: str, other: str) -> bool:
    """Whether two sources have the same package and inputs, ignoring flags such as --prune."""
    first, second = _read(ledger, one), _read(ledger, other)
    if first is None or second is None:
        return one == other
    return first.definition == second.definition and first.request.is_alike(second.request)


def prune_sources(ledger: Ledger, keep: int) -> set[str]:
    """Forget all but the latest `keep` and those in use. Return the blobs that the rest need."""
    sources = (each.source for each in reversed(ledger.history) if each.source)
    latest = list(dict.fromkeys(sources))[:keep]
    wanted, digests = {*latest, *(node.source for node in ledger.nodes.values())}, set[str]()
    for key, pointer in _pointers(ledger).items():
        if key.partition(".")[0] in wanted:
            digests.update(pointer.digests)
        elif not pointer.kept_in or pointer.kept_in in ledger.stores.opened or not ledger.nodes:
            # One in a store that this run has no business with waits for a run that has.
            with (
                suppress(LayerStoreUnavailable),
                naming_store(pointer.kept_in, "an earlier revision"),
            ):
                overwrite(ledger.open(pointer.kept_in), _key(ledger, key), None)
            overwrite(ledger.store, _key(ledger, key), None)
    for address in () if ledger.nodes else list(ledger.stores.opened):
        with suppress(LayerStoreUnavailable), naming_store(address, "a layer"):
            ledger.stores.release(address)
    return digests


def _home(ledger: Ledger, layers: Iterable[str]) -> str:
    return next(filter(None, map(ledger.placement.address_of, layers)), "")


def _is_open(ledger: Ledger, home: str) -> bool:
    return not home or home in ledger.stores.opened


def _save(ledger: Ledger, key: str, source: RevisionSource) -> None:
    _write(ledger, key, source.model_dump_json().encode(), source.digests, source.layers)


def _write(
    ledger: Ledger, key: str, data: bytes, digests: tuple[str, ...], layers: tuple[str, ...]
) -> None:
    with naming_store(home := _home(ledger, layers), "a layer"):
        write_checked(store := ledger.open_to_write(home), _key(ledger, key), data)
    if store.identity != ledger.store.identity:
        pointer = _Pointer(kept_in=home, digests=digests, layers=layers)
        write_checked(ledger.store, _key(ledger, key), pointer.model_dump_json().encode())


def _pointers(ledger: Ledger) -> dict[str, _Pointer]:
    return {key: _pointer(ledger, key) for key in kept_sources(ledger)}


def _pointer(ledger: Ledger, key: str) -> _Pointer:
    try:
        return read_stored(ledger.store, _key(ledger, key), _Pointer) or _Pointer()
    except ValueError:
        return _Pointer()


def _read(ledger: Ledger, key: str, *, only_open: bool = False) -> RevisionSource | None:
    """Read a source with its layers' secrets. With `only_open`, no further store is opened."""
    if (source := _read_one(ledger, key)) is None:
        return None
    request = source.request
    for name in (f"{key}.{layer}" for layer in source.secrets_in):
        if only_open and not _is_open(ledger, _pointer(ledger, name).kept_in):
            continue
        if (share := _read_one(ledger, name)) is None:
            return None
        request = request.with_share(share.request)
    return source.model_copy(update={"request": request})


def _read_one(ledger: Ledger, key: str) -> RevisionSource | None:
    home = _pointer(ledger, key).kept_in
    try:
        with naming_store(home, "what that revision was deployed with"):
            return read_stored(ledger.open(home), _key(ledger, key), RevisionSource)
    except ValueError:
        return None  # it serves only rollback, and a damaged one must not block a deploy


def _key(ledger: Ledger, key: str) -> str:
    return source_path(ledger.name, key)


def _gone() -> DunnageError:
    return DunnageError(
        "the content of that revision is no longer on this machine",
        detail=f"It is kept for the last {REVISIONS_WITH_CONTENT} different deploys.",
        remedy="Deploy it from its archive instead.",
    )


def renames_since(ledger: Ledger, content: ContentStore, since: str) -> list[tuple[str, str]]:
    """The `movedFrom` renames after a revision, without which its package would create anew."""
    renames = list[tuple[str, str]]()
    later = dropwhile(lambda key: key != since, (each.source for each in ledger.history))
    for source in dict.fromkeys(key for key in later if key and key != since):
        with suppress(DunnageError):  # its content has been freed
            for tree in PackageTree(load_revision(ledger, content, source)[0]).with_inner():
                moved = (each for each in tree.components.values() if each.moved_from)
                renames += ((f"{tree.prefix}{each.moved_from}", each.name) for each in moved)
    return renames
