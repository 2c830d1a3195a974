"""Every warning and error that a status, a drift check, a revision or a plan gives rise to.

Views only lay these out. A new warning is added here, and so reaches the terminal and the page.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from dunnage.deployment.suggested_commands import Access, is_reconciled, with_access
from dunnage.display import count, listed
from dunnage.errors import Location, Problem

if TYPE_CHECKING:
    from dunnage.deployment.results import Plan
    from dunnage.protocol.changes import Change, NodePlan
    from dunnage.state.drift import DriftCheck, FailedCheck, NodeDrift, StaleInput, Untracked
    from dunnage.state.records import Revision
    from dunnage.state.revision_details import Cause
    from dunnage.verbs.status import DeploymentStatus, NodeStatus

Reported = TypeVar("Reported", "DeploymentStatus", "DriftCheck")


@dataclass(frozen=True)
class Notice:
    tone: str
    """`bad`, `warn`, or `info` for what needs no action."""
    text: str
    subject: str = ""
    """The resource, check or input that `text` is about."""
    node: str | None = None
    detail: str = ""
    remedy: str = ""
    location: Location | None = None
    log: str | None = None

    @property
    def sign(self) -> str:
        return {"bad": "✕", "warn": "!"}.get(self.tone, "·")

    @classmethod
    def of(cls, problem: Problem) -> Notice:
        return cls(
            "bad" if problem.severity == "error" else "warn",
            problem.summary,
            node=problem.node,
            detail=problem.detail,
            remedy=problem.remedy,
            location=problem.location,
            log=problem.log,
        )


def with_given_files(found: Reported, given: Access) -> Reported:
    """A status or a check, whose commands repeat the files that only the command line knows of."""
    files = {flag: path for flag, path in given.items() if flag in ("--config", "--identity")}
    return found.model_copy(update={"access": found.access | files})


def problem_notices(problems: Iterable[Problem], access: Access) -> list[Notice]:
    return _completed(map(Notice.of, problems), access)


def deployment_notices(deployment: DeploymentStatus) -> list[Notice]:
    """Why its last run failed or was refused, as far as no node that is shown says so."""
    notices: list[Notice] = []
    if refusal := deployment.refusal:
        ending = "was refused" if refusal.result == "refused" else "failed while planning"
        run = "an exec" if refusal.verb == "exec" else f"a {refusal.verb}"
        text = f"Revision {refusal.number}, {run} of {refusal.package}, {ending}."
        notices += (Notice("warn", f"{text} Nothing was changed."), *_causes_in(refusal))
    if deployment.last:
        explained = {node.node for node in deployment.nodes if node.causes}
        notices += (each for each in _causes_in(deployment.last) if each.node not in explained)
    return _completed(notices, deployment.access)


def node_notices(node: NodeStatus, deployment: DeploymentStatus) -> list[Notice]:
    notices = [*map(_cause, node.causes), *_failed(node.failed_checks)]
    notices += _stale(node.stale, managed=is_reconciled(deployment.managed))
    if node.drift:
        notices += _unchecked(node.drift)
    if node.partial:
        text = f"It was last changed by {listed(node.partial, most=5)}, and is only partly applied."
        notices.append(Notice("warn", text, remedy="Deploy it in full."))
    if node.dropped:
        notices.append(Notice("warn", "It is no longer in the package."))
    if node.package != deployment.package:
        notices.append(Notice("info", f"It was last applied from {node.package}."))
    return _completed(notices, deployment.access, node.node)


def drift_notices(node: NodeDrift, check: DriftCheck) -> list[Notice]:
    stale = _stale(node.stale, managed=check.is_managed)
    notices = [*_failed(node.failed_checks), *stale, *_unchecked(node)]
    return _completed(notices, check.access, node.node)


def revision_notices(revision: Revision, access: Access) -> list[Notice]:
    """Why it failed, and what its record leaves out."""
    notices = _completed(_causes_in(revision), access)
    if not (details := revision.details):
        if revision.result == "failed" or revision.changes:
            notices.append(Notice("info", "Only its result and counts are recorded."))
        return notices
    if details.partial:
        notices.append(Notice("warn", f"Partly applied: {', '.join(details.partial)}."))
    if details.omitted:
        notices.append(Notice("info", f"{count(details.omitted, 'more change')} went unlisted."))
    return notices


def planned_notices(node: NodePlan, access: Access) -> list[Notice]:
    notices = [*map(_untracked, node.untracked), *_failed(node.failed_checks)]
    return _completed(notices, access, node.node)


def plan_notices(plan: Plan) -> Iterator[Notice]:
    """Those about the plan as a whole."""
    from dunnage.protocol.destroy_rule import data_losses  # which `status` can do without

    if plan.dropped:
        yield Notice(
            "warn",
            f"No longer in the package: {', '.join(plan.dropped)}. Left as deployed.",
            remedy="Add --prune to destroy, or use movedFrom for a rename.",
        )
    by_names: dict[tuple[str, ...], list[str]] = {}
    for node in (each for each in plan.nodes if each.withheld):
        by_names.setdefault(node.withheld, []).append(node.node)
    for names, nodes in by_names.items():
        yield Notice(
            "warn",
            f"Set in this shell but withheld from {listed(nodes, most=5)}: {', '.join(names)}.",
            remedy="Name them in passEnv or with --pass-env if they are needed.",
        )
    if losses := data_losses(change for node in plan.nodes for change in node.changes):
        addresses = list(dict.fromkeys(each.address for each in losses))
        yield Notice("bad", f"Data is lost with: {listed(addresses, most=12)}")


def destroyed_in(plan: Plan) -> list[tuple[str, Change]]:
    """Each deletion and replacement with its node, from those that lose the most."""
    found = (
        (node.node, change)
        for node in plan.nodes
        for change in node.changes
        if change.action in ("delete", "replace", "unknown")
    )
    return sorted(found, key=lambda each: (not each[1].holds_data, not each[1].destroys))


def _causes_in(revision: Revision) -> list[Notice]:
    return [_cause(each) for each in revision.details.causes] if revision.details else []


def _cause(cause: Cause) -> Notice:
    notice, resource = Notice.of(cause.as_problem()), cause.resource or ""
    text = notice.text.removeprefix(f"{resource}: ") if resource else notice.text
    return replace(notice, subject="" if resource in text else resource, text=text)


def _failed(checks: Iterable[FailedCheck]) -> Iterator[Notice]:
    for each in checks:
        first, _, rest = each.message.partition("\n")
        yield Notice("bad", f"failed: {first}".removesuffix(": "), each.address, detail=rest)


def _stale(inputs: Iterable[StaleInput], *, managed: bool) -> list[Notice]:
    return [Notice("warn", each.describe(managed=managed), each.input) for each in inputs]


def _untracked(resource: Untracked) -> Notice:
    text = f"{resource.describe()} (an engine was killed)"
    if resource.disposable:
        return Notice("info", text, resource.address)
    return Notice("warn", text, resource.address, detail=resource.import_command or "")


def _unchecked(drift: NodeDrift) -> list[Notice]:
    """What a check could not tell. A stale input that it could not read has its own notice."""
    stale = {f"{each.input} {each.describe()}" for each in drift.stale}
    problems = (each for each in drift.problems if each.summary not in stale)
    return [*map(_untracked, drift.untracked), *map(Notice.of, problems)]


def _completed(notices: Iterable[Notice], access: Access, node: str | None = None) -> list[Notice]:
    return [
        replace(
            each,
            node=node or each.node,
            text=with_access(each.text, access),
            detail=with_access(each.detail, access),
            remedy=with_access(each.remedy, access),
        )
        for each in notices
    ]
