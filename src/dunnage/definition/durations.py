"""Go's durations, such as `1h30m`."""

from __future__ import annotations

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = r"(\d++(?:\.\d*+)?|\.\d++)(ns|us|µs|μs|ms|s|m|h)"


def duration(text: str) -> float:
    """Parse a Go duration such as `1h30m` into seconds."""
    if not re.fullmatch(rf"\+?({_TERM})+", text):
        raise ValueError("write a time with its units, such as 90s, 15m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))
    if not seconds:
        raise ValueError("it must be more than zero")
    if seconds >= 2**63 / 1e9:
        raise ValueError("it must be less than 292 years")
    return seconds
