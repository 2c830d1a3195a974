"""A package's SBOM: adding it at `create`, and reading it back.

It lies in `sboms.tar`, the one entry for the purpose that Zarf keeps when it pulls a package.
"""

from __future__ import annotations

import io
import posixpath
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Unpack

from dunnage import disk, host, limits
from dunnage.archive import cyclonedx, faults, foreign
from dunnage.archive.amending import vouching_for
from dunnage.archive.assemble import Assembly
from dunnage.archive.content import ContentStore, chunks_of
from dunnage.archive.ingredients import Ingredient, package_url
from dunnage.archive.manifest import MANIFEST_ENTRY, Carried
from dunnage.archive.package import BuiltPackage
from dunnage.errors import DunnageError
from dunnage.events import ignore
from dunnage.kinds.inventory import Inventory
from dunnage.kinds.registry import block_models, kind_named
from dunnage.lifecycle.handling.members import Member
from dunnage.lifecycle.handling.packages import open_package
from dunnage.lifecycle.options import (
    BuildOptions,
    PackageOptions,
    StrPath,
    explaining_os_errors,
    tmpdir_of,
)
from dunnage.sources.fetcher import Fetcher

SBOM_ENTRY = "sboms.tar"
_DOCUMENT = "sbom.cdx.json"


def with_sbom(assembly: Assembly, when: datetime, options: BuildOptions) -> Assembly:
    entries, content = dict(assembly.entries), assembly.content

    def set_aside(found: Sequence[cyclonedx.Component]) -> str:
        """An entry of its own, which a differential package leaves out while it is the same."""
        blob = content.add_bytes(cyclonedx.as_bytes(found))
        entries[name := f"dunnage/sbom/{blob.digest}.json"] = blob
        return name

    with tempfile.TemporaryDirectory(dir=tmpdir_of(options), prefix="dunnage-") as scratch:
        emit = options.get("on_event", ignore)
        fetcher = Fetcher(cache=host.cache_folder(), scratch=Path(scratch), emit=emit)
        package, used_by = _describe(Member(BuiltPackage(assembly, blocks=block_models())), fetcher)
    # The digest of the definition covers the SBOM, so the SBOM cannot hold it.
    package = package.model_copy(update={"sha256": ""})
    aside = set_aside if MANIFEST_ENTRY in entries else None
    text = cyclonedx.as_bytes(cyclonedx.document_of(package, used_by, when, aside))
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        header = tarfile.TarInfo(_DOCUMENT)
        header.size = len(text)
        tar.addfile(header, io.BytesIO(text))
    entries[SBOM_ENTRY] = content.add_bytes(stream.getvalue())
    return replace(assembly, definition=vouching_for(assembly.definition, entries), entries=entries)


@explaining_os_errors()
def sbom(source: StrPath, **options: Unpack[PackageOptions]) -> dict[str, Any]:
    """The CycloneDX document of an archive."""
    with open_package(source, options, to_read=True) as package, _opened(package, options) as tar:
        for member in tar:
            if member.name == _DOCUMENT:
                return _document(member, package)
    raise DunnageError(
        "the package has Zarf's SBOMs, which are Syft's JSON files and not CycloneDX",
        remedy="Write them out with --output DIR.",
    )


@explaining_os_errors()
def export_sbom(
    source: StrPath, output: StrPath = ".", **options: Unpack[PackageOptions]
) -> list[Path]:
    """Write the SBOM's files, ours or Zarf's, to the folder of the package's name in `output`."""
    with open_package(source, options, to_read=True) as package:
        return write_sbom(package, output, options)


def write_sbom(package: BuiltPackage, output: StrPath, options: BuildOptions) -> list[Path]:
    folder, written = Path(output) / package.definition.package.metadata.name, []
    with _opened(package, options) as tar:
        for member in tar:
            name = posixpath.basename(member.name)
            if not member.stream or not name.strip(".") or "\\" in name:
                continue
            folder.mkdir(parents=True, exist_ok=True)
            with disk.replacing(folder / name, mode=0o644, durable=False) as target:
                if member.name == _DOCUMENT:
                    target.write(cyclonedx.as_bytes(_document(member, package)))
                else:
                    target.writelines(chunks_of(member.stream))
            written.append(folder / name)
    return written


def _describe(member: Member, fetcher: Fetcher) -> tuple[Ingredient, dict[int, list[str]]]:
    package = member.package
    manifest, metadata = package.manifest, package.definition.package.metadata
    found = [(_program(each), "") for each in manifest.tools]
    for name, component in member.components.items():
        own = list(manifest.downloaded.get(name, ()))
        for key, block in package.definition.blocks[name].items():
            packed = manifest.packed(name, key)
            own += map(_program, packed.carried)
            inventory = Inventory(name, packed, package.contents, fetcher)
            own += kind_named(key).ingredients(block, inventory)
        if inner := member.inner(component):
            own.append(_describe(inner, fetcher)[0])
        found += [(each, name) for each in own]
    merged: dict[tuple[str, ...], tuple[Ingredient, list[str]]] = {}
    for each, user in found:
        identity = (each.role, each.name, each.version, each.platform, each.sha256, each.commit)
        users = merged.setdefault(identity, (each, []))[1]
        users += [user] * bool(user and user not in users)
    listed = [merged[identity] for identity in sorted(merged)]
    described = Ingredient(
        role="package",
        name=metadata.name,
        version=metadata.version,
        sha256=package.digest.removeprefix("sha256:"),
        parts=tuple(each for each, _ in listed),
    )
    return described, {number: users for number, (_, users) in enumerate(listed)}


def _program(program: Carried) -> Ingredient:
    """The hash is that of the file that runs."""
    name = program.executable
    for _ in program.links:
        if name in program.links:
            name = posixpath.normpath(posixpath.join(posixpath.dirname(name), program.links[name]))
    digest = program.files[name].digest if name in program.files else ""
    system, _, architecture = program.platform.replace("_", "/").partition("/")
    purl = package_url(
        "generic",
        program.name.split("/"),
        program.version,
        arch=architecture,
        checksum=digest and f"sha256:{digest}",
        os=system,
    )
    described = program.model_dump(include={"role", "name", "version", "platform"})
    return Ingredient(sha256=digest, purl=purl, **described)


@contextmanager
def _opened(package: BuiltPackage, options: BuildOptions) -> Iterator[Iterator[foreign.Member]]:
    if not (digest := package.contents.checksums.get(SBOM_ENTRY)):
        raise DunnageError(
            f"{package.definition.package.metadata.name} has no SBOM",
            remedy="`create` puts one in the archive, unless --skip-sbom is given.",
        )
    with tempfile.TemporaryDirectory(dir=tmpdir_of(options), prefix="dunnage-") as scratch:
        content = ContentStore(Path(scratch))
        package.unpack([digest], content, ignore)
        try:
            with faults.naming(SBOM_ENTRY), (path := content.path(digest)).open("rb") as stream:
                # It is not compressed, so only a sparse file could be larger than the whole.
                yield foreign.tar_members(stream, foreign.Budget(path.stat().st_size))
        except (*foreign.DAMAGE, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DunnageError(
                f"the package's {SBOM_ENTRY} cannot be read",
                remedy="Get a fresh copy of the package from its maker.",
            ) from error


def _document(member: foreign.Member, package: BuiltPackage) -> dict[str, Any]:
    limits.check_size(member.size, limits.MAX_TEXT, _DOCUMENT)
    document: dict[str, Any] = limits.load_json(
        member.stream.read() if member.stream else b"", _DOCUMENT
    )
    cyclonedx.take_back(document, package.contents.read)
    return document
