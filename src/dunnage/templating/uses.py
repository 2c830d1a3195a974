"""The variable and constant tokens that files, manifests and charts use."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.errors import Location, Problem, suggest
from dunnage.kinds.files.settings import File
from dunnage.kinds.helm.settings import Chart, Manifest
from dunnage.sources.elf import mapped
from dunnage.templating.token import Token

# Lower case too: such a token is never replaced, so it is a mistake.
_USE = re.compile(r"###ZARF_(VAR|CONST)_([\w-]+?)###")
_READ_BY_HELM = re.compile(r"/templates/|/values\.yaml\Z")
_GO_COMMENT = re.compile(r"(?s)\{\{-? ?/\*.*?\*/ ?-?\}\}")


@dataclass(frozen=True)
class TokenUse:
    is_constant: bool
    name: str
    location: Location

    def as_unknown(self, known: Collection[str]) -> Problem:
        noun, token = ("constant", "CONST") if self.is_constant else ("variable", "VAR")
        remedy = (
            f"{suggest(self.name, known, noun=f'{noun}s')} Otherwise declare it under '{noun}s'"
        )
        return Problem(
            f"nothing declares or sets the {noun} of ###ZARF_{token}_{self.name}###",
            "The token would be deployed as it is written.",
            f"{remedy}." if self.is_constant else f"{remedy}, or pass `--set {self.name}=…`.",
            self.location,
        )


def uses_in_sources(blocks: Mapping[str, Any], folder: Path) -> Iterator[TokenUse]:
    """In the single local files that a component's blocks name."""
    for file in blocks.get("files", ()):
        if not (file.is_url or file.extract_path):
            yield from _in_file(folder / file.source, file.source, file.target)
    names = [name for each in blocks.get("manifests", ()) for name in each.files]
    names += (name for each in blocks.get("charts", ()) for name in each.all_values_files)
    for name in (each for each in names if "://" not in each):
        yield from _in_file(folder / name, name)


def uses_in_root_module(kind: str, packed: Mapping[str, Any]) -> Iterator[TokenUse]:
    """`create` has listed them in what it packed."""
    listed = packed.get("tokens", {}) if kind in ("terraform", "terragrunt") else {}
    for token, location in listed.items():
        _, sort, name = token.split("_", 2)
        yield TokenUse(sort == "CONST", name, Location(**location))


def reads_tokens(kind: str) -> bool:
    """Whether `uses_in_part` is for this kind."""
    return kind in ("files", "manifests", "charts")


def uses_in_part(kind: str, settings: Any, folder: Path) -> Iterator[TokenUse]:
    """`folder` is the component's tar, unpacked."""
    if kind == "files":
        for index, file in enumerate(map(File.model_validate, settings)):
            packed = folder / file.packed_at(index)
            name = file.target if file.is_url or file.extract_path else file.source
            for path in (each for each in (packed, *packed.rglob("*")) if not each.is_symlink()):
                below = path.relative_to(packed)
                yield from _in_file(path, str(name / below), str(file.target / below))
    elif kind == "manifests":
        manifest = Manifest.model_validate(settings)
        for index, name in enumerate(manifest.files):
            yield from _in_file(folder / manifest.file_entry(index), name)
        for index, name in enumerate(manifest.kustomizations):
            yield from _in_file(folder / manifest.kustomization_entry(index), f"{name} (as built)")
    else:
        yield from _in_chart(Chart.model_validate(settings), folder)


def _in_chart(chart: Chart, folder: Path) -> Iterator[TokenUse]:
    from dunnage.kinds.helm.chart_files import read_chart, with_subcharts

    for index, name in enumerate(chart.all_values_files):
        yield from _in_file(folder / chart.values_entry(index), name)
    archive = (folder / chart.archive_entry).read_bytes()
    for path, data in with_subcharts(read_chart(archive, chart.name)):
        if b"###ZARF_" in data and _READ_BY_HELM.search(path) and not path.endswith("NOTES.txt"):
            text = _GO_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), disk.decode(data))
            yield from _in_text(text, path, is_yaml=True)


def _in_file(path: Path, name: str, target: str | None = None) -> Iterator[TokenUse]:
    """One with no `target` is YAML for the cluster."""
    from dunnage.kinds.files.targets import is_text
    from dunnage.process.redaction import without_url_secrets

    if not path.is_file() or (target and not is_text(path)):
        return
    with mapped(path) as data:
        if target and data.find(b"###ZARF_") < 0:
            return
    is_yaml = not target or any(each.endswith((".yaml", ".yml")) for each in (name, target))
    yield from _in_text(disk.decode(path.read_bytes()), without_url_secrets(name), is_yaml=is_yaml)


def _in_text(text: str, name: str, *, is_yaml: bool) -> Iterator[TokenUse]:
    found = {Token(*each.span(), ""): each for each in _USE.finditer(text)}
    if found and is_yaml:
        from dunnage.templating.yaml_scalars import find_scalars

        for token in find_scalars(text, list(found)).comments:
            del found[token]
    line, counted = 1, 0
    for each in found.values():
        line += text.count("\n", counted, counted := each.start())
        yield TokenUse(each[1] == "CONST", each[2], Location(name, line))
