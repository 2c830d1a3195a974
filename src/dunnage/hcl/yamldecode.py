"""The `yamldecode` function of the engines and Terragrunt, which has its own rules for numbers."""

from __future__ import annotations

import re
from typing import Any

from dunnage.errors import DunnageError


def yamldecode(text: str) -> Any:
    """ValueError where the engines fail."""
    from dunnage.cluster.go_yaml import WORDS, load_documents

    def unquoted(scalar: str) -> Any:
        return WORDS[scalar] if scalar in WORDS else _number_or_text(scalar)

    try:
        [document] = load_documents(text, "the text", unquoted=unquoted) or [None]
    except DunnageError as error:
        raise ValueError(error.problems[0].summary) from None
    return document


def _number_or_text(scalar: str) -> Any:
    """A leading zero is dropped and means nothing: 0755 is 755."""
    if re.fullmatch(r"[-+]?[0-9]+", scalar):
        return int(scalar)
    if re.fullmatch(r"0o[0-7]+|0x[0-9a-fA-F]+", scalar):
        return int(scalar, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", scalar):
        return int(number) if (number := float(scalar)).is_integer() else number
    return f"{scalar}T00:00:00Z" if re.fullmatch(r"\d{4}-\d\d-\d\d", scalar) else scalar
