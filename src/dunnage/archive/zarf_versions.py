"""Writes and checks `build.versionRequirements`: the Zarf version that a package needs."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.definition.models import Build
from dunnage.errors import DunnageError

ZARF_VERSION = "v0.84.0"
"""The newest Zarf whose packages dunnage is known to read in full."""
NEEDS_DUNNAGE = {
    "version": "v999.0.0",
    "reason": "This package was built by dunnage and needs dunnage to deploy it",
}

_IMAGE_INDEX = "images/index.json"


def requirements_of(
    built: Mapping[str, Any], entries: Mapping[str, Blob], content: ContentStore
) -> list[dict[str, str]]:
    """Return the Zarf versions that the features of a plain Zarf package require."""
    components = built["components"]
    charts = [chart for each in components for chart in each.get("charts", ())]
    images = []
    if index := entries.get(_IMAGE_INDEX):
        images = json.loads(content.path(index.digest).read_bytes())["manifests"]
    since = (
        ("v0.65.0", "a chart with no version", any(not each.get("version") for each in charts)),
        ("v0.68.0", "imageArchives", any(each.get("imageArchives") for each in components)),
        ("v0.77.0", "an image for several platforms", any(map(_is_index, images))),
        ("v0.78.0", "templatedValuesFiles", any(c.get("templatedValuesFiles") for c in charts)),
    )
    return [
        {"version": version, "reason": f"The package uses {what}"}
        for version, what, used in since
        if used
    ]


def check_requirements(build: Build, *, is_ours: bool, any_zarf: bool = False) -> None:
    for each in build.version_requirements:
        # A package that needs dunnage and lacks its manifest is damaged, whatever the flags say.
        if is_ours if each.version == NEEDS_DUNNAGE["version"] else any_zarf:
            continue
        if not (numbers := _numbers(each.version)) or numbers > _numbers(ZARF_VERSION):
            raise DunnageError(
                f"the package needs Zarf {each.version}, and dunnage matches Zarf {ZARF_VERSION}",
                detail=each.reason,
                remedy="Upgrade dunnage, or deploy this package with that version of Zarf. "
                "--skip-version-check deploys it without what dunnage does not know.",
            )


def _is_index(descriptor: Mapping[str, Any]) -> bool:
    return str(descriptor.get("mediaType")).endswith(("index.v1+json", "list.v2+json"))


def _numbers(version: str) -> tuple[int, ...]:
    found = re.match(r"v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?", version)
    return tuple(map(int, found.groups("0"))) if found else ()
