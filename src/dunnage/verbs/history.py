"""`history`: a deployment's revisions."""

from __future__ import annotations

from typing import Unpack

from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.read import open_and_warn
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.verbs.status import HistoryEntry, history_of


@explaining_os_errors()
def history(
    name: str, revision: int | None = None, **options: Unpack[Options]
) -> list[HistoryEntry]:
    """List the revisions, oldest first, or only the one with that number."""
    ledger = open_and_warn(name, RunSettings.of(options))
    entries = history_of(ledger, ledger.store.holder(name))
    if revision is None:
        return entries
    if not (chosen := [each for each in entries if each.number == revision]):
        raise DunnageError(
            f"{name} has no revision {revision}",
            remedy=f"`dunnage history {name}` lists the revisions.",
        )
    return chosen
