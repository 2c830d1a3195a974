"""What a node's record says of its releases, in the words of Zarf's own record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dunnage.cluster.documents import Object
from dunnage.kinds.helm.post_render import connect_strings
from dunnage.kinds.helm.releases import ReleaseId
from dunnage.protocol.steps import Run
from dunnage.state.records import digest_of

INSTALLED = "installedCharts"
OWNER_FACT = "owner"


def installed(release: ReleaseId, objects: Sequence[Object], *, ok: bool) -> dict[str, Any]:
    return {
        "namespace": release.namespace,
        "chartName": release.name,
        "status": "Succeeded" if ok else "Failed",
        "connectStrings": connect_strings(objects),
    }


def recorded(run: Run) -> dict[ReleaseId, dict[str, Any]]:
    entries = facts_of(run).get(INSTALLED) or ()
    return {ReleaseId(each["namespace"], each["chartName"]): each for each in entries}


def facts_of(run: Run) -> Mapping[str, Any]:
    return run.step.previous.facts if run.step.previous else {}


def owner_name(run: Run) -> str:
    """The same on every machine, and short enough for a label."""
    return digest_of([run.step.deployment, run.step.node])[:32]
