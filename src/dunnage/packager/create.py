"""`dunnage create`: builds a package from a definition."""

from __future__ import annotations

import json
import os
import platform
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Unpack

from dunnage import host
from dunnage.archive.assemble import Assembly, assemble
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.differential import as_differential, leave_out
from dunnage.archive.documentation import DOCUMENTATION_ENTRY, pack_documentation
from dunnage.archive.frame_cache import FrameCache
from dunnage.archive.names import BUNDLE, DEFINITION
from dunnage.archive.package import SCHEMA_ENTRY, VALUES_ENTRY, BuiltPackage
from dunnage.archive.parts import part_of, part_size_of
from dunnage.definition.built_definition import built_data
from dunnage.definition.definition import Definition
from dunnage.definition.dependencies import find_links
from dunnage.definition.document import dump_yaml
from dunnage.definition.values_schema import packaged_schema
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.events import Warned
from dunnage.packager.input_mistakes import with_mistakes
from dunnage.packager.lint import (
    after_preparation,
    load,
    problems_beside_components,
    problems_in,
    uses_extensions,
)
from dunnage.packager.locate import open_base
from dunnage.packager.nested import outputs_of
from dunnage.packager.options import BuildOptions, Password, StrPath, explaining_os_errors
from dunnage.packager.pack import Packer
from dunnage.packager.sbom_create import with_sbom
from dunnage.packager.sbom_read import write_sbom
from dunnage.packager.settings import BuildSettings
from dunnage.packager.typed_values import packaged_values
from dunnage.protocol.registry import block_models, referring_keys
from dunnage.sources.download_cache import DownloadCache
from dunnage.sources.lock import LOCK_FILE, LockFile


@explaining_os_errors()
def create(
    path: StrPath = ".",
    *,
    output: StrPath = ".",
    locked: bool = False,
    upgrade: bool = False,
    differential: StrPath | None = None,
    max_package_size: int | None = None,
    signing_key: StrPath | None = None,
    password: Password = None,
    skip_sbom: bool = False,
    sbom_output: StrPath | None = None,
    with_build_machine_info: bool = False,
    **options: Unpack[BuildOptions],
) -> Path:
    """Build the archive in the directory `output`, and return its path."""
    if locked and upgrade:
        raise DunnageError("--locked and --upgrade contradict each other", remedy="Choose one.")
    if "://" in str(output):
        raise DunnageError(
            "`output` must be a directory, not a URL", remedy="Give the archive to `publish`."
        )
    if skip_sbom and sbom_output:
        raise DunnageError("--skip-sbom and --sbom-out contradict each other", remedy="Choose one.")
    if signing_key is not None:  # first, so that a wrong password does not cost a whole build
        from dunnage.archive import keys, signatures

        key = keys.read_private(str(signing_key), password)
    part_size = part_size_of(max_package_size)
    settings = BuildSettings.of(options)
    emit, when = settings.emit, build_time()
    definition, lock = load_locked(Path(path), settings, locked=locked, upgrade=upgrade)
    lock_file = definition.folder / LOCK_FILE
    frames = host.cache_folder() / "frames"
    # A differential package may leave out what would have been compressed ahead.
    ahead = None if differential or definition.package.metadata.uncompressed else FrameCache(frames)
    with open_base(differential, settings) if differential else nullcontext() as old:
        base = built_data(old.definition) if old else None
        in_zarfs_form = settings.zarf_spelling and not uses_extensions(definition)
        if base and in_zarfs_form:
            from dunnage.cluster.zarf.differential import without_unchanged

            definition = without_unchanged(definition, base)
        assembly = build(definition, lock, when, settings, frames=ahead, shipped=True)
        if base and in_zarfs_form:
            assembly = as_differential(assembly, base)
        if with_build_machine_info:
            assembly = _with_builder(assembly)
        if not skip_sbom:
            assembly = with_sbom(assembly, settings, fetch_scanner=bool(sbom_output))
        if sbom_output:
            write_sbom(BuiltPackage(assembly, blocks=block_models()), sbom_output, settings)
        if old and not in_zarfs_form:
            assembly = leave_out(assembly, old, keep=_read_on_opening(assembly))
            _refuse_overwriting_base(Path(output, assembly.file_name), Path(differential or ""))
    if locked:
        raise_errors(differences := lock.differences(lock_file))
        for warning in differences:
            emit(Warned(problem=warning))
    if signing_key is not None:
        signed = signatures.signed(assembly.definition, key)
        entries = {**assembly.entries, BUNDLE: assembly.content.add_bytes(signed[BUNDLE])}
        assembly = replace(assembly, definition=signed[DEFINITION], entries=entries)
    Path(output).mkdir(parents=True, exist_ok=True)
    archive = assembly.write(Path(output), frame_cache=frames, emit=emit, part_size=part_size)
    try:
        if not locked:
            lock.write(lock_file)
    except OSError as error:
        summary = f"cannot write {lock_file}: {error.strerror}"
        remedy = "The package is complete, but the next build may choose other versions."
        emit(Warned(problem=Problem(summary, remedy=remedy, severity="warning")))
    return archive


def load_locked(
    path: Path, settings: BuildSettings, *, locked: bool = False, upgrade: bool = False
) -> tuple[Definition, LockFile]:
    """Read a definition and its lock file, and check its `oci://` imports against the lock."""
    imports = LockFile()
    definition = load(path, settings, imports)
    file = definition.folder / LOCK_FILE
    lock = LockFile.afresh(file) if upgrade else LockFile.read(file)
    package = definition.package
    architecture = package.metadata.architecture or host.architecture()
    lock.variant = f"{package.build.flavor} {architecture}".strip()
    # Zarf has no lock file, and packs whatever an address leads to today.
    if settings.zarf_spelling and not (locked or uses_extensions(definition)):
        lock.warn_instead = settings.emit
    for pin in imports.added:
        lock.enforce(pin)
    return definition, lock


def build(
    definition: Definition,
    lock: LockFile,
    when: datetime,
    settings: BuildSettings,
    within: tuple[Path, ...] = (),
    frames: FrameCache | None = None,
    *,
    shipped: bool = False,
) -> Assembly:
    """Build a package. `within` are the directories of the packages that it is being nested in."""
    if definition.folder in within:
        raise DunnageError(f"the package in {definition.folder} is nested in itself")
    extended = uses_extensions(definition)
    as_zarf = settings.zarf_spelling and not extended
    problems = problems_in(definition, building=True)
    problems = with_mistakes(problems, definition, as_zarf=as_zarf, shipped=shipped)
    raise_errors(problems)
    for warning in problems:
        settings.emit(Warned(problem=warning))

    def nest(path: Path) -> Assembly:
        inner = replace(settings, architecture=definition.package.metadata.architecture)
        nested = load(path, inner, imports := LockFile())
        lock.nest(nested.folder / LOCK_FILE)
        for pin in imports.added:
            lock.enforce(pin)
        return build(nested, lock, when, settings, (*within, definition.folder), shipped=shipped)

    blocks = block_models()
    with settings.scratch() as scratch:
        fetcher = settings.fetcher(scratch, lock, frames)
        manifest, entries = Packer(definition, fetcher, settings, nest).pack_all(extended=extended)
    content = fetcher.content
    entries |= _own_entries(definition, content)
    assembled = partial(
        assemble,
        definition,
        manifest,
        blocks=blocks,
        extended=extended,
        content=content,
        when=when,
        registry_overrides=settings.registry.registry_overrides,
    )
    assembly = assembled(entries)
    if definition.package.values.files:  # their types follow those of the packed variables
        values = packaged_values(definition, BuiltPackage(assembly, blocks=blocks))
        assembly = assembled(
            entries | {VALUES_ENTRY: content.add_bytes(dump_yaml(values).encode())}
        )
    # Again, now that the outputs of downloaded roots and nested packages are known too.
    outputs = outputs_of(BuiltPackage(assembly, blocks=blocks))
    raise_errors(find_links(definition, referring_keys()).check_outputs(outputs))
    if not within:
        DownloadCache(fetcher.cache).trim(keep=assembly.checksums.values())
    return assembly


def _with_builder(assembly: Assembly) -> Assembly:
    """Name this machine and its user in the definition's `build`."""
    data = built_data(assembly.definition)
    user = os.environ.get("USER") or os.environ.get("USERNAME") or ""
    data["build"] |= {"terminal": platform.node(), "user": user}
    return replace(assembly, definition=dump_yaml(data).encode())


def _refuse_overwriting_base(target: Path, base: Path) -> None:
    if part_of(target.resolve(), 0) == part_of(base.resolve(), 0):
        raise DunnageError(
            f"the new package would overwrite its own base, {base}",
            remedy="Raise metadata.version, or choose another directory with --output.",
        )


def _read_on_opening(assembly: Assembly) -> set[str]:
    package = BuiltPackage(assembly, blocks=block_models())
    outputs_of(package)
    return set(package.contents.small)


def _own_entries(definition: Definition, content: ContentStore) -> dict[str, Blob]:
    if after_preparation(definition):
        raise_errors(problems_beside_components(definition))
    entries = {}
    if (schema := packaged_schema(definition)) is not None:
        entries[SCHEMA_ENTRY] = content.add_bytes(json.dumps(schema, indent=2).encode())
    if definition.package.documentation:
        entries[DOCUMENTATION_ENTRY] = pack_documentation(definition, content)
    return entries


def build_time() -> datetime:
    if not (epoch := os.environ.get("SOURCE_DATE_EPOCH")):
        return datetime.now(UTC)
    try:
        return datetime.fromtimestamp(int(epoch), UTC)
    except (ValueError, OverflowError, OSError) as error:
        raise DunnageError(
            f"SOURCE_DATE_EPOCH is {epoch!r}, which is not a time",
            remedy="Set it to whole seconds since 1970, as `git log -1 --format=%ct` prints.",
        ) from error
