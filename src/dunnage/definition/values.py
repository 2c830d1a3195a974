"""Values: structured settings, layered from files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage.definition.document import Document, read_document
from dunnage.errors import DunnageError


def merge_values(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key. Anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in over.items():
        below = merged.get(key)
        both_mappings = isinstance(below, dict) and isinstance(value, dict)
        merged[key] = merge_values(merged[key], value) if both_mappings else value
    return merged


def values_in(document: Document) -> dict[str, Any]:
    if not isinstance(document.data, dict | None):
        raise DunnageError(
            "a values file must be a mapping of keys to values",
            remedy="Write lines such as 'region: eu-north-1'.",
            location=document.locate(),
        )
    return document.data or {}


def read_values(files: Iterable[Path]) -> dict[str, Any]:
    """Later files win."""
    values: dict[str, Any] = {}
    for file in files:
        try:
            values = merge_values(values, values_in(read_document(file)))
        except DunnageError as error:
            # The faulty line is as likely as any to be a password that lacks its quotes.
            raise DunnageError.of(
                replace(each, location=each.location and replace(each.location, text=None))
                for each in error.problems
            ) from None
    return values
