"""What one pod of a Package leaves for the next, beside the deployment's own records."""

from __future__ import annotations

import secrets
from contextlib import suppress

from pydantic import Field

from dunnage import versioning
from dunnage.frozen import Frozen
from dunnage.state.store import Store, overwrite, read_stored


class Origin(Frozen):
    """Where a package can be pulled again, whatever has become of its tag."""

    repository: str
    digest: str
    plain_http: bool = False


class Memory(Frozen):
    format: int = versioning.RECORD
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    """So that no digest that is shown lets anyone test a guess at a secret."""
    origins: dict[str, Origin] = {}
    """By the package's digest, as records have it."""
    done: str = ""
    """A digest of all that the last whole deploy was asked for."""


def read_memory(store: Store, name: str) -> Memory:
    with suppress(ValueError):  # if it is damaged, a deploy writes it afresh
        return read_stored(store, _key(name), Memory) or Memory()
    return Memory()


def write_memory(store: Store, name: str, memory: Memory | None) -> None:
    overwrite(store, _key(name), memory.model_dump_json().encode() if memory else None)


def _key(name: str) -> str:
    return f"plans/{name}/memory.json"
