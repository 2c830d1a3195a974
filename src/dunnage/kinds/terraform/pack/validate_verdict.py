"""Which of `validate`'s errors are certain, when the building machine lacks what a deploy has."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Container, Sequence
from typing import Any, Literal

from dunnage.kinds.terraform.run.diagnostics import place_of

Known = Literal["code", "names", "values"]
"""How much of a module is known. With `code`, files may be missing. With `names`, all is declared,
but some values are stand-ins. With `values`, only its variables are unknown, as to any `validate`.
"""

_UNKNOWN_ARGUMENT = re.compile(r"Unsupported (argument|block type)|Extraneous JSON object property")
_WRONG_NAME = re.compile(
    r"Reference to undeclared|Invalid (resource type|data source|ephemeral resource)"
    r"|Duplicate (?!object key)|Call to unknown function"
    r"|Missing required argument|Unsupported \w+ Core version|Cycle"
    r"|Unsupported attribute\n.*(has no argument, nested block|object does not have an attribute)"
)
_LACKS_A_VARIABLE = re.compile(
    r"Failed to request input|Unable to compute static value|No value for required variable"
)
_ABSOLUTE_FILE = re.compile(r'(no file exists at|failed to \w+ [\w ]+|open|stat) "?([/~]|\w:\\)')
_NO_PROVIDER = re.compile(r"[Ff]ailed to (load plugin schemas|instantiate provider)")
_READS_THE_MACHINE = re.compile(
    r'\bpath\.cwd\b|\b(abspath|pathexpand)\s*\(|\b(fileexists|fileset)\s*\(\s*\\?"[/~]'
)


def reads_the_machine(code: str) -> bool:
    """Whether the code has a value that differs between the building and the deploying machine.

    An error does not say where its values came from, so any of them may then stem from that one.
    """
    return bool(_READS_THE_MACHINE.search(code))


def cannot_run(error: dict[str, Any]) -> bool:
    """Whether the error says that a provider did not start."""
    return bool(_NO_PROVIDER.search(_text(error)))


def certain_errors(
    errors: Sequence[dict[str, Any]], known: Known, guessed: Container[tuple[str, int]]
) -> list[dict[str, Any]]:
    """The errors that no value, file or environment at the deploy could take away."""

    def is_certain(error: dict[str, Any]) -> bool:
        text, place = _text(error), place_of(error)
        if _UNKNOWN_ARGUMENT.match(text):
            return True
        if known == "code" or (place and (posixpath.normpath(place[0]), place[1]) in guessed):
            return False
        if _LACKS_A_VARIABLE.match(text) or _ABSOLUTE_FILE.search(text):
            return False
        # A provider may take a required setting from the environment, or check it against that.
        if _configures_a_provider(error) and not text.startswith("Reference to undeclared"):
            return False
        return known == "values" or bool(_WRONG_NAME.match(text))

    return list(filter(is_certain, errors))


def _configures_a_provider(error: dict[str, Any]) -> bool:
    context = (error.get("snippet") or {}).get("context") or ""
    return (
        context.startswith("provider")
        or 'provider["' in (error.get("address") or "")
        or error["summary"] == "Invalid provider configuration"
    )


def _text(error: dict[str, Any]) -> str:
    return f"{error['summary']}\n{error.get('detail', '')}"
