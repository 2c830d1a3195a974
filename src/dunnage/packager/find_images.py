"""`dunnage dev find-images`: lists the images that a definition uses, with no cluster."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any, Unpack

from dunnage import disk, host
from dunnage.archive.tarball import pack_folder
from dunnage.definition.definition import Definition
from dunnage.definition.document import dump_yaml
from dunnage.definition.models import Component
from dunnage.definition.resolve import as_text
from dunnage.definition.variables import VariableValue, constants_of, settle_variables
from dunnage.errors import DunnageError, raise_errors
from dunnage.packager.lint import load
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.request import DeployRequest
from dunnage.packager.settings import BuildSettings, FetchSettings
from dunnage.packager.typed_values import packaged_values
from dunnage.process.stop import Stop
from dunnage.protocol.capabilities import FindsImages, tools_of
from dunnage.protocol.kind import Kind
from dunnage.protocol.pack import PackContext
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Step, StepPaths
from dunnage.runners.local import start_run
from dunnage.sources.builtin_tools import adopt_helper, helper_for_building
from dunnage.state.records import Context, Desired


@explaining_os_errors()
def find_images(
    path: StrPath = ".", *, kube_version: str | None = None, **options: Unpack[PackageOptions]
) -> dict[str, list[str]]:
    """Return the images by component, for those that use any. No action is run."""
    settings = BuildSettings.of(options)
    definition = load(Path(path), settings)
    found: dict[str, set[str]] = {}
    with settings.scratch() as scratch:
        finder = _Finder(definition, scratch, kube_version, settings, DeployRequest.of(options))
        for component in definition.package.components:
            for key, block in definition.blocks[component.name].items():
                if isinstance(kind := kind_named(key), FindsImages):
                    images = finder.images_in(component, kind, block)
                    found.setdefault(component.name, set()).update(images)
    return {name: sorted(images) for name, images in found.items() if images}


class _Finder:
    def __init__(
        self,
        definition: Definition,
        scratch: Path,
        kube: str | None,
        settings: FetchSettings,
        request: DeployRequest,
    ) -> None:
        self._definition, self._kube_version, self._request = definition, kube, request
        self._fetcher, self._registry = settings.fetcher(scratch), settings.registry

    def images_in(self, component: Component, kind: Kind, block: Any) -> set[str]:
        scratch = Path(tempfile.mkdtemp(dir=self._fetcher.scratch))
        context = PackContext(
            definition=self._definition,
            component=component,
            folder=disk.private_folder(scratch / "component"),
            scratch=disk.private_folder(scratch / "packing"),
            fetcher=self._fetcher,
            platforms=(host.this_platform(),),
            provider_mirrors=(),
            fetching=self._registry,
        )
        try:
            raise_errors(kind.lint(block, context).problems)
            kind.pack(block, context)
            content = self._fetcher.cache / "content"
            store = str(scratch / "store")
            step = Step(
                verb="plan",
                deployment=self._definition.package.metadata.name,
                node=component.name,
                slot=component.name,
                kind=kind.key,
                desired=self._desired(kind, block, context),
                places=StepPaths(store=store, content=content, workspace=scratch, tmpdir=scratch),
            )
            run = start_run(step, self._fetcher.emit, Stop())
            try:
                assert isinstance(kind, FindsImages)
                return set(kind.images_used(block, run, self._kube_version))
            except DunnageError as error:
                raise DunnageError.of(map(run.redactor.problem, error.problems)) from None
        except DunnageError as error:
            raise error.about(node=component.name, location=context.locate(kind.key)) from error

    def _desired(self, kind: Kind, block: Any, context: PackContext) -> Desired:
        definition, component, content = self._definition, context.component, self._fetcher.content
        variables = {each.name: VariableValue(value="") for each in definition.package.variables}
        for name, value in component.inputs.items():  # a reference stays as it is written
            variables[name.upper().replace("-", "_")] = VariableValue(value=as_text(value))
        variables |= settle_variables(definition, self._request.variables)
        for name in tools_of(kind, block):
            helper_for_building(name, self._fetcher.emit)
        return Desired(
            settings=None,
            variables=variables,
            constants=constants_of(definition),
            values=packaged_values(definition, over=self._request.values),
            secrets=tuple(each.value for each in variables.values() if each.sensitive),
            content=pack_folder(context.folder, component.name, content),
            tools=tuple(adopt_helper(name, content) for name in tools_of(kind, block)),
            context=Context(
                package=definition.package.metadata.name,
                component=component.name,
                definition=content.add_bytes(dump_yaml(definition.document.data).encode()),
                folder=str(definition.folder),
            ),
        )
