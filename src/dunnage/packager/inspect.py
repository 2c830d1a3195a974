"""`dunnage inspect`: describes what a package holds, and which inputs it takes."""

from __future__ import annotations

import copy
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from dunnage import disk
from dunnage.archive.content_store import chunks_of
from dunnage.archive.documentation import DOCUMENTATION_ENTRY, file_names
from dunnage.archive.manifest import PackageId
from dunnage.archive.names import SKELETON
from dunnage.definition.definition import Definition
from dunnage.definition.graph import layers_of
from dunnage.definition.image_names import images_listed
from dunnage.errors import DunnageError, suggest
from dunnage.frozen import Frozen
from dunnage.packager.nested import PackageTree, outputs_of
from dunnage.packager.open import identify, open_package
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.settings import OpenSettings
from dunnage.packager.verify_signature import open_verified
from dunnage.process.redaction import MASK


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


class DownloadSummary(Frozen):
    """A chart or a file that a component's code downloads, and that the package serves to it."""

    component: str
    role: str
    name: str
    version: str
    source: str
    sha256: str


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
    downloads: tuple[DownloadSummary, ...] = ()
    images: tuple[str, ...]
    entries: tuple[EntrySummary, ...]
    definition: dict[str, Any]
    """As built, with the defaults of sensitive variables masked."""


@explaining_os_errors()
def inspect(
    source: StrPath, *, verify: bool = False, **options: Unpack[PackageOptions]
) -> Inspection:
    """Describe a package. With `verify`, every entry is first checked against its checksum."""
    settings = OpenSettings.of(options)
    with open_package(source, settings, to_read=True) as package:
        contents = package.contents
        if verify:
            contents.verify(settings.emit)
        carried = sorted(package.manifest.carried(), key=lambda each: (each.role, each.name))
        is_packed = package.definition.package.build.architecture != SKELETON
        held = {
            "platforms": package.manifest.platforms,
            "programs": tuple(
                ProgramSummary(size=each.size, **each.model_dump(include=_PROGRAM_FIELDS))
                for each in carried
            ),
            "downloads": tuple(
                DownloadSummary(
                    component=tree.prefix + name, **each.model_dump(include=_DOWNLOAD_FIELDS)
                )
                for tree in (PackageTree(package).with_inner() if is_packed else ())
                for name, found in tree.package.manifest.downloaded.items()
                for each in found
                if each.role in ("chart", "download")
            ),
            "entries": tuple(
                EntrySummary(name=name, digest=f"sha256:{digest}", size=contents.size(name))
                for name, digest in sorted(contents.checksums.items())
            ),
        }
        outputs = outputs_of(package) if is_packed else {}
        found = outline(package.definition, identify(package), outputs)
        return found.model_copy(update=held)


@explaining_os_errors()
def oci_digest(source: StrPath, **options: Unpack[PackageOptions]) -> str:
    """The digest of the package's manifest in a registry, by which Zarf knows it."""
    from dunnage.oci.package_manifest import package_digest
    from dunnage.oci.packages import RemotePackage

    with open_verified(source, OpenSettings.of(options), to_read=True) as (contents, _):
        return contents.digest if isinstance(contents, RemotePackage) else package_digest(contents)


def outline(
    definition: Definition, package: PackageId, outputs: Mapping[str, Sequence[str]] | None = None
) -> Inspection:
    """Describe a package as far as its definition tells."""
    data, model = masked(definition), definition.package
    return Inspection(
        package=package,
        description=model.metadata.description,
        built=model.build.timestamp,
        platforms=(),
        variables=tuple(data.get("variables") or ()),
        components=_components(definition, outputs or {}),
        programs=(),
        images=images_listed(data),
        entries=(),
        definition=data,
    )


@explaining_os_errors()
def extract_documentation(
    source: StrPath, output: StrPath, keys: Sequence[str], options: PackageOptions
) -> list[Path]:
    """Write the files with these keys, or all, to `NAME-documentation` in `output`."""
    from dunnage.packager.sbom_read import open_tar_entry

    settings = OpenSettings.of(options)
    with open_package(source, settings, to_read=True) as package:
        model = package.definition.package
        names = file_names(model.documentation)
        if not (names and DOCUMENTATION_ENTRY in package.contents.checksums):
            raise DunnageError(
                f"{model.metadata.name} has no documentation",
                remedy="Its author can add files under the key 'documentation'.",
            )
        if unknown := [key for key in keys if key not in names]:
            remedy = suggest(unknown[0], names, noun="keys")
            raise DunnageError(f"the documentation has no key '{unknown[0]}'", remedy=remedy)
        folder = Path(output) / f"{model.metadata.name}-documentation"
        wanted, written = [names[key] for key in keys or names], {}
        fault = "does not hold the files that it should"
        with open_tar_entry(package, DOCUMENTATION_ENTRY, fault, settings) as members:
            for member in members:
                name = posixpath.normpath(member.name)
                if member.stream and name in wanted and "/" not in name and name not in (".", ".."):
                    folder.mkdir(parents=True, exist_ok=True)
                    with disk.replacing(folder / name, mode=0o644, durable=False) as target:
                        target.writelines(chunks_of(member.stream))
                    written[name] = folder / name
            return [written[name] for name in wanted]


def masked(definition: Definition) -> dict[str, Any]:
    data: dict[str, Any] = copy.deepcopy(definition.as_v1beta1 or definition.document.data)
    for model, variable in zip(
        definition.package.variables, data.get("variables") or (), strict=True
    ):
        if model.sensitive and model.default:
            variable["default"] = MASK
    return data


_DOWNLOAD_FIELDS = {"role", "name", "version", "source", "sha256"}
_PROGRAM_FIELDS = {"role", "name", "version", "platform"}


def _components(
    definition: Definition, outputs: Mapping[str, Sequence[str]]
) -> tuple[ComponentSummary, ...]:
    layers, summaries = layers_of(definition.package), []
    for each in definition.package.components:
        summaries.append(
            ComponentSummary(
                name=each.name,
                description=each.description,
                layer=layers[each.name],
                selected="required" if each.required else "default" if each.default else "optional",
                kinds=tuple(definition.blocks[each.name]),
                inputs=each.inputs,
                outputs=tuple(outputs.get(each.name, ())),
            )
        )
    return tuple(summaries)
