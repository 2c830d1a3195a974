"""Checking charts and manifests, and laying their files out as Zarf does."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

from dunnage import disk
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.cluster.go_yaml import load_documents
from dunnage.errors import DunnageError, Location, Problem, blaming, raise_errors
from dunnage.kinds.helm.chart import TOKEN
from dunnage.kinds.helm.chart_files import chart_problems, read_chart
from dunnage.kinds.helm.chart_sources import ChartSource, building_helper
from dunnage.kinds.helm.empty_manifests import empty_problem
from dunnage.kinds.helm.kustomize_files import kustomization_problems
from dunnage.kinds.helm.patches import load_patch
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.protocol.pack import Inventory, LintContext, PackContext, public_address
from dunnage.protocol.pinning import download_pinned, pin_fetched
from dunnage.sources.http import shown
from dunnage.sources.logins import moving_login
from dunnage.templating.kustomize import build_with_tokens, kustomize_command, run_kustomize

_FROM_THE_FOLDER = "The path is relative to the definition."
_TOKEN_LINE = re.compile(rf"(?m)^[ \t]*{TOKEN.pattern}")
_PINNED = re.compile(r"(.+)@([0-9a-fA-F]{64})")


def lint_charts(charts: Sequence[Chart], context: LintContext) -> Iterator[Problem]:
    yield from _repeated_names("charts", charts, context)
    for index, chart in enumerate(charts):
        path = context.definition.folder / chart.local_path
        if chart.local_path and not (path.is_file() or (path / "Chart.yaml").is_file()):
            fault = "has no Chart.yaml" if path.exists() else "does not exist"
            place = context.locate("charts", index, "localPath")
            yield Problem(f"the chart {chart.local_path} {fault}", "", _FROM_THE_FOLDER, place)
        elif chart.local_path:
            place = context.locate("charts", index, "localPath")
            yield from chart_problems(context.walker(chart.local_path), place)
        yield from _missing(chart.values_files, context, "charts", index, "valuesFiles")
        templated = chart.templated_values_files
        yield from _missing(templated, context, "charts", index, "templatedValuesFiles")
        yield from _patch_problems(chart, context, "charts", index)


def lint_manifests(manifests: Sequence[Manifest], context: LintContext) -> Iterator[Problem]:
    yield from _repeated_names("manifests", manifests, context)
    for index, manifest in enumerate(manifests):
        yield from _missing(manifest.files, context, "manifests", index, "files")
        yield from _patch_problems(manifest, context, "manifests", index)
        for number, name in enumerate(manifest.files):
            if "://" not in name and (file := context.definition.folder / name).is_file():
                place = context.locate("manifests", index, "files", number)
                yield from filter(None, [empty_problem(file.read_bytes(), name, place)])
        for number, name in enumerate(manifest.kustomizations):
            place = context.locate("manifests", index, "kustomizations", number)
            if (context.definition.folder / name).is_dir():
                yield from kustomization_problems(context.walker(name), place)
            elif not _is_remote_kustomization(name, context):
                yield Problem(f"there is no directory {name}", "", _FROM_THE_FOLDER, place)


def _patch_problems(
    entry: Chart | Manifest, context: LintContext, *path: str | int
) -> Iterator[Problem]:
    for index, patch in enumerate(entry.patches):
        place = context.locate(*path, "patches", index, "path" if patch.path else "patch")
        if faults := list(_file_problems(patch.path, context, place) if patch.path else ()):
            yield from faults
        elif "://" not in patch.path:
            try:
                file = context.definition.folder / patch.path
                _check_patch(entry, index, patch.patch or disk.read_text(file, shown_as=patch.path))
            except DunnageError as error:
                yield from error.about(location=place).problems


def _check_patch(entry: Chart | Manifest, index: int, text: str) -> None:
    """Check a patch's form. One with a token that may bring whole lines is left to the plan."""
    if not _TOKEN_LINE.search(text):
        load_patch(entry, index, TOKEN.sub("token", text))


def _pack_patches(entry: Chart | Manifest, context: PackContext, key: str, position: int) -> None:
    for index, patch in enumerate(entry.patches):
        with blaming(context.locate(key, position, "patches", index)):
            data = patch.patch.encode()
            if patch.path:
                data = _read(patch.path, "manifest", f"{entry.name}:{key}:patch:{index}", context)
            _check_patch(entry, index, disk.decode(data))
            _write(context, entry.patch_entry(index), data)


def pack_charts(charts: Sequence[Chart], context: PackContext) -> None:
    for index, chart in enumerate(charts):
        with blaming(context.locate("charts", index)):
            _write(context, chart.archive_entry, ChartSource(chart, context).archive())
            for number, source in enumerate(chart.all_values_files):
                data = _read(source, "values", f"{chart.name}:{number}", context)
                _write(context, chart.values_entry(number), data)
        _pack_patches(chart, context, "charts", index)


def pack_manifests(manifests: Sequence[Manifest], context: PackContext) -> None:
    for index, manifest in enumerate(manifests):
        for number, source in enumerate(manifest.files):
            with blaming(context.locate("manifests", index, "files", number)):
                data = _read(source, "manifest", f"{manifest.name}:{number}", context)
                _write_manifest(context, manifest.file_entry(number), source, data)
        for number, source in enumerate(manifest.kustomizations):
            with blaming(context.locate("manifests", index, "kustomizations", number)):
                built = _kustomize(source, manifest, context)
                if _is_remote_kustomization(source, context):
                    name = f"{manifest.name}:kustomization:{number}"
                    pin_fetched(built, "manifest", name, context, source)
                _write_manifest(context, manifest.kustomization_entry(number), source, built)
        _pack_patches(manifest, context, "manifests", index)


def _write_manifest(context: PackContext, entry: str, source: str, data: bytes) -> None:
    name = shown(source) if "://" in source else source
    raise_errors(filter(None, [empty_problem(data, name)]))
    _write(context, entry, data)


def _kustomize(source: str, manifest: Manifest, context: PackContext) -> bytes:
    remote = _is_remote_kustomization(source, context)
    address, env = moving_login(source, os.environ, kustomize=True)
    command = kustomize_command(
        building_helper("kubectl", context),
        any_directory=manifest.kustomize_allow_any_directory,
        plugins=manifest.enable_kustomize_plugins,
    )
    build = partial(run_kustomize, command, env, shown(source) if remote else source)
    folder = (context.definition.folder / source).absolute()
    return build(address) if remote else build_with_tokens(folder, context.scratch, build)


def _is_remote_kustomization(name: str, context: LintContext) -> bool:
    looks_remote = "://" in name or name.startswith(("git@", "github.com/"))
    return looks_remote and not (context.definition.folder / name).exists()


def _read(source: str, role: str, name: str, context: PackContext) -> bytes:
    if "://" not in source:
        return (context.definition.folder / source).read_bytes()
    pinned = _PINNED.fullmatch(source)
    url, sha256 = (pinned[1], pinned[2].lower()) if pinned else (source, None)
    return download_pinned(url, sha256, role, name, context).read_bytes()


def _write(context: PackContext, entry: str, data: bytes) -> None:
    disk.write_private(context.folder / entry, data, durable=False)


def _missing(names: Sequence[str], context: LintContext, *path: str | int) -> Iterator[Problem]:
    for index, name in enumerate(names):
        yield from _file_problems(name, context, context.locate(*path, index))


def _file_problems(name: str, context: LintContext, place: Location) -> Iterator[Problem]:
    if "://" in name:
        return
    if (context.definition.folder / name).is_file():
        yield from context.walker(name).problems(place)
    else:
        yield Problem(f"there is no file {name}", "", _FROM_THE_FOLDER, place)


def _repeated_names(
    key: str, entries: Sequence[Chart | Manifest], context: LintContext
) -> Iterator[Problem]:
    names = [each.name for each in entries]
    for index, name in enumerate(names):
        if name in names[:index]:
            summary = f"two of this component's {key} are named '{name}'"
            yield Problem(summary, "", "Rename one.", context.locate(key, index, "name"))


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
