"""Finding the Zarf tokens and the values that charts and manifests use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from dunnage import disk
from dunnage.archive.component_tar import ComponentTar
from dunnage.kinds.helm.chart_files import read_chart, with_subcharts
from dunnage.kinds.helm.overrides import ChartPart
from dunnage.kinds.helm.patches import patch_name
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.protocol.tokens import TokenUse
from dunnage.protocol.value_uses import ValueUse
from dunnage.templating.uses import (
    template_in_file,
    uses_in_file,
    uses_in_text,
    values_in_templates,
)

_READ_BY_HELM = re.compile(r"/templates/|/values\.yaml\Z")
_GO_COMMENT = re.compile(r"(?s)\{\{-? ?/\*.*?\*/ ?-?\}\}")


def in_entries(entries: Iterable[Chart | Manifest], folder: Path) -> Iterator[TokenUse]:
    for entry in entries:
        names = [*(entry.all_values_files if isinstance(entry, Chart) else entry.files)]
        for index, patch in enumerate(entry.patches):
            names += filter(None, [patch.path])
            yield from uses_in_text(patch.patch, patch_name(entry, index))
        for name in (each for each in names if "://" not in each):
            yield from uses_in_file(folder / name, name)


def _in_patches(entry: Chart | Manifest, folder: Path) -> Iterator[TokenUse]:
    for index, patch in enumerate(entry.patches):
        yield from uses_in_file(
            folder / entry.patch_entry(index), patch.path or patch_name(entry, index)
        )


def in_manifest(manifest: Manifest, folder: Path) -> Iterator[TokenUse]:
    yield from _in_patches(manifest, folder)
    for path, name, _ in manifest.packed_files():
        shown = f"{name} (as built)" if name in manifest.kustomizations else name
        yield from uses_in_file(folder / path, shown)


def in_chart(chart: ChartPart, folder: Path) -> Iterator[TokenUse]:
    overrides = chart.override.model_dump_json()
    yield from uses_in_text(overrides, f"the overrides of {chart.name}", is_yaml=False)
    yield from _in_patches(chart, folder)
    for index, name in enumerate(chart.all_values_files):
        yield from uses_in_file(folder / chart.values_entry(index), name)
    archive = (folder / chart.archive_entry).read_bytes()
    for path, data in with_subcharts(read_chart(archive, chart.name)):
        if b"###ZARF_" in data and _READ_BY_HELM.search(path) and not path.endswith("NOTES.txt"):
            text = _GO_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), disk.decode(data))
            yield from uses_in_text(text, path)


def templates_in_manifest(manifest: Manifest, tar: ComponentTar) -> Iterator[tuple[str, str]]:
    for path, name, is_template in manifest.packed_files():
        if is_template:
            yield from template_in_file(tar.folder() / path, name)


def templates_in_chart(chart: Chart, tar: ComponentTar) -> Iterator[tuple[str, str]]:
    for index, name in enumerate(chart.templated_values_files, len(chart.values_files)):
        yield from template_in_file(tar.folder() / chart.values_entry(index), name)


def values_in_manifest(manifest: Manifest, tar: ComponentTar) -> Iterator[ValueUse]:
    return values_in_templates(templates_in_manifest(manifest, tar))


def values_in_chart(chart: Chart, tar: ComponentTar) -> Iterator[ValueUse]:
    yield from values_in_templates(templates_in_chart(chart, tar))
    for each in chart.values:
        path = tuple(filter(None, each.source_path.split(".")))
        yield ValueUse(path, "needs", f"the chart {chart.name}")
