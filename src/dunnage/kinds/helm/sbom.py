"""Charts for the SBOM."""

from __future__ import annotations

from contextlib import suppress
from typing import IO, Any

from dunnage import disk
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.cluster.go_yaml import load_documents
from dunnage.errors import DunnageError
from dunnage.kinds.helm.chart_files import read_chart
from dunnage.kinds.helm.settings import Chart
from dunnage.protocol.sbom import Inventory, public_address


def chart_ingredient(chart: Chart, inventory: Inventory) -> Ingredient:
    """List a chart by the name and version in its Chart.yaml, not those in the definition."""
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
    with suppress(DunnageError):
        for path, data in read_chart(archive.read(), "the chart").items():
            if path.partition("/")[2] == "Chart.yaml":
                # Read so, a version such as 1.10 stays text.
                facts, *_ = load_documents(disk.decode(data), path, unquoted=str) or [{}]
                return facts if isinstance(facts, dict) else {}
    return {}
