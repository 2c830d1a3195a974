"""Adds the SBOM to a package during `create`."""

from __future__ import annotations

import io
import posixpath
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dunnage.archive import cyclonedx
from dunnage.archive.assemble import Assembly
from dunnage.archive.manifest import MANIFEST_ENTRY, Carried
from dunnage.archive.package import BuiltPackage
from dunnage.archive.rewrite import vouching_for
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.packager.nested import PackageTree
from dunnage.packager.sbom_read import DOCUMENT, SBOM_ENTRY, SET_ASIDE
from dunnage.packager.sbom_zarf import zarf_files
from dunnage.packager.settings import BuildSettings
from dunnage.protocol.pack import Inventory
from dunnage.protocol.registry import block_models, kind_named
from dunnage.sources.fetcher import Fetcher

_LARGEST_IN_TAR = 16 << 10
"""Of Zarf's files, in a package that only dunnage deploys. Larger ones are set aside."""


def with_sbom(
    assembly: Assembly, settings: BuildSettings, *, fetch_scanner: bool = False
) -> Assembly:
    entries, content = dict(assembly.entries), assembly.content

    def set_aside(data: bytes) -> str:
        """Store a scan as its own entry, which a differential package can leave out."""
        blob = content.add_bytes(data)
        entries[name := f"dunnage/sbom/{blob.digest}.json"] = blob
        return name

    def store_scan(found: Sequence[cyclonedx.Component]) -> str:
        return set_aside(cyclonedx.as_bytes(found))

    with settings.scratch() as scratch:
        tree = PackageTree(BuiltPackage(assembly, blocks=block_models()))
        package, used_by, reports = _describe(tree, settings.fetcher(scratch), fetch_scanner)
    # The digest of the definition covers the SBOM, so the SBOM cannot hold it.
    package = package.model_copy(update={"sha256": ""})
    is_extended = MANIFEST_ENTRY in entries
    document = cyclonedx.document_of(package, used_by, store_scan if is_extended else None)
    # A script written for Zarf takes every .json file here for syft's.
    only_zarfs = reports and settings.zarf_spelling and not is_extended
    files = {} if only_zarfs else {DOCUMENT: cyclonedx.as_bytes(document)}
    for name, data in zarf_files(reports).items():
        if is_extended and len(data) > _LARGEST_IN_TAR:
            files[name + SET_ASIDE] = set_aside(data).encode()
        else:
            files[name] = data
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        for name, data in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    entries[SBOM_ENTRY] = content.add_bytes(stream.getvalue())
    return replace(assembly, definition=vouching_for(assembly.definition, entries), entries=entries)


def _describe(
    tree: PackageTree, fetcher: Fetcher, fetch_scanner: bool
) -> tuple[Ingredient, dict[int, list[str]], dict[str, Any]]:
    """The package, the components that use each of its items, and syft's reports by name."""
    package = tree.package
    reports: dict[str, Any] = {}
    manifest, metadata = package.manifest, package.definition.package.metadata
    found = [(_program(each), "") for each in manifest.tools]
    for name, component in tree.components.items():
        own = list(manifest.downloaded.get(name, ()))
        for key, block in package.definition.blocks[name].items():
            packed = manifest.packed(name, key)
            own += map(_program, packed.carried)
            inventory = Inventory(name, packed, package.contents, fetcher, fetch_scanner, reports)
            own += kind_named(key).ingredients(block, inventory)
        if inner := tree.inner(component):
            nested, _, inside = _describe(inner, fetcher, fetch_scanner)
            own.append(nested)
            reports |= {f"{name}_{subject}": report for subject, report in inside.items()}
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
    return described, {number: users for number, (_, users) in enumerate(listed)}, reports


def _program(program: Carried) -> Ingredient:
    """Describe a bundled program, with the hash of its executable."""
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
