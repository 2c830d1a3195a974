"""The kind `healthChecks`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from dunnage.archive.manifest import Packed
from dunnage.definition.models import Settings, Text, matching
from dunnage.protocol.kind import ExpandContext, Kind, Part, Stage
from dunnage.protocol.pack import LintContext, Linted, PackContext
from dunnage.protocol.steps import Applied, Planned, Run


class HealthCheck(Settings):
    api_version: Annotated[Text, matching(r"([^/\s]+/)?[^/\s]+", "write it like v1 or apps/v1")]
    """The object's, such as `apps/v1`."""
    kind: Annotated[Text, matching(r"[A-Z]\w*", "write it as a manifest does, like Deployment")]
    """The object's, such as `Deployment`."""
    namespace: Text = ""
    """Where it is, if its kind has namespaces."""
    name: Annotated[Text, matching(r"[^/]+", "write the object's name")]
    """The object's name."""


class HealthKind(Kind):
    """Objects that have to be ready before the component counts as deployed."""

    key = "healthChecks"
    settings = tuple[HealthCheck, ...]
    zarf_knows = True
    templated = True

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
        from dunnage.kinds.health_checks.apply import plan_checks

        return plan_checks(run)

    def apply(self, run: Run) -> Applied:
        from dunnage.kinds.health_checks.apply import run_checks

        return run_checks(run)

    def destroy(self, run: Run) -> Applied:
        return Applied(outputs={}, resources=())
