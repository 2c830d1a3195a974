"""The items that a package's SBOM lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from dunnage.frozen import Frozen


class Ingredient(Frozen):
    """One item of the SBOM. No field may hold a credential or a path of the build machine."""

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
    """Build a package URL, in the canonical form of the purl specification."""
    path = "/".join(quote(name, safe=":") for name in names if name)
    query = "&".join(f"{k}={quote(v, safe=':')}" for k, v in sorted(qualifiers.items()) if v)
    at = f"@{quote(version, safe=':')}" if version else ""
    return f"pkg:{kind}/{path}{at}{'?' if query else ''}{query}"
