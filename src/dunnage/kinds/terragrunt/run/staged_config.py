"""The two edits that dunnage makes to its staged copy of Terragrunt's files. No line moves.

A plan has to be made from what `apply` would see, so Terragrunt is told `apply`. It has no stable
option to leave out hooks, so each hook's `commands` gets a condition on an environment variable.

A build that does not know its own version fails every `terragrunt_version_constraint`, so that is
relaxed. `create` has checked it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.hcl.ast import Block, Expression, HclError
from dunnage.hcl.parser import parse_expression, parse_file

BEFORE, AFTER, ON_ERROR = ALL_HOOKS = ("before_hook", "after_hook", "error_hook")
MUTED = "DUNNAGE_MUTED_HOOKS"
READ_CONFIG = "terragrunt-read-config"
_CONSTRAINT, _ANY_VERSION = "terragrunt_version_constraint", ">= 0"
_NOT_CONFIGURATION = (".terragrunt-cache", ".terraform", ".git", ".dunnage-state")
_LARGEST = 4 << 20


@dataclass(frozen=True)
class Hook:
    type: str
    name: str
    file: Path
    commands: tuple[str, ...] | None
    """None if they are computed."""

    def may_run_for(self, command: str) -> bool:
        return self.commands is None or command in self.commands

    def runs_for(self, command: str) -> bool:
        return command in (self.commands or ())


def hooks_of(commands: Collection[str], types: Collection[str]) -> list[str]:
    """The hooks of these types for these commands, as the variable `MUTED` lists them."""
    return [f"{each}:{command}" for each in types for command in commands]


def adapt_tree(top: Path, *, relax_constraints: bool) -> list[Hook]:
    """Edit the files below `top`, unless that is done already, and return all their hooks."""
    hooks: list[Hook] = []
    includes = _Includes(top)
    for file in _files(top):
        data = file.read_bytes()
        if b"_hook" not in data and not (relax_constraints and _CONSTRAINT.encode() in data):
            continue
        if not (file.name.startswith("terragrunt.") or includes.may_name(file.name)):
            continue  # `read_terragrunt_config` would pass the edits on as data
        text = data.decode(errors="surrogateescape")
        adapt = _adapt_json if file.suffix == ".json" else _adapt_hcl
        try:
            edited = adapt(text, file, hooks, relax_constraints)
        except ValueError:  # any file may be included, so this may be a script or a README
            continue
        if edited != text:
            mode = file.stat().st_mode & 0o777
            with disk.replacing(file, mode=mode, durable=False) as stream:  # it may be a hard link
                stream.write(edited.encode(errors="surrogateescape"))
    return hooks


class _Includes:
    """The file names in a tree's `include` blocks, read only as far as a question needs."""

    def __init__(self, top: Path) -> None:
        self._unread = (name for file in _files(top) for name in _included_by(file))
        self._names: set[str | None] = set()

    def may_name(self, name: str) -> bool:
        while self._names.isdisjoint((name, None)):
            if (found := next(self._unread, "")) == "":
                return False
            self._names.add(found)
        return True


def _included_by(file: Path) -> Iterator[str | None]:
    """None stands for a name that is not written out."""
    if not file.name.endswith((".hcl", ".hcl.json")) or b"include" not in (
        data := file.read_bytes()
    ):
        return
    try:
        body = parse_file(data.decode("utf-8-sig", errors="replace"))
    except ValueError:  # JSON too
        yield None
        return
    for block in (each for each in body.walk() if each.type == "include"):
        path = block.attributes.get("path")
        yield _file_name(path) if path else None


def _file_name(path: Expression) -> str | None:
    if (path.kind, path.value) == ("call", "find_in_parent_folders") and len(path.parts) < 2:
        return _file_name(path.parts[0]) if path.parts else "terragrunt.hcl"
    if path.kind != "template" or not path.parts or path.parts[-1].kind != "literal":
        return None
    _, slash, name = str(path.parts[-1].value).rpartition("/")
    return (name or None) if slash or len(path.parts) == 1 else None


def _files(top: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(top):
        folders[:] = (each for each in folders if each not in _NOT_CONFIGURATION)
        for path in (Path(parent, name) for name in names if not name.endswith(".tf")):
            if path.is_file() and not path.is_symlink() and path.stat().st_size <= _LARGEST:
                yield path


def _unless_muted(hook_type: str, commands: str) -> str:
    muted = f'split(",", get_env("{MUTED}", ""))'
    return f'[for c in ({commands}) : c if !contains({muted}, "{hook_type}:${{c}}")]'


def _adapt_hcl(text: str, file: Path, hooks: list[Hook], relax: bool) -> str:
    mark = "\ufeff" * text.startswith("\ufeff")
    text = text.removeprefix(mark)
    body, edits = parse_file(text), list[tuple[Expression, str]]()
    for block in _hook_blocks(body):
        if commands := block.attributes.get("commands"):
            written = text[commands.start : commands.end]
            if MUTED not in written:
                edits.append((commands, _unless_muted(block.type, written)))
            listed = _listed(commands.parts[0] if MUTED in written else commands)
            hooks.append(Hook(block.type, "".join(block.labels), file, listed))
    if relax and (constraint := body.attributes.get(_CONSTRAINT)):
        lines = "\n" * text.count("\n", constraint.start, constraint.end)
        if text[constraint.start : constraint.end] != f'"{_ANY_VERSION}"':
            edits.append((constraint, f'"{_ANY_VERSION}"{lines}'))
    for old, new in sorted(edits, key=lambda edit: -edit[0].start):
        text = text[: old.start] + new + text[old.end :]
    return mark + text


def _hook_blocks(body: Block) -> Iterator[Block]:
    for terraform in body.nested("terraform"):
        yield from (block for block in terraform.blocks if block.type in ALL_HOOKS)


def _listed(commands: Expression) -> tuple[str, ...] | None:
    try:
        data = commands.data()
    except HclError:
        return None
    return tuple(map(str, data)) if isinstance(data, list) else None


def _adapt_json(text: str, file: Path, hooks: list[Hook], relax: bool) -> str:
    data, before = json.loads(text), json.loads(text)
    for body in _objects(data):
        if relax and _CONSTRAINT in body:
            body[_CONSTRAINT] = _ANY_VERSION
        for hook_type, name, block in _json_hooks(body):
            commands = block["commands"]
            if MUTED not in str(commands):
                # A JSON string or list of strings reads the same in HCL.
                block["commands"] = f"${{{_unless_muted(hook_type, json.dumps(commands))}}}"
            listed = _listed(parse_expression(block["commands"][2:-1]).parts[0])
            hooks.append(Hook(hook_type, name, file, listed))
    return text if data == before else json.dumps(data, indent=2)


def _json_hooks(body: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for terraform in _objects(body.get("terraform")):
        for hook_type in ALL_HOOKS:
            for labelled in _objects(terraform.get(hook_type)):
                for name, blocks in labelled.items():
                    yield from ((hook_type, name, b) for b in _objects(blocks) if "commands" in b)


def _objects(value: Any) -> list[dict[str, Any]]:
    """JSON gives a block as an object, or several as a list."""
    items = value if isinstance(value, list) else [value]
    return [each for each in items if isinstance(each, dict)]
