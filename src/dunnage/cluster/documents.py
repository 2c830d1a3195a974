"""Loading and dumping Kubernetes manifests, so that no value changes its type on the way."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from dunnage.cluster.go_yaml import TAG, WORDS
from dunnage.cluster.go_yaml import load_documents as load_documents
from dunnage.errors import DunnageError

Object = dict[str, Any]

_SAFE_UNQUOTED = re.compile(r"[A-Za-z][A-Za-z0-9_./-]*")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        plain = _SAFE_UNQUOTED.fullmatch(data) and data not in WORDS
        return self.represent_scalar(TAG + "str", data, None if plain else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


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
    """Deep-copy a value, splitting YAML aliases: labelling a pod must not edit a selector."""
    if isinstance(value, dict):
        return {key: unshared(item) for key, item in value.items()}
    return [unshared(item) for item in value] if isinstance(value, list | tuple) else value


def dump_documents(documents: Iterable[Any]) -> str:
    text: str = yaml.dump_all(documents, Dumper=_Dumper, allow_unicode=True, width=1 << 30)
    return text
