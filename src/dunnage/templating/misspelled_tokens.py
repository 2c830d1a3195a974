"""Text in a file that looks like a token or a reference, and that nothing fills in."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dunnage.templating.token import TOKEN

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


def misspelled_in(text: str, *, references: bool) -> Iterator[tuple[str, str, int]]:
    """Yield each such text, the variable or constant that it names, and its line."""
    # Taking out the real tokens first lets two of them stand side by side.
    rest = TOKEN.sub(lambda token: "_" if _FILLED_IN.fullmatch(token[1]) else token[0], text)
    for pattern in (_TOKEN_LIKE, *[_REFERENCE_LIKE] * references):
        for found in pattern.finditer(rest):
            before = rest[rest.rfind("\n", 0, found.start()) + 1 : found.start()]
            if not _IN_COMMENT.search(before):
                yield found[0], found[1], rest.count("\n", 0, found.start()) + 1
