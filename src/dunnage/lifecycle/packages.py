"""Opening what the user names as a package."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Unpack

from dunnage.archive.package import BuiltPackage
from dunnage.archive.reader import Archive
from dunnage.definition.definition import Definition
from dunnage.definition.loading import is_definition
from dunnage.definition.unsupported import refusal
from dunnage.errors import DunnageError, Problem, suggest
from dunnage.events import Warned, ignore
from dunnage.kinds.registry import block_models
from dunnage.lifecycle.linting import load
from dunnage.lifecycle.options import PackageOptions, StrPath
from dunnage.process.redaction import without_url_credentials
from dunnage.state.records import PackageId


@contextmanager
def open_package(
    source: StrPath, options: PackageOptions, *, to_read: bool = False
) -> Iterator[BuiltPackage]:
    """An archive, or a definition's folder, which is built on the fly."""
    path = _existing(source)
    if is_definition(path):
        yield _build_on_the_fly(path, options)
        return
    if any(options.get(key) for key in ("templates", "provider_mirrors", "registry_overrides")):
        raise DunnageError(
            f"{path} is built already, so it takes no templates, mirrors or registry overrides",
            remedy="Give those to `create`. Variables are given with --set.",
        )
    with Archive(path) as archive:
        package = BuiltPackage(archive, blocks=block_models(), to_read=to_read)
        _check_variant(path, package, options)
        for warning in () if to_read else _warnings(package):
            options.get("on_event", ignore)(Warned(problem=warning))
        yield package


def definition_of(source: StrPath, **options: Unpack[PackageOptions]) -> Definition:
    """Without building anything."""
    path = _existing(source)
    if is_definition(path):
        return load(path, options)
    with open_package(path, options, to_read=True) as package:
        return package.definition


def package_name(source: StrPath, options: PackageOptions) -> str:
    return definition_of(source, **options).package.metadata.name


def deployment_name(source: StrPath, options: PackageOptions) -> str:
    """`source` is that name already, or a package. A folder of the same name does not count."""
    text = str(source)
    is_file = "://" in text or text.endswith((".tar", ".zst", ".part000", ".yaml", ".yml"))
    is_folder = ("/" in text or text == ".") and Path(text).is_dir()
    name = package_name(source, options) if is_file or is_folder else text
    suffix = f"-override-{namespace}" if (namespace := options.get("namespace")) else ""
    return name.removesuffix(suffix) + suffix


def check_shasum(source: StrPath, expected: str) -> None:
    from dunnage.lifecycle.hashing import sha256_of

    path = _existing(source)
    if is_definition(path):
        raise DunnageError(f"{path} is no archive, so it has no checksum", remedy="Drop --shasum.")
    found = sha256_of(str(path), None, {})
    if found != expected.lower().removeprefix("sha256:"):
        raise DunnageError(
            f"{path} does not have the checksum that was asked for",
            detail=f"Expected {expected}\nFound    {found}",
            remedy="Check --shasum, or get a fresh copy of the package.",
        )


def identify(package: BuiltPackage) -> PackageId:
    metadata = package.definition.package.metadata
    return PackageId(name=metadata.name, version=metadata.version, digest=package.digest)


def _check_variant(path: Path, package: BuiltPackage, options: PackageOptions) -> None:
    build = package.definition.package.build
    for key, built in (("flavor", build.flavor), ("architecture", build.architecture)):
        if (wanted := options.get(key)) and wanted != built:
            raise DunnageError(
                f"{path} was built with the {key} '{built}', not '{wanted}'",
                remedy=f"Give --{key} to `create`, or leave it out here.",
            )


def _warnings(package: BuiltPackage) -> Iterator[Problem]:
    yield from package.definition.warnings
    if package.definition.package.build.signed:
        yield Problem(
            "the package is signed, and dunnage does not check signatures",
            remedy="`zarf package verify` checks it.",
            severity="warning",
        )


def _existing(source: StrPath) -> Path:
    if str(source).startswith("oci://"):
        raise refusal("packages in OCI registries")
    if re.search(r"\.part\d{3}$", str(source)):
        raise refusal("split packages")
    if "://" in str(source):
        raise DunnageError(
            f"this version of dunnage cannot fetch {without_url_credentials(str(source))}",
            remedy="Download the package, and name the file.",
        )
    path = Path(source)
    if not path.exists():
        nearby = [each.name for each in path.parent.glob("*.tar*")]
        remedy = "Name an archive, or a folder that holds dunnage.yaml."
        if nearby:
            remedy = suggest(path.name, nearby, noun="archives there")
        raise DunnageError(f"{path} does not exist", remedy=remedy)
    return path


def _build_on_the_fly(path: Path, options: PackageOptions) -> BuiltPackage:
    from dunnage.lifecycle.building import build
    from dunnage.sources.lock import LOCK_FILE, Lock

    definition = load(path, options)
    lock = Lock.read(definition.folder / LOCK_FILE)
    # With no build time in it, an unchanged folder keeps its digest, and a saved plan fits it.
    timeless = datetime.fromtimestamp(0, UTC)
    assembly = build(definition, lock, timeless, options)
    return BuiltPackage(assembly, blocks=block_models(), written=assembly.locations)
