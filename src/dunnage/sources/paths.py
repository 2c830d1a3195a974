"""Questions about paths that never raise.

Any string in the user's code may be tried as a path. `Path`'s own methods fail on one that is too
long, closed to this user or a loop of links.
"""

from __future__ import annotations

import os
from pathlib import Path

exists = os.path.exists
is_file = os.path.isfile
is_folder = os.path.isdir


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def place(path: Path) -> Path:
    """`path` with the links among its folders followed. A link to a file keeps its own name."""
    return real(path) if is_folder(path) else real(path.parent) / path.name
