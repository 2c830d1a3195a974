"""A part's chart or manifest with its variables and values filled in. This needs no cluster."""

from __future__ import annotations

import hashlib
import re
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dunnage.cluster.documents import Object, dump_documents, load_objects
from dunnage.cluster.objects import SOURCE, mapping_at
from dunnage.errors import DunnageError
from dunnage.kinds.helm.chart_files import read_chart, with_subcharts
from dunnage.kinds.helm.cli import Helm
from dunnage.kinds.helm.releases import ReleaseId
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.kinds.helm.values import filled_in, large_integers, merged_values, values_texts
from dunnage.protocol.steps import Run
from dunnage.templating.in_yaml import fill_yaml
from dunnage.templating.templater import Templater

TOKEN = re.compile(r"###ZARF_[A-Z0-9_]+###")


def entry_of(run: Run) -> Chart | Manifest:
    model = Chart if run.step.kind == "charts" else Manifest
    return model.model_validate(run.step.desired.settings)


def release_of(run: Run) -> ReleaseId:
    entry, context = entry_of(run), run.context
    namespace = context.namespace or entry.namespace or "default"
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

    @cached_property
    def files(self) -> dict[str, bytes]:
        return dict(with_subcharts(read_chart(self.archive.read_bytes(), self.entry.name)))

    def digests(self) -> dict[str, str]:
        """The digests of the chart's files, since `helm package` gives an archive new times."""
        kept = (path for path in self.files if not path.endswith(".lock"))
        return {path: hashlib.sha256(self.files[path]).hexdigest() for path in kept}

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

    def arguments(self, helm: Helm) -> list[str | Path]:
        """An empty chart. The objects reach Helm by post-rendering, so it reads no braces."""
        chart = {"apiVersion": "v2", "name": self.chart_name, "version": f"0.1.{int(time.time())}"}
        return [helm.write("raw/Chart.yaml", dump_documents([chart])).parent]


Recipe = ChartRecipe | ManifestRecipe


def read_recipe(entry: Chart | Manifest, run: Run, templater: Templater) -> Recipe:
    files = run.files()
    if isinstance(entry, Chart):
        values = values_texts(entry, files, templater)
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
        return ChartRecipe(entry, files / entry.archive_entry, values, integers)
    name = entry.chart_name(run.context.package, run.context.component)
    objects: list[Object] = []
    for path, source, template in entry.packed_files():
        text = filled_in(files / path, source, templater, template=template)
        for each in load_objects(text, source):
            mapping_at(each, "metadata", "annotations")[SOURCE] = f"{name}/{path}"
            objects.append(each)
    return ManifestRecipe(entry, name, objects)
