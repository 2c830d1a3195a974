"""Opening what the user names as a package."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from dunnage.archive.package import BuiltPackage
from dunnage.archive.reader import Archive
from dunnage.definition.loading import is_definition
from dunnage.errors import DunnageError, suggest
from dunnage.kinds.registry import block_models
from dunnage.lifecycle.linting import load
from dunnage.lifecycle.options import PackageOptions, StrPath
from dunnage.process.redaction import without_url_credentials
from dunnage.state.records import PackageId


@contextmanager
def open_package(source: StrPath, options: PackageOptions) -> Iterator[BuiltPackage]:
    """An archive, or a definition's folder, which is built on the fly."""
    path = _existing(source)
    if is_definition(path):
        yield _build_on_the_fly(path, options)
        return
    if options.get("templates") or options.get("provider_mirrors"):
        raise DunnageError(
            f"{path} is built already, so it takes no templates or provider mirrors",
            remedy="Give those to `create`. Variables are given with --set.",
        )
    with Archive(path) as archive:
        yield BuiltPackage(archive, blocks=block_models())


def package_name(source: StrPath, options: PackageOptions) -> str:
    path = _existing(source)
    if is_definition(path):
        return load(path, options).package.metadata.name
    with open_package(path, options) as package:
        return package.definition.package.metadata.name


def identify(package: BuiltPackage) -> PackageId:
    metadata = package.definition.package.metadata
    return PackageId(name=metadata.name, version=metadata.version, digest=package.digest)


def _existing(source: StrPath) -> Path:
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
    return BuiltPackage(assembly, blocks=block_models())
