"""`state forget`: dropping the records of a deployment that was removed some other way."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Unpack

from dunnage.deployment.approval import Approve, ask
from dunnage.deployment.clusters.gone import gone_with_cluster
from dunnage.deployment.open import open_session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.pivot import move_out
from dunnage.deployment.stores.working_copies import wipe_working_copies
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.verbs.state.backup import entries_of, replaced_folder, save_backup


@explaining_os_errors()
def forget_state(
    name: str, *, confirm: bool = False, approve: Approve | None = None, **options: Unpack[Options]
) -> Path:
    """Delete the records, and destroy nothing. Return a backup that `restore_state` can use."""
    with open_session(
        name, "dunnage state forget", RunSettings.of(options), existing=True
    ) as session:
        ledger = session.ledger
        gone_with_cluster(
            session, session.ledger.load_records(ledger.in_order())
        )  # refuses one that answers
        if not confirm:
            total = sum(len(each.resources) for each in ledger.nodes.values())
            effect = f"Any of its resources ({total} recorded) that still exist are left behind."
            remedy = "Add --confirm. To destroy them, use `dunnage remove` instead."
            ask(approve, f"{effect} Forget {name}?", f"forgetting {name}", remedy, effect)
        backup = replaced_folder() / f"{name}-{time.time_ns()}.zip"
        save_backup(session, backup, entries_of(ledger))
        move_out(session)
        wipe_working_copies(ledger, session.settings)
        if session.workspaces.exists():  # runs may have left keys there
            session.workspaces.rename(backup.with_suffix(""))
        for slot in list(ledger.nodes):
            ledger.delete_node(slot)
        ledger.delete()
        session.pins.free_unused(session.ledger)
        return backup
