"""Running `kubectl kustomize`, and keeping Zarf tokens intact through it.

It reads an unquoted token as a comment, and hides one in a generated Secret in base64.
"""

from __future__ import annotations

import base64
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import dump_documents, load_documents
from dunnage.errors import DunnageError, Location
from dunnage.process.capture import capture
from dunnage.sources.http import without_credentials
from dunnage.templating.token import TOKEN, Token, edited
from dunnage.templating.yaml_scalars import find_scalars

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_STAND_IN = re.compile(r"Token_(ZARF_[A-Z0-9_]+?)_end")


def kustomize_command(kubectl: Path, *, any_directory: bool, plugins: bool) -> list[str | Path]:
    flags = ["--load-restrictor=LoadRestrictionsNone"] * any_directory
    return [kubectl, "kustomize", *flags, *["--enable-alpha-plugins"] * plugins]


def run_kustomize(
    command: Sequence[str | Path], env: Mapping[str, str], name: str, target: str | Path
) -> bytes:
    """Build a directory or an address. Errors call it `name`."""
    done = capture([*command, target], env=env)
    if done.code:
        raise DunnageError(
            f"cannot build the kustomization {name}",
            detail=without_credentials(done.stderr.strip().removeprefix("Error: ")),
            remedy="Correct it. Files outside its directory need "
            "'kustomizeAllowAnyDirectory: true'.",
        )
    return done.stdout


def build_with_tokens(folder: Path, scratch: Path, build: Callable[[Path], bytes]) -> bytes:
    """`build` runs on the directory itself, or on a copy where a word stands in for each token."""
    files = dict(_files_read(folder.resolve(), set()))
    marked = {path: text for path, is_yaml in files.items() if is_yaml and (text := _marked(path))}
    if marked:
        scratch.mkdir(parents=True, exist_ok=True)
        top = Path(tempfile.mkdtemp(dir=scratch))
        for path in files:
            copy = top.joinpath(*path.parts[1:])
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path in marked:
                copy.write_bytes(marked[path].encode())
            else:
                shutil.copy(path, copy)
        folder = top.joinpath(*folder.resolve().parts[1:])
    documents = build(folder).decode(errors="surrogateescape").split("\n---\n")
    text = "\n---\n".join(map(_with_readable_secret, documents))
    return _STAND_IN.sub(r"###\1###", text).encode(errors="surrogateescape")


def _files_read(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, bool]]:
    """The local files that a kustomization names, each with whether kustomize parses it."""
    own = next((folder / name for name in _KUSTOMIZATIONS if (folder / name).is_file()), None)
    if own is None or own in seen:
        return
    seen.add(own)
    yield own, True
    try:
        text = TOKEN.sub("token", disk.read_text(own))
        settings = [each for each in load_documents(text, own.name) if isinstance(each, dict)]
    except DunnageError:
        return  # kustomize says what is wrong with it
    for key, value in (pair for each in settings for pair in each.items()):
        for name in _names(value):
            with suppress(OSError, ValueError):  # most texts are no path
                if (path := (folder / name).resolve()).is_dir():
                    yield from _files_read(path, seen)
                elif path.is_file():
                    yield path, not key.endswith("Generator")


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from {value, value.partition("=")[2]} - {""}
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _names(each)


def _marked(path: Path) -> str | None:
    """Its text with stand-ins, if it has a token that YAML would take for a comment."""
    text = disk.decode(path.read_bytes())
    names = {Token(*each.span(), ""): each[1] for each in TOKEN.finditer(text)}
    if not names:
        return None
    layout = find_scalars(text, list(names))
    for token in layout.structure:
        raise DunnageError(
            f"kustomize would drop ###{names[token]}###, which stands for lines of YAML",
            remedy="Make it the value of a key, or list this file under the manifest's 'files'.",
            location=Location(path.name, text.count("\n", 0, token.start) + 1),
        )
    is_kustomization = path.name in _KUSTOMIZATIONS  # whose block scalars are patches
    lost = [
        token
        for scalar in layout.scalars
        if not scalar.style or (is_kustomization and scalar.style in "|>")
        for token in scalar.tokens
        if token.start == scalar.start or text[token.start - 1] in " \t\n[{,"
    ]
    return edited(text, ((t.start, t.end, f"Token_{names[t]}_end") for t in lost)) if lost else None


def _with_readable_secret(document: str) -> str:
    """A Secret's keys that hold a token move from `data` to `stringData`."""
    if not re.search(r"(?m)^kind: Secret$", document):
        return document
    secret, readable = load_documents(document, "what kustomize built")[0], {}
    for key, encoded in (secret.get("data") or {}).items():
        with suppress(ValueError, TypeError):
            text = base64.b64decode("".join(str(encoded).split()), validate=True).decode()
            if TOKEN.search(text) or _STAND_IN.search(text):
                readable[key] = text
    if not readable:
        return document
    secret["data"] = {key: each for key, each in secret["data"].items() if key not in readable}
    secret["stringData"] = readable | (secret.get("stringData") or {})
    return dump_documents([secret])
