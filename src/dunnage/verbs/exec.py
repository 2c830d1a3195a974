"""`exec`: running a node's engine by hand, without a plan."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Unpack

from dunnage.deployment.node_records import record_outcome
from dunnage.deployment.open import open_session
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError, raise_errors
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.protocol.capabilities import HasState
from dunnage.protocol.registry import kind_named
from dunnage.runners.local import safe_problem, start_run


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
    settings = RunSettings.of(options)
    with open_session(name, "dunnage exec", settings, existing=True, or_outside=True) as session:
        [recorded] = session.ledger.load_records([session.ledger.node(component)])
        if not isinstance(kind := kind_named(recorded.kind), HasState):
            raise DunnageError(f"{recorded.name} has no engine to run").about(node=recorded.name)
        session.steps.also_pass(pass_env)
        with suppress(DunnageError):  # `state rm` has to work when the cluster is gone
            session.clusters.locate(session.ledger, [recorded])
        step = session.steps.recorded("apply", recorded)
        run = start_run(session.revealer.step(step), session.emit, session.stop)
        try:
            with session.stop.on_signals(), session.clusters.provided.running(step):
                code, applied = kind.execute(run, arguments)
        except DunnageError as error:
            raise DunnageError.of(safe_problem(run, each) for each in error.problems) from error
        if applied.facts and recorded.facts != recorded.facts | applied.facts:
            record_outcome(session, recorded, applied)
        session.ledger.publish(recorded.slot)
        raise_errors(safe_problem(run, each) for each in applied.problems)
        return code
