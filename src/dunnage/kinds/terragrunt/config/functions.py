"""Terragrunt's own functions, and those that read files. None runs a program or asks a cloud."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage.disk import exists, is_file
from dunnage.hcl.ast import Expression, HclError
from dunnage.hcl.parser import parse_template
from dunnage.hcl.values import FAILURE, GAP, UNKNOWN, Unknown, derived, known_string, pattern
from dunnage.kinds.terraform.pack import command_paths
from dunnage.kinds.terragrunt.config.references import EnvironmentRead
from dunnage.secret_names import is_secret_setting

if TYPE_CHECKING:
    from dunnage.kinds.terragrunt.config.file import TerragruntFile

UNIT_FILES = ("terragrunt.hcl.json", "terragrunt.hcl")
"""In the order in which Terragrunt looks for them."""
LATER = "it is worked out when Terragrunt runs"
_READERS = re.compile(r"file(?!set)\w*|templatefile|sops_decrypt_file|read_t\w+|mark_as_read")
_TAKE_APART = ("basename", "split", "regex", "regexall")


def call(config: TerragruntFile, expression: Expression, arguments: list[Any], usual: Any) -> Any:
    """`usual` is the result from the engine's functions, which stands if this is none of these."""
    name, notes = expression.value, config.notes
    first = pattern(arguments[0]) if arguments and isinstance(arguments[0], str | Unknown) else None
    notes.reads_names |= name in _TAKE_APART
    if name == "get_env" and first:
        return _get_env(config, expression, first, arguments[1:])
    if name == "run_cmd":
        command = [each for each in arguments if not str(each).startswith("--terragrunt-")]
        note_program(config, command, expression)
        quiet = "--terragrunt-quiet" in arguments
        return Unknown(secrets=("what a quiet run_cmd prints",) if quiet else (), reason=LATER)
    if name == "fileset" and first and len(arguments) == 2 and _is_ours(config, first):
        for found in command_paths.fileset_matches(
            config.folder, f"{first}/{pattern(arguments[1])}"
        ):
            notes.take(config.folder / found, config.locate(expression))
    if _READERS.fullmatch(name) and first:
        return _read(config, expression, first, arguments[1:])
    if name == "find_in_parent_folders":
        result = _find_above(config, arguments)
    else:
        result = _place(config, name, first) or usual
    gives_path = name.startswith(("get_", "find_")) or name in ("dirname", "abspath")
    if gives_path and known_string(result) and result.startswith("/"):  # noqa: SIM102
        if name != "dirname" or _is_ours(config, first or ""):
            notes.anchors.add(result)
    return result


def note_program(config: TerragruntFile, command: Any, place: Expression) -> None:
    """The first word of a hook or a `run_cmd`."""
    if isinstance(command, list) and command and (program := known_string(command[0])):
        ours = program.startswith("/") and _is_ours(config, program)
        shown = config.notes.disk.show(Path(os.path.normpath(program))) if ours else program
        shown = f"./{shown}" if ours and "/" not in shown else shown
        config.notes.programs.setdefault(shown, config.locate(place))
        config.notes.commands.append(([*map(pattern, command)], config.locate(place)))


def note_paths(
    config: TerragruntFile, text: str, place: Expression, *, folders: bool = False
) -> None:
    """Take the files that a text names, such as a hook's script or a `-var-file`."""
    notes = config.notes
    for word in {text, *re.split(r"[\s\"'=;|&(),]+", text)}:
        if not word.startswith(("/", "../")) or "\n" in word or not _is_ours(config, word):
            continue
        for found in command_paths.matches(config.folder, word):
            path = Path(os.path.normpath(config.folder / found))
            # A directory is mostly named as the start of a path, and that path is noted too.
            whole = folders and GAP not in word and not notes.folder.is_relative_to(path)
            if whole or is_file(notes.disk.actual(path)):
                notes.take(path, config.locate(place))


def _is_ours(config: TerragruntFile, path: str) -> bool:
    if path.startswith((GAP, "~")):
        return False
    return not path.startswith("/") or path.startswith(tuple(config.notes.anchors))


def _get_env(config: TerragruntFile, place: Expression, name: str, default: list[Any]) -> Any:
    if GAP in name:
        return UNKNOWN
    notes, required = config.notes, not default and not config.is_conditional
    if required or name not in notes.environment:
        notes.environment[name] = EnvironmentRead(required, config.locate(place))
    given = [v for wanted, v in notes.disk.environment.items() if fnmatchcase(name, wanted)]
    value = given[0] if given else default[0] if default else UNKNOWN
    if is_secret_setting(name) or derived(value).secrets:
        return Unknown(secrets=(f"the environment variable {name}",))
    return value


def _find_above(config: TerragruntFile, arguments: list[Any]) -> Any:
    if not all(isinstance(each, str) for each in arguments[:1]):
        return UNKNOWN
    for folder in config.folder.parents:
        for name in arguments[:1] or UNIT_FILES:
            if exists(config.notes.disk.actual(folder / name)):
                config.notes.anchors.add(str(folder))
                config.notes.landmarks.add(config.notes.disk.actual(folder / name))
                return str(folder / name)
    return arguments[1] if arguments[1:] else FAILURE


def _place(config: TerragruntFile, name: str, argument: str | None) -> str | None:
    here, notes = config.folder, config.notes
    included = [each for label, each in config.includes.items() if argument in (None, label)]
    parent = (included[0] if included else config).path.parent
    if name in ("get_repo_root", "get_path_from_repo_root", "get_path_to_repo_root"):
        tops = (folder for folder in (here, *here.parents) if exists(folder / ".git"))
        top = notes.repository = next(tops, Path(os.path.commonpath([here, notes.disk.base])))
        paths = {"get_repo_root": str(top), "get_path_from_repo_root": os.path.relpath(here, top)}
        return paths.get(name, os.path.relpath(top, here))
    if name == "abspath" and argument and GAP not in argument and _is_ours(config, argument):
        return os.path.normpath(here / argument)
    return {
        "get_terragrunt_dir": str(here),
        "get_original_terragrunt_dir": str(notes.folder),
        "get_parent_terragrunt_dir": str(parent),
        "path_relative_to_include": os.path.relpath(here, parent),
        "path_relative_from_include": os.path.relpath(parent, here),
    }.get(name)


def _read(config: TerragruntFile, place: Expression, written: str, rest: list[Any]) -> Any:
    name, notes = place.value, config.notes
    result: Any = derived(rest)
    if name == "sops_decrypt_file":
        result = Unknown(secrets=("what sops decrypts",))
    if not _is_ours(config, written):
        return result
    bases = (config.folder, config.path.parent)
    if GAP in written:
        for base in bases:
            for found in command_paths.matches(base, written):
                notes.take(base / found, config.locate(place))
        return result
    paths = [Path(os.path.normpath(base / written)) for base in bases]
    paths = [path for path in paths if notes.take(path, config.locate(place))]
    if name == "fileexists":
        return bool(paths)
    if name == "mark_as_read":
        return written
    if name == "read_terragrunt_config":
        files = (each for path in paths for each in (path, *(path / n for n in UNIT_FILES)))
        file = next((each for each in files if is_file(notes.disk.actual(each))), None)
        return config.read_other(file) if file else rest[0] if rest else result
    with suppress(OSError, UnicodeError, HclError):
        if paths and name in ("file", "templatefile"):
            text = notes.disk.actual(paths[-1]).read_bytes().decode()
            if name == "file":
                return text
            if rest and isinstance(rest[0], dict):
                return config.fill(parse_template(text), rest[0], place)
    return result
