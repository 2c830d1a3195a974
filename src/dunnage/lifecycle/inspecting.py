"""`inspect`: what a package holds, and what it asks for."""

from __future__ import annotations

import copy
from typing import Any, Unpack

from dunnage.archive.package import BuiltPackage
from dunnage.definition.graph import layers_of
from dunnage.events import ignore
from dunnage.frozen import Frozen
from dunnage.lifecycle.members import outputs_of
from dunnage.lifecycle.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.lifecycle.packages import identify, open_package
from dunnage.process.redaction import MASK
from dunnage.state.records import PackageId


class ComponentSummary(Frozen):
    name: str
    description: str
    layer: str
    selected: str
    """`required`, `default` or `optional`."""
    kinds: tuple[str, ...]
    inputs: dict[str, Any]
    outputs: tuple[str, ...]


class ProgramSummary(Frozen):
    role: str
    name: str
    version: str
    platform: str
    size: int


class EntrySummary(Frozen):
    name: str
    digest: str
    size: int


class Inspection(Frozen):
    package: PackageId
    description: str
    built: str
    platforms: tuple[str, ...]
    variables: tuple[dict[str, Any], ...]
    components: tuple[ComponentSummary, ...]
    programs: tuple[ProgramSummary, ...]
    entries: tuple[EntrySummary, ...]
    definition: dict[str, Any]
    """As built, with the defaults of sensitive variables masked."""


@explaining_os_errors()
def inspect(
    source: StrPath, *, verify: bool = False, **options: Unpack[PackageOptions]
) -> Inspection:
    """With `verify`, every entry is read and checked against its checksum first."""
    with open_package(source, options) as package:
        contents, model = package.contents, package.definition.package
        if verify:
            contents.verify(options.get("on_event", ignore))
        definition = copy.deepcopy(package.definition.document.data)
        for variable in definition.get("variables") or ():
            if variable.get("sensitive") and variable.get("default"):
                variable["default"] = MASK
        return Inspection(
            package=identify(package),
            description=model.metadata.description,
            built=model.build.timestamp,
            platforms=package.manifest.platforms,
            variables=tuple(definition.get("variables") or ()),
            components=_components(package),
            programs=tuple(
                ProgramSummary(size=each.size, **each.model_dump(include=_PROGRAM_FIELDS))
                for each in sorted(package.manifest.carried(), key=lambda p: (p.role, p.name))
            ),
            entries=tuple(
                EntrySummary(name=name, digest=f"sha256:{digest}", size=contents.size(name))
                for name, digest in sorted(contents.checksums.items())
            ),
            definition=definition,
        )


_PROGRAM_FIELDS = {"role", "name", "version", "platform"}


def _components(package: BuiltPackage) -> tuple[ComponentSummary, ...]:
    definition, summaries = package.definition, []
    layers, outputs = layers_of(definition.package), outputs_of(package)
    for each in definition.package.components:
        summaries.append(
            ComponentSummary(
                name=each.name,
                description=each.description,
                layer=layers[each.name],
                selected="required" if each.required else "default" if each.default else "optional",
                kinds=tuple(definition.blocks[each.name]),
                inputs=each.inputs,
                outputs=tuple(outputs[each.name]),
            )
        )
    return tuple(summaries)
