"""Telling a misspelled input from one that is meant for a component's actions or files."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches

from dunnage.protocol.pack import LintContext


def is_misspelled(name: str, declared: Collection[str], context: LintContext) -> bool:
    """Whether an undeclared input is close to a variable that would then keep its default."""
    from dunnage.templating.uses import uses_in_sources

    component, definition = context.component, context.definition
    if not get_close_matches(name, set(declared) - set(component.inputs), cutoff=0.8):
        return False
    variable, blocks = name.upper().replace("-", "_"), definition.blocks[component.name]
    is_named = re.search(rf"(?i)(_VAR_|Variables\.|name='){re.escape(variable)}\b", repr(blocks))
    uses = uses_in_sources(blocks, definition.folder)
    return not (is_named or any(each.name == variable for each in uses))
