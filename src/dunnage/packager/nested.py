"""A package, and the packages nested in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from dunnage import limits
from dunnage.archive.content_store import Blob
from dunnage.archive.manifest import location_key
from dunnage.archive.package import BuiltPackage
from dunnage.definition.dependencies import Links, find_links
from dunnage.definition.models import Component
from dunnage.errors import DunnageError, Location
from dunnage.protocol.capabilities import Nested, NestsPackage
from dunnage.protocol.kind import ExpandContext, Kind, Part
from dunnage.protocol.registry import block_models, kind_named, referring_keys

_DEEPEST = 8
_MOST = 1000


@dataclass(eq=False)
class PackageTree:
    package: BuiltPackage
    connected: bool = False
    outer: PackageTree | None = None
    holder: Component | None = None
    """The component of `outer` that nests it."""
    nesting: Nested | None = None
    opened: Iterator[int] = field(default_factory=lambda: count(1))
    """Counts for the whole tree: a few small packages can each hold the next many times."""
    _inner: dict[str, PackageTree | None] = field(default_factory=dict)

    @cached_property
    def prefix(self) -> str:
        """What the names of its nodes start with."""
        return f"{self.outer.prefix}{self.holder.name}/" if self.outer and self.holder else ""

    @cached_property
    def namespace(self) -> str:
        """The one that the nearest package around it gives it, if any does."""
        if not (self.outer and self.nesting):
            return ""
        return self.nesting.namespace or self.outer.namespace

    @cached_property
    def timeout_seconds(self) -> float | None:
        if not (self.outer and self.nesting):
            return None
        return self.nesting.timeout_seconds or self.outer.timeout_seconds

    def inherited_as(self, name: str) -> str | None:
        """The name under which it gets the outer package's variable `name`, if it does."""
        if not (self.holder and self.nesting and self.nesting.inherits_variables):
            return None
        component, _, plain = name.rpartition(".")
        return plain if component in ("", self.holder.name.upper()) else None

    def inherited_from(self, name: str) -> list[str]:
        """The outer package's variables that may give its variable `name`, weakest first."""
        names = (name, f"{self.holder.name.upper()}.{name}") if self.holder else ()
        return [each for each in names if self.inherited_as(each)]

    @cached_property
    def links(self) -> Links:
        return find_links(self.package.definition, referring_keys())

    @cached_property
    def components(self) -> dict[str, Component]:
        return {each.name: each for each in self.package.definition.package.components}

    @cached_property
    def definition_blob(self) -> Blob:
        size = len(self.package.contents.definition)
        return Blob(digest=self.package.digest.removeprefix("sha256:"), size=size)

    @cached_property
    def locations(self) -> dict[int | str, dict[str, Location]]:
        """By the component's index, then by a key such as `inputs.region`."""
        found: dict[int | str, dict[str, Location]] = {}
        for path, location in self.package.definition.document.locations.items():
            if path[0] == "components" and 2 < len(path) <= 6:
                found.setdefault(path[1], {})[location_key(path[2:])] = location
        return found

    def parts(self, component: Component) -> Iterator[tuple[Kind, Part]]:
        for key, block in self.package.definition.blocks[component.name].items():
            kind = kind_named(key)
            yield from ((kind, part) for part in kind.expand(block, self._context(component, key)))

    def inner(self, component: Component) -> PackageTree | None:
        if component.name not in self._inner:
            self._inner[component.name] = self._open_inner(component)
        return self._inner[component.name]

    def with_inner(self) -> Iterator[PackageTree]:
        """Yield this package, and the packages nested in it at any depth."""
        yield self
        for inner in filter(None, map(self.inner, self.components.values())):
            yield from inner.with_inner()

    def _open_inner(self, component: Component) -> PackageTree | None:
        for key, block in self.package.definition.blocks[component.name].items():
            if isinstance(kind := kind_named(key), NestsPackage):
                nesting = kind.inner_package(block, self._context(component, key))
                if self.prefix.count("/") >= _DEEPEST:
                    raise DunnageError(f"packages are nested more than {_DEEPEST} deep")
                if next(self.opened) > _MOST:
                    raise limits.over_limit("the package", f"nests more than {_MOST:,} packages")
                package = BuiltPackage(nesting.contents, blocks=block_models())
                return PackageTree(package, self.connected, self, component, nesting, self.opened)
        return None

    def _context(self, component: Component, key: str) -> ExpandContext:
        package = self.package
        packed = package.manifest.packed(component.name, key)
        connected = self.connected or package.definition.package.metadata.yolo
        overrides = self.nesting.overrides.get(component.name, {}) if self.nesting else {}
        contents, manifest = package.contents, package.manifest
        return ExpandContext(
            component.name, packed, contents, connected, manifest, overrides.get(key, {})
        )


def outputs_of(package: BuiltPackage) -> dict[str, list[str]]:
    """Return, for each component, the names that may follow it in an output reference."""
    tree, outputs = PackageTree(package), {}
    for component in package.definition.package.components:
        parts = [part for _, part in tree.parts(component) if part.outputs]
        names = [n for p in parts for n in ([p.name.split("/")[0]] if p.name else p.outputs)]
        if inner := tree.inner(component):
            names += inner.package.definition.blocks
            names += inner.nesting.exports if inner.nesting else ()
        outputs[component.name] = list(dict.fromkeys(names))
    return outputs
