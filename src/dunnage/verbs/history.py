"""`history`: a deployment's revisions."""

from __future__ import annotations

from typing import Unpack

from dunnage.deployment.revisions import kept_sources
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.read import open_and_warn
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.verbs.status import HistoryEntry, with_real_result


@explaining_os_errors()
def history(name: str, **options: Unpack[Options]) -> list[HistoryEntry]:
    """List the revisions, oldest first."""
    ledger = open_and_warn(name, RunSettings.of(options))
    holder, kept = ledger.store.holder(name), kept_sources(ledger)
    return [
        HistoryEntry(**dict(with_real_result(each, holder)), restorable=each.source in kept)
        for each in (ledger.record.all_runs if ledger.record else ())
    ]
