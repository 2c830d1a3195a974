"""Removes logins and secret query parameters from a download address."""

from __future__ import annotations

import re

from dunnage.process.redaction import without_url_secrets
from dunnage.secret_names import is_secret_name

# Over HTTP a lone user name is a token, however short it is.
_HTTP_LOGIN = re.compile(r"^((?:\w+::)?https?://)(?:[^/]*|[^/:]*:(?!\d+/)[^?]*)@")
_WORD = re.compile(r"[^\s\"',\[\]{}]+")
_MARKS = frozenset("@?")


def without_secrets(address: str) -> str:
    """The address without its login and its secret parameters. It need not have a scheme."""
    address = without_url_secrets(_HTTP_LOGIN.sub(r"\1", address))
    place, _, query = address.partition("?")
    given = query.split("&")
    kept = [each for each in given if "=" not in each or not is_secret_name(each.split("=")[0])]
    if kept == given:
        return address
    return f"{place}?{'&'.join(kept)}" if kept else place


def without_secrets_in(line: str) -> str:
    """A line of a definition, with `without_secrets` applied to each word."""
    return _WORD.sub(lambda word: without_secrets(word[0]), line) if _MARKS & set(line) else line
