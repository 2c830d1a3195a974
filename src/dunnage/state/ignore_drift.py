"""What a component's `ignoreDrift` covers. A check leaves it out, and a fix leaves it alone."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dunnage.definition.blocks import IgnoredDrift
from dunnage.state.drift import Finding


def ignores(rules: Sequence[IgnoredDrift], address: str, path: str | None = None) -> bool:
    """Whether a rule covers this field, or with no path, the whole resource."""
    return any(
        not rule.fields or (path is not None and any(_matches(f, path) for f in rule.fields))
        for rule in rules
        if _matches(rule.resource, address)
    )


def unless_ignored(finding: Finding, rules: Sequence[IgnoredDrift]) -> Finding | None:
    if ignores(rules, finding.address):
        return None
    kept = tuple(d for d in finding.differences if not ignores(rules, finding.address, d.path))
    if finding.differences and not kept and finding.state == "changed":
        return None
    return finding.model_copy(update={"differences": kept})


def _matches(pattern: str, path: str) -> bool:
    """Match a path or one above it. `*` stands for any text, and brackets are literal."""
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return re.fullmatch(rf"{expression}([.\[].*)?", path, re.DOTALL) is not None
