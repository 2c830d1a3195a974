"""Answering a shell's Tab key. It reads only local files, and shows no error."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import redirect_stderr, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, ShellComplete, get_completion_class

from dunnage.cli.commands.package import INSPECTED_PARTS
from dunnage.cli.flag_parsers import VERIFY_MODES
from dunnage.definition.document import read_document

if TYPE_CHECKING:
    from dunnage.state.stores.base import Store

# A placeholder tells what a value is, to a person in the help and to the shell here.
_FOLDERS = {"DIR", "OUTDIR", "DESTINATION", "MIRROR", "STORE", "[LAYER=]ADDRESS"}
_FILES = {"FILE", "PKG", "OLD", "NEW", "IMAGE", "PATH_OR_NAME", "SOURCES", "ARCHIVE", "ARGS"}
# The scripts put a word on the command line unquoted, and others may write to a store.
_HARMLESS = re.compile(r"[\w./,=-]+")


def script(root: click.Command, shell: str, variable: str) -> str:
    return _completer(root, shell, variable).source()


def answer(root: click.Command, variable: str) -> str:
    """Return the completions that the shell's script asks for in `variable`."""
    with suppress(Exception, KeyboardInterrupt), redirect_stderr(io.StringIO()):
        shell, _, wanted = os.environ[variable].partition("_")
        completer = _completer(root, shell, variable)
        if wanted == "source":
            return completer.source()
        _teach(root)
        before, word = completer.get_completion_args()
        if shell == "bash":
            *before, word = _rejoined([*before, word])
        items = completer.get_completions(before, word)
        if shell != "bash" and (flag := re.match(r"-[^=]+=", word)):  # they replace the whole word
            items = [CompletionItem(flag[0] + text) for each in items for text in _spelt_out(each)]
        return "\n".join(map(completer.format_completion, items))
    return ""


def _completer(root: click.Command, shell: str, variable: str) -> ShellComplete:
    found = get_completion_class(shell)
    assert found is not None
    return found(root, {}, "dunnage", variable)


def _rejoined(pieces: list[str]) -> list[str]:
    """Bash breaks `--store=s3://bucket` at the equals sign and the colon."""
    words: list[str] = []
    for earlier, piece in zip(["", *pieces], pieces, strict=False):
        if words and {earlier, piece} & {"=", ":"}:
            words[-1] += piece
        else:
            words.append(piece)
    return words


def _spelt_out(item: CompletionItem) -> list[str]:
    """The scripts find no path after `--flag=`."""
    if item.type == "plain":
        return [item.value]
    head = item.value[: item.value.rfind("/") + 1]
    found = (head + each.name + "/" * each.is_dir() for each in Path(head).iterdir())
    wanted = (each for each in found if item.type == "file" or each.endswith("/"))
    return sorted(
        each for each in wanted if each.startswith(item.value) and _HARMLESS.fullmatch(each)
    )


def _teach(command: click.Command) -> None:
    for each in command.params:
        if each.type in (click.STRING, click.UNPROCESSED):
            each.shell_complete = partial(_complete, each)  # type: ignore[method-assign]
    if isinstance(command, click.Group):
        for below in command.commands.values():
            _teach(below)


def _complete(value: click.Parameter, context: click.Context, typed: str) -> list[CompletionItem]:
    words: Iterable[str] = ()
    with suppress(Exception):  # a store that cannot be read still leaves the paths
        words = sorted(set(_words_for(value, context, typed)))
    head = ""
    if value.name in ("components", "layers"):
        head = typed[: typed.rfind(",") + 1]
        head += "-" * typed[len(head) :].startswith("-")
    found = [head + each for each in words if _HARMLESS.fullmatch(head + each)]
    if fitting := [each for each in found if each.startswith(typed)]:
        return list(map(CompletionItem, fitting))
    placeholder = value.metavar or str(value.name).upper()
    parts = {placeholder, *re.findall(r"\w+", placeholder)}
    if parts & _FILES:
        return [CompletionItem(typed, "file")]
    return [CompletionItem(typed, "dir")] if parts & _FOLDERS else []


def _words_for(value: click.Parameter, context: click.Context, typed: str) -> Iterable[str]:
    match context.command.name, value.name:
        case "fetch", "name":
            return ("helm", "kubectl", "yq")
        case "init", "components":
            return ("git-server",)
        case "inspect", "arguments" if typed and not context.params.get("arguments"):
            return INSPECTED_PARTS  # with nothing typed, a package is likelier
        case _, "architecture":
            return ("amd64", "arm64")
        case _, "verification":
            return (each for each in VERIFY_MODES if each not in ("true", "false"))
        case _, "name" if any(each.name == "store" for each in context.command.params):
            return _deployments(context)
        case "approve", "name":
            return _deployments(context)
        case _, "component":
            return _recorded(context, "name")
        case _, "components":
            return _written(context) or _recorded(context, "component")
        case _, "layers":
            return _recorded(context, "layer")
    return ()


def _argument(context: click.Context, name: str) -> str:
    """Return the first argument, which click leaves unassigned while a flag lacks its value."""
    first = next(each for each in context.command.params if isinstance(each, click.Argument))
    return context.params.get(name) or "".join(context.args[:1]) if first.name == name else ""


def _local_store(context: click.Context) -> Store:
    from dunnage.state.stores.open import open_store

    address = context.params.get("store") or os.environ.get("DUNNAGE_STORE")
    if address and "://" in address:
        raise LookupError("that store is not on this machine")
    return open_store(address)


def _deployments(context: click.Context) -> list[str]:
    from dunnage.state.deployments import deployment_names

    return deployment_names(_local_store(context))


def _recorded(context: click.Context, key: str) -> Iterator[str]:
    """From the bare JSON, since importing the records' models takes longer than all the rest."""
    from dunnage.state.deployments import node_key
    from dunnage.state.stores.base import RECORD

    store, name = _local_store(context), _argument(context, "name")
    for slot in store.children(f"deployments/{name}/nodes"):
        if stored := store.get(node_key(name, slot, RECORD)):
            yield json.loads(stored.data)[key]


def _written(context: click.Context) -> list[str]:
    """The components of a PKG that is a definition."""
    from dunnage.definition.locate import find_definition, is_definition

    source = _argument(context, "source")
    if not (source and is_definition(source)):
        return []
    return [
        each["name"] for each in read_document(find_definition(Path(source))).data["components"]
    ]
