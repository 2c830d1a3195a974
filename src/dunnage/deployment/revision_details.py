"""Choosing what the history keeps of a run: no secret, and no more than a bounded size.

The history is in the main store. So of a layer that has a store of its own, it keeps addresses
and names, but neither the values of inputs nor the text of errors.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from dunnage.definition.placeholders import holds_placeholder
from dunnage.deployment.results import NodeResult, Plan, Result
from dunnage.display import literal
from dunnage.errors import Problem
from dunnage.process.environment import passed_on
from dunnage.process.redaction import (
    Redactor,
    is_telling,
    without_assigned_secrets,
    without_url_secrets,
)
from dunnage.protocol.changes import Change, spell
from dunnage.state.leaves import leaves_of
from dunnage.state.records import DeploymentRecord, Revision, secret_texts
from dunnage.state.revision_details import (
    GRAVEST_FIRST,
    VERSIONS,
    Cause,
    ResourceChange,
    RevisionDetails,
    ValueChange,
)

if TYPE_CHECKING:
    from dunnage.deployment.resolve import Resolver
    from dunnage.deployment.session import Session
    from dunnage.packager.request import DeployRequest

HISTORY_BYTES = 300_000
"""For the details of all revisions. Every command reads them, and a Secret holds at most 1 MiB."""
_MOST_CAUSES = 10
_LIST_BYTES = {"causes": 24_000, "resources": 32_000, "inputs": 8_000}
_OTHER_LIST_BYTES = 4_000
_LONGEST_DETAIL, _LONGEST_TEXT, _MOST_ATTRIBUTES = 3000, 400, 6


def details_of_revision(session: Session, result: Result) -> RevisionDetails:
    """The details of the running revision, which has ended with this result."""
    plan, ledger = result.plan, session.ledger
    applied = {each.node for each in result.nodes if each.status in ("applied", "unchanged")}
    elsewhere = _in_layer_stores(session, plan)
    secrets = _secrets_of(session)
    inputs = (
        ValueChange(name=secrets.text(each.path), hidden=True)
        if elsewhere or each.sensitive or secrets.reveals([each.before, each.after])
        else ValueChange(name=each.path, before=_brief(each.before), after=_brief(each.after))
        for each in plan.inputs
    )
    return _bounded(
        causes=_for_main_store(_causes_in(session, result.nodes), elsewhere),
        resources=_resources_in(result.nodes, secrets),
        inputs=list(inputs),
        versions=[*_versions(plan, ledger.history[:-1]), *_deployed_versions(session, applied)],
        partial=[each.name for each in ledger.in_order() if each.partial and each.name in applied],
    )


def details_of_exec(session: Session, result: NodeResult) -> RevisionDetails:
    resources = _resources_in([result], _secrets_of(session))
    return _bounded(causes=_causes_in(session, [result]), resources=resources)


def details_of_refusal(
    session: Session, plan: Plan, problems: Sequence[Problem]
) -> RevisionDetails:
    causes = causes_of(session, problems, [each for node in plan.nodes for each in node.changes])
    return _bounded(causes=_for_main_store(causes, _in_layer_stores(session, plan)))


def details_of_failed_plan(resolver: Resolver, problems: Sequence[Problem]) -> RevisionDetails:
    """No record has this run's layers and passed variables, so the resolver gives them."""
    session, nodes = resolver.session, resolver.nodes.values()
    names = [each.rpartition(":")[2] for each in resolver.request.pass_env]
    names += (name for node in nodes for name in _named_to_pass(node.part.settings))
    given = [*filter(is_telling, passed_on(os.environ, names).values())]
    given += (each.value for each in (resolver.request.settled or {}).values() if each.sensitive)
    layers = {each.name: each.layer for each in session.ledger.nodes.values()}
    layers |= {each.name: each.layer for each in nodes}
    elsewhere = {n for n, layer in layers.items() if session.ledger.placement.address_of(layer)}
    return _bounded(causes=_for_main_store(causes_of(session, problems, (), given), elsewhere))


def causes_of(
    session: Session,
    problems: Sequence[Problem],
    planned: Sequence[Change],
    more_secrets: Iterable[str] = (),
) -> list[Cause]:
    """The first errors, masked and shortened, each with the planned resource that it names."""
    if not problems:
        return []
    secrets = _secrets_of(session)
    secrets.add(*more_secrets, *_passed_values(session, {each.node for each in problems}))

    def kept(text: str, most: int = _LONGEST_TEXT) -> str:
        masked = without_assigned_secrets(without_url_secrets(secrets.text(text)), quoted_only=True)
        return _shortened(masked, most)

    # A location's source text is left out, since the line may spell out a secret.
    return [
        Cause(
            summary=kept(each.summary),
            detail=kept(each.detail, _LONGEST_DETAIL),
            remedy=kept(each.remedy),
            node=each.node,
            resource=kept(_resource_named(each, planned)) or None,
            file=kept(each.location.file) if each.location else None,
            line=each.location.line if each.location else None,
            log=each.log,
        )
        for each in problems[:_MOST_CAUSES]
    ]


def without_secret_inputs(record: DeploymentRecord, request: DeployRequest) -> DeploymentRecord:
    """Forget the earlier values of the inputs that are sensitive or ephemeral in `request`."""
    variables = (request.settled or {}).items()
    names = {f"vars.{name}" for name, v in variables if v.sensitive or holds_placeholder(v)}
    names |= {spell(("values", *p)) for p, v in leaves_of(request.values) if holds_placeholder(v)}

    def cleaned(revision: Revision) -> Revision:
        if not (details := revision.details):
            return revision
        inputs = tuple(
            ValueChange(name=each.name, hidden=True) if each.name in names else each
            for each in details.inputs
        )
        details = details.model_copy(update={"inputs": inputs})
        return revision.model_copy(update={"details": details})

    return record.model_copy(update={"history": tuple(map(cleaned, record.history))})


def within_budget(record: DeploymentRecord) -> DeploymentRecord:
    """Drop the details of the oldest runs, until the rest fit in `HISTORY_BYTES`."""
    room, too_old = HISTORY_BYTES, set()
    for each in reversed(record.all_runs):
        room -= len(each.details.model_dump_json().encode()) if each.details else 0
        if room < 0:
            too_old.add(each.number)

    def kept(run: Revision) -> Revision:
        if run.number not in too_old or not run.details:
            return run
        partial = run.details.partial[:1]  # a rollback passes over such a revision
        bare = RevisionDetails(partial=partial, omitted=sum(run.changes.values()))
        return run.model_copy(update={"details": bare if partial else None})

    update = {key: tuple(map(kept, getattr(record, key))) for key in ("history", "other_runs")}
    return record.model_copy(update=update)


def _causes_in(session: Session, nodes: Sequence[NodeResult]) -> list[Cause]:
    return [cause for each in nodes for cause in causes_of(session, each.problems, each.not_done)]


def _for_main_store(causes: Iterable[Cause], elsewhere: Collection[str]) -> list[Cause]:
    """Without the text of errors about the nodes `elsewhere`. One about no node may quote any."""
    summary = "the error's text is not in the history, since its layer has a store of its own"
    bare = {"summary": summary, "detail": "", "remedy": ""}
    withheld = {*elsewhere, None} if elsewhere else set()
    return [each.model_copy(update=bare) if each.node in withheld else each for each in causes]


def _in_layer_stores(session: Session, plan: Plan) -> set[str]:
    """The names of the plan's nodes that are kept outside the main store."""
    layers = {each.name: each.layer for each in session.records_at_start}
    address_of = session.ledger.placement.address_of
    return {e.node for e in plan.nodes if address_of(e.layer or layers.get(e.node, ""))}


def _resources_in(nodes: Sequence[NodeResult], secrets: Redactor) -> list[ResourceChange]:
    def paths(change: Change) -> tuple[str, ...]:
        told = (a for a in change.attributes if a.forces_replacement or change.action == "update")
        known_first = sorted(told, key=lambda each: each.unknown)[:_MOST_ATTRIBUTES]
        return tuple(_shortened(secrets.text(each.path), _LONGEST_TEXT) for each in known_first)

    found = (
        ResourceChange(
            node=node.node,
            address=_shortened(secrets.text(change.address), _LONGEST_TEXT),
            action=change.action,
            attributes=paths(change),
        )
        for node in nodes
        for change in node.done
        if change.action != "read"
    )
    return sorted(found, key=lambda each: GRAVEST_FIRST.index(each.action))


def _versions(plan: Plan, earlier: Sequence[Revision]) -> Iterator[ValueChange]:
    before, after = earlier[-1].package if earlier else plan.package, plan.package
    if str(before) != str(after):
        yield ValueChange(name="package", before=str(before), after=str(after))
    elif before != after:
        yield ValueChange(name="package digest", before=before.digest[:19], after=after.digest[:19])
    yield from (ValueChange(name=e.name, before=e.before, after=e.after) for e in plan.programs)


def _deployed_versions(session: Session, nodes: Collection[str]) -> Iterator[ValueChange]:
    """The versions that differ from those before the run, as the nodes' facts have them."""
    earlier = {each.slot: each.facts.get(VERSIONS, {}) for each in session.records_at_start}
    for record in (each for each in session.ledger.in_order() if each.name in nodes):
        for name, after in record.facts.get(VERSIONS, {}).items():
            # A record that 0.1.0 wrote, or that follows Zarf's, does not have the fact.
            before = earlier[record.slot].get(name, "unknown") if record.slot in earlier else None
            if before != after:
                yield ValueChange(name=f"{name} of {record.owner}", before=before, after=after)


def _resource_named(problem: Problem, planned: Collection[Change]) -> str:
    """The address that comes first in the error's text, as a whole word."""
    text = f"{problem.summary}\n{problem.detail}"
    found = (
        (place.start(), -len(each.address), each.address)
        for each in planned
        if each.address in text
        if (place := re.search(rf"(?<![\w./-]){re.escape(each.address)}(?![\w\[/-])", text))
    )
    return min(found, default=(0, 0, ""))[2]


def _secrets_of(session: Session) -> Redactor:
    """A step masks its own errors. This covers those raised between steps, and any node's."""
    pod, secrets = session.settings.pod, list(session.ephemeral.masks)
    for each in (*session.records_at_start, *list(session.ledger.nodes.values())):
        secrets += (*each.desired.secrets, *secret_texts(each.outputs))
    return Redactor([*secrets, *(pod.secrets if pod else ())])


def _passed_values(session: Session, nodes: Collection[str | None]) -> Iterator[str]:
    """What these nodes got by `passEnv` or `--pass-env`, which no record may hold."""
    for record in [each for each in list(session.ledger.nodes.values()) if each.name in nodes]:
        desired = session.steps.with_overrides(record).desired
        passed = passed_on(os.environ, (*_named_to_pass(desired.settings), *desired.pass_env))
        yield from filter(is_telling, passed.values())


def _named_to_pass(settings: Any) -> Sequence[str]:
    return settings.get("passEnv", ()) if isinstance(settings, dict) else ()


def _bounded(**lists: Sequence[Any]) -> RevisionDetails:
    """Keep the start of each list, as far as its share of bytes goes."""
    kept: dict[str, Any] = {name: [] for name in lists}
    for name, entries in lists.items():
        room = _LIST_BYTES.get(name, _OTHER_LIST_BYTES)
        for each in entries:
            room -= len((each if isinstance(each, str) else each.model_dump_json()).encode())
            if room < 0:
                break
            kept[name].append(each)
    return RevisionDetails(**kept, omitted=sum(len(lists[n]) - len(kept[n]) for n in lists))


def _brief(value: Any) -> Any:
    text = value if isinstance(value, str) else literal(value)
    return value if len(text) <= _LONGEST_TEXT else _shortened(text, _LONGEST_TEXT)


def _shortened(text: str, most: int) -> str:
    """Cut out the middle, since an error's start names the command and its end the cause."""
    return text if len(text) <= most else f"{text[: most // 3]} … {text[-2 * most // 3 :]}"
