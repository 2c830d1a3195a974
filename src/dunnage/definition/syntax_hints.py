"""Slips that are hard to see in an editor, and that a parser's own message does not name."""

from __future__ import annotations

import re

_SLIPS = (
    (r"(?m)^```", "Remove the lines of ```, which came with text from a Markdown page."),
    (r"[:=-]\xa0|\xa0=", "There is a no-break space here, as in text from a web page. Retype it."),
    (r"(?m)^(<{7}|={7}|>{7})( |$)", "Finish the merge that left its conflict markers here."),
)


def slip_near(text: str, line: int) -> str | None:
    """The remedy, if there is one on this line or just above, where a parser may not yet notice."""
    near = "\n".join(text.splitlines()[max(line - 2, 0) : line])
    return next((remedy for slip, remedy in _SLIPS if re.search(slip, near)), None)
