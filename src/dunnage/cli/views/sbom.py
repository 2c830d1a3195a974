"""A CycloneDX document as a table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from dunnage.archive.cyclonedx import property_of
from dunnage.cli.views.text import columns, count, headed, line


def sbom_lines(document: dict[str, Any]) -> list[Text]:
    if not (rows := list(_rows(document, ""))):
        return [line("The package holds no programs, modules, charts, images or files.")]
    return list(columns([headed("ROLE", "NAME", "VERSION", "SHA-256", "NOTES"), *rows]))


def _rows(holder: dict[str, Any], indent: str) -> Iterator[tuple[str, ...]]:
    for each in holder.get("components", ()):
        if not (role := property_of(each, "role")):
            continue
        found = sum(not property_of(part, "role") for part in each.get("components", ()))
        commits = [f"commit {c['uid'][:12]}" for c in each.get("pedigree", {}).get("commits", ())]
        inside = f"{count(found, 'package')} inside" if found else ""
        notes = ", ".join(filter(None, [property_of(each, "platform"), *commits, inside]))
        digest = "".join(hashed["content"][:12] for hashed in each.get("hashes", ()))
        yield indent + role, each["name"], each.get("version", ""), digest, notes
        yield from _rows(each, indent + "  ")
