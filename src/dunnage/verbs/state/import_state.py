"""`state import`: adopting an existing state file."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Unpack

from dunnage.definition.names import NAME_PATTERN
from dunnage.deployment.node_records import record_outcome
from dunnage.deployment.open import open_session
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, StrPath, explaining_os_errors
from dunnage.protocol.capabilities import HasState
from dunnage.protocol.registry import kind_named, kinds
from dunnage.protocol.steps import StateImport
from dunnage.state.deployments import node_key


@explaining_os_errors()
def import_state(
    name: str, component: str, file: StrPath, *, force: bool = False, **options: Unpack[Options]
) -> int:
    """Adopt a state file, before the first deploy or after. Return how many resources it holds."""
    if not re.fullmatch(NAME_PATTERN, component.partition("/")[0]):
        raise DunnageError(
            f"{component!r} is not a component's name",
            remedy="The order is `dunnage state import NAME COMPONENT FILE`.",
        )
    with open_session(name, "dunnage state import", RunSettings.of(options)) as session:
        record = session.ledger.by_name().get(component)
        record = record and session.ledger.load_records([record])[0]
        slot = record.slot if record else session.ledger.free_slot(component)
        adoption = StateImport(
            file=Path(file),
            force=force,
            record=record,
            store=session.ledger.store_of(slot),
            key=partial(node_key, name, slot),
            workspace=session.workspaces / slot,
        )
        # Before its first deploy a node has no kind yet, so the file has to tell.
        candidates = [kind_named(record.kind)] if record else kinds().values()
        adopted = (each.adopt_state(adoption) for each in candidates if isinstance(each, HasState))
        applied = next(filter(None, adopted), None)
        if applied is None:
            raise DunnageError(
                f"{file} is not a state file that {component} can use",
                remedy="Get one with `terraform state pull > FILE` where it was last applied.",
            )
        if record:
            record_outcome(session, record, applied)
        return len(applied.resources or ())
