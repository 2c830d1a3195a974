"""Deleting the clear copies of an encrypted store's data that runs leave in their workspaces."""

from __future__ import annotations

from functools import partial

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import owner_of
from dunnage.errors import DunnageError, Problem
from dunnage.protocol.registry import kind_named, kinds
from dunnage.protocol.working_copies import HasWorkingCopies, WorkingCopies
from dunnage.state.deployments import node_key
from dunnage.state.ledger import Ledger


def wipe_working_copies(ledger: Ledger, settings: RunSettings) -> None:
    """Call it under the deployment's lock, once no step runs."""
    try:
        if any(each.keyring() for each in ledger.stores.in_use()):
            _wipe(ledger)
    except (DunnageError, OSError) as error:
        summary = f"the workspaces of {ledger.name} may still hold state in clear"
        settings.warn(Problem(summary, str(error), "The next command on it deletes that."))


def _wipe(ledger: Ledger) -> None:
    home = host.home_folder()
    content = ContentStore(home / "content")
    for workspace in sorted((home / "workspaces" / owner_of(ledger)).glob("[!.]*/")):
        record, address = ledger.nodes.get(slot := workspace.name), ledger.home_of(slot)
        is_used = not address or slot in ledger.twinned or address in ledger.stores.opened
        if not is_used or (record and record.kept_in):  # in a store that this run did not read
            continue
        if (store := ledger.store_of(slot)).was_read and store.keyring():
            copies = WorkingCopies(workspace, content, store, partial(node_key, ledger.name, slot))
            for kind in [kind_named(record.kind)] if record else kinds().values():
                if isinstance(kind, HasWorkingCopies):
                    kind.wipe_working_copies(copies)
