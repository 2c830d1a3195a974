"""`dunnage sbom`: prints or exports a package's SBOM."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Unpack

from dunnage.errors import DunnageError
from dunnage.packager.open import open_package
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.sbom_read import DOCUMENT, document_in, opened_sbom, write_sbom
from dunnage.packager.settings import OpenSettings


@explaining_os_errors()
def sbom(source: StrPath, **options: Unpack[PackageOptions]) -> dict[str, Any]:
    """Return the CycloneDX document of a built package."""
    settings = OpenSettings.of(options)
    with (
        open_package(source, settings, to_read=True) as package,
        opened_sbom(package, settings) as tar,
    ):
        for member in tar:
            if member.name == DOCUMENT:
                return document_in(member, package)
    raise DunnageError(
        "the package has Zarf's SBOMs, which are Syft's JSON files and not CycloneDX",
        remedy="Write them out with --output DIR. `dunnage create` always adds CycloneDX.",
    )


@explaining_os_errors()
def export_sbom(
    source: StrPath, output: StrPath = ".", **options: Unpack[PackageOptions]
) -> list[Path]:
    """Write the SBOM's files, dunnage's or Zarf's, to `output/PACKAGE_NAME`."""
    settings = OpenSettings.of(options)
    with open_package(source, settings, to_read=True) as package:
        return write_sbom(package, output, settings)
