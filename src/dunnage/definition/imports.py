"""Composing one definition from a file and those that it imports."""

from __future__ import annotations

import copy
import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import limits
from dunnage.definition.import_merge import joined, merge_into, rebase
from dunnage.definition.located_tree import LocatedTree
from dunnage.definition.migrations import migrate
from dunnage.definition.models import Only, Settings, Text
from dunnage.definition.schema import validate
from dunnage.errors import DunnageError, Problem, raise_errors, suggest

LONGEST_CHAIN = 50

FetchSkeleton = Callable[[str, str, Path], Path]
"""Given a URL, a component and the importer's directory, returns the skeleton's definition."""


class Import(Settings):
    name: Text = ""
    """The component to take. The default is this one's own name. Exactly one component there must
    have that name and fit the flavor and architecture. It may import in turn."""
    path: Text = ""
    """A relative directory or file. It cannot hold a package template."""
    url: Text = ""
    """In place of `path`: a skeleton, as `oci://HOST/PATH:TAG`."""


@dataclass
class Composer:
    architecture: str
    flavor: str
    read: Callable[[Path], LocatedTree]
    """Reads the definition in a file or a directory."""
    fetch: FetchSkeleton | None = None
    warnings: list[Problem] = field(default_factory=list)

    def compose(self, package: LocatedTree, importers: tuple[Path, ...] = ()) -> list[LocatedTree]:
        """Resolve `package` in place. Returns the paths of the values schemas that it imported."""
        self.warnings += migrate(package)
        self.warnings += _drop_repeated(package)
        listed = package.get("components")
        if listed is None or not isinstance(listed.value, list):
            return []
        chain = (*importers, Path(package.location.file))
        own_values = package.items("values", "files")
        values: list[LocatedTree] = []
        schemas: list[LocatedTree] = []
        problems: list[Problem] = []
        components = []
        for component in listed.value:
            try:
                if not self._fits(component):
                    continue
                if imported := self._imported_by(component, chain, schemas):
                    child = imported.items("components")[0]
                    self.warnings += merge_into(child, component)
                    component = child
                    _inherit(package, imported)
                    values += imported.items("values", "files")
                components.append(component)
            except DunnageError as error:
                problems += error.problems
        raise_errors(problems)
        listed.value = components
        if values:
            files = distinct(values + own_values, lambda each: joined("", each.text()))
            package.put(("values", "files"), LocatedTree(files, values[0].location))
        return distinct(schemas, LocatedTree.text)

    def _fits(self, component: LocatedTree) -> bool:
        architecture = component.text("only", "cluster", "architecture")
        flavor = component.text("only", "flavor")
        if architecture in ("", self.architecture) and flavor in ("", self.flavor):
            return True
        _checked(Only, component, "only")  # a misspelling must not drop it from every build
        return False

    def _imported_by(
        self, component: LocatedTree, chain: tuple[Path, ...], schemas: list[LocatedTree]
    ) -> LocatedTree | None:
        """The imported package: composed, rebased, and cut down to the one component."""
        block = component.get("import")
        settings = _checked(Import, component, "import") if block else Import()
        component.put(("import",), None)
        if block is None or settings == Import():
            return None
        place = (block.get("url") or block.get("path") or block).location
        try:
            _check_source(settings)
            name, path = settings.name or component.text("name"), settings.path
            if settings.url:
                if self.fetch is None:
                    raise DunnageError("an import by 'url' cannot be fetched here")
                fetched = self.fetch(settings.url, name, chain[0].parent)
                path = Path(os.path.relpath(fetched, chain[-1].parent)).as_posix()
            target = Path(os.path.normpath(chain[-1].parent / path))
            package = self.read(target)
            file = Path(package.location.file)
            check_cycle(file, chain)
            if len(chain) > LONGEST_CHAIN:
                raise limits.over_limit(str(chain[0]), f"imports over {LONGEST_CHAIN} files deep")
            self._keep_only(package, name)
        except DunnageError as error:
            raise error.about(location=place) from error
        inner_schemas = self.compose(package, chain)
        way = path if target.is_dir() else posixpath.dirname(path)
        child = package.items("components")[0]
        engine = package.get("engine")
        for key in ("terraform", "terragrunt"):
            if engine and child.get(key) and not child.get(key, "engine"):
                child.put((key, "engine"), copy.deepcopy(engine))
        rebase(package, child, way, file.parent)
        schemas += (each for each in package.find("values.schema") if each.text())
        schemas += (LocatedTree(joined(way, each.text()), each.location) for each in inner_schemas)
        return package

    def _keep_only(self, package: LocatedTree, name: str) -> None:
        file, components = package.location.file, package.items("components")
        named = [each for each in components if each.text("name") == name]
        fitting = [each for each in named if self._fits(each)]
        if not named:
            names = (each.text("name") for each in components)
            remedy = f"{suggest(name, names, noun='components there')} 'import.name' chooses one."
            raise DunnageError(f"{file} has no component '{name}'", remedy=remedy)
        if len(fitting) != 1:
            flavor = f"the flavor {self.flavor}" if self.flavor else "no flavor"
            raise DunnageError(
                f"{file} has {len(fitting)} components '{name}' for {self.architecture} and "
                f"{flavor}, and an import needs one",
                detail="\n".join(f"There is one at {each.location}." for each in named),
                remedy="Check their 'only', and --flavor and --architecture.",
            )
        package.put(("components",), LocatedTree(fitting, fitting[0].location))


def _checked(model: Any, component: LocatedTree, key: str) -> Any:
    document = LocatedTree({key: component.entries[key]}, component.location).document()
    settings, problems = validate(model, document.data[key], document, (key,), {})
    raise_errors(problems)
    return settings


def _check_source(settings: Import) -> None:
    if bool(settings.path) == bool(settings.url):
        raise DunnageError("an import needs either 'path' or 'url'", remedy="Give it a 'path'.")
    if "://" in settings.path or (settings.url and not settings.url.startswith("oci://")):
        raise DunnageError(
            "an import takes a local 'path', or the 'url' of a skeleton in an OCI registry",
            remedy="Write 'url: oci://HOST/PATH:TAG'.",
        )
    if "###ZARF_PKG_" in settings.path + settings.url:
        raise DunnageError(
            f"an import's {'url' if settings.url else 'path'} cannot hold a package template",
            remedy="Write one component for each path, and choose with 'only.flavor'.",
        )
    if settings.path.startswith("/"):
        raise DunnageError(
            "an import's path cannot be absolute", remedy="Make it relative to this file."
        )


def check_cycle(file: Path, chain: tuple[Path, ...]) -> None:
    if file.resolve() in [each.resolve() for each in chain]:
        raise DunnageError(
            f"these files import each other in a cycle: {' -> '.join(map(str, (*chain, file)))}",
            remedy="Move the shared component to a file that imports none of them.",
        )


def _inherit(package: LocatedTree, imported: LocatedTree) -> None:
    for key in ("variables", "constants", "tools", "providerMirrors"):
        present = {_identity(each) for each in package.items(key)}
        if more := [each for each in imported.items(key) if _identity(each) not in present]:
            package.extend((key,), LocatedTree(more, more[0].location))


def _identity(item: LocatedTree) -> str:
    return item.text("name") or item.text()


def _drop_repeated(package: LocatedTree) -> Iterator[Problem]:
    for key in ("variables", "constants"):
        first: dict[str, LocatedTree] = {}
        for item in list(items := package.items(key)):
            if (name := item.text("name")) and first.setdefault(name, item) is not item:
                items[:] = [each for each in items if each is not item]
                summary = f"two {key} are named '{name}', and the first is used"
                detail = f"The first is at {first[name].location}."
                yield Problem(summary, detail, "Remove one of them.", item.location, "warning")


def distinct(items: list[LocatedTree], key: Callable[[LocatedTree], str]) -> list[LocatedTree]:
    first: dict[str, LocatedTree] = {}
    return [each for each in items if first.setdefault(key(each), each) is each]
