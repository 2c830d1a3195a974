"""Logins from `.netrc`, read as the engines read it for their downloads."""

from __future__ import annotations

import base64
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

# Python's `netrc` reads quotes and backslashes as escapes. To the engines they are plain text.
_WORD = re.compile(r"#.*|\S+", re.ASCII)
_MACRO = re.compile(r"^[ \t]*macdef\s.*?(\n\r?\n|\Z)", re.MULTILINE | re.DOTALL)


def netrc_authorization(url: str) -> dict[str, str]:
    """Return the header for `url`, if it has no login of its own. A port is part of the name."""
    host = urlsplit(url).netloc
    entries = (each for each in _entries() if each.get("machine", host) == host)
    if "@" in host or (entry := next(entries, None)) is None:
        return {}
    login = f"{entry.get('login', '')}:{entry.get('password', '')}".encode("latin-1")
    return {"Authorization": f"Basic {base64.b64encode(login).decode()}"}


def _entries() -> Iterator[dict[str, str]]:
    """Yield each `machine`, and then the `default` entry, which names none."""
    name = "_netrc" if sys.platform == "win32" else ".netrc"
    try:
        text = Path(os.environ.get("NETRC") or Path.home() / name).read_text("latin-1")
    except OSError:
        return
    entries: list[dict[str, str]] = []
    words = iter(_WORD.findall(_MACRO.sub("", text)))
    for word in words:
        if word in ("machine", "default"):
            entries.append({})
        if entries and word in ("machine", "login", "password", "account"):
            entries[-1][word] = next(words, "").strip()
    yield from sorted(entries, key=lambda entry: "machine" not in entry)
