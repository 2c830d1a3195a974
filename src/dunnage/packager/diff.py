"""`dunnage diff`: all that differs between two packages, with no target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Unpack

from dunnage.archive.content_store import ContentStore
from dunnage.archive.manifest import BASE_ENTRY, MANIFEST_ENTRY, PackageId
from dunnage.archive.package import SCHEMA_ENTRY, VALUES_ENTRY
from dunnage.cluster.documents import dump_documents
from dunnage.display import literal
from dunnage.events import Emit
from dunnage.frozen import Frozen
from dunnage.packager.diff_data import ABSENT, ORDER, DataPath, differing_values
from dunnage.packager.diff_files import LONGEST_TEXT, File, differing_files, text_of
from dunnage.packager.diff_masking import Masker
from dunnage.packager.diff_side import Side
from dunnage.packager.nested import PackageTree
from dunnage.packager.open import identify, open_package
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.sbom_read import SBOM_ENTRY
from dunnage.packager.settings import OpenSettings
from dunnage.process.redaction import MASK

CATEGORIES = (
    *("definition", "input", "policy", "engine", "provider", "tool", "module", "chart", "image"),
    *("download", "code", "other", "index", "build"),
)
"""`index` is what `create` worked out from the rest. `build` differs between any two builds."""
_BY_KEY = {"variables": "input", "constants": "input", "inputs": "input", "policies": "policy"}
_BY_KEY |= {"build": "build", "aggregateChecksum": "build"}
_LONGEST_VALUE = 100
_OF_ANY_BUILD = {(key,) for key in (
    "aggregateChecksum", "timestamp", "version", "terminal", "user", "signed", "provenanceFiles",
    "differential", "differentialPackageVersion", "versionRequirements", "migrations",
)}  # fmt: skip
_ABOUT_A_VARIABLE = ("description", "prompt", "sensitive", "pattern", "type", "autoIndent")


class Difference(Frozen):
    category: str
    """One of `CATEGORIES`."""
    component: str
    """Such as `outer/inner` within a nested package. Empty for the package itself."""
    name: str
    change: Literal["added", "removed", "changed"]
    before: str | None = None
    after: str | None = None
    lines: tuple[str, ...] = ()
    """For text, a unified diff. Secrets are masked here and in the values."""


class PackageDiff(Frozen):
    old: PackageId
    new: PackageId
    same: bool
    """They are the same, but for when and by what they were built."""
    differences: tuple[Difference, ...]


@explaining_os_errors()
def diff(old: StrPath, new: StrPath, **options: Unpack[PackageOptions]) -> PackageDiff:
    """Compare two packages. With `key`, both must be signed by it."""
    settings = OpenSettings.of(options)
    with (
        open_package(old, settings, to_read=True) as before,
        open_package(new, settings, to_read=True) as after,
        settings.scratch() as scratch,
    ):
        sides = Side(PackageTree(before)), Side(PackageTree(after))
        masker = Masker(
            [each for side in sides for each in side.secrets()],
            {name for side in sides for name in side.secret_names},
        )
        found = list(
            _Comparison(*sides, masker, ContentStore(scratch / "content"), settings.emit).all()
        )
    found.sort(key=lambda each: (CATEGORIES.index(each.category), each.component))
    same = all(each.category == "build" for each in found)
    return PackageDiff(
        old=identify(before), new=identify(after), same=same, differences=tuple(found)
    )


@dataclass(frozen=True)
class _Comparison:
    """Of two packages, or of two that are nested at the same place."""

    old: Side
    new: Side
    masker: Masker
    content: ContentStore
    emit: Emit
    prefix: str = ""

    def all(self) -> Iterator[Difference]:
        old, new = self.old, self.new
        yield from self._definition()
        yield from self._items()
        for name, before, after in _unequal(old.policies(), new.policies()):
            yield self._text("policy", "", name, before, after)
        yield from self._entries()
        if old.tree and new.tree:
            for path, before, after in differing_values(old.index(), new.index()):
                component, rest = (
                    (path[1], path[2:]) if path[0] == "components" and path[1:] else ("", path)
                )
                if rest:  # a whole component is listed with the definition
                    yield self._value("index", component, rest, before, after)
        for name in dict.fromkeys((*old.nested, *new.nested)):
            one, other = Side(old.nested.get(name)), Side(new.nested.get(name))
            yield from replace(self, old=one, new=other, prefix=f"{self.prefix}{name}/").all()

    def _definition(self) -> Iterator[Difference]:
        for path, before, after in differing_values(self.old.definition, self.new.definition):
            is_in_component = path[0] == "components" and path[1:2] not in ((), (ORDER,))
            component, rest = (path[1], path[2:]) if is_in_component else ("", path)
            key = rest[-1] if rest == ("metadata", "aggregateChecksum") else "".join(rest[:1])
            category = _BY_KEY.get(key, "definition")
            if category == "build" and rest[1:] not in _OF_ANY_BUILD:
                category = "definition"
            yield self._value(category, component, rest, before, after)

    def _items(self) -> Iterator[Difference]:
        """Programs and images, and the modules, charts and files that `create` downloaded."""
        for (role, component, name), before, after in _unequal(self.old.items(), self.new.items()):
            category = role if role in CATEGORIES else "other"
            facts = (each and ", ".join(sorted(each.values())) for each in (before, after))
            found = self._of(category, component, name, facts)
            digests = [
                next(iter(each)) if each and len(each) == 1 else "" for each in (before, after)
            ]
            if role == "download" and digests[1] and (digests[0] or not before):
                found = found.model_copy(update={"lines": self._lines(name, *digests)})
            yield found
            if role == "chart" and all(digests):
                pairs = differing_files(self._path(digests[0]), self._path(digests[1]), name)
                yield from (self._file(component, f"{name}: ", *each, "chart") for each in pairs)

    def _entries(self) -> Iterator[Difference]:
        """All else that the archives hold, so that no entry which differs goes unlisted."""
        told = self.old.entries_of_items() | self.new.entries_of_items() | {MANIFEST_ENTRY}
        counted: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        for name, before, after in _unequal(self.old.checksums, self.new.checksums):
            facts = [each and f"sha256:{each}" for each in (before, after)]
            if name.startswith(("images/blobs/", "dunnage/sbom/")):
                counts = counted["/".join(name.split("/")[:2])]
                counts[:] = counts[0] + bool(before), counts[1] + bool(after)
            elif name in (SBOM_ENTRY, BASE_ENTRY):
                yield self._of("build", "", name, facts)
            elif name.endswith(".tar"):
                yield from self._tar(name, before, after)
            elif name not in told:
                category = "input" if name in (VALUES_ENTRY, SCHEMA_ENTRY) else "other"
                category = "index" if name.startswith("images/") else category
                lines = self._lines(name, before, after) if after and category != "index" else ()
                yield self._of(category, "", name, facts, lines)
        for folder, (gone, come) in counted.items():
            category = "image" if folder.startswith("images") else "build"
            yield self._of(
                category, "", folder, (f"{gone} only in the old", f"{come} only in the new")
            )

    def _tar(self, entry: str, before: str | None, after: str | None) -> Iterator[Difference]:
        is_component = entry.startswith("components/")
        component = entry.removeprefix("components/").removesuffix(".tar") if is_component else ""
        pairs = differing_files(self._path(before), self._path(after), entry)
        for pair in pairs:
            name = next(each.name for each in reversed(pair) if each)
            category = "chart" if ".tgz/" in f"{name}/" else "code" if is_component else "other"
            yield self._file(component, "" if is_component else f"{entry}: ", *pair, category)
        if not pairs:  # only the tar's own headers differ
            yield self._of(
                "build", component, entry, (e and f"sha256:{e}" for e in (before, after))
            )

    def _file(
        self, component: str, label: str, old: File | None, new: File | None, category: str
    ) -> Difference:
        names = (
            each.name if label else each.name.removeprefix(f"{component}/")
            for each in (old, new)
            if each
        )
        name, lines = " -> ".join(dict.fromkeys(names)), tuple[str, ...]()
        if new and new.text is not None and (not old or old.text is not None):
            lines = self.masker.lines(new.name, (old and old.text) or "", new.text)
        facts = (each.facts if each else None for each in (old, new))
        return self._of(category, component, label + name, facts, lines)

    def _value(
        self, category: str, component: str, path: DataPath, old: Any, new: Any
    ) -> Difference:
        name = ".".join(path) or "(the component)"
        is_secret = any(map(self.masker.is_secret, path[1:])) and path[-1] not in _ABOUT_A_VARIABLE
        if is_secret and (category == "input" or (category == "index" and "config" in path)):
            return self._of(
                category, component, name, (None if e is ABSENT else MASK for e in (old, new))
            )
        if all(each is ABSENT or _fits_a_line(each) for each in (old, new)):
            about = "digest" if category == "build" else name
            shown = (
                self.masker.text(each, about) if isinstance(each, str) else each
                for each in (old, new)
            )
            return self._of(
                category, component, name, (None if e is ABSENT else literal(e) for e in shown)
            )
        texts = (
            None
            if each is ABSENT
            else f"{each}\n"
            if isinstance(each, str)
            else dump_documents([each])
            for each in (old, new)
        )
        return self._text(category, component, name, *texts, as_file="a.yaml")

    def _text(
        self,
        category: str,
        component: str,
        name: str,
        old: str | None,
        new: str | None,
        *,
        as_file: str = "",
    ) -> Difference:
        lines = self.masker.lines(as_file or name, old or "", new or "")
        return self._of(category, component, name, (each and "" for each in (old, new)), lines)

    def _of(
        self,
        category: str,
        component: str,
        name: str,
        sides: Iterable[str | None],
        lines: tuple[str, ...] = (),
    ) -> Difference:
        """`sides` says what each package has, with None for one that lacks it."""
        before, after = sides
        return Difference(
            category=category,
            component=f"{self.prefix}{component}".rstrip("/"),
            name=self.masker.text(name),
            change="added" if before is None else "removed" if after is None else "changed",
            before=before or None,
            after=after or None,
            lines=lines,
        )

    def _lines(self, name: str, before: str | None, after: str | None) -> tuple[str, ...]:
        """The line diff of two entries, if both are text."""
        texts = []
        for digest in (before, after):
            is_short = digest and self._holder(digest).size(digest) <= LONGEST_TEXT
            path = self._path(digest) if is_short else None
            texts.append(text_of(path.read_bytes()) if path else None if digest else "")
        return (
            ()
            if texts[0] is None or texts[1] is None
            else self.masker.lines(name, texts[0], texts[1])
        )

    def _holder(self, digest: str) -> Side:
        """What a differential package leaves out, the other one may have."""
        sides = sorted((self.old, self.new), key=lambda side: side.is_differential)
        return next((each for each in sides if digest in each.checksums.values()), self.new)

    def _path(self, digest: str | None) -> Path | None:
        if digest and not self.content.has(digest):
            self._holder(digest).unpack(digest, self.content, self.emit)
        return self.content.path(digest) if digest else None


def _fits_a_line(value: Any) -> bool:
    return not isinstance(value, dict | list) and len(str(value)) <= _LONGEST_VALUE


def _unequal(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> Iterator[tuple[Any, Any, Any]]:
    for key in sorted({*old, *new}):
        if old.get(key) != new.get(key):
            yield key, old.get(key), new.get(key)
