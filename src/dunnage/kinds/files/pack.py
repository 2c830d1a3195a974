"""Checking `files`, and laying them out in the component's tar as Zarf does."""

from __future__ import annotations

import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from dunnage.actions.archiver import decompress
from dunnage.archive.errors import check_space
from dunnage.archive.tarball import size_of
from dunnage.definition.lookalikes import LOOKALIKE, meant_reference
from dunnage.definition.tolerated import ToleratedByZarf
from dunnage.errors import DunnageError, Problem, blaming
from dunnage.kinds.files.settings import File
from dunnage.protocol.pack import LintContext, PackContext
from dunnage.protocol.pinning import download_pinned
from dunnage.sources import http
from dunnage.sources.walker import Walker

_PINNED_URL = re.compile(r"(.+)@([0-9a-fA-F]{64})")
_TOKEN = re.compile(r"###ZARF_(VAR|CONST)_\w+###")


def lint_files(files: Sequence[File], context: LintContext) -> Iterator[Problem]:
    for index, file in enumerate(files):
        for key, summary, remedy in _faults(file, context.definition.folder / file.source):
            yield Problem(summary, remedy=remedy, location=context.locate("files", index, key))
        yield from _unfilled_paths(file, index, context)
        if not file.is_url and (context.definition.folder / file.source).exists():
            yield from context.walker(file.source).problems(
                context.locate("files", index, "source")
            )


def _unfilled_paths(file: File, index: int, context: LintContext) -> Iterator[Problem]:
    for key, paths in (("target", [file.target]), ("symlinks", file.symlinks)):
        for path in paths:
            meant = (e for e in LOOKALIKE.finditer(path) if meant_reference(e, context.definition))
            if found := _TOKEN.search(path) or next(meant, None):
                yield ToleratedByZarf(
                    f"{found[0]} is not filled in a path, and would become part of the file's name",
                    remedy="Use a package template, or move the file in an onDeploy action.",
                    location=context.locate("files", index, key),
                )


def _faults(file: File, source: Path) -> Iterator[tuple[str, str, str]]:
    if file.is_url:
        if not file.source.lower().startswith(("https://", "http://")):
            yield "source", "a file's URL must be https or http", "Write such a URL, or a path."
    elif not source.exists():
        remedy = "The path is relative to the definition."
        yield "source", f"the file {file.source} does not exist", remedy
    elif source.is_dir() and (file.shasum or file.extract_path):
        key = "shasum" if file.shasum else "extractPath"
        yield key, f"'{key}' needs a file, and {file.source} is a directory", "Remove it."
    names_folder = file.target.rpartition("/")[2] in ("", ".", "..", "~", "###ZARF_TEMP###")
    if names_folder and not file.extract_path and (file.is_url or source.is_file()):
        yield (
            "target",
            f"the target {file.target} is a directory",
            "End it with the file's own name.",
        )


def pack_files(files: Sequence[File], context: PackContext) -> None:
    for index, file in enumerate(files):
        with blaming(context.locate("files", index)):
            source = _fetch_source(file, context, context.scratch / str(index))
            _check(file, source)
            packed = context.folder / file.packed_at(index)
            if file.is_url or file.extract_path:
                _copy(file, source, packed)
            else:
                _copy_local(file, context.walker(file.source), packed)
            packed.chmod(0o700 if file.executable or packed.is_dir() else 0o600)


def _fetch_source(file: File, context: PackContext, scratch: Path) -> Path:
    source, shown = context.definition.folder / file.source, file.source
    if file.is_url:
        pinned = _PINNED_URL.fullmatch(file.source)
        url = pinned[1] if pinned else file.source
        # With extractPath, `shasum` is that of the extracted file.
        sha256 = pinned[2].lower() if pinned else None if file.extract_path else file.shasum
        fixed, shown = bool(file.shasum), http.shown(url)
        source = download_pinned(url, sha256 or None, "file", file.target, context, fixed=fixed)
    if not file.extract_path:
        return source
    decompress(source, scratch, only=file.extract_path, shown_as=shown)
    extracted = scratch / file.extract_path.lstrip("/")
    if extracted.is_symlink():
        raise DunnageError(
            f"{file.extract_path} is a link to {extracted.readlink()}",
            remedy="Name the file that it leads to.",
        )
    return extracted


def _check(file: File, source: Path) -> None:
    if not file.shasum:
        return
    name = file.extract_path or (http.shown(file.source) if file.is_url else file.source)
    if source.is_dir():
        raise DunnageError(f"'shasum' needs a file, and {name} is a directory", remedy="Remove it.")
    with source.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    if found != file.shasum:
        raise DunnageError(
            f"the checksum of {name} is wrong",
            detail=f"expected: {file.shasum}\nfound:    {found}",
            remedy="The file is damaged or has changed. Accept the new checksum only if you "
            "know why.",
        )


def _copy_local(file: File, walker: Walker, packed: Path) -> None:
    packed.parent.mkdir(parents=True, exist_ok=True)
    files = (path for _, path in walker.entries() if not path.is_dir())
    check_space(packed.parent, sum(path.lstat().st_size for path in files), f"pack {file.source}")
    walker.copy(packed)


def _copy(file: File, source: Path, packed: Path) -> None:
    packed.parent.mkdir(parents=True, exist_ok=True)
    shown = http.shown(file.source) if file.is_url else file.source
    check_space(packed.parent, size_of(source), f"pack {shown}")
    try:
        if source.is_dir():
            shutil.copytree(source, packed, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copyfile(source, packed)
    except shutil.Error as error:
        causes = error.args[0]
        cause = causes[0][2] if isinstance(causes, list) else causes
        raise DunnageError(
            f"cannot copy {file.source}: {cause}", remedy="Check the path and its permissions."
        ) from error
