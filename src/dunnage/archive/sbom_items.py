"""What a package is made of, as its SBOM lists it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from dunnage.frozen import Frozen


class Ingredient(Frozen):
    """No field may hold a credential, or a path of the building machine."""

    role: str
    """Such as `engine`, `provider`, `module`, `tool`, `chart`, `image`, `repo` or `package`."""
    name: str
    version: str = ""
    sha256: str = ""
    purl: str = ""
    """The default is a `pkg:generic` one."""
    source: str = ""
    commit: str = ""
    platform: str = ""
    parts: tuple[Ingredient, ...] = ()
    scanned: tuple[dict[str, Any], ...] = ()
    """CycloneDX components that a scanner found in it."""


def package_url(kind: str, names: Sequence[str], version: str = "", **qualifiers: str) -> str:
    """In the canonical form of the purl specification."""
    path = "/".join(quote(name, safe=":") for name in names if name)
    query = "&".join(f"{k}={quote(v, safe=':')}" for k, v in sorted(qualifiers.items()) if v)
    at = f"@{quote(version, safe=':')}" if version else ""
    return f"pkg:{kind}/{path}{at}{'?' if query else ''}{query}"
