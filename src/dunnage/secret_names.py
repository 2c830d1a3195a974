"""The one rule for which names hold a secret: keys, variables, attributes and URL parameters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

_SECRET = re.compile(
    r"(?i)secret|token|passw|passphrase|cred(?!it)|conn(ection)?[_-]?str|authorization|signature"
    r"|^sig$|(_|\b)key$"
    r"|(private|api|access|client|customer|encryption|account|ssh|signing|license|master)[\w-]*?key"
)
# These say where a secret is kept or how it behaves, and a reviewer has to see them change.
_ABOUT_A_SECRET = re.compile(
    r"(?i)(names?|namespace|refs?|arns?|suffix|ttl|pull_?secrets?|http_tokens"
    r"|(public|hash|range|partition|sort)[_-]?key)$|^existing"
)
# With one of these beside it, `key` selects something: a toleration, a label or an object.
_BESIDE_A_SELECTOR = frozenset({"operator", "effect", "name", "path", "value", "bucket"})


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET.search(name)) and not _ABOUT_A_SECRET.search(name)


def is_secret_setting(name: str) -> bool:
    """Like `is_secret_name`, for the settings of a backend or resource, where `key` is a path."""
    return name != "key" and is_secret_name(name)


def named_secrets(data: Any, *, secret: bool = False) -> Iterator[str]:
    """The texts in `data` that stand under a secret-like key, at any depth.

    A pair such as `{name: DB_PASSWORD, value: x}` counts as that key with that value.
    """
    if isinstance(data, Mapping):
        is_secret_pair = "value" in data and is_secret_name(str(data.get("name", "")))
        is_selector = not _BESIDE_A_SELECTOR.isdisjoint(data)
        for key, item in data.items():
            name = str(key)
            if _ABOUT_A_SECRET.search(name) or (name == "key" and is_selector):
                continue
            inside = secret or is_secret_name(name) or (name == "value" and is_secret_pair)
            yield from named_secrets(item, secret=inside)
    elif isinstance(data, list | tuple):
        for item in data:
            yield from named_secrets(item, secret=secret)
    elif secret and isinstance(data, str | int) and not isinstance(data, bool):
        yield str(data)
