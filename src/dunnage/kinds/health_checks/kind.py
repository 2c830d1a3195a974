"""The kind `healthChecks`."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.archive.manifest import Packed
from dunnage.kinds.health_checks.settings import HealthCheck
from dunnage.kinds.shared.base import KeptOnRemoval
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.pack import LintContext, Linted, PackContext
from dunnage.protocol.steps import Applied, Planned, Run


class HealthKind(KeptOnRemoval):
    """Objects that have to be ready before the component counts as deployed."""

    key = "healthChecks"
    settings = tuple[HealthCheck, ...]

    def lint(self, settings: tuple[HealthCheck, ...], context: LintContext) -> Linted:
        return Linted()

    def pack(self, settings: tuple[HealthCheck, ...], context: PackContext) -> Packed:
        return Packed()

    def expand(self, settings: tuple[HealthCheck, ...], context: ExpandContext) -> Sequence[Part]:
        part = Part(
            [each.model_dump(mode="json") for each in settings],
            Packed(),
            Stage.HEALTH,
            name="health",
            variables=frozenset(),
            needs_cluster=True,
            fleeting=True,
        )
        return [part] if settings else []

    def plan(self, run: Run) -> Planned:
        from dunnage.kinds.health_checks.plan import plan_checks

        return plan_checks(run)

    def apply(self, run: Run) -> Applied:
        from dunnage.kinds.health_checks.apply import run_checks

        return run_checks(run)
