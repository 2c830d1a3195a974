"""The version of each stored format, and the refusal of a later one.

Raise a version when an earlier dunnage would misread what is now written. The tests then ask for a
fixture of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from dunnage import limits
from dunnage.errors import DunnageError, Location

if TYPE_CHECKING:
    from pydantic import BaseModel

PACKAGE = 1
"""Its manifest, and a differential package's list of what it leaves out."""
RECORD = 1
"""Records and all that lies beside them. A node's record speaks for the rest of its directory.

A deployment's record that has policies is written as format 2, so the next version is 3.
"""
STORE = 1
"""How keys and locks are laid out in a bucket or a cluster."""
PLAN = 1
BACKUP = 1
LOCK_FILE = 1
ENCRYPTED = 1
"""The keyring, and the envelope around an encrypted value, plan or backup."""

Model = TypeVar("Model", bound="BaseModel")


class NewerFormat(DunnageError):
    """A later dunnage wrote it. It is not damaged, so it must never be replaced or set aside."""


def newer_format(
    what: str, found: object, known: object, at: Location | None = None
) -> NewerFormat:
    return NewerFormat(
        f"{what} has format {found}, and this dunnage reads {known}",
        remedy="Upgrade dunnage.",
        location=at,
    )


def refuse_newer(data: Any, known: int, what: str, at: Location | None = None) -> None:
    """Before any other key is looked at, since a later format may have changed them all."""
    found = data.get("format") if isinstance(data, dict) else None
    if isinstance(found, int) and found > known:
        raise newer_format(what, found, known, at)


def parse(model: type[Model], raw: bytes, what: str) -> Model:
    """JSON of a model whose `format` has today's version as its default. Damage is a ValueError."""
    known = model.model_fields["format"].default
    try:
        parsed = model.model_validate_json(raw)
    except ValueError:
        try:
            refuse_newer(limits.load_json(raw, what), known, what)
        except limits.OverLimit as error:
            raise ValueError(error.problems[0].summary) from None
        raise
    refuse_newer(vars(parsed), known, what)
    return parsed
