"""What one pod of a Package stores for the next, beside the deployment's own records."""

from __future__ import annotations

import secrets
from contextlib import suppress

from pydantic import Field

from dunnage import formats
from dunnage.frozen import Frozen
from dunnage.state.stores.base import Store, overwrite, read_stored


class PullSource(Frozen):
    """Where a package can be pulled again, whatever has become of its tag."""

    repository: str
    digest: str
    plain_http: bool = False


class LastRun(Frozen):
    format: int = formats.RECORD
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    """So that no digest that is shown lets anyone test a guess at a secret."""
    origins: dict[str, PullSource] = {}
    """By the package's digest, as records have it."""
    done: str = ""
    """A digest of all that the last whole deploy was asked for."""


def read_last_run(store: Store, name: str) -> LastRun:
    with suppress(ValueError):  # if it is damaged, a deploy writes it afresh
        return read_stored(store, _key(name), LastRun) or LastRun()
    return LastRun()


def write_last_run(store: Store, name: str, last_run: LastRun | None) -> None:
    overwrite(store, _key(name), last_run.model_dump_json().encode() if last_run else None)


def _key(name: str) -> str:
    return f"plans/{name}/memory.json"
