"""Differential packages, which leave out the blobs that an older package already has."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dunnage import formats, host, limits
from dunnage.archive import errors
from dunnage.archive.checksums import aggregate_checksum
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.manifest import BASE_ENTRY, Inside
from dunnage.archive.names import DEFINITION, MAX_READ, file_name_of
from dunnage.archive.package import Contents
from dunnage.archive.zarf_versions import NEEDS_DUNNAGE
from dunnage.definition.built_definition import built_data
from dunnage.definition.document import dump_yaml
from dunnage.errors import DunnageError
from dunnage.events import Emit, ignore
from dunnage.frozen import Frozen

if TYPE_CHECKING:
    from dunnage.archive.assemble import Assembly

_BLOBS = ("components/", "dunnage/blobs/", "dunnage/sbom/", "images/blobs/")


class _LeftOut(Frozen):
    format: int = formats.PACKAGE
    bases: tuple[str, ...]
    """The old package, and those that it is itself a differential of."""
    entries: dict[Inside, Blob]


def local_stores() -> list[ContentStore]:
    """Return the stores in which earlier deploys, downloads and builds have left blobs."""
    return [ContentStore(each / "content") for each in (host.home_folder(), host.cache_folder())]


def leave_out(assembly: Assembly, old: Contents, keep: Collection[str]) -> Assembly:
    """Remove the blobs that `old` has, except `keep`, which opening the package needs."""
    old = completed(old)
    before, held = built_data(old.definition), set(old.checksums.values())
    base = f"{file_name_of(before)} (sha256:{hashlib.sha256(old.definition).hexdigest()})"
    left = _LeftOut(
        bases=(base, *(old.bases if isinstance(old, Differential) else ())),
        entries={
            name: blob
            for name, blob in sorted(assembly.entries.items())
            if name.startswith(_BLOBS) and blob.digest in held and name not in keep
        },
    )
    entries = {name: blob for name, blob in assembly.entries.items() if name not in left.entries}
    entries[BASE_ENTRY] = assembly.content.add_bytes(left.model_dump_json().encode())
    data = built_data(assembly.definition)
    data["metadata"]["aggregateChecksum"] = aggregate_checksum(entries)
    data["build"]["versionRequirements"] = [NEEDS_DUNNAGE]
    smaller = replace(assembly, definition=dump_yaml(data).encode(), entries=entries)
    return as_differential(smaller, before)


def as_differential(assembly: Assembly, base: Mapping[str, Any]) -> Assembly:
    """Name the built definition `base`'s version, in the definition and in the file's name."""
    data, version = built_data(assembly.definition), str(base["metadata"].get("version") or "")
    data["build"] |= {"differential": True, "differentialPackageVersion": version}
    return replace(assembly, file_name=file_name_of(data), definition=dump_yaml(data).encode())


def completed(contents: Contents, bases: Callable[[], Sequence[Contents]] = tuple) -> Contents:
    """Add the entries that a differential package leaves out. `bases` is called only if needed."""
    return Differential(contents, bases) if BASE_ENTRY in contents.checksums else contents


class Differential:
    """A differential package's full contents. Missing blobs come from any store or base."""

    def __init__(self, own: Contents, bases: Callable[[], Sequence[Contents]]) -> None:
        try:
            left = formats.parse(_LeftOut, own.read(BASE_ENTRY), "the package")
        except ValueError as error:
            summary = f"the package's {BASE_ENTRY} cannot be read"
            raise DunnageError(summary, remedy=errors.DISTRUST) from error
        self._own, self._suppliers, self.bases = own, bases, left.bases
        self._left = {n: blob for n, blob in left.entries.items() if n not in own.checksums}
        self.definition = own.definition
        self.checksums = {n: blob.digest for n, blob in self._left.items()} | dict(own.checksums)

    def size(self, name: str) -> int:
        return self._left[name].size if name in self._left else self._own.size(name)

    def read(self, name: str) -> bytes:
        if name not in self._left:
            return self._own.read(name)
        stores = local_stores()
        digest = self._left[name].digest
        store = next((each for each in stores if each.has(digest)), stores[-1])
        self.unpack([name], store, ignore)
        return limits.read_file(store.path(digest), MAX_READ, name)

    def provenance(self, name: str) -> bytes | None:
        return self._own.provenance(name)

    def unpack(self, names: Iterable[str], content: ContentStore, emit: Emit) -> None:
        names = list(names)
        wanted = {self._left[name] for name in names if name in self._left}
        lacking = {blob for blob in wanted if not copy_from_local_stores(blob.digest, content)}
        supplied = []
        for base in self._suppliers() if lacking else ():
            held = {digest: name for name, digest in base.checksums.items()}
            found = {blob for blob in lacking if blob.digest in held}
            supplied.append((base, [held[blob.digest] for blob in found]))
            lacking -= found
        if lacking:
            raise self._needs_base(lacking, were_given=bool(supplied))
        for base, entries in supplied:
            base.unpack(entries, content, emit)
        self._own.unpack([name for name in names if name not in self._left], content, emit)

    def verify(self, emit: Emit) -> None:
        """Check the package's own entries. The others are checked when they are read."""
        self._own.verify(emit)

    def _needs_base(self, lacking: Collection[Blob], *, were_given: bool) -> DunnageError:
        first, *earlier = self.bases or (f"the base in its {DEFINITION}",)
        size = sum(blob.size for blob in lacking) / 1e6
        where = "neither on this machine nor in --base" if were_given else "not on this machine"
        return DunnageError(
            f"this differential package needs its base, {first}",
            detail=f"Of the blobs that it leaves out, {len(lacking)} ({size:,.1f} MB) are {where}."
            + "".join(f"\nThat base in turn needs {each}." for each in earlier),
            remedy="Give that package with --base, or deploy it here first.",
        )


def copy_from_local_stores(digest: str, content: ContentStore) -> bool:
    """Copy a blob from this machine's other stores, and return whether `content` has it."""
    for store in () if content.has(digest) else local_stores():
        if store.has(digest):
            with suppress(FileNotFoundError):  # another run has just freed it
                content.adopt(store, digest)
    return content.has(digest)
