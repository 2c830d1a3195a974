"""What `--plugin` names: an installed distribution, a wheel, or a project's directory."""

from __future__ import annotations

import os
import sys
import tempfile
import tomllib
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from packaging.tags import sys_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from dunnage import disk, host
from dunnage.archive import errors, extract
from dunnage.errors import DunnageError, suggest
from dunnage.process.capture import capture

_BUILD_WHEEL = """
import pkgutil, sys
backend, output, *folders = sys.argv[1:]
sys.path[:0] = folders
pkgutil.resolve_name(backend).build_wheel(output)
"""


def find_plugin(named: str, scratch: Path, installed: Mapping[str, str]) -> metadata.Distribution:
    """Resolve a `--plugin` value. `installed` maps each kind to its distribution."""
    path = host.typed_path(named)
    if path.suffix == ".whl":
        return _unpacked(path, scratch)
    if (path / "pyproject.toml").is_file():
        return _unpacked(_built(path, scratch), scratch)
    try:
        return metadata.distribution(installed.get(named, named))
    except (metadata.PackageNotFoundError, ValueError):
        known = set(installed.values())
        raise DunnageError(
            f"'{named}' is not an installed distribution, a wheel, or a directory with a "
            "pyproject.toml",
            remedy=suggest(named, known, noun="installed plugins") if known else "Check --plugin.",
        ) from None


def _built(project: Path, scratch: Path) -> Path:
    """Build a wheel with the installed build backend, since fetching one would need an index."""
    try:
        system = tomllib.loads(disk.read_text(project / "pyproject.toml")).get("build-system", {})
    except tomllib.TOMLDecodeError as error:
        raise DunnageError(f"cannot read {project / 'pyproject.toml'}: {error}") from None
    backend = system.get("build-backend", "setuptools.build_meta")
    output = tempfile.mkdtemp(dir=scratch)
    command = [sys.executable, "-P", "-c", _BUILD_WHEEL, backend, output]
    done = capture([*command, *system.get("backend-path", ())], env=os.environ, cwd=project)
    if done.code or not (wheel := next(Path(output).glob("*.whl"), None)):
        needs = ", ".join(system.get("requires", ["setuptools"]))
        raise DunnageError(
            f"cannot build a wheel of {project}",
            detail=done.stderr.strip().rpartition("\n")[2],
            remedy=f"Install {needs} beside dunnage, or run `pip wheel` and give the wheel.",
        )
    return wheel


def _unpacked(wheel: Path, scratch: Path) -> metadata.Distribution:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    try:
        if parse_wheel_filename(wheel.name)[3].isdisjoint(sys_tags()):
            raise DunnageError(
                f"{wheel.name} is for another platform or another Python",
                remedy="Give the wheel that pip would install beside this dunnage.",
            )
        with errors.naming(wheel), wheel.open("rb") as stream, extract.open_zip(stream) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            errors.check_space(folder, size, f"unpack {wheel}")
            archive.extractall(folder)
        (info,) = folder.glob("*.dist-info")
    except (InvalidWheelFilename, ValueError, *extract.DAMAGE) as error:
        raise DunnageError(
            f"{wheel} is not a wheel", remedy="Build it again with `pip wheel`, and keep its name."
        ) from error
    if any(folder.glob("*.data/p*lib")):
        raise DunnageError(
            f"{wheel.name} has code that only an installer can put in place",
            remedy="Install it beside dunnage, and give --plugin its name.",
        )
    return metadata.Distribution.at(info)
