"""`inspect manifests` and `values-files`: a package's charts and manifests, with no cluster."""

from __future__ import annotations

from typing import Unpack

from dunnage.definition.document import dump_yaml
from dunnage.definition.values_schema import misfits, packaged_schema
from dunnage.errors import Problem, raise_errors
from dunnage.events import Warned
from dunnage.frozen import Frozen
from dunnage.packager.offline import open_offline
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.protocol.capabilities import NestsPackage
from dunnage.protocol.offline import Renders


class RenderedFile(Frozen):
    component: str
    type: str
    """`chart` or `manifest`."""
    name: str
    content: str


@explaining_os_errors()
def render(
    source: StrPath,
    *,
    values_only: bool = False,
    kube_version: str | None = None,
    show_sensitive: bool = False,
    check_values: bool = True,
    **options: Unpack[PackageOptions],
) -> list[RenderedFile]:
    """Render each chart and manifest file, or with `values_only` what each chart is given."""
    files, notes = [], []
    with open_offline(source, options) as package:
        schema = package.built.schema() if package.built else packaged_schema(package.definition)
        if schema and check_values:
            raise_errors(misfits(schema, package.values(), whole=False))
        for component, kind, block in package.blocks():
            if isinstance(kind, NestsPackage):
                summary = f"the package nested in {component.name} is left out"
                notes.append((summary, "`dunnage plan` shows its objects."))
            if not isinstance(kind, Renders):
                continue
            with package.run(component, kind, block) as run:
                for each in kind.render(block, run, kube_version):
                    if values_only and each.values is None:
                        continue
                    text = dump_yaml(each.values) if values_only else each.text
                    shown = text if show_sensitive else run.redactor.text(text)
                    if shown != text:
                        notes.append(("sensitive variables are masked", "Add --show-sensitive."))
                    files.append(
                        RenderedFile(
                            component=component.name,
                            type=each.type,
                            name=each.source,
                            content=shown,
                        )
                    )
        for summary, remedy in dict.fromkeys(notes):
            package.fetcher.emit(
                Warned(problem=Problem(summary, remedy=remedy, severity="warning"))
            )
    return files
