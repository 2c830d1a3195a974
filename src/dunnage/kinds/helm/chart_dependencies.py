"""A chart's dependencies at every depth. Helm fetches and checks only those of the top chart."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import load_documents
from dunnage.cluster.objects import dig, list_at
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.helm.chart_files import read_chart, with_subcharts

_DECLARING = ("Chart.yaml", "requirements.yaml")


@dataclass(frozen=True)
class LocalChart:
    folder: Path
    parents: tuple[str, ...] = ()
    """The names of the subcharts that lead to it from the top chart, its own last."""
    vendored: bool = False
    """It lies in its parent's `charts` directory, and is copied with that."""


def local_charts(top: Path) -> list[LocalChart]:
    """Return a chart's directory and those of its subcharts, each after those that it needs."""
    found: dict[Path, LocalChart] = {}

    def visit(chart: LocalChart, above: tuple[Path, ...]) -> None:
        folder = chart.folder
        if folder.resolve() in above:
            raise DunnageError(
                f"the chart {folder.name} depends on itself, through {'/'.join(chart.parents)}",
                remedy="Remove one of those dependencies from its Chart.yaml.",
            )
        if folder in found or not folder.is_dir():
            return
        below = [(each, True) for each in _vendored(folder) if each.is_dir()]
        if folder == top or lacks_dependencies(folder):
            below += (((folder / each).resolve(), False) for each in _file_paths(folder))
        for path, vendored in below:
            name = str(dig(read_yaml(path / "Chart.yaml"), "name"))
            visit(LocalChart(path, (*chart.parents, name), vendored), (*above, folder.resolve()))
        found[folder] = chart

    visit(LocalChart(top), ())
    return list(found.values())


def lacks_dependencies(folder: Path) -> bool:
    """Whether the chart declares a dependency that its `charts` directory does not hold."""
    if not (wanted := {dig(each, "name") for each in declared(folder)}):
        return False
    return bool(wanted.difference(*map(_names, _vendored(folder))))


def keep_downloads(built: Path, source: Path) -> Iterator[Path]:
    """Put the archives that Helm downloaded into the copy `built` into the chart's own `charts`.

    Helm could not choose between two versions of a chart, so the others move to a directory that
    it ignores. Yields where each went. `file://` dependencies are left out, since a packed copy
    would hide later changes to them.
    """
    for each in declared(built):
        if str(dig(each, "repository") or "file:").startswith("file:"):
            continue
        new, old = (_archives_of(dig(each, "name"), folder) for folder in (built, source))
        for name in new.keys() - old.keys():
            (source / "charts").mkdir(exist_ok=True)
            if not os.path.lexists(target := source / "charts" / name):
                with disk.replacing(target, mode=0o644) as stream:
                    stream.write(new[name].read_bytes())
        for name in sorted(old.keys() - new.keys()):
            digest = hashlib.sha256(old[name].read_bytes()).hexdigest()[:12]
            aside = source / "charts" / ".replaced" / digest / name
            aside.parent.mkdir(parents=True, exist_ok=True)
            yield old[name].replace(aside)


def _archives_of(chart: str, folder: Path) -> dict[str, Path]:
    """The archives in `charts` that hold a chart of this name, by their file names."""
    return {
        each.name: each for each in _vendored(folder) if each.is_file() and chart in _names(each)
    }


def _names(vendored: Path) -> set[Any]:
    if vendored.is_dir():
        return {dig(read_yaml(vendored / "Chart.yaml"), "name")}
    files = read_chart(vendored.read_bytes(), vendored.name)
    return {dig(_parsed(files, f"{top}/Chart.yaml"), "name") for top in _tops(files)}


def missing_subcharts(archive: Mapping[str, bytes]) -> Iterator[Problem]:
    """Name each dependency that a chart in a finished archive declares and does not hold."""
    files = dict(with_subcharts(archive))

    def check(folder: str) -> Iterator[Problem]:
        below = [f"{folder}/charts/{name}" for name in _tops(files, f"{folder}/charts/")]
        held = {dig(_parsed(files, f"{each}/Chart.yaml"), "name") for each in below}
        for file in _DECLARING:
            for each in list_at(_parsed(files, f"{folder}/{file}"), "dependencies"):
                if (name := dig(each, "name")) not in held:
                    yield Problem(
                        f"the chart {folder} lacks its dependency {name}, which cannot be deployed",
                        remedy="If you need it, use the chart's directory as 'localPath'.",
                        severity="warning",
                    )
        for each in below:
            yield from check(each)

    for top in _tops(files):
        yield from check(top)


def declared(folder: Path) -> list[Any]:
    """The entries under `dependencies`."""
    files = (read_yaml(folder / name) for name in _DECLARING)
    return [each for data in files for each in list_at(data, "dependencies")]


def repositories(folder: Path) -> list[str]:
    return [str(dig(each, "repository") or "") for each in declared(folder)]


def absolute_dependencies(folder: Path) -> list[Path]:
    return [each.resolve() for each in _file_paths(folder) if each.is_absolute()]


def read_yaml(file: Path) -> Any:
    documents = load_documents(disk.read_text(file), str(file)) if file.is_file() else []
    return documents[0] if documents else None


def _file_paths(folder: Path) -> list[Path]:
    local = (each for each in repositories(folder) if each.startswith("file:"))
    return [Path(each.removeprefix("file://")) for each in local]


def _vendored(folder: Path) -> list[Path]:
    """The directories and archives that Helm loads from `charts`."""
    entries = sorted(folder.glob("charts/[!._]*"))
    return [
        e for e in entries if (e / "Chart.yaml").is_file() or (e.suffix == ".tgz" and e.is_file())
    ]


def _tops(files: Mapping[str, bytes], prefix: str = "") -> list[str]:
    """The names of the charts' directories that lie directly under `prefix`."""
    below = (path.removeprefix(prefix).partition("/") for path in files if path.startswith(prefix))
    return [name for name, _, rest in below if rest == "Chart.yaml"]


def _parsed(files: Mapping[str, bytes], path: str) -> Any:
    with suppress(DunnageError):  # Helm says what is wrong with it
        return next(iter(load_documents(disk.decode(files.get(path, b"")), path)), None)
    return None
