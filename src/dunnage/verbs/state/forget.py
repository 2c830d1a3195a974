"""`state forget`: dropping the records of a deployment that was removed some other way."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Unpack

from dunnage.deployment.approval import Approve
from dunnage.deployment.clusters.gone import gone_with_cluster
from dunnage.deployment.open import open_session
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.pivot import move_out
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.verbs.state.backup import entries_of, replaced_folder, save_backup


@explaining_os_errors()
def forget_state(
    name: str, *, confirm: bool = False, approve: Approve | None = None, **options: Unpack[Options]
) -> Path:
    """Destroy nothing. Return the backup that `restore_state` can bring it back from."""
    with open_session(
        name, "dunnage state forget", RunSettings.of(options), existing=True
    ) as session:
        ledger = session.ledger
        gone_with_cluster(
            session, session.ledger.load_records(ledger.in_order())
        )  # refuses one that answers
        if not confirm:
            _ask(session, approve)
        backup = replaced_folder() / f"{name}-{time.time_ns()}.zip"
        save_backup(session, backup, entries_of(ledger))
        move_out(session)
        if session.workspaces.exists():  # runs may have left keys there
            session.workspaces.rename(backup.with_suffix(""))
        for slot in list(ledger.nodes):
            ledger.delete_node(slot)
        ledger.delete()
        session.pins.free_unused(session.ledger)
        return backup


def _ask(session: Session, approve: Approve | None) -> None:
    total = sum(len(each.resources) for each in session.ledger.nodes.values())
    effect = f"Any of its resources ({total} recorded) that still exist are left behind."
    if approve is None:
        raise DunnageError(
            f"forgetting {session.name} needs a yes, and there is no terminal to ask on",
            detail=effect,
            remedy="Add --confirm. To destroy them, use `dunnage remove` instead.",
        )
    if not approve(f"{effect} Forget {session.name}?"):
        raise DunnageError("nothing was forgotten")
