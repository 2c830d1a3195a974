"""The models of `dunnage/manifest.json`: what `create` found and bundled, beyond the definition."""

from __future__ import annotations

import posixpath
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
)

from dunnage import formats
from dunnage.archive import errors
from dunnage.archive.content_store import Blob
from dunnage.archive.sbom_items import Ingredient
from dunnage.definition.policies import Policy
from dunnage.errors import Location
from dunnage.frozen import Frozen

MANIFEST_ENTRY = "dunnage/manifest.json"
BASE_ENTRY = "dunnage/base.json"
"""Only in a differential package: what it leaves out."""


def blob_entry(digest: str) -> str:
    return f"dunnage/blobs/sha256/{digest}"


def component_entry(name: str) -> str:
    return f"components/{name}.tar"


def location_key(path: tuple[str | int, ...]) -> str:
    return ".".join(map(str, path))


def inside(path: str) -> str:
    """Return a path from a package, or refuse it if it leads out of its directory."""
    if posixpath.normpath(path.replace("\\", "/")).split("/")[0] in ("", "..") or "\0" in path:
        raise errors.outside(path)
    return path


Inside = Annotated[str, AfterValidator(inside)]


class Carried(Frozen):
    """A bundled program for one platform. The archive holds each of its files only once."""

    role: str
    """`engine`, `provider` or `tool`."""
    name: Inside
    """For a provider, its full address: `HOST/NAMESPACE/TYPE`."""
    version: Inside = ""
    platform: Inside
    files: dict[str, Blob]
    links: dict[str, str] = {}
    executable: Inside = ""
    """Which of `files` or `links` to run. For an engine or a tool, its directory goes on PATH."""

    @field_validator("links")
    @classmethod
    def _stay_inside(cls, links: dict[str, str]) -> dict[str, str]:
        """Refuse links that lead outside, so that `create` fails where a deploy would."""
        for name, target in links.items():
            inside(posixpath.join(posixpath.dirname(name), target))
        return links

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.files.values())


class Packed(Frozen):
    """What one kind packed for one component."""

    data: dict[str, Any] = {}
    """For the kind alone to read."""
    carried: tuple[Carried, ...] = ()
    blobs: tuple[Blob, ...] = Field((), exclude_if=lambda blobs: not blobs)
    """Other content that its steps read from the content store. The archive holds each once."""


class PackageId(Frozen):
    name: str
    version: str = ""
    digest: str
    """The SHA-256 of `zarf.yaml`, which holds the checksum of everything else."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


class PluginId(Frozen):
    distribution: str
    version: str


class PackageManifest(Frozen):
    format: int = formats.PACKAGE
    platforms: tuple[str, ...] = ()
    tools: tuple[Carried, ...] = ()
    components: dict[str, dict[str, Packed]] = {}
    """By component name, then by kind."""
    plugins: dict[str, PluginId] = {}
    """Those that packed it, by kind."""
    downloaded: dict[str, tuple[Ingredient, ...]] = {}
    """By component name: what its kinds noted for the SBOM while they packed."""
    local_states: dict[str, tuple[str, ...]] = {}
    """By node name: the state files that lay beside its code, from the definition's directory."""
    policies: tuple[Policy, ...] = ()
    locations: dict[str, Location] = {}
    """Where each key stood in the source definition, so that errors can name the user's line."""

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Omit later keys when empty, so older digests and saved plans still match."""
        later = ("localStates", "policies")
        return {key: value for key, value in dump(self).items() if value or key not in later}

    def carried(self) -> list[Carried]:
        """Return every bundled program, once."""
        packed = (each for kinds in self.components.values() for each in kinds.values())
        programs = [*self.tools, *(program for each in packed for program in each.carried)]
        return list({program.model_dump_json(): program for program in programs}.values())

    def blobs(self) -> list[Blob]:
        """Return the files of the bundled programs, and the kinds' other content."""
        packed = (each for kinds in self.components.values() for each in kinds.values())
        files = (blob for program in self.carried() for blob in program.files.values())
        return [*files, *(blob for each in packed for blob in each.blobs)]

    def packed(self, component: str, kind: str) -> Packed:
        return self.components.get(component, {}).get(kind) or Packed()
