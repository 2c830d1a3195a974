"""Reading the objects in the `crds` directories of a chart and of its enabled subcharts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object, load_objects
from dunnage.kinds.helm.chart import ChartRecipe, Recipe
from dunnage.kinds.helm.chart_files import read_chart, write_chart
from dunnage.kinds.helm.cli import open_helm
from dunnage.protocol.steps import Run


def chart_crds(run: Run, cluster: Cluster, recipe: Recipe) -> list[Object]:
    """Ask Helm for them, since conditions, tags and aliases decide which subcharts count.

    Helm lists them only when it renders an install, so it gets the chart without its templates.
    """
    if not (isinstance(recipe, ChartRecipe) and recipe.has_crds):
        return []
    name, version = recipe.entry.name, cluster.api.json("GET", "/version")["gitVersion"]
    bare = _without_templates(read_chart(recipe.archive.read_bytes(), name))
    with open_helm(run, None) as helm:
        arguments = replace(recipe, archive=helm.write("crds.tgz", bare)).arguments(helm)
        command = ["template", *arguments, "--include-crds", f"--kube-version={version}"]
        _, printed = helm.render(command, f"cannot render the chart {name}")
    return load_objects(printed, f"the crds directory of the chart {name}")


def _without_templates(files: Mapping[str, bytes]) -> bytes:
    kept = {}
    for path, data in files.items():
        parts = path.partition("/")[2].split("/")
        while parts[0] == "charts" and parts[2:]:
            parts = parts[2:]
        if parts[0] == "charts" and path.endswith(".tgz"):
            kept[path] = _without_templates(read_chart(data, path))
        elif parts[0] != "templates":
            kept[path] = data
    return write_chart(kept)
