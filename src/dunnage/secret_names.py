"""The one rule for which names hold a secret: keys, variables, attributes and URL parameters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

_SECRET = re.compile(
    r"(?i)secret|token|passw|passphrase|cred(?!it)|conn(ection)?[_-]?str|authorization|signature"
    r"|^sig$|(_|\b)key$"
    r"|(private|api|access|client|customer|encryption|account|ssh|signing|license|master)[\w-]*?key"
)
# These say where a secret is kept or how it behaves, and a reviewer has to see them change.
_ABOUT_A_SECRET = re.compile(
    r"(?i)(names?|namespace|refs?|arns?|suffix|ttl|pull_?secrets|image_?pull_?secret|http_tokens"
    r"|(public|hash|range|partition|sort|password)[_-]?key)$|^existing.*secret"
)
# Within a block such as `credentials`, these hold common words, which would be masked everywhere.
_ORDINARY_SETTING = re.compile(
    r"(?i)type|kind|mode|method|provider|backend|source|profile|region|(api)?version|(mount)?path"
    r"|\w*interval|labels|annotations"
)
# With one of these beside it, `key` selects something: a toleration, a label or an object.
_BESIDE_A_SELECTOR = frozenset({"operator", "effect", "name", "path", "value", "bucket"})
_SELECTOR = re.compile(r"[\w./-]*")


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
        is_secret_pair = any(is_secret_name(str(data.get(each, ""))) for each in ("name", "key"))
        is_selector = not _BESIDE_A_SELECTOR.isdisjoint(data)
        for key, item in data.items():
            name = str(key)
            if name == "key" and is_selector and _SELECTOR.fullmatch(str(item)):
                continue
            is_ordinary = _ABOUT_A_SECRET.search(name) or _ORDINARY_SETTING.fullmatch(name)
            inside = is_secret_name(name) or (name == "value" and is_secret_pair)
            inside |= secret and not is_ordinary
            yield from named_secrets(item, secret=inside)
    elif isinstance(data, list | tuple):
        for item in data:
            yield from named_secrets(item, secret=secret)
    elif secret and isinstance(data, str | int) and not isinstance(data, bool):
        yield str(data)


def named_secrets_at(path: Sequence[str | int], value: Any) -> Iterator[str]:
    """Like `named_secrets`, for a value that was taken from under these keys."""
    for key in reversed(path):
        value = {key: value}
    return named_secrets(value)


def is_private_key(text: str) -> bool:
    """Whether the text holds an age identity or a PEM key, rather than naming a file."""
    return "AGE-SECRET-KEY-" in text.upper() or "PRIVATE KEY" in text
