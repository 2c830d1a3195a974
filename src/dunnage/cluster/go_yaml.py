"""YAML as Kubernetes, Helm and kubectl read it, which is neither version 1.1 nor 1.2."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from typing import Any

import yaml
from yaml.composer import Composer, ComposerError

from dunnage import limits
from dunnage.definition.scalars import WORDS as WORDS
from dunnage.definition.scalars import read_unquoted
from dunnage.definition.yaml_reader import slip_near
from dunnage.errors import DunnageError, Location

TAG = "tag:yaml.org,2002:"
_UNQUOTED = "!unquoted"


class _Loader(yaml.CSafeLoader):
    unquoted: Callable[[str], Any]

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode:
            return TAG + "str" if not implicit[0] else TAG + "merge" if value == "<<" else _UNQUOTED
        return TAG + ("seq" if kind is yaml.SequenceNode else "map")

    def flatten_mapping(self, node: Any) -> None:
        """Merge as Go does: the keys that `<<` brings replace those above it."""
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
    """A slower loader that lets an anchor be redefined, as a chart's loop does."""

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
    unquoted: Callable[[str], Any] = read_unquoted,
    remedy: str = "Check the indentation and quotes on that line and the one before.",
) -> list[Any]:
    """Load the documents that are not empty. If a key is repeated, the later one wins."""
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
