"""Finding the tokens that a text uses, those that are misspelled, and the values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.errors import Location
from dunnage.process.redaction import without_url_secrets
from dunnage.protocol.capabilities import UsesTokens
from dunnage.protocol.registry import kind_named
from dunnage.protocol.tokens import TokenUse
from dunnage.protocol.value_uses import ValueUse
from dunnage.templating.go_syntax import values_read
from dunnage.templating.token import TOKEN, Token
from dunnage.templating.yaml_scalars import find_scalars

# Lower case too: such a token is never replaced, so it is a mistake.
_USE = re.compile(r"###ZARF_(VAR|CONST)_([\w-]+?)###")
_TOKEN_LIKE = re.compile(
    r"##+ZARF_(?:(?:VARS?|VARIABLES?|CONSTS?|CONSTANTS?|PKG_TMPL|PKG_VAR)_)?(\w+)##+"
)
_REFERENCE_LIKE = re.compile(r"(?:\$\{\{?|\{\{) *(?:vars|constants)\.(\w+) *\}\}?")
# A package may have a variable with the name of a built-in token, such as REGISTRY.
_FILLED_IN = re.compile(
    r"ZARF_((VAR|CONST|REGISTRY|GIT|INJECTOR)_\w+"
    r"|REGISTRY|STORAGE_CLASS|IPV6_ONLY|NODEPORT|DATA_INJECTION_MARKER|TEMP)"
)
_IN_COMMENT = re.compile(r"(^|\s)#(\s|$)")


def uses_in_sources(blocks: Mapping[str, Any], folder: Path) -> Iterator[TokenUse]:
    """The tokens in the single local files that a component's blocks name."""
    for key, block in blocks.items():
        if isinstance(kind := kind_named(key), UsesTokens):
            yield from kind.tokens_in_sources(block, folder)


def uses_in_file(path: Path, name: str) -> Iterator[TokenUse]:
    """The tokens in a YAML file, if it exists. Messages call the file `name`."""
    if path.is_file():
        yield from uses_in_bytes(path.read_bytes(), name)


def uses_in_bytes(
    data: bytes, name: str, *, is_yaml: bool = True, references: bool = True
) -> Iterator[TokenUse]:
    """With `references`, text such as `${{ vars.X }}` counts as a misspelled token."""
    text, name = disk.decode(data), without_url_secrets(name)
    yield from uses_in_text(text, name, is_yaml=is_yaml)
    for written, variable, line in misspelled_in(text, references=references):
        yield TokenUse(False, variable, Location(name, line), written)


def uses_in_text(text: str, name: str, *, is_yaml: bool = True) -> Iterator[TokenUse]:
    """The tokens in a text. In YAML, those in comments do not count."""
    found = {Token(*each.span(), ""): each for each in _USE.finditer(text)}
    if found and is_yaml:
        for token in find_scalars(text, list(found)).comments:
            del found[token]
    line, counted = 1, 0
    for each in found.values():
        line += text.count("\n", counted, counted := each.start())
        yield TokenUse(each[1] == "CONST", each[2], Location(name, line))


def values_in_template(template: str, where: str) -> Iterator[ValueUse]:
    for path, is_sure in values_read(template):
        yield ValueUse(path, "needs" if is_sure else "mentions", where)


def values_in_templates(templates: Iterable[tuple[str, str]]) -> Iterator[ValueUse]:
    for where, template in templates:
        yield from values_in_template(template, where)


def template_in_file(path: Path, where: str) -> Iterator[tuple[str, str]]:
    """The name and the text of a template, if its file exists."""
    if path.is_file():
        yield template_in_bytes(path.read_bytes(), where)


def template_in_bytes(data: bytes, where: str) -> tuple[str, str]:
    return without_url_secrets(where), disk.decode(data)


def misspelled_in(text: str, *, references: bool) -> Iterator[tuple[str, str, int]]:
    """Yield each such text, the variable or constant that it names, and its line."""
    # Taking out the real tokens first lets two of them stand side by side.
    rest = TOKEN.sub(lambda token: "_" if _FILLED_IN.fullmatch(token[1]) else token[0], text)
    for pattern in (_TOKEN_LIKE, *[_REFERENCE_LIKE] * references):
        for found in pattern.finditer(rest):
            before = rest[rest.rfind("\n", 0, found.start()) + 1 : found.start()]
            if not _IN_COMMENT.search(before):
                yield found[0], found[1], rest.count("\n", 0, found.start()) + 1
