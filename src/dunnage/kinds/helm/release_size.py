"""Estimating the size of the Secret in which Helm will store a release."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from typing import Any

from dunnage import disk, limits
from dunnage.cluster.documents import Object, dump_documents, load_documents
from dunnage.cluster.objects import SOURCE, annotation, without_source
from dunnage.errors import Problem
from dunnage.kinds.helm.chart import ChartRecipe, Recipe, merged_values

_LIMIT = 1 << 20
_NOT_FILES = ("Chart.yaml", "values.yaml")


def oversize(recipe: Recipe, objects: Sequence[Object], hooks: Sequence[Object]) -> Problem | None:
    """Refuse a release that cannot fit in one Secret, and name its largest parts.

    The estimate is a little low, so that a release that fits always passes.
    """
    parts: dict[str, Any] = {}
    if isinstance(recipe, ChartRecipe):
        parts = _chart_files(recipe.files) | {"the values": merged_values(recipe.values)}
    for each in (*objects, *hooks):
        source = annotation(each, SOURCE)
        text = f"---\n# Source: {source}\n{dump_documents([without_source(each)])}"
        parts.setdefault(f"the objects of {source}", []).append(text)
    if (size := _stored_size(parts.values())) <= _LIMIT:
        return None
    largest = sorted(((_stored_size([v]), name) for name, v in parts.items()), reverse=True)[:3]
    return Problem(
        f"the release is too large: Helm would store {size // 1024:,} KiB in one Secret, "
        f"and the size limit of a Secret is {limits.in_units(_LIMIT)}",
        "\n".join(f"{each // 1024:,} KiB: {name}" for each, name in largest if each >= 1024),
        "Split it into several charts or manifests, or list unused files in .helmignore.",
    )


def _chart_files(files: Mapping[str, bytes]) -> dict[str, Any]:
    """Helm stores the top chart's files, in base64, and none of its subcharts'."""
    parts: dict[str, Any] = {}
    for path, data in files.items():
        name = path.partition("/")[2]
        if name in _NOT_FILES:
            parts[path] = load_documents(disk.decode(data), path)
        elif not name.startswith("charts/"):
            parts[path] = {"name": name, "data": base64.b64encode(data).decode()}
    return parts


def _stored_size(parts: Any) -> int:
    text = json.dumps(list(parts), separators=(",", ":"), ensure_ascii=False, default=str)
    return len(gzip.compress(text.encode(errors="replace"))) * 4 // 3
