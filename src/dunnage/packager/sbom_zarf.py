"""The SBOM in Zarf's layout: syft's JSON and a page, for each image and each component's files."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from html import escape
from typing import Any

_PAGE = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>SBOM of {name}</title>
<style>body {{font-family: sans-serif}} td, th {{padding: .2em .8em; text-align: left}}</style>
<h1>{name}</h1><p>{count} packages. <a href="{name}.json">All details, in syft's JSON</a></p>
<table><tr><th>Name<th>Version<th>Type<th>Licences<th>Found in
{rows}</table></html>
"""


def zarf_files(reports: Mapping[str, dict[str, Any]]) -> dict[str, bytes]:
    """The content of each file, by its name."""
    files = {}
    for subject, report in sorted(reports.items()):
        name = re.sub(r"[^a-zA-Z0-9.-]", "_", subject)
        rows = [_row(each) for each in report["artifacts"]]
        page = _PAGE.format(name=name, count=len(rows), rows="".join(rows))
        files[f"{name}.json"] = json.dumps(report, separators=(",", ":")).encode()
        files[f"sbom-viewer-{name}.html"] = page.encode(errors="replace")
    return files


def _row(package: dict[str, Any]) -> str:
    licences = ", ".join(each["value"] for each in package.get("licenses") or ())
    paths = ", ".join(each["path"] for each in package.get("locations") or ())
    cells = (package["name"], package["version"], package["type"], licences, paths)
    return "<tr>" + "".join(f"<td>{escape(each)}" for each in cells) + "\n"
