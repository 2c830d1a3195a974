"""Choosing the components of a v1beta1 package, and merging in the files that they import."""

from __future__ import annotations

import os
import posixpath
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import limits
from dunnage.definition.document import Document, read_document
from dunnage.definition.import_merge import joined, rebase_paths
from dunnage.definition.imports import LONGEST_CHAIN, check_cycle, distinct
from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.schema import validate
from dunnage.definition.v1beta1.models import CHART_SOURCES, ComponentConfig, Package
from dunnage.errors import DunnageError, blaming, raise_errors

_PATHS = (
    "files.*.source",
    "imageArchives.*.path",
    "charts.*.local.path",
    "charts.*.valuesFiles.*.path",
    "manifests.*.files.*",
)
_MERGED_BY_NAME = ("charts", "manifests", "images")


@dataclass
class Resolver:
    architecture: str
    flavor: str
    values: list[LocatedTree] = field(default_factory=list)
    """The imported values files. Later ones win."""
    schemas: list[LocatedTree] = field(default_factory=list)
    """The imported values schemas. Earlier ones win."""

    def resolve(self, package: LocatedTree) -> None:
        """Resolve `package` in place."""
        _check(Package, package.document())
        chain = (Path(package.location.file),)
        chosen = filter(self._fits, package.items("components"))
        package.entries["components"].value = [self._merged(each, chain, "") for each in chosen]
        if files := self.values + package.items("values", "files"):
            files = distinct(files, lambda each: joined("", each.text()))
            package.put(("values", "files"), LocatedTree(files, files[0].location))
        self.schemas = distinct(self.schemas, LocatedTree.text)

    def _fits(self, spec: LocatedTree) -> bool:
        architecture, flavor = (spec.text("selector", key) for key in ("architecture", "flavor"))
        return architecture in ("", self.architecture) and flavor in ("", self.flavor)

    def _merged(self, spec: LocatedTree, chain: tuple[Path, ...], way: str) -> LocatedTree:
        """`way` leads from the package's directory to that of `spec`, the last file of `chain`."""
        for remote in spec.items("import", "remote"):
            raise DunnageError(
                "'import.remote' cannot be used: Zarf defines no way to publish a component config",
                remedy="Copy the file here, and name it under 'import.local'.",
                location=remote.location,
            )
        entries = spec.find("import.local.*.path")
        spec.put(("import",), None)
        if not entries:
            return spec
        variants = [(entry, _read(entry, chain)) for entry in entries]
        fitting = [each for each in variants if self._fits(each[1].entries["component"])]
        if len(fitting) != 1:
            flavor = f"the flavor {self.flavor}" if self.flavor else "no flavor"
            raise DunnageError(
                f"{len(fitting)} of the imported files are for {self.architecture} and {flavor}, "
                "and an import needs one",
                remedy="Check their 'selector', and --flavor and --architecture.",
                location=entries[0].location,
            )
        entry, config = fitting[0]
        file, imported = Path(config.location.file), config.entries["component"]
        way = joined(way, posixpath.dirname(entry.text()))
        _rebase(config, way, file.parent)
        self.schemas += (each for each in config.find("values.schema") if each.text())
        imported = self._merged(imported, (*chain, file), way)
        self.values += config.items("values", "files")
        _overlay(imported, spec)
        order = dict.fromkeys(key for key in ("name", "description") if key in imported.entries)
        return LocatedTree(order | imported.entries, spec.location)


def _check(model: Any, document: Document) -> None:
    raise_errors(validate(model, document.data, document, (), {})[1])


def _read(entry: LocatedTree, chain: tuple[Path, ...]) -> LocatedTree:
    file = Path(os.path.normpath(chain[-1].parent / entry.text()))
    with blaming(entry.location):
        if entry.text().startswith("/") or file.is_dir():
            raise DunnageError(
                "an import's path must be that of a file, and relative to this one",
                remedy="Name a file that has 'kind: ZarfComponentConfig'.",
            )
        check_cycle(file, chain)
        if len(chain) > LONGEST_CHAIN:
            raise limits.over_limit(str(chain[0]), f"imports over {LONGEST_CHAIN} files deep")
        config = LocatedTree.of(document := read_document(file))
        if config.text("kind") != "ZarfComponentConfig":
            raise DunnageError(
                f"{file} is not a ZarfComponentConfig, and a v1beta1 file imports nothing else",
                remedy="Move the component to a file of that kind.",
            )
    _check(ComponentConfig, document)
    return config


def _rebase(config: LocatedTree, way: str, folder: Path) -> None:
    spec = config.entries["component"]
    paths = [path for pattern in _PATHS for path in spec.find(pattern)]
    paths += config.find("values.files.*") + config.find("values.schema")
    # These may be remote with no scheme to show it.
    paths += (p for p in spec.find("manifests.*.kustomize.files.*") if (folder / p.text()).exists())
    rebase_paths(spec, paths, way)


def _overlay(imported: LocatedTree, importer: LocatedTree) -> None:
    """Lists are appended and mappings merge. Anything else wins unless it is empty or false."""
    for key, given in importer.entries.items():
        own = imported.get(key)
        is_unset = given.value in (None, "") or (given.value is False and key != "serverSideApply")
        if is_unset:
            continue
        if key in CHART_SOURCES:
            for source in set(CHART_SOURCES) - importer.entries.keys():
                imported.put((source,), None)
            imported.put((key,), given)
        elif own is None or key == "defaults" or key.startswith("x-"):
            imported.put((key,), given)
        elif key in _MERGED_BY_NAME:
            for entry in given.value:
                if namesakes := [e for e in own.value if e.text("name") == entry.text("name")]:
                    _overlay(namesakes[0], entry)
                else:
                    own.value.append(entry)
        elif isinstance(given.value, dict):
            _overlay(own, given)
        elif isinstance(given.value, list):
            own.value += given.value
        else:
            imported.put((key,), given)
