"""Taking a plan through the policy gate, and adding the native forms that a command shows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dunnage.deployment.clusters.gone import is_plan_to_forget
from dunnage.deployment.ephemeral.steps import made_by
from dunnage.deployment.history import record_failed_plan, record_refusal
from dunnage.deployment.plan import ExecutablePlan, make_plan, run_for_each
from dunnage.deployment.policy_gate import (
    Part,
    has_native_form,
    no_native_form,
    part_of,
    with_forms,
)
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Denied, Plan
from dunnage.deployment.session import Session
from dunnage.errors import DunnageError
from dunnage.process.redaction import Redactor
from dunnage.protocol.native import Native, NativeForm
from dunnage.protocol.steps import Planned
from dunnage.state.records import RevisionVerb


def checked_plan(resolver: Resolver, earlier: ExecutablePlan | None = None) -> ExecutablePlan:
    """Plan a deploy, or take an `earlier` plan of it, and raise `Denied` if a policy refuses."""
    session = resolver.session
    session.policies.use_package(resolver)
    for policy in session.policies.in_force:  # what cannot be run fails before the long wait
        session.policies.conftest_for(policy)
    return checked(session, earlier or make_plan(resolver), resolver)


def checked(
    session: Session, executable: ExecutablePlan, resolver: Resolver | None = None
) -> ExecutablePlan:
    """Check a plan. Without a `resolver`, it was made from records, and its nodes are by slot."""
    if not session.gate.needs_forms:
        return executable
    executable = _with_missing_forms(session, executable, resolver)
    forms = {part_of(e.plan): e.native for e in _all_planned(executable) if e.native}
    try:
        plan = session.gate.check(executable.plan, forms)
    except Denied as denied:
        denied.plan = _shown(session, denied.plan, executable)
        raise
    return executable.model_copy(update={"plan": _shown(session, plan, executable)})


@contextmanager
def recording_denial(session: Session, verb: RevisionVerb) -> Iterator[None]:
    """Let `history` tell of a command that a policy refused before any change."""
    try:
        yield
    except Denied as denied:
        record_refusal(session, verb, denied.plan, denied.problems)
        raise


def plan_to_apply(
    resolver: Resolver, verb: RevisionVerb, earlier: ExecutablePlan | None = None
) -> ExecutablePlan:
    """Like `checked_plan`, and let `history` tell why it failed or was refused."""
    try:
        with recording_denial(resolver.session, verb):
            return checked_plan(resolver, earlier)
    except DunnageError as error:
        if not (isinstance(error, Denied) or resolver.session.stop.requested):
            with suppress(DunnageError, OSError):  # the store may be what has failed
                record_failed_plan(resolver, verb, error.problems)
        raise


def for_storing(executable: ExecutablePlan) -> ExecutablePlan:
    """Leave out the real forms. Whoever applies the plan takes them from what it will apply.

    A form repeats the whole state, so a plan that may not be stored loses its masked one too.
    """
    unstorable = {part_of(each.plan) for each in _all_planned(executable) if made_by(each)}
    shown = {part_of(each): each.native for each in executable.plan.nodes if each.native}
    plan = with_forms(executable.plan, {k: v for k, v in shown.items() if k not in unstorable})

    def bare(plans: dict[str, Planned]) -> dict[str, Planned]:
        return {key: each.model_copy(update={"native": None}) for key, each in plans.items()}

    update = {"plan": plan, "nodes": bare(executable.nodes), "removals": bare(executable.removals)}
    return executable.model_copy(update=update)


def _all_planned(executable: ExecutablePlan) -> list[Planned]:
    return [*executable.nodes.values(), *executable.removals.values()]


def _with_missing_forms(
    session: Session, executable: ExecutablePlan, resolver: Resolver | None
) -> ExecutablePlan:
    """Ask each kind for the form of a plan that was stored."""

    def completed(plans: dict[str, Planned], resolver: Resolver | None) -> dict[str, Planned]:
        def complete(key: str) -> Planned:
            planned = plans[key]
            if resolver:
                node = resolver.nodes[key]
                step = resolver.step("native", node, resolver.resolve(node), planned=planned)
            else:
                step = session.steps.recorded("native", session.ledger.nodes[key], planned=planned)
            if not (form := session.steps.run_or_raise(step).native):
                raise DunnageError.of([no_native_form(planned.plan)])
            return planned.model_copy(update={"native": form})

        missing = [key for key, each in plans.items() if _lacks_form(each)]
        return plans | run_for_each(session, dict.fromkeys(missing, ()), complete)

    nodes, removals = completed(executable.nodes, resolver), completed(executable.removals, None)
    return executable.model_copy(update={"nodes": nodes, "removals": removals})


def _lacks_form(planned: Planned) -> bool:
    is_idle = planned.left_out or (planned.plan.destroy and is_plan_to_forget(planned))
    return not (planned.native or is_idle) and has_native_form(planned.plan)


def _shown(session: Session, plan: Plan, executable: ExecutablePlan) -> Plan:
    """Add the forms, if they were asked for. What may never be stored stays masked in any case."""
    if not session.gate.shown:
        return plan
    unmasked, ephemeral = session.gate.shown.unmasked, Redactor(session.ephemeral.masks)

    def shown(planned: Planned, form: NativeForm) -> Native:
        is_clear = unmasked and not made_by(planned)
        return Native(
            format=form.format, content=ephemeral.data(form.real) if is_clear else form.masked
        )

    forms: dict[Part, Native] = {
        part_of(each.plan): shown(each, each.native)
        for each in _all_planned(executable)
        if each.native and not each.plan.deferred
    }
    return with_forms(plan, forms)
