"""Finding out whether any pod lacks an injection's data."""

from __future__ import annotations

from dunnage.kinds.data_injections.apply import DataInjector
from dunnage.protocol.steps import Planned, Run


def plan_injection(run: Run) -> Planned:
    if run.step.verb == "plan-destroy":
        return Planned(plan=run.node_plan())
    injector = DataInjector(run)
    changes = [injector.change(reason)] if (reason := injector.reason()) else []
    return Planned(plan=run.node_plan(changes), effect=injector.marker)
