"""Zarf's differential packages, which omit the images and repos that an earlier one has pushed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dunnage.cluster.zarf.rewrites import parse_git_url
from dunnage.definition.definition import Definition
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError


def without_unchanged(definition: Definition, base: Mapping[str, Any]) -> Definition:
    """Drop each image and repo that the built definition `base` lists too, unless it can move."""
    old, new = str(base["metadata"].get("version") or ""), definition.package.metadata.version
    if not (old and new) or old == new:
        raise DunnageError(
            "a differential package and its base each need a version of their own",
            remedy="Set or raise metadata.version.",
            location=definition.locate("metadata", "version"),
        )
    blocks = {name: dict(each) for name, each in definition.blocks.items()}
    for key, is_fixed in (("images", _is_fixed_image), ("repos", _is_fixed_repo)):
        pushed = {name for each in base["components"] for name in each.get(key) or ()}
        for own in blocks.values():
            if key in own:
                own[key] = tuple(n for n in own[key] if not (n in pushed and is_fixed(n)))
                if not own[key]:
                    del own[key]
    return replace(definition, blocks=blocks)


def _is_fixed_image(image: str) -> bool:
    name = parse_image(image)
    return bool(name.digest) or name.tag not in ("latest", "stable", "nightly")


def _is_fixed_repo(url: str) -> bool:
    ref = parse_git_url(url).ref
    return bool(ref) and (ref.startswith("refs/tags/") or not ref.startswith("refs/"))
