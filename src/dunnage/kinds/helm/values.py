"""A chart's values, in Zarf's order: files, templated files, variables, mapped values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import dump_documents, load_documents, unshared
from dunnage.cluster.objects import dig
from dunnage.definition.values import merge_values
from dunnage.errors import DunnageError, suggest
from dunnage.kinds.helm.settings import Chart, ChartValue
from dunnage.secret_names import is_secret_name
from dunnage.templating.in_yaml import fill_yaml
from dunnage.templating.templater import Templater, with_unix_lines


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
