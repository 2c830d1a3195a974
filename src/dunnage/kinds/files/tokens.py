"""Finding the Zarf tokens and the values that `files` use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dunnage.kinds.files.settings import File
from dunnage.kinds.files.targets import is_text
from dunnage.protocol.tokens import TokenUse
from dunnage.protocol.value_uses import ValueUse
from dunnage.sources.elf import mapped
from dunnage.templating.uses import uses_in_file, values_in_file


def in_sources(files: Sequence[File], folder: Path) -> Iterator[TokenUse]:
    for file in files:
        if not (file.is_url or file.extract_path):
            yield from _in_file(folder / file.source, file.source, file.target)


def in_packed(files: Sequence[File], folder: Path) -> Iterator[TokenUse]:
    for index, file in enumerate(files):
        packed = folder / file.packed_at(index)
        name = file.target if file.is_url or file.extract_path else file.source
        for path in (each for each in (packed, *packed.rglob("*")) if not each.is_symlink()):
            below = path.relative_to(packed)
            yield from _in_file(path, str(name / below), str(file.target / below))


def values_in_packed(
    files: Sequence[File], folder: Callable[[], Path | None]
) -> Iterator[ValueUse]:
    for index, file in enumerate(files):
        if file.template and (unpacked := folder()):
            packed = unpacked / file.packed_at(index)
            for path in (packed, *packed.rglob("*")):
                if not path.is_symlink() and path.is_file() and is_text(path):
                    yield from values_in_file(path, str(file.target / path.relative_to(packed)))


def _in_file(path: Path, name: str, target: str) -> Iterator[TokenUse]:
    if not (path.is_file() and is_text(path)):
        return
    with mapped(path) as data:
        if data.find(b"##ZARF_") < 0:
            return
    is_yaml = any(each.endswith((".yaml", ".yml")) for each in (name, target))
    # A placed file may be another program's template, such as a workflow with `${{ vars.X }}`.
    yield from uses_in_file(path, name, is_yaml=is_yaml, references=False)
