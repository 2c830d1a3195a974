"""`exec` and `state import`: reaching a node's state without a plan."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Unpack

from dunnage.definition.names import NAME_PATTERN
from dunnage.deployment.open import open_session
from dunnage.deployment.plan import bring_up_to_date
from dunnage.errors import DunnageError, raise_errors
from dunnage.packager.options import Options, StrPath, explaining_os_errors
from dunnage.protocol.registry import kind_named, kinds
from dunnage.protocol.steps import StateImport
from dunnage.runners.local import safe_problem, start_run
from dunnage.state.deployments import node_key
from dunnage.verbs.remove import also_pass


@explaining_os_errors()
def execute(
    name: str,
    component: str,
    arguments: Sequence[str],
    *,
    pass_env: Sequence[str] = (),
    **options: Unpack[Options],
) -> int:
    """Run a node's engine in its workspace, on this process's terminal. Return its exit code."""
    if not arguments:
        raise DunnageError(
            "there is no command for the engine",
            remedy=f"Put it after `--`, as in `dunnage exec {name} {component} -- state list`.",
        )
    with open_session(name, "dunnage exec", options, existing=True, or_outside=True) as session:
        [recorded] = session.whole([session.ledger.node(component)])
        also_pass(session, pass_env)
        with suppress(DunnageError):  # `state rm` has to work when the cluster is gone
            bring_up_to_date(session, [recorded])
        step = session.recorded_step("apply", session.ledger.nodes[recorded.slot])
        run = start_run(session.revealer.step(step), session.emit, session.stop)
        try:
            with session.stop.on_signals(), session.provided.running(step):
                code, applied = kind_named(recorded.kind).execute(run, arguments)
        except DunnageError as error:
            raise DunnageError.of(safe_problem(run, each) for each in error.problems) from error
        if applied.facts and recorded.facts != recorded.facts | applied.facts:
            session.record_outcome(recorded, applied)
        session.ledger.publish(recorded.slot)
        raise_errors(safe_problem(run, each) for each in applied.problems)
        return code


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
    with open_session(name, "dunnage state import", options) as session:
        record = session.ledger.by_name().get(component)
        record = record and session.whole([record])[0]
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
        applied = next(filter(None, (kind.adopt_state(adoption) for kind in candidates)), None)
        if applied is None:
            raise DunnageError(
                f"{file} is not a state file that {component} can use",
                remedy="Get one with `terraform state pull > FILE` where it was last applied.",
            )
        if record:
            session.record_outcome(record, applied)
        return len(applied.resources or ())
