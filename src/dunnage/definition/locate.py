"""Telling a definition from an archive, and finding its file. It imports no model."""

from __future__ import annotations

from pathlib import Path

from dunnage.errors import DunnageError

FILE_NAMES = ("dunnage.yaml", "zarf.yaml")


def find_definition(path: Path) -> Path:
    """`path` is the file itself, or its directory."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise DunnageError(f"{path} does not exist", remedy="Name the directory of dunnage.yaml.")
    for name in FILE_NAMES:
        if (path / name).exists():
            return path / name
    near = [file.name for name in FILE_NAMES if (file := path / f"{name[:-5]}.yml").exists()]
    raise DunnageError(
        f"there is no dunnage.yaml or zarf.yaml in {path.resolve()}",
        remedy=f"Rename {near[0]} to end in .yaml." if near else "Name a directory that has one.",
    )


def is_definition(source: str | Path) -> bool:
    path = Path(source)
    return "://" not in str(source) and (path.is_dir() or path.suffix in (".yaml", ".yml"))
