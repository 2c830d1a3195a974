"""`drift`: comparing what is there with what the records say, with no package."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Unpack

from dunnage.definition.models import IgnoredDrift
from dunnage.errors import DunnageError, Interrupted
from dunnage.kinds.registry import kind_named
from dunnage.lifecycle.options import Options, explaining_os_errors
from dunnage.lifecycle.planning import bring_up_to_date
from dunnage.lifecycle.removing import also_pass, choose_records
from dunnage.lifecycle.session import Session, now, open_session
from dunnage.state.addresses import open_store
from dunnage.state.findings import DriftCheck, Finding, NodeDrift
from dunnage.state.ledger import check_deployed, deployment_names
from dunnage.state.records import NodeRecord


@explaining_os_errors()
def drift(
    name: str | None = None,
    *,
    components: Sequence[str] = (),
    layers: Sequence[str] = (),
    pass_env: Sequence[str] = (),
    **options: Unpack[Options],
) -> list[DriftCheck]:
    """Check one deployment, or all. What cannot be checked is `unknown`, and hides nothing else."""
    store = open_store(options.get("store"))
    if name:
        check_deployed(store, name)
    elif components:
        raise DunnageError("--components needs a deployment", remedy="Name one.")
    checks = []
    for each in [name] if name else deployment_names(store):
        try:
            with open_session(each, "dunnage drift", options, existing=True) as session:
                also_pass(session, pass_env)
                records = session.ledger.in_order()
                if name or not layers:
                    records = choose_records(records, components, layers)
                checks.append(
                    check(session, [r for r in records if r.layer in layers or not layers])
                )
        except DunnageError as error:
            if name or isinstance(error, Interrupted):
                raise
            checks.append(DriftCheck(deployment=each, checked=now(), problems=error.problems))
    return checks


def check(session: Session, records: Sequence[NodeRecord]) -> DriftCheck:
    found: dict[str, NodeDrift] = {}

    def look(slot: str) -> bool:
        record = session.ledger.nodes[slot]
        try:
            found[slot] = _observe(session, record)
        except DunnageError as error:
            problems = error.about(node=record.name).problems
            found[slot] = NodeDrift(
                node=record.name, kind=record.kind, status="unknown", problems=problems
            )
        return True

    slots = [each.slot for each in records if kind_named(each.kind).observes]
    session.scheduler.run(dict.fromkeys(slots, ()), look)
    session.stop.check()
    nodes = tuple(found[slot] for slot in slots)
    result = DriftCheck(deployment=session.name, checked=now(), nodes=nodes)
    session.ledger.save_drift(result)
    return result


def _observe(session: Session, record: NodeRecord) -> NodeDrift:
    if record.status != "deployed":
        raise DunnageError(
            "its last deploy or removal did not finish, so nothing says what it should be",
            remedy="Finish that first.",
        )
    bring_up_to_date(session, [record])
    step = session.recorded_step("observe", session.ledger.nodes[record.slot])
    observed = session.run_or_raise(step).observed
    assert observed is not None
    kept = (_unless_ignored(each, record.desired.ignore_drift) for each in observed.findings)
    findings = tuple(filter(None, kept))
    return NodeDrift(
        node=record.name,
        kind=record.kind,
        status="drifted" if findings else "in-sync",
        findings=findings,
        health=observed.health,
    )


def _unless_ignored(finding: Finding, rules: Sequence[IgnoredDrift]) -> Finding | None:
    rules = [rule for rule in rules if _matches(rule.resource, finding.address)]
    if any(not rule.fields for rule in rules):
        return None
    fields = [field for rule in rules for field in rule.fields]
    differences = tuple(
        each for each in finding.differences if not any(_matches(f, each.path) for f in fields)
    )
    if finding.differences and not differences and finding.state == "changed":
        return None
    return finding.model_copy(update={"differences": differences})


def _matches(pattern: str, path: str) -> bool:
    """`*` stands for any text, and a path covers all below it. Brackets are plain text here."""
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return re.fullmatch(rf"{expression}([.\[].*)?", path, re.DOTALL) is not None
