"""`state unlock`: freeing the locks of a command that died."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

from dunnage.deployment.approval import Approve
from dunnage.deployment.open import open_session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import find_store
from dunnage.deployment.stores.read import ledger_in
from dunnage.errors import DunnageError, Interrupted
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.deployments import check_deployed
from dunnage.state.placement.model import read_placement
from dunnage.state.pod_runs import dispatches
from dunnage.state.stores.base import Locked, Store


@explaining_os_errors()
def unlock_state(
    name: str,
    *,
    force: bool = False,
    confirm: bool = False,
    approve: Approve | None = None,
    **options: Unpack[Options],
) -> list[str]:
    """Free a deployment's locks, and return whose they were. `force` overrules a heartbeat."""

    def free(store: Store) -> str | None:
        # A holder that is proven dead is none, and the next run would take its lock unasked.
        holder = store.holder(name)
        if holder and not confirm and "://" in store.address:  # a directory's cannot be freed
            _ask(name, holder, approve)
        if force and not holder:
            unheld.append(store)
        return store.unlock(name, force=force and bool(holder))

    settings, unheld = RunSettings.of(options), list[Store]()

    # A first deploy holds the lock before it has a record.
    store = find_store(name, settings, existing=False)
    freed = [free(store)]
    if read_placement(store, name).phase == "forwarded":
        ledger = ledger_in(store, name, settings)
        for note in ledger.notes:
            settings.warn(note)
        freed.append(free(ledger.store) if ledger.outside else None)
    # A pod whose result nobody has recovered holds the deployment too.
    if any(dispatches(each, name) for each in unheld):
        _recover_pods(name, settings)
    for each in unheld:
        for dispatch in dispatches(each, name):
            whose = f"{dispatch.called}, which may have newer state of {dispatch.node}"
            if not confirm:
                _ask(name, whose, approve)
            dispatch.drop(each)
            freed.append(whose)
    if not any(freed) and not store.children(f"deployments/{name}"):
        check_deployed(store, name)  # a mistyped name must not pass for one that is not locked
    return [each for each in freed if each]


def _recover_pods(name: str, settings: RunSettings) -> None:
    """Open a session, which recovers the pods' results. Only what that cannot get is dropped."""
    try:
        with open_session(name, "dunnage state unlock", settings):
            pass
    except (Locked, Interrupted):  # one of them still runs
        raise
    except DunnageError as error:
        settings.warn(replace(error.problems[0], remedy=""))


def _ask(name: str, holder: str, approve: Approve | None) -> None:
    if approve is None:
        raise DunnageError(
            f"{name} is locked by {holder}",
            detail="Approval is required to free the lock, and there is no terminal to ask on.",
            remedy="If that run has ended, and its engine too, add --confirm.",
        )
    if not approve(f"{name} is locked by {holder}. Has that run ended, and its engine too?"):
        raise DunnageError("the lock was not freed")
