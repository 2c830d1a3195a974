"""`create`: from a definition to a package."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar, Unpack

from dunnage import disk, host
from dunnage.archive.assemble import Assembly, assemble
from dunnage.archive.content import Blob
from dunnage.archive.manifest import Carried, Manifest, Packed, component_entry
from dunnage.archive.package import VALUES_ENTRY
from dunnage.archive.tarball import pack_folder
from dunnage.definition.definition import Definition
from dunnage.definition.document import dump_yaml
from dunnage.definition.links import find_links
from dunnage.definition.loading import load_definition
from dunnage.definition.models import Component
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.events import Warned, ignore
from dunnage.kinds.packing import PackContext
from dunnage.kinds.registry import block_models, kind_named, kinds, referring_keys
from dunnage.lifecycle.linting import packaged_values, problems_in
from dunnage.lifecycle.options import (
    Options,
    StrPath,
    explaining_os_errors,
    parallelism_of,
    tmpdir_of,
)
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import LOCK_FILE, Lock
from dunnage.sources.programs import fetch_tool

T = TypeVar("T")


@explaining_os_errors()
def create(
    path: StrPath = ".",
    *,
    output: StrPath = ".",
    templates: Mapping[str, str] | None = None,
    provider_mirrors: Sequence[str] = (),
    locked: bool = False,
    upgrade: bool = False,
    **options: Unpack[Options],
) -> Path:
    """Build the archive in the folder `output`, and return its path."""
    if locked and upgrade:
        raise DunnageError("--locked and --upgrade contradict each other", remedy="Choose one.")
    emit = options.get("on_event", ignore)
    when = _build_time()
    definition = load_definition(Path(path), blocks=block_models(), templates=templates or {})
    lock_file = definition.folder / LOCK_FILE
    lock = Lock() if upgrade else Lock.read(lock_file)
    assembly = build(definition, lock, provider_mirrors, when, options)
    if locked:
        raise_errors(lock.differences(lock_file))
    Path(output).mkdir(parents=True, exist_ok=True)
    archive = assembly.write(Path(output), frame_cache=host.cache_folder() / "frames", emit=emit)
    try:
        if not locked:
            lock.write(lock_file)
    except OSError as error:
        summary = f"cannot write {lock_file}: {error.strerror}"
        remedy = "The package is whole, but the next build may choose other versions."
        emit(Warned(problem=Problem(summary, remedy=remedy, severity="warning")))
    return archive


def build(
    definition: Definition, lock: Lock, mirrors: Sequence[str], when: datetime, options: Options
) -> Assembly:
    emit, package = options.get("on_event", ignore), definition.package
    problems = problems_in(definition)
    raise_errors(problems)
    for warning in problems:
        emit(Warned(problem=warning))
    scratch = Path(tempfile.mkdtemp(dir=tmpdir_of(options), prefix="dunnage-")).resolve()
    try:
        fetcher = Fetcher(cache=host.cache_folder(), scratch=scratch, lock=lock, emit=emit)
        packer = _Packer(definition, fetcher, mirrors, parallelism_of(options))
        manifest, entries = packer.pack_all()
    finally:
        disk.remove_tree(scratch)
    _check_outputs(definition, manifest)
    if package.values.files:
        values = dump_yaml(packaged_values(definition))
        entries[VALUES_ENTRY] = fetcher.content.add_bytes(values.encode())
    return assemble(
        definition,
        manifest,
        entries,
        blocks=block_models(),
        zarf_blocks={key for key, kind in kinds().items() if kind.zarf_knows},
        content=fetcher.content,
        when=when,
    )


class _Packer:
    def __init__(
        self, definition: Definition, fetcher: Fetcher, mirrors: Sequence[str], parallel: int
    ) -> None:
        self._definition, self._fetcher, self._parallel = definition, fetcher, parallel
        self._platforms = definition.package.platforms or (host.this_platform(),)
        self._mirrors = (
            *(_mirror_from(Path.cwd(), each) for each in mirrors),
            *(
                _mirror_from(definition.folder, each)
                for each in definition.package.provider_mirrors
            ),
        )

    def pack_all(self) -> tuple[Manifest, dict[str, Blob]]:
        package = self._definition.package
        tools = self._together(
            [
                partial(self._fetch_tool, index, platform)
                for index in range(len(package.tools))
                for platform in self._platforms
            ]
        )
        results = self._together([partial(self._pack, each) for each in package.components])
        by_name = dict(zip(self._definition.blocks, results, strict=True))
        components = {name: packed for name, (packed, _) in by_name.items()}
        tars = {component_entry(name): tar for name, (_, tar) in by_name.items() if tar}
        return Manifest(platforms=self._platforms, tools=tuple(tools), components=components), tars

    def _together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        results: list[T] = []
        problems: dict[Problem, Problem] = {}
        pool = ThreadPoolExecutor(self._parallel)
        try:
            for future in [pool.submit(job) for job in jobs]:
                try:
                    results.append(future.result())
                except DunnageError as error:
                    # An engine that cannot be fetched is one problem, however many roots use it.
                    for problem in error.problems:
                        problems.setdefault(replace(problem, node=None), problem)
        finally:
            pool.shutdown(cancel_futures=True)
        raise_errors(problems.values())
        return results

    def _fetch_tool(self, index: int, platform: str) -> Carried:
        definition = self._definition
        tool = definition.package.tools[index]
        try:
            return fetch_tool(
                tool, platform=platform, base=definition.folder, fetcher=self._fetcher
            )
        except DunnageError as error:
            place = definition.locate("tools", index)
            located = (replace(each, location=each.location or place) for each in error.problems)
            raise DunnageError.of(located) from error

    def _pack(self, component: Component) -> tuple[dict[str, Packed], Blob | None]:
        name, fetcher = component.name, self._fetcher
        base = Path(tempfile.mkdtemp(dir=fetcher.scratch))
        folder = disk.private_folder(base / "component")
        packed = {}
        for key, block in self._definition.blocks[name].items():
            scratch = disk.private_folder(base / key)
            context = PackContext(
                self._definition,
                component,
                folder,
                scratch,
                fetcher,
                self._platforms,
                self._mirrors,
            )
            try:
                packed[key] = kind_named(key).pack(block, context)
            except DunnageError as error:
                raise DunnageError.of(
                    replace(each, node=name) for each in error.problems
                ) from error
        tar = pack_folder(folder, name, fetcher.content)
        disk.remove_tree(base)
        return packed, tar


def _mirror_from(base: Path, mirror: str) -> str:
    if "://" in mirror or mirror in ("conda-forge", "registry"):
        return mirror
    return str((base / Path(mirror).expanduser()).resolve())


def _check_outputs(definition: Definition, manifest: Manifest) -> None:
    """Again, now that the outputs of downloaded roots are known too."""
    outputs = {
        name: [
            output
            for key, block in blocks.items()
            for part in kind_named(key).expand(block, manifest.components[name][key])
            for output in ((part.name,) if part.name else part.outputs)
        ]
        for name, blocks in definition.blocks.items()
    }
    raise_errors(find_links(definition, referring_keys()).check_outputs(outputs))


def _build_time() -> datetime:
    if not (epoch := os.environ.get("SOURCE_DATE_EPOCH")):
        return datetime.now(UTC)
    try:
        return datetime.fromtimestamp(int(epoch), UTC)
    except (ValueError, OverflowError, OSError) as error:
        raise DunnageError(
            f"SOURCE_DATE_EPOCH is {epoch!r}, which is not a time",
            remedy="Set it to whole seconds since 1970, as `git log -1 --format=%ct` prints.",
        ) from error
