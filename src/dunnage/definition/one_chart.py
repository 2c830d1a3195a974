"""The definition that `dev generate` starts from."""

from __future__ import annotations

from typing import Any


def for_one_chart(name: str, url: str, version: str, git_path: str | None) -> dict[str, Any]:
    """A package whose component, chart and namespace all have its name."""
    chart = {"name": name, "version": version, "namespace": name, "url": url}
    chart |= {"gitPath": git_path} if git_path else {}
    return {
        "kind": "ZarfPackageConfig",
        "metadata": {"name": name, "version": version},
        "components": [{"name": name, "required": True, "charts": [chart]}],
    }
