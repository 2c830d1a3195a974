"""Finds or fetches Helm, kubectl and the other helpers, for a package that lacks them."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dunnage import disk, host
from dunnage.archive.content_store import ContentStore
from dunnage.archive.manifest import Carried
from dunnage.definition.models import Tool
from dunnage.errors import DunnageError, suggest
from dunnage.events import Emit, ignore
from dunnage.process.capture import capture
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.versions import Constraints


@dataclass(frozen=True)
class Helper:
    conda: str
    versions: str
    """Those that may be taken from PATH."""
    go_package: bytes
    version_arguments: tuple[str, ...]
    spellings: tuple[str, ...] = ()
    """Its command under `zarf tools`, and that command's aliases."""
    in_kit: bool = True

    def version_of(self, program: Path) -> str | None:
        """Ask the program, and leave out what a vendor has added to the number."""
        said = capture([program, *self.version_arguments], env=os.environ).stdout
        found = re.search(rb"\d+\.\d+\.\d+", said)
        return found[0].decode() if found else None


HELPERS = {
    # Helm 3 has no server-side apply.
    "helm": Helper(
        "kubernetes-helm=4.2.*",
        "~> 4.0",
        b"helm.sh/helm/",
        ("version", "--template={{.Version}}"),
        ("helm",),
    ),
    # Kustomize 5 came with kubectl 1.27.
    "kubectl": Helper(
        "kubernetes-client=1.34.*",
        "~> 1.27",
        b"k8s.io/kubectl/pkg/cmd",
        ("version", "--client"),
        ("kubectl", "k"),
    ),
    "yq": Helper("go-yq=4.*", "~> 4.18", b"github.com/mikefarah/yq/", ("--version",), ("yq",)),
    # --rego-version came with 0.57. conda-forge's build tells only the version of its OPA.
    "conftest": Helper(
        "conftest=0.68.*", ">= 0.57", b"github.com/open-policy-agent/conftest/", ("--version",)
    ),
    # Earlier versions take no login from the environment.
    "crane": Helper(
        "crane=0.21.*",
        ">= 0.21.0",
        b"github.com/google/go-containerregistry/cmd/crane",
        ("version",),
        ("registry", "r", "crane"),
    ),
    "git-lfs": Helper(
        "git-lfs=3.*", "~> 3.0", b"github.com/git-lfs/git-lfs/", ("version",), in_kit=False
    ),
    # These two are large, and the far side of the gap seldom needs them.
    "cosign": Helper(
        "cosign=3.*",
        "~> 3.0",
        b"github.com/sigstore/cosign/",
        ("version",),
        ("trusted-root",),
        in_kit=False,
    ),
    "syft": Helper(
        "syft=1.*",
        "~> 1.0",
        b"github.com/anchore/syft/cmd/syft",
        ("--version",),
        ("sbom", "s", "syft"),
        in_kit=False,
    ),
}
_STRICT = {"helm": "Helm 4", "crane": "crane 0.21 or later"}
"""Those whose version on PATH is checked. Of the others, any will do."""


def helper_tool(name: str) -> Tool:
    if name not in HELPERS:
        raise DunnageError(f"dunnage does not fetch '{name}'", remedy=suggest(name, HELPERS))
    return Tool(name=name, conda=HELPERS[name].conda)


def fetch_helper(name: str, emit: Emit = ignore) -> Path:
    """Fetch a tool from conda-forge into the cache, and return its path."""
    from dunnage.sources.tools import fetch_tool

    with tempfile.TemporaryDirectory(prefix="dunnage-") as scratch:
        fetcher = Fetcher(cache=host.cache_folder(), scratch=Path(scratch), emit=emit)
        tool, platform = helper_tool(name), host.this_platform()
        carried = fetch_tool(tool, platform=platform, base=Path(), fetcher=fetcher)
    disk.write_private(_marker(name), carried.model_dump_json().encode())
    return _program(carried, fetcher.content)


def find_helper(name: str, folders: list[str] | None = None) -> Path | None:
    """Look for a tool in the cache, in the kit, and then in `folders` or on PATH, offline."""
    if cached := _cached(name):
        return _program(cached, _cache())
    if (kit := host.kit_folder()) and (kit / "bin" / name).is_file():
        return kit / "bin" / name
    for folder in os.get_exec_path() if folders is None else folders:
        if (found := shutil.which(name, path=folder)) and _is_suitable(name, Path(found)):
            return Path(found)
    return None


def helper_for_building(name: str, emit: Emit = ignore) -> Path:
    """Find a tool, or else fetch it, since `create` may use the network."""
    return find_helper(name) or fetch_helper(name, emit)


def adopt_helper(name: str, content: ContentStore) -> Carried:
    """Copy a tool into `content`, so that removal does not depend on the cache or on PATH."""
    if cached := _cached(name):
        for blob in cached.files.values():
            content.adopt(_cache(), blob.digest)
        return cached
    if (found := find_helper(name)) is None:
        raise missing_helper(name)
    files = {name: content.add_file(found)}
    platform = host.this_platform()
    return Carried(role="tool", name=name, platform=platform, files=files, executable=name)


def missing_helper(name: str) -> DunnageError:
    wanted = _STRICT.get(name, name)
    return DunnageError(
        f"this needs {wanted}, which is not in the package, in dunnage's cache or on PATH",
        remedy=f"Fetch it with `dunnage tools fetch {name}`, or put it on PATH.",
    )


def _is_suitable(name: str, path: Path) -> bool:
    if name not in _STRICT:
        return True
    helper = HELPERS[name]
    return Constraints(helper.versions).allows(helper.version_of(path) or "")


def _cache() -> ContentStore:
    return ContentStore(host.cache_folder() / "content")


def _marker(name: str) -> Path:
    return host.cache_folder() / "helpers" / f"{name}.json"


def _cached(name: str) -> Carried | None:
    try:
        carried = Carried.model_validate_json(_marker(name).read_bytes())
    except (OSError, ValueError):
        return None
    return carried if all(_cache().has(blob.digest) for blob in carried.files.values()) else None


def _program(carried: Carried, content: ContentStore) -> Path:
    return content.folder(carried.files, carried.links) / carried.executable
