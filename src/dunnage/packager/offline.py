"""Running a kind on a component's packed files, with no deployment and no cluster."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage import disk, host
from dunnage.archive.content_store import Blob
from dunnage.archive.manifest import Carried
from dunnage.archive.package import BuiltPackage
from dunnage.archive.tarball import pack_folder
from dunnage.cluster.zarf.state import DEFAULT_REGISTRY
from dunnage.definition.definition import Definition
from dunnage.definition.document import dump_yaml
from dunnage.definition.models import Component
from dunnage.definition.resolve import as_text
from dunnage.definition.selection import match_components
from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue, constants_of, settle_variables
from dunnage.errors import DunnageError, raise_errors
from dunnage.packager.lint import load
from dunnage.packager.locate import definition_path
from dunnage.packager.open import open_package
from dunnage.packager.options import PackageOptions, StrPath
from dunnage.packager.request import DeployRequest
from dunnage.packager.settings import OpenSettings
from dunnage.packager.typed_values import packaged_values
from dunnage.packager.verify_signature import check_unsigned_directory
from dunnage.process.stop import Stop
from dunnage.protocol.capabilities import tools_of
from dunnage.protocol.kind import Kind
from dunnage.protocol.pack import PackContext
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Run, Step, StepPaths
from dunnage.runners.local import start_run
from dunnage.sources.builtin_tools import adopt_helper, helper_for_building
from dunnage.sources.fetcher import Fetcher
from dunnage.state.records import Context, Desired


@dataclass(frozen=True)
class OfflinePackage:
    """A built package, or a definition whose blocks are packed one by one with no action run."""

    definition: Definition
    built: BuiltPackage | None
    options: PackageOptions
    fetcher: Fetcher

    def blocks(self) -> Iterator[tuple[Component, Kind, Any]]:
        """The blocks of the components that the options name, or else of all."""
        for component in chosen(self.definition, self.options.get("components", ())):
            for key, block in self.definition.blocks[component.name].items():
                yield component, kind_named(key), block

    def values(self) -> dict[str, Any]:
        """The package's values, under those that the options give."""
        request = DeployRequest.of(self.options)
        if self.built:
            return merge_values(self.built.values(), request.typed(self.built).values)
        return packaged_values(self.definition, over=request.values)

    @contextmanager
    def run(
        self, component: Component, kind: Kind, block: Any, settings: Any = None
    ) -> Iterator[Run]:
        """Yield a run for one block, or for its part with these `settings`. Errors are masked."""
        scratch = Path(tempfile.mkdtemp(dir=self.fetcher.scratch))
        content, store = self.fetcher.cache / "content", str(scratch / "store")
        try:
            step = Step(
                verb="plan",
                deployment=self.definition.package.metadata.name,
                node=component.name,
                slot=component.name,
                kind=kind.key,
                desired=self._desired(component, kind, block, settings),
                places=StepPaths(store=store, content=content, workspace=scratch, tmpdir=scratch),
            )
            run = start_run(step, self.fetcher.emit, Stop())
            try:
                yield run
            except DunnageError as error:
                raise DunnageError.of(map(run.redactor.problem, error.problems)) from None
        except DunnageError as error:
            place = self.definition.locate_in(component, kind.key)
            raise error.about(node=component.name, location=place) from error

    def pack_context(self, component: Component) -> PackContext:
        scratch = Path(tempfile.mkdtemp(dir=self.fetcher.scratch))
        return PackContext(
            definition=self.definition,
            component=component,
            folder=disk.private_folder(scratch / "component"),
            scratch=disk.private_folder(scratch / "packing"),
            fetcher=self.fetcher,
            platforms=(host.this_platform(),),
            provider_mirrors=(),
            fetching=OpenSettings.of(self.options).registry,
        )

    def _desired(self, component: Component, kind: Kind, block: Any, settings: Any) -> Desired:
        definition, content, options = self.definition, self.fetcher.content, self.options
        variables = self._variables(component) if settings is None else {}
        return Desired(
            settings=settings,
            variables=variables,
            constants=constants_of(definition),
            values=self.values(),
            secrets=tuple(each.value for each in variables.values() if each.sensitive),
            content=self._tar(component, kind, block),
            tools=tuple(map(self._tool, tools_of(kind, block))),
            context=Context(
                package=definition.package.metadata.name,
                component=component.name,
                definition=content.add_bytes(dump_yaml(definition.document.data).encode()),
                folder=str(definition.folder),
                registry_url=options.get("registry_url") or DEFAULT_REGISTRY,
                state_access=component.state_access,
                plain_http=options.get("plain_http", False),
                insecure_skip_tls_verify=options.get("insecure_skip_tls_verify", False),
                retries=options.get("retries") or 3,
            ),
        )

    def _variables(self, component: Component) -> dict[str, VariableValue]:
        variables = {v.name: VariableValue(value="") for v in self.definition.package.variables}
        for name, value in component.inputs.items():  # a reference stays as it is written
            variables[name.upper().replace("-", "_")] = VariableValue(value=as_text(value))
        given = DeployRequest.of(self.options).variables
        return variables | settle_variables(self.definition, given)

    def _tool(self, name: str) -> Carried:
        content, wanted = self.fetcher.content, (name, host.this_platform())
        for each in self.built.manifest.tools if self.built else ():
            if self.built and (each.name, each.platform) == wanted:
                self.built.unpack(
                    [b.digest for b in each.files.values()], content, self.fetcher.emit
                )
                return each
        if not self.built:
            helper_for_building(name, self.fetcher.emit)
        return adopt_helper(name, content)

    def _tar(self, component: Component, kind: Kind, block: Any) -> Blob | None:
        if self.built:
            if tar := self.built.component_tar(component.name):
                self.built.unpack([tar.digest], self.fetcher.content, self.fetcher.emit)
            return tar
        context = self.pack_context(component)
        raise_errors(kind.lint(block, context).problems)
        kind.pack(block, context)
        return pack_folder(context.folder, component.name, self.fetcher.content)


@contextmanager
def open_offline(source: StrPath, options: PackageOptions) -> Iterator[OfflinePackage]:
    settings = OpenSettings.of(options)
    with ExitStack() as stack:
        fetcher = settings.fetcher(stack.enter_context(settings.scratch()))
        if path := definition_path(source, settings.shasum):
            check_unsigned_directory(path, settings.signature)
            yield OfflinePackage(load(path, settings), None, options, fetcher)
        else:
            built = stack.enter_context(open_package(source, settings, to_read=True))
            yield OfflinePackage(built.definition, built, options, fetcher)


def chosen(definition: Definition, patterns: Sequence[str]) -> list[Component]:
    """The components that the patterns name. With none, or only exclusions, all the others."""
    components = definition.package.components
    wanted, excluded = match_components(patterns, [each.name for each in components])
    takes_all = all(each.startswith("-") for each in patterns)
    return [c for c in components if c.name in wanted or (takes_all and c.name not in excluded)]
