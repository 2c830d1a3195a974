"""Charts for the SBOM."""

from __future__ import annotations

import tarfile
from contextlib import suppress
from typing import IO, Any

import yaml

from dunnage.archive.ingredients import Ingredient, package_url
from dunnage.kinds.helm.settings import Chart
from dunnage.kinds.inventory import Inventory, public_address


def chart_ingredient(chart: Chart, inventory: Inventory) -> Ingredient:
    """By the name and version in its Chart.yaml, which the definition's need not be."""
    with inventory.packed_file(chart.archive_entry) as file:
        facts = _chart_yaml(file) if file else {}
    name = str(facts.get("name") or chart.repo_name or chart.name)
    version = str(facts.get("version") or chart.version)
    digest, source = inventory.sha256_of(chart.archive_entry), public_address(chart.url)
    checksum = digest and f"sha256:{digest}"
    purl = package_url("generic", [name], version, checksum=checksum, repository_url=source)
    return Ingredient(
        role="chart", name=name, version=version, sha256=digest, purl=purl, source=source
    )


def _chart_yaml(archive: IO[bytes]) -> dict[str, Any]:
    unreadable = (tarfile.TarError, OSError, EOFError, yaml.YAMLError)
    with suppress(*unreadable), tarfile.open(fileobj=archive) as tar:
        for member in tar:
            if member.isreg() and member.name.partition("/")[2] == "Chart.yaml":
                # This loader leaves a version such as 1.10 as text.
                facts = yaml.load(tar.extractfile(member) or "", yaml.BaseLoader)
                return facts if isinstance(facts, dict) else {}
    return {}
