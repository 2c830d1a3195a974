"""The labelled facts that head a deployment's status."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from dunnage.deployment.suggested_commands import Access, completed, with_access
from dunnage.display import count, moment, tally
from dunnage.verbs.report.verdicts import drift_verdict

if TYPE_CHECKING:
    from dunnage.crd.summary import Managed
    from dunnage.verbs.status import DeploymentStatus


class Fact(NamedTuple):
    label: str
    text: str
    tone: str = ""


def deployment_facts(deployment: DeploymentStatus) -> Iterator[Fact]:
    if deployment.managed:
        yield from managed_facts(deployment.managed, deployment.access)
    elif deployment.deployed_by != "dunnage":
        yield Fact("deployed by", deployment.deployed_by)
    if deployment.cluster:
        yield Fact("cluster", deployment.cluster)
    elsewhere = deployment.layer_stores or deployment.outside_copy or "--store" in deployment.access
    if deployment.store and elsewhere:
        yield Fact("store", deployment.store)
    yield from (Fact(f"store of {layer}", each) for layer, each in deployment.layer_stores.items())
    if deployment.outside_copy:
        yield Fact("outside copy", deployment.outside_copy)
    if last := deployment.last:
        outcome = ": ".join(filter(None, (last.result, tally(last.changes, done=True))))
        yield Fact(f"last {last.verb}", f"{moment(last.started)}, by {last.who}; {outcome}")
    newest = deployment.revisions[-1] if deployment.revisions else None
    if newest and newest.verb == "exec":
        what = " ".join(newest.arguments)
        yield Fact("last exec", f"{moment(newest.started)}, by {newest.who}; {what}")
    if drift := deployment.drift:
        found = f": {count(drift.findings, 'finding')}" if drift.findings else ""
        oldest = f"; the oldest verdict is of {moment(drift.oldest)}" if drift.oldest else ""
        verdict = drift_verdict(deployment).word
        yield Fact("drift check", f"{moment(drift.checked)}; {verdict}{found}{oldest}")
    if deployment.locked_by:
        yield Fact("locked by", deployment.locked_by, "warn")
    if deployment.not_deployed:
        yield Fact("not deployed", ", ".join(deployment.not_deployed))


def managed_facts(package: Managed, access: Access) -> Iterator[Fact]:
    yield Fact("managed as", f"{package.namespace}/{package.name}; {package.policy}")
    yield Fact("source", package.source)
    for each in package.conditions:
        if each.status == "True" or each.type == "Ready":
            text = f"{each.status}, {each.reason}: {each.message}".strip(": ")
            yield Fact(each.type, with_access(text, access))
    if plan := package.pending_plan:
        command = completed(package.approve_command, access)
        yield Fact("waiting plan", f"{plan.summary}; see `{command}`", "warn")
        yield Fact("its digest", plan.digest)
    yield from (Fact("may exist", each, "warn") for each in package.untracked)
    if package.next_window:
        yield Fact("next window", moment(package.next_window))
    if package.pod:
        yield Fact("running in", package.pod)
    elif package.next_attempt:
        yield Fact("next run", moment(package.next_attempt))
