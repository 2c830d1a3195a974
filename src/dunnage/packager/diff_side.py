"""One of the two packages that `dunnage diff` compares, as plain data."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dunnage.archive.content_store import ContentStore
from dunnage.archive.manifest import BASE_ENTRY, Carried, PackageManifest, blob_entry
from dunnage.events import Emit
from dunnage.oci.layout import images_held
from dunnage.packager.diff_secret_data import secret_data_in
from dunnage.packager.nested import PackageTree
from dunnage.process.redaction import is_telling
from dunnage.secret_names import is_secret_name, named_secrets

# Each of these is compared by itself. The places of keys serve only messages.
_NOT_IN_THE_INDEX = {"tools", "downloaded", "policies", "locations", "components"}


@dataclass(frozen=True)
class Side:
    tree: PackageTree | None
    """None where only the other side nests a package."""

    @cached_property
    def manifest(self) -> PackageManifest:
        return self.tree.package.manifest if self.tree else PackageManifest()

    @cached_property
    def checksums(self) -> Mapping[str, str]:
        return self.tree.package.contents.checksums if self.tree else {}

    @cached_property
    def definition(self) -> dict[str, Any]:
        data = self.tree.package.definition.document.data if self.tree else {}
        return {"build": {}, "metadata": {}, **data}

    @cached_property
    def nested(self) -> dict[str, PackageTree]:
        """By the component that nests each."""
        if not (tree := self.tree):
            return {}
        return {
            name: inner for name, each in tree.components.items() if (inner := tree.inner(each))
        }

    @property
    def is_differential(self) -> bool:
        outer = self.tree and self.tree.outer
        return BASE_ENTRY in self.checksums or bool(outer and Side(outer).is_differential)

    @cached_property
    def secret_names(self) -> set[str]:
        """In capitals, from this package and those within it."""
        found = set()
        for tree in self.tree.with_inner() if self.tree else ():
            found |= {
                each.name for each in tree.package.definition.package.variables if each.sensitive
            }
            for component in tree.components.values():
                found.update(*(part.secret_variables for _, part in tree.parts(component)))
        return found

    def secrets(self) -> Iterator[str]:
        """The values in the definitions that are marked or named as secret."""
        for tree in self.tree.with_inner() if self.tree else ():
            package = tree.package.definition.package
            given: list[tuple[str, Any]] = [(each.name, each.default) for each in package.variables]
            given += ((each.name, each.value) for each in package.constants)
            given += (item for each in package.components for item in each.inputs.items())
            found = [*named_secrets(tree.package.definition.document.data)]
            found += secret_data_in(tree.package.definition.document.data)
            for name, value in given:
                if is_secret_name(name) or name.upper().replace("-", "_") in self.secret_names:
                    found += named_secrets(value, secret=True)
            yield from (
                each
                for each in found
                if is_telling(each) and not each.startswith(("${{", "###ZARF_"))
            )

    def items(self) -> dict[tuple[str, str, str], dict[str, str]]:
        """By role, component and name: what to show for each content that the package has of it."""
        found: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)

        def add(key: tuple[str, str, str], version: str, digest: str) -> None:
            found[key][digest] = f"{version} sha256:{digest}".strip()

        programs = [("", each) for each in self.manifest.tools]
        for component, blocks in self.manifest.components.items():
            programs += ((component, p) for packed in blocks.values() for p in packed.carried)
        for component, each in programs:
            add(
                (each.role, component, f"{each.name} ({each.platform})"),
                each.version,
                _digest(each),
            )
        for component, ingredients in self.manifest.downloaded.items():
            for item in ingredients:
                add((item.role, component, item.name), item.version, item.sha256 or item.commit)
        for name, top in images_held(self.tree.package.contents).items() if self.tree else ():
            add(("image", "", name), "", top.hex)
        return dict(found)

    def entries_of_items(self) -> set[str]:
        """The entries that programs, downloads and nested packages account for."""
        digests = {blob.digest for blob in self.manifest.blobs()}
        for inner in self.nested.values():
            digests |= {inner.definition_blob.digest, *inner.package.contents.checksums.values()}
        return set(map(blob_entry, digests))

    def policies(self) -> dict[str, str]:
        """The text of each file, by a name that tells its policy."""
        found: dict[str, str] = {}
        for policy in self.manifest.policies:
            found |= {f"{policy.name}: {name}": text for name, text in policy.files.items()}
            for number, files in enumerate(policy.data, 1):
                found |= {f"{policy.name}, data {number}: {n}": text for n, text in files.items()}
        return found

    def index(self) -> dict[str, Any]:
        """The rest of the manifest, which a deploy goes by as much as by the code."""
        data = self.manifest.model_dump(mode="json", exclude=_NOT_IN_THE_INDEX)
        data["policies"] = [
            each.model_dump(mode="json", exclude={"files", "data"})
            for each in self.manifest.policies
        ]
        data["components"] = {
            name: {
                key: packed.data
                for key, packed in blocks.items()
                if packed.data and not (name in self.nested and "entries" in packed.data)
            }
            for name, blocks in self.manifest.components.items()
        }
        return dict(_without_places(data))

    def size(self, digest: str) -> int:
        names = (name for name, each in self.checksums.items() if each == digest)
        return next((self.tree.package.contents.size(name) for name in names if self.tree), 0)

    def unpack(self, digest: str, content: ContentStore, emit: Emit) -> None:
        if self.tree:
            self.tree.package.unpack([digest], content, emit)


def _digest(program: Carried) -> str:
    """That of its one file, or else one of all its files and links."""
    if len(program.files) == 1 and not program.links and program.executable in program.files:
        return program.files[program.executable].digest
    described = program.model_dump(mode="json", include={"files", "links", "executable"})
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()


def _without_places(data: Any) -> Any:
    """A file and a line serve only messages, and their text may hold a secret."""
    if isinstance(data, dict):
        is_place = data.keys() == {"file", "line", "text"}
        return (
            "a place in the code" if is_place else {k: _without_places(v) for k, v in data.items()}
        )
    return [_without_places(each) for each in data] if isinstance(data, list) else data
