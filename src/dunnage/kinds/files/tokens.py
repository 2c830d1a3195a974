"""Finding the Zarf tokens and the Go templates that `files` use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from dunnage.archive.component_tar import ComponentTar, PackedFile
from dunnage.kinds.files.settings import File
from dunnage.kinds.files.targets import is_text, on_disk
from dunnage.protocol.tokens import TokenUse
from dunnage.templating.uses import template_in_bytes, uses_in_bytes


def in_sources(files: Sequence[File], folder: Path) -> Iterator[TokenUse]:
    for file in files:
        if not (file.is_url or file.extract_path) and (path := folder / file.source).is_file():
            yield from _in_file(on_disk(path), file.source, file.target)


def in_packed(files: Sequence[File], tar: ComponentTar) -> Iterator[TokenUse]:
    for index, file in enumerate(files):
        name = file.target if file.is_url or file.extract_path else file.source
        for below, packed in tar.payload(file.packed_at(index)).items():
            yield from _in_file(packed, str(name / below), str(file.target / below))


def templates_in_packed(files: Sequence[File], tar: ComponentTar) -> Iterator[tuple[str, str]]:
    for index, file in enumerate(files):
        for below, packed in tar.payload(file.packed_at(index)).items() if file.template else ():
            if is_text(packed):
                yield template_in_bytes(packed.read(), str(file.target / below))


def _in_file(file: PackedFile, name: str, target: str) -> Iterator[TokenUse]:
    if is_text(file) and file.contains(b"##ZARF_"):
        is_yaml = any(each.endswith((".yaml", ".yml")) for each in (name, target))
        # It may be another program's template, such as a workflow with `${{ vars.X }}`.
        yield from uses_in_bytes(file.read(), name, is_yaml=is_yaml, references=False)
