"""A part's chart or manifest with its variables and values filled in. This needs no cluster."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import Object, dump_documents, load_documents, load_objects, unshared
from dunnage.cluster.objects import SOURCE, dig, mapping_at
from dunnage.definition.values import merge_values
from dunnage.errors import DunnageError, suggest
from dunnage.kinds.helm.chart_files import read_chart, with_subcharts
from dunnage.kinds.helm.cli import Helm
from dunnage.kinds.helm.override_values import override_values
from dunnage.kinds.helm.overrides import ChartPart
from dunnage.kinds.helm.patches import LoadedPatch, load_patch, patch_name
from dunnage.kinds.helm.releases import ReleaseId
from dunnage.kinds.helm.settings import Chart, ChartValue, Manifest
from dunnage.protocol.steps import Run
from dunnage.secret_names import is_secret_name
from dunnage.templating.in_yaml import fill_yaml
from dunnage.templating.templater import Templater, with_unix_lines

TOKEN = re.compile(r"###ZARF_[A-Z0-9_]+###")
_IN_CRDS = re.compile(r"[^/]+/(charts/[^/]+/)*crds/")


def entry_of(run: Run) -> Chart | Manifest:
    model = ChartPart if run.step.kind == "charts" else Manifest
    return model.model_validate(run.step.desired.settings)


def release_of(run: Run) -> ReleaseId:
    entry, context = entry_of(run), run.context
    overriding = entry.override.namespace if isinstance(entry, ChartPart) else ""
    namespace = overriding or context.namespace or entry.namespace or "default"
    if isinstance(entry, Chart):
        return ReleaseId(namespace, entry.release)
    return ReleaseId(namespace, entry.release(context.package, context.component))


@dataclass(frozen=True)
class ChartRecipe:
    entry: Chart
    archive: Path
    values: list[str]
    integers: tuple[tuple[str, int], ...] = ()
    """Those of `values` that Helm is given again with `--set`, so that they print in full."""
    patches: tuple[LoadedPatch, ...] = ()

    @cached_property
    def files(self) -> dict[str, bytes]:
        return dict(with_subcharts(read_chart(self.archive.read_bytes(), self.entry.name)))

    def digests(self) -> dict[str, str]:
        """The digests of the chart's files, since `helm package` gives an archive new times."""
        kept = (path for path in self.files if not path.endswith(".lock"))
        return {path: hashlib.sha256(self.files[path]).hexdigest() for path in kept}

    @property
    def has_crds(self) -> bool:
        """Whether it or a subchart has a `crds` directory."""
        return any(_IN_CRDS.match(path) for path in self.files)

    def mentions(self, *words: str) -> bool:
        templates = [data for path, data in self.files.items() if "/templates/" in path]
        texts = [*templates, *(each.encode() for each in self.values)]
        return any(word.encode() in text for text in texts for word in words)

    def objects_in(self, rendered: str, templater: Templater) -> list[Object]:
        """Tokens are replaced in what a chart renders, but not those that a value brought."""
        brought = set(TOKEN.findall("".join(self.values))) & set(TOKEN.findall(rendered))
        for token in sorted(brought):
            is_its_own = any(token.encode() in data for data in self.files.values())
            if is_its_own and templater.replace(token) != token:
                raise DunnageError(
                    f"a value holds the text {token}, which the chart {self.entry.name} uses too",
                    detail="In what the chart renders, the two cannot be told apart.",
                    remedy="Change the value, or move the chart's token to a file of valuesFiles.",
                )
        source = f"what the chart {self.entry.name} renders"
        return load_objects(templater.replace(rendered, fill_yaml, but=brought), source)

    def arguments(self, helm: Helm) -> list[str | Path]:
        arguments: list[str | Path] = [self.archive.absolute()]
        for index, text in enumerate(self.values):
            arguments.append(f"--values={helm.write(f'values-{index}.yaml', text).name}")
        arguments += (f"--set={path}={number}" for path, number in self.integers)
        return arguments + ["--skip-schema-validation"] * (not self.entry.schema_validation)


@dataclass(frozen=True)
class ManifestRecipe:
    entry: Manifest
    chart_name: str
    objects: list[Object]
    patches: tuple[LoadedPatch, ...] = ()

    def arguments(self, helm: Helm) -> list[str | Path]:
        """An empty chart. The objects reach Helm by post-rendering, so it reads no braces."""
        chart = {"apiVersion": "v2", "name": self.chart_name, "version": f"0.1.{int(time.time())}"}
        return [helm.write("raw/Chart.yaml", dump_documents([chart])).parent]


Recipe = ChartRecipe | ManifestRecipe


def read_recipe(entry: Chart | Manifest, run: Run, templater: Templater) -> Recipe:
    files = run.files()
    patches = tuple(
        each
        for index in range(len(entry.patches))
        for each in load_patch(entry, index, _patch_text(entry, index, files, templater))
    )
    if isinstance(entry, Chart):
        values = values_texts(entry, files, templater)
        if isinstance(entry, ChartPart) and (outer := override_values(entry, run, templater)):
            values[-1] = dump_documents([merge_values(merged_values(values[-1:]), outer)])
        merged = merged_values(values)
        run.named_secrets.add_named(merged)
        # A number that the author wrote in a values file stays as Helm reads it there.
        desired = run.step.desired
        tokens = [each.value for each in (*desired.variables.values(), *desired.constants.values())]
        given = set(re.findall(r"-?\d+", " ".join([*tokens, values[-1]])))
        integers = tuple(
            (path, number)
            for path, number in large_integers(merged)
            if str(number) in given and not run.redactor.reveals(number)
        )
        return ChartRecipe(entry, files / entry.archive_entry, values, integers, patches)
    name = entry.chart_name(run.context.package, run.context.component)
    objects: list[Object] = []
    for path, source, template in entry.packed_files():
        text = filled_in(files / path, source, templater, template=template)
        for each in load_objects(text, source):
            mapping_at(each, "metadata", "annotations")[SOURCE] = f"{name}/{path}"
            objects.append(each)
    return ManifestRecipe(entry, name, objects, patches)


def _patch_text(entry: Chart | Manifest, index: int, files: Path, templater: Templater) -> str:
    file = files / entry.patch_entry(index)
    return filled_in(file, patch_name(entry, index), templater, template=False)


def filled_in(file: Path, source: str, templater: Templater, *, template: bool) -> str:
    text = with_unix_lines(disk.read_text(file, shown_as=source))
    text = templater.replace(text, fill_yaml, template=template)
    return (
        templater.finish(templater.render({source: text})[source], fill_yaml) if template else text
    )


def values_texts(chart: Chart, files: Path, templater: Templater) -> list[str]:
    """The values files for Helm, weakest first. They stay text, so Helm decides each type."""
    texts = []
    for index, source in enumerate(chart.all_values_files):
        template = index >= len(chart.values_files)
        text = filled_in(files / chart.values_entry(index), source, templater, template=template)
        # Helm would name a private file in its error, and not the user's.
        if not all(isinstance(each, dict) for each in load_documents(text, source)):
            raise DunnageError(f"the values file {source} is not a mapping of keys to values")
        texts.append(text)
    overrides: dict[str, Any] = {}
    for variable in chart.variables:
        if (value := templater.variable(variable.name)) is not None:
            overrides = _with(overrides, f".{variable.path}", value)
    for mapping in chart.values:
        overrides = _with(overrides, mapping.target_path, _source(mapping, templater.values()))
    return [*texts, dump_documents([overrides])]


def merged_values(texts: Sequence[str]) -> dict[str, Any]:
    documents = (each for text in texts for each in load_documents(text, "a values file"))
    return reduce(merge_values, documents, {})


def large_integers(data: Any, path: str = "") -> Iterator[tuple[str, int]]:
    """Yield large integers with their paths for `--set`. From a file, Helm prints `1e+06`."""
    if isinstance(data, dict):
        for key in (each for each in data if each and not is_secret_name(each)):
            escaped = re.sub(r"[\\.,=\[]", r"\\\g<0>", key)
            yield from large_integers(data[key], f"{path}.{escaped}" if path else escaped)
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from large_integers(item, f"{path}[{index}]")
    elif isinstance(data, int) and 10**6 <= abs(data) < 2**63:
        yield path, data


def _keys(path: str) -> list[str]:
    return path.split(".")[1:] if path != "." else []


def _source(mapping: ChartValue, values: dict[str, Any]) -> Any:
    found = unshared(values)
    for path in mapping.exclude_paths:
        *parents, last = _keys(path)
        if isinstance(parent := dig(found, *parents), dict):
            parent.pop(last, None)
    for key in _keys(mapping.source_path):
        known = found if isinstance(found, dict) else {}
        if key not in known:
            raise DunnageError(
                f"the chart takes {mapping.source_path}, and the package's values have no '{key}'",
                detail=suggest(key, known, noun="keys there"),
                remedy="Give it in a values file, or with --set-values.",
            )
        found = known[key]
    return found


def _with(overrides: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    for key in reversed(_keys(path)):
        value = {key: value}
    if not isinstance(value, dict):
        raise DunnageError(
            "only a mapping can be given to the top of a chart's values",
            remedy="Give the 'targetPath' a key, such as .replicas.",
        )
    return merge_values(overrides, value)
