"""Hints for typing mistakes that are hard to see, and that a parser's message does not name."""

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


def syntax_hint(text: str, line: int) -> str:
    """What to do about a YAML syntax error on that line."""
    written = "".join(text.split("\n")[line - 1 : line])
    if hint := slip_near(text, line):
        return hint
    if re.match(r"[ -]*\t", written):
        return "YAML does not allow a tab here: use spaces."
    if "${{" in written:
        return 'Inside [...] or {...}, put a reference in quotes: "${{ vars.NAME }}".'
    return "Check the indentation and quotes on this line and the one before."
