"""YAML as Kubernetes and Helm read it, so that no value changes its type on the way through."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from dunnage.errors import DunnageError

Object = dict[str, Any]

_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_SAFE_UNQUOTED = re.compile(r"[A-Za-z][A-Za-z0-9_./-]*")
_TAG = "tag:yaml.org,2002:"
_UNQUOTED = "!unquoted"


def _unquoted(text: str) -> Any:
    """Go's reading of YAML 1.1. PyYAML's own differs on `y`, `1e3`, `0o7`, `1:30` and dates."""
    if text in _WORDS:
        return _WORDS[text]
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
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode:
            return (
                _TAG + "str" if not implicit[0] else _TAG + "merge" if value == "<<" else _UNQUOTED
            )
        return _TAG + ("seq" if kind is yaml.SequenceNode else "map")

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        found = super().construct_mapping(node, deep)
        return {str(k).lower() if isinstance(k, bool) else str(k): v for k, v in found.items()}


_Loader.add_constructor(_UNQUOTED, lambda _, node: _unquoted(str(node.value)))
_Loader.add_constructor(_TAG + "merge", lambda _, node: str(node.value))
_Loader.add_constructor(_TAG + "timestamp", lambda _, node: str(node.value))
_Loader.add_constructor(
    _TAG + "binary", lambda _, node: base64.b64decode(str(node.value)).decode(errors="replace")
)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        plain = _SAFE_UNQUOTED.fullmatch(data) and data not in _WORDS
        return self.represent_scalar(_TAG + "str", data, None if plain else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def load_documents(text: str, source: str) -> list[Any]:
    try:
        return [each for each in yaml.load_all(text, _Loader) if each is not None]
    except (yaml.YAMLError, ValueError) as error:
        # The line itself is left out, since it may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise DunnageError(
            f"{source} is not valid YAML" + (f" at line {mark.line + 1}" if mark else ""),
            detail=str(getattr(error, "problem", None) or getattr(error, "reason", "")),
            remedy="Correct it. A variable's value may need quotes around its token.",
        ) from None


def load_objects(text: str, source: str) -> list[Object]:
    return list(_objects(load_documents(text, source), source))


def _objects(documents: Iterable[Any], source: str) -> Iterator[Object]:
    for each in filter(None, documents):
        named = isinstance(each, dict) and each.get("apiVersion") and each.get("kind")
        if named and str(each["kind"]).endswith("List") and "items" in each:
            yield from _objects(each["items"] or (), source)
        elif named and isinstance(each.get("metadata"), dict):
            yield unshared(each)
        else:
            raise DunnageError(
                f"{source} holds a document that is not a Kubernetes object",
                remedy="Give each document an apiVersion, a kind and metadata.",
            )


def unshared(value: Any) -> Any:
    """A deep copy in which YAML's aliases are apart: labelling a pod must not edit a selector."""
    if isinstance(value, dict):
        return {key: unshared(item) for key, item in value.items()}
    return [unshared(item) for item in value] if isinstance(value, list | tuple) else value


def dump_documents(documents: Iterable[Any]) -> str:
    text: str = yaml.dump_all(documents, Dumper=_Dumper, allow_unicode=True, width=1 << 30)
    return text
