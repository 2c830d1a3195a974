"""Terragrunt's own functions, and those that read files. None runs a program or asks a cloud."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage.disk import exists, is_file
from dunnage.hcl.ast import Block, Expression, HclError
from dunnage.hcl.parser import parse_template
from dunnage.hcl.values import FAILURE, GAP, UNKNOWN, Set, Unknown, derived, known_string, pattern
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
REPO_ROOT_COMMAND = ["git", "rev-parse", "--show-toplevel"]


def call(config: TerragruntFile, expression: Expression, arguments: list[Any], usual: Any) -> Any:
    """`usual` is the result from the engine's functions, which stands if this is none of these."""
    name, notes = expression.value, config.notes
    first = pattern(arguments[0]) if arguments and isinstance(arguments[0], str | Unknown) else None
    notes.reads_names |= name in _TAKE_APART
    if name == "get_env" and first:
        return _get_env(config, expression, first, arguments[1:])
    if name == "run_cmd":
        command = [each for each in arguments if not str(each).startswith("--terragrunt-")]
        if command == REPO_ROOT_COMMAND:  # a deploy answers this as it does for get_repo_root()
            return call(config, expression._replace(value="get_repo_root"), [], usual)
        note_program(config, command, expression, is_read=True)
        quiet = "--terragrunt-quiet" in arguments
        return Unknown(secrets=("what a quiet run_cmd prints",) if quiet else (), reason=LATER)
    if name == "fileset" and first and len(arguments) == 2 and _is_ours(config, first):
        return _fileset(config, expression, first, pattern(arguments[1]))
    if _READERS.fullmatch(name) and first:
        result = _read(config, expression, first, arguments[1:])
        return replace(result, awaits=derived(arguments).awaits) if result == UNKNOWN else result
    if name == "find_in_parent_folders":
        result = _find_above(config, arguments)
    else:
        result = usual if (place := _place(config, name, first)) is None else place
    gives_path = name.startswith(("get_", "find_")) or name in ("dirname", "abspath")
    if gives_path and known_string(result) and result.startswith("/"):  # noqa: SIM102
        if name != "dirname" or _is_ours(config, first or ""):
            notes.anchors.add(result)
    return result


def note_program(
    config: TerragruntFile, command: Any, place: Expression, *, is_read: bool = False
) -> None:
    """Record the command of a hook, or of a `run_cmd`, whose output is read."""
    if isinstance(command, list) and command and known_string(command[0]):
        config.notes.commands.append(([*map(pattern, command)], config.locate(place), is_read))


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
        config.notes.needs_site = True
        return UNKNOWN
    notes, required = config.notes, not default and not config.is_conditional
    notes.note_variable(name, EnvironmentRead(required, config.locate(place), bool(default)))
    if (value := notes.disk.variable(name)) is None:
        value = default[0] if default else Unknown(awaits=(name,))
    if is_secret_setting(name) or derived(value).secrets:
        return Unknown(secrets=(f"the environment variable {name}",))
    return value


def _tfvars_as_json(body: Block) -> str | Unknown:
    try:
        return json.dumps({name: each.data() for name, each in body.attributes.items()})
    except HclError:
        return UNKNOWN


def _find_above(config: TerragruntFile, arguments: list[Any]) -> Any:
    if not all(isinstance(each, str) for each in arguments[:1]):
        return _all_above(config, arguments[0])
    for folder in config.folder.parents:
        for name in arguments[:1] or UNIT_FILES:
            if exists(config.notes.disk.actual(folder / name)):
                config.notes.anchors.add(str(folder))
                config.notes.landmarks.add(config.notes.disk.actual(folder / name))
                return str(folder / name)
    return arguments[1] if arguments[1:] else FAILURE


def _all_above(config: TerragruntFile, name: Any) -> Unknown:
    """Keep each file that a partly known name may stand for."""
    text, base = pattern(name), config.notes.disk.base
    for folder in config.folder.parents if text.rpartition("/")[2].strip(GAP) else ():
        if folder.is_relative_to(base):
            actual = config.notes.disk.actual(folder)
            found = (
                Path(os.path.normpath(actual / n)) for n in command_paths.matches(actual, text)
            )
            config.notes.landmarks.update(filter(is_file, found))
    return derived(name)


def _fileset(config: TerragruntFile, place: Expression, folder: str, wanted: str) -> Any:
    names = command_paths.fileset_matches(config.folder, f"{folder}/{wanted}")
    for found in names:
        config.notes.take(config.folder / found, config.locate(place))
    if GAP in folder + wanted or config.notes.disk.actual(config.folder) != config.folder:
        return UNKNOWN
    files = filter(is_file, (config.folder / name for name in names))
    return Set(sorted(os.path.relpath(file, config.folder / folder) for file in files))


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
        "get_terragrunt_source_cli_flag": "",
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
        notes.needs_site = True
        return result
    bases = (config.folder, config.path.parent)
    if GAP in written:
        notes.needs_site = True
        for base in bases:
            for found in command_paths.matches(base, written):
                notes.take(path := Path(os.path.normpath(base / found)), config.locate(place))
                if name == "read_terragrunt_config" and path.suffix == ".hcl" and is_file(path):
                    config.read_other(path, is_certain=False)
        return result
    paths = [Path(os.path.normpath(base / written)) for base in bases]
    paths = [path for path in paths if notes.take(path, config.locate(place))]
    notes.evaluated.update(paths if name == "templatefile" else ())
    if name == "fileexists":
        return bool(paths)
    if name == "mark_as_read":
        return written
    notes.needs_site |= not (paths or rest or config.is_conditional)  # a hook may write it
    if name == "read_tfvars_file" and paths and is_file(notes.disk.actual(paths[-1])):
        return _tfvars_as_json(notes.disk.parse(paths[-1]).body)
    if name == "read_terragrunt_config":
        files = (each for path in paths for each in (path, *(path / n for n in UNIT_FILES)))
        file = next((each for each in files if is_file(notes.disk.actual(each))), None)
        if file:
            return config.read_other(file, is_certain=not config.is_conditional)
        return rest[0] if rest else result
    with suppress(OSError, UnicodeError, HclError):
        if paths and name in ("file", "templatefile"):
            text = notes.disk.actual(paths[-1]).read_bytes().decode()
            if name == "file":
                return text
            if rest and isinstance(rest[0], dict):
                return config.fill(parse_template(text), rest[0], place)
    return result
