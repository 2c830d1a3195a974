"""YAML as Kubernetes, Helm and kubectl read it, which is neither version 1.1 nor 1.2."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from typing import Any

import yaml
from yaml.composer import Composer, ComposerError

from dunnage import limits
from dunnage.definition.slips import slip_near
from dunnage.errors import DunnageError, Location

WORDS: dict[str, Any] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
TAG = "tag:yaml.org,2002:"
_UNQUOTED = "!unquoted"


def _unquoted(text: str) -> Any:
    """Go's reading of YAML 1.1. PyYAML's own differs on `y`, `1e3`, `0o7`, `1:30` and dates."""
    if text in WORDS:
        return WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer[2] else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        # Go writes a whole float as a whole number, which is why `replicas: 1e+06` works.
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return text


class _Loader(yaml.CSafeLoader):
    unquoted: Callable[[str], Any]

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode:
            return TAG + "str" if not implicit[0] else TAG + "merge" if value == "<<" else _UNQUOTED
        return TAG + ("seq" if kind is yaml.SequenceNode else "map")

    def flatten_mapping(self, node: Any) -> None:
        """Go merges where `<<` stands, so what it brings replaces the keys above it."""
        if any(key.tag == TAG + "merge" for key, _ in node.value):
            pairs, node.value = node.value, []
            for pair in pairs:
                super().flatten_mapping(alone := yaml.MappingNode(node.tag, [pair]))
                node.value += alone.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        found = super().construct_mapping(node, deep)
        return {str(k).lower() if isinstance(k, bool) else str(k): v for k, v in found.items()}

    def construct_unquoted(self, node: Any) -> Any:
        return self.unquoted(str(node.value))


_Loader.add_constructor(_UNQUOTED, _Loader.construct_unquoted)
_Loader.add_constructor(TAG + "merge", lambda _, node: str(node.value))
_Loader.add_constructor(TAG + "timestamp", lambda _, node: str(node.value))
_Loader.add_constructor(
    TAG + "binary", lambda _, node: base64.b64decode(str(node.value)).decode(errors="replace")
)


class _ReanchoringLoader(Composer, _Loader):
    """Slower, but an anchor may be set again, as a chart's loop does."""

    def __init__(self, text: str) -> None:
        _Loader.__init__(self, text)
        Composer.__init__(self)

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


def _load(loader: Any, unquoted: Callable[[str], Any]) -> list[Any]:
    loader.unquoted = unquoted
    documents = []
    while loader.check_data():
        documents.append(loader.get_data())
    return [each for each in documents if each is not None]


def load_documents(
    text: str,
    source: str,
    *,
    file: str | None = None,
    unquoted: Callable[[str], Any] = _unquoted,
    remedy: str = "Correct it. A variable's value may need quotes around its token.",
) -> list[Any]:
    """Those that are not empty. Of a key that is given twice, the later counts."""
    try:
        limits.check_manifests(text, source)
        try:
            return _load(_Loader(text), unquoted)
        except ComposerError:
            return _load(_ReanchoringLoader(text), unquoted)
    except (yaml.YAMLError, ValueError, LookupError, TypeError) as error:  # as `!!bool x` gives
        # The line itself is left out, since it may hold a secret. So may a tag or an alias.
        mark = getattr(error, "problem_mark", None)
        cause = str(getattr(error, "problem", None) or getattr(error, "reason", ""))
        if mark and text[mark.index : mark.index + 1] == "\t":
            remedy = "YAML does not allow a tab here: use spaces."
        line = min(mark.line, text.count("\n")) + 1 if mark else None
        raise DunnageError(
            f"{source} is not valid YAML" + (f" at line {line}" if line and not file else ""),
            detail=re.sub(r"(?s)(?<=the tag) .*|(?<=undefined alias) .*", "", cause),
            remedy=(line and slip_near(text, line)) or remedy,
            location=Location(file, line) if file else None,
        ) from None
