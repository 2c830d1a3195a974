"""Finding the program behind a `tools` command, inside an action or outside one."""

from __future__ import annotations

import os
from pathlib import Path

from dunnage.actions.environment import TOOLS
from dunnage.sources.builtin_tools import find_helper, missing_helper


def tool_program(name: str) -> Path:
    """The running package's own, or else the one in the cache, in the kit or on PATH."""
    carried = Path(os.environ.get(TOOLS, ""), name)
    program = carried if carried.is_absolute() and carried.exists() else find_helper(name)
    if program is None:
        raise missing_helper(name)
    return program
