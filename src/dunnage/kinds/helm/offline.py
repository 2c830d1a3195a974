"""Rendering a chart or a manifest with no cluster, for `inspect` and the `dev` commands."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dunnage import disk, limits
from dunnage.cluster.documents import Object, dump_documents, load_objects
from dunnage.cluster.objects import SOURCE, annotation, dig, hook_events, without_source
from dunnage.definition.values import merge_values
from dunnage.errors import DunnageError, Problem
from dunnage.events import Warned
from dunnage.kinds.helm.chart import ChartRecipe, filled_in, merged_values, read_recipe
from dunnage.kinds.helm.cli import open_helm
from dunnage.kinds.helm.find_images import annotated_images, images_in, is_reference
from dunnage.kinds.helm.patches import patched
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.protocol.offline import MappedValue, Rendering
from dunnage.protocol.steps import Run
from dunnage.templating.templater import Templater

# A whole text or a flag's value, with a path and a tag that is no port.
_LIKE_AN_IMAGE = re.compile(r'["=]([\w.:-]+(?:/[a-z0-9._-]+)+:(?!\d+")\w[\w.-]*(?:@sha256:\w+)?)"')


def render_entry(
    entry: Chart | Manifest, run: Run, kube_version: str | None
) -> Iterator[Rendering]:
    templater = Templater(run)
    recipe = read_recipe(entry, run, templater)

    def after_patches(objects: Sequence[Object]) -> list[Object]:
        # With no cluster, a chart may leave out an object that a patch is for.
        namespace = entry.namespace or "default"
        return list(
            filter(None, patched(run, objects, recipe.patches, namespace, must_match=False))
        )

    if isinstance(recipe, ChartRecipe):
        objects = after_patches(_template(recipe, run, templater, kube_version))
        yield Rendering(
            "chart",
            entry.name,
            entry.name,
            "".join(f"---\n{_with_source(each)}" for each in objects),
            list(map(without_source, objects)),
            merged_values(recipe.values),
            _images(objects, annotated_images(recipe.files, recipe.values)),
            _possible_images(objects),
        )
        return
    for path, source, template in recipe.entry.packed_files():
        text = filled_in(run.files() / path, source, templater, template=template)
        objects = after_patches(load_objects(text, source))
        yield Rendering(
            "manifest",
            entry.name,
            path.rpartition("/")[2],
            dump_documents(objects) if recipe.patches else text,
            objects,
            images=_images(objects),
            possible_images=_possible_images(objects),
        )


def mapped_values(chart: Chart, run: Run) -> Iterator[MappedValue]:
    """Read the chart's defaults and schema. Values files that are Go templates are left out."""
    if not chart.values:
        return
    files = ChartRecipe(chart, run.files() / chart.archive_entry, []).files
    top = min((path for path in files if path.endswith("/Chart.yaml")), key=len).partition("/")[0]
    defaults = merged_values([disk.decode(files.get(f"{top}/values.yaml", b""))])
    for index, source in enumerate(chart.all_values_files):
        text = disk.read_text(run.files() / chart.values_entry(index), shown_as=source)
        if index < len(chart.values_files) or "{{" not in text:
            defaults = merge_values(defaults, merged_values([text]))
    try:
        schema = limits.load_json(files.get(f"{top}/values.schema.json", b"{}"), "a chart's schema")
    except ValueError:
        summary = f"the schema of the chart {chart.name} is not JSON, so only its defaults are used"
        run.emit(Warned(problem=Problem(summary, severity="warning")))
        schema = {}
    for each in chart.values:
        target = _keys(each.target_path)
        if target and target[-1] not in (dig(defaults, *target[:-1]) or {}):
            raise DunnageError(
                f"the chart {chart.name} has no value {each.target_path}",
                remedy="Correct the 'targetPath', or give it a default in a file of valuesFiles.",
            )
        excluded = list(map(_keys, each.exclude_paths))
        yield MappedValue(
            _keys(each.source_path), dig(defaults, *target), _schema_at(schema, target), excluded
        )


def _template(
    recipe: ChartRecipe, run: Run, templater: Templater, kube_version: str | None
) -> list[Object]:
    flags = [f"--namespace={recipe.entry.namespace}", "--include-crds"]
    flags += [f"--kube-version={kube_version}"] if kube_version else []
    with open_helm(run, None) as helm:
        command = ["template", recipe.entry.release, *recipe.arguments(helm), *flags]
        text, crds = helm.render(command, f"cannot render the chart {recipe.entry.name}")
    return [*load_objects(crds, "the chart's crds"), *recipe.objects_in(text, templater)]


def _images(objects: Sequence[Object], listed: Iterable[Any] = ()) -> frozenset[str]:
    """The images of these objects and `listed`, with those that still lack a variable's value."""
    texts = (each for each in (*listed, *images_in(objects)) if isinstance(each, str))
    return frozenset(t for t in texts if is_reference(t) or "###" in t or t.endswith(":"))


def _possible_images(objects: Sequence[Object]) -> frozenset[str]:
    searched = [
        each
        for each in objects
        if each["kind"] not in ("CustomResourceDefinition", "Secret")
        and hook_events(each) != ["test"]
    ]
    return frozenset(_LIKE_AN_IMAGE.findall(json.dumps(searched, default=str)))


def _with_source(obj: Object) -> str:
    source = annotation(obj, SOURCE)
    return (f"# Source: {source}\n" if source else "") + dump_documents([without_source(obj)])


def _keys(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.split(".")))


def _schema_at(schema: Any, path: Sequence[str]) -> dict[str, Any]:
    for key in path:
        schema = dig(schema, "properties", key) or dig(schema, "additionalProperties")
    return schema if isinstance(schema, dict) else {}
