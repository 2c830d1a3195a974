"""Packs every component, by calling the kind of each of its blocks."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from dunnage import disk, host
from dunnage.archive.content_store import Blob
from dunnage.archive.manifest import Carried, PackageManifest, Packed, component_entry
from dunnage.archive.package import Contents
from dunnage.archive.sbom_items import Ingredient
from dunnage.archive.tarball import pack_folder
from dunnage.definition.definition import Definition
from dunnage.definition.load import kinds_among
from dunnage.definition.models import Component
from dunnage.definition.policies import Policy
from dunnage.errors import DunnageError, Location, Problem, blaming, raise_errors
from dunnage.events import Warned
from dunnage.packager.lint import after_preparation, uses_extensions
from dunnage.packager.policies import compiled_policies
from dunnage.packager.settings import BuildSettings
from dunnage.protocol.capabilities import RunsActions, SharesEntries, prepares, tools_of
from dunnage.protocol.pack import PackContext
from dunnage.protocol.registry import block_models, kind_named, plugin_behind
from dunnage.sources.builtin_tools import helper_for_building
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.packed_helpers import pack_helper
from dunnage.sources.tools import fetch_tool

T = TypeVar("T")


class Packer:
    def __init__(
        self,
        definition: Definition,
        fetcher: Fetcher,
        settings: BuildSettings,
        nest: Callable[[Path], Contents],
    ) -> None:
        package = definition.package
        self._definition, self._fetcher, self._settings = definition, fetcher, settings
        self._nest = nest
        self._platforms = package.platforms or (host.this_platform(),)
        self._mirrors = (
            *(_mirror_from(Path.cwd(), each) for each in settings.provider_mirrors),
            *(_mirror_from(definition.folder, each) for each in package.provider_mirrors),
        )
        self._unlinted = after_preparation(definition)
        self._downloaded: dict[str, list[Ingredient]] = {name: [] for name in definition.blocks}
        self._local_states: dict[str, tuple[str, ...]] = {}
        self._tools: tuple[Carried, ...] = ()
        self._packed: dict[str, dict[str, Packed]] = {name: {} for name in definition.blocks}

    def pack_all(self, *, extended: bool) -> tuple[PackageManifest, dict[str, Blob]]:
        components = self._definition.package.components
        self._tools = tuple(self._together(list(self._tool_jobs(extended))))
        jobs = [partial(self._pack, each) for each in components]
        # What one component's actions make, the next may need.
        tars = [job() for job in jobs] if self._unlinted else self._together(jobs)
        self._together([partial(self._pack_last, each) for each in components])
        entries = {
            component_entry(each.name): tar
            for each, tar in zip(components, tars, strict=True)
            if tar
        }
        plugins = {}
        used = {key for each in self._packed.values() for key in each}
        for key in kinds_among(used, block_models()):
            packed = [each[key] for each in self._packed.values() if key in each]
            if isinstance(kind := kind_named(key), SharesEntries):
                kind.add_shared_entries(packed, entries, self._fetcher.content)
            if plugin := plugin_behind(key):
                plugins[key] = plugin.id
        downloaded = {
            name: tuple(sorted(set(noted), key=repr))
            for name, noted in self._downloaded.items()
            if noted
        }
        manifest = PackageManifest(
            downloaded=downloaded,
            local_states=dict(sorted(self._local_states.items())),
            platforms=self._platforms,
            tools=self._tools,
            components=self._packed,
            plugins=plugins,
            policies=self._policies() if self._definition.package.policies else (),
        )
        return manifest, entries

    def _policies(self) -> tuple[Policy, ...]:
        """Compile them with the conftest that will run them, if that runs on this machine."""
        here = (
            e for e in self._tools if (e.name, e.platform) == ("conftest", host.this_platform())
        )
        if tool := next(here, None):
            program = self._fetcher.content.folder(tool.files, tool.links) / tool.executable
        else:
            program = helper_for_building("conftest", self._settings.emit)
        return compiled_policies(self._definition, program, self._settings.temp_root())

    def _tool_jobs(self, extended: bool) -> Iterator[Callable[[], Carried]]:
        definition = self._definition
        tools = {
            tool.name: (
                partial(fetch_tool, tool, base=definition.folder),
                definition.locate("tools", index),
            )
            for index, tool in enumerate(definition.package.tools)
        }
        if definition.package.policies and "conftest" not in tools:
            tools["conftest"] = (partial(pack_helper, "conftest"), definition.locate("policies"))
        # A plain Zarf package has no place for helpers. They come from the deploying machine.
        for component, blocks in definition.blocks.items() if extended else ():
            for key, block in blocks.items():
                for name in sorted(set(tools_of(kind_named(key), block)) - tools.keys()):
                    tools[name] = (partial(pack_helper, name), definition.locate_in(component, key))
        for fetch, place in tools.values():
            for platform in self._platforms:
                yield partial(self._fetch_tool, fetch, platform, place)

    def _fetch_tool(self, fetch: Callable[..., Carried], platform: str, place: Location) -> Carried:
        with blaming(place):
            return fetch(platform=platform, fetcher=self._fetcher)

    def _pack(self, component: Component) -> Blob | None:
        name = component.name
        blocks = [(kind_named(key), block) for key, block in self._definition.blocks[name].items()]
        with self._context(component) as context:
            for kind, block in blocks:
                if isinstance(kind, RunsActions):
                    kind.before_pack(block, context(kind.key))
            for kind, block in blocks:
                if name in self._unlinted and not prepares(kind, block):
                    problems = kind.lint(block, context(kind.key)).problems
                    raise_errors(problems)
                    for warning in problems:
                        self._fetcher.emit(Warned(problem=replace(warning, node=name)))
                if not kind.packs_last:
                    with blaming(context(kind.key).locate(kind.key)):
                        self._packed[name][kind.key] = kind.pack(block, context(kind.key))
            for kind, block in blocks:
                if isinstance(kind, RunsActions):
                    kind.after_pack(block, context(kind.key))
            return pack_folder(context("").folder, name, self._fetcher.content)

    def _pack_last(self, component: Component) -> None:
        for key, block in self._definition.blocks[component.name].items():
            if (kind := kind_named(key)).packs_last:
                with self._context(component) as context, blaming(context(key).locate(key)):
                    self._packed[component.name][key] = kind.pack(block, context(key))

    @contextmanager
    def _context(self, component: Component) -> Iterator[Callable[[str], PackContext]]:
        """Yield a function that makes each kind's context. All share the component's directory."""
        base = Path(tempfile.mkdtemp(dir=self._fetcher.scratch))

        def context(key: str) -> PackContext:
            return PackContext(
                definition=self._definition,
                component=component,
                folder=disk.private_folder(base / "component"),
                scratch=disk.private_folder(base / f"for-{key}"),
                fetcher=self._fetcher,
                platforms=self._platforms,
                provider_mirrors=self._mirrors,
                architecture=self._definition.package.metadata.architecture or host.architecture(),
                fetching=self._settings.registry,
                tools=self._tools,
                nest=self._nest,
                downloaded=self._downloaded[component.name],
                local_states=self._local_states,
                validate=not self._settings.skip_validate,
                as_zarf=self._settings.zarf_spelling and not uses_extensions(self._definition),
            )

        try:
            yield context
        except DunnageError as error:
            raise error.about(node=component.name) from error
        disk.remove_tree(base)

    def _together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        results: list[T] = []
        problems: dict[Problem, Problem] = {}
        pool = ThreadPoolExecutor(self._settings.parallel or host.measure_capacity().engines)
        try:
            for future in [pool.submit(job) for job in jobs]:
                try:
                    results.append(future.result())
                except DunnageError as error:
                    # An engine that cannot be fetched is one problem, however many roots use it.
                    for problem in error.problems:
                        problems.setdefault(replace(problem, node=None), problem)
        except KeyboardInterrupt:
            self._fetcher.stop.request()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        raise_errors(problems.values())
        return results


def _mirror_from(base: Path, mirror: str) -> str:
    if "://" in mirror or mirror in ("conda-forge", "registry"):
        return mirror
    return str((base / host.typed_path(mirror)).resolve())
