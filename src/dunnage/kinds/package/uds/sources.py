"""Where each package of a bundle is, and what its definition says if it is on this machine."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import host
from dunnage.archive.reader import Archive
from dunnage.definition.document import parse_document, read_document
from dunnage.definition.references import places_at
from dunnage.errors import DunnageError
from dunnage.kinds.package.uds.files import BundledPackage

_ARCHITECTURE = "###ZARF_PKG_ARCH###"


@dataclass(frozen=True)
class Source:
    written: str
    """The value of `package.source`."""
    definition: dict[str, Any] = field(default_factory=dict)
    """Empty if the package is remote, or has not been built."""
    note: str = ""

    def is_init(self, package: BundledPackage) -> bool:
        if self.definition:
            return self.definition.get("kind") == "ZarfInitConfig"
        names = (package.name, package.repository.rpartition("/")[2])
        return "init" in names or Path(package.path).name.startswith("zarf-init-")

    @property
    def shows_all_variables(self) -> bool:
        """False if the definition could not be read, or if its imports may bring more."""
        return bool(self.definition) and not any(
            found for _, found in places_at(self.definition, "components.*.import")
        )

    def variables(self) -> dict[str, bool]:
        """The variables that the package declares, and whether each is sensitive."""
        listed = (each for _, each in places_at(self.definition, "variables.*"))
        return {str(v.get("name")): bool(v.get("sensitive")) for v in listed if isinstance(v, dict)}


def relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def find_source(package: BundledPackage, beside: Path, target: Path, architecture: str) -> Source:
    """`beside` is the bundle's directory, and `target` the definition's."""
    if bool(package.repository) == bool(package.path):
        summary = f"the package {package.name} needs either 'repository' or 'path', and not both"
        raise DunnageError(summary, remedy="Fix that in the bundle.")
    path = beside / package.path
    if package.path.endswith((".tar.zst", ".tar")):
        return Source(relative(path, target), _definition_in(path))
    if not package.ref:
        raise DunnageError(f"the package {package.name} has no 'ref'", remedy="Give its version.")
    version, at, digest = package.ref.partition("@")
    if package.flavor and version and not version.endswith(f"-{package.flavor}"):
        version += f"-{package.flavor}"
    if package.repository:
        repository = package.repository.removeprefix("oci://")
        if re.fullmatch(r"sha256:\w{64}", package.ref):
            return Source(f"oci://{repository}@{package.ref}")
        return Source(f"oci://{repository}{':' * bool(version)}{version}{at}{digest}")
    stem = "zarf-init" if package.name == "init" else f"zarf-package-{package.name}"
    names = [f"{stem}-{_ARCHITECTURE}-{version}{suffix}" for suffix in (".tar.zst", ".tar")]
    for name in names:
        archive = path / name.replace(_ARCHITECTURE, architecture or host.architecture())
        if archive.is_file():
            return Source(relative(path / name, target), _definition_in(archive))
    return _not_built(package, path, relative(path / names[0], target), target)


def _not_built(package: BundledPackage, folder: Path, archive: str, target: Path) -> Source:
    """Take its directory if that has this package's definition, and builds it in only one way."""
    written = _definition_in(folder / "zarf.yaml")
    if [each for _, each in places_at(written, "metadata.name")] != [package.name]:
        written = {}
    is_open = places_at(written, "components.*.only.flavor") or "###ZARF_PKG_TMPL" in str(written)
    if not written or is_open:
        return Source(archive, written, f"{package.name} is not built yet: create {archive} first.")
    note = (
        f"{package.name} is not built yet, so `create` builds it from its directory, whatever "
        f"its version. To take the archive, change its source to {archive}."
    )
    return Source(relative(folder, target), written, note)


def _definition_in(file: Path) -> dict[str, Any]:
    data = None
    with suppress(DunnageError, OSError):  # `lint` and `create` report it
        if file.suffix == ".yaml":
            data = read_document(file).data
        else:
            with Archive(file) as archive:
                data = parse_document(archive.definition.decode(errors="replace"), file.name).data
    return data if isinstance(data, dict) else {}
