"""The gate that every plan passes before it is approved, and again when a part is planned anew."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dunnage.definition.policies import Policy
from dunnage.deployment.results import Denied, Plan
from dunnage.errors import DunnageError, Problem
from dunnage.protocol.capabilities import HasNativeForm
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.native import Native, NativeForm
from dunnage.protocol.registry import kind_named, plugin_behind
from dunnage.protocol.steps import Planned

if TYPE_CHECKING:
    from dunnage.deployment.session import Session

Part = tuple[str, bool]
"""A node's name, and whether it is being removed."""


def part_of(plan: NodePlan) -> Part:
    return plan.node, plan.destroy


def has_native_form(plan: NodePlan) -> bool:
    return not plan.deferred and isinstance(kind_named(plan.kind), HasNativeForm)


@dataclass(frozen=True)
class ShownForms:
    """The command prints or saves native forms, so its plans need them even with no policy."""

    unmasked: bool


class PolicyGate:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.shown: ShownForms | None = None
        self._plan: Plan | None = None
        self._forms: dict[Part, NativeForm] = {}
        self._warned: set[Problem] = set()
        self._guard = threading.Lock()

    @property
    def needs_forms(self) -> bool:
        with self._guard:
            return bool(self._session.policies.in_force or self.shown)

    def check(self, plan: Plan, forms: Mapping[Part, NativeForm]) -> Plan:
        """Return the plan with the names of the policies that it has passed, or raise `Denied`."""
        with self._guard:
            names = tuple(dict.fromkeys(each.name for each in self._session.policies.in_force))
            self._plan, self._forms = plan.model_copy(update={"policies": names}), dict(forms)
            self._judge(self._plan, self._forms, None)
            return self._plan

    def check_again(self, planned: Planned) -> None:
        """Check a plan that was made at its node's turn, in the place of the first one."""
        with self._guard:
            if not self._session.policies.in_force:
                return
            assert self._plan is not None
            late, part = planned.plan, part_of(planned.plan)
            nodes = {part_of(each): each for each in self._plan.nodes}
            if first := nodes.get(part):
                late = late.model_copy(update={"needs": first.needs, "layer": first.layer})
            plan = self._plan.model_copy(update={"nodes": tuple((nodes | {part: late}).values())})
            forms = {key: each for key, each in self._forms.items() if key != part}
            forms |= {part: planned.native} if planned.native else {}
            if has_native_form(late) and not planned.native:
                raise DunnageError.of([no_native_form(late)])
            self._judge(plan, forms, late.node)
            self._plan, self._forms = plan, forms

    def _judge(self, plan: Plan, forms: Mapping[Part, NativeForm], only: str | None) -> None:
        found = [
            problem
            for policy in self._session.policies.in_force
            if only is None or policy.covers(only)
            for problem in self._findings(policy, plan, forms, only)
        ]
        for warning in (each for each in found if each.severity == "warning"):
            if warning not in self._warned:
                self._warned.add(warning)
                self._session.settings.warn(warning)
        if denials := [each for each in found if each.severity == "error"]:
            denied = Denied.of([*denials[:-1], replace(denials[-1], remedy=_remedy(plan, only))])
            denied.plan = plan
            raise denied

    def _findings(
        self, policy: Policy, plan: Plan, forms: Mapping[Part, NativeForm], only: str | None
    ) -> Iterator[Problem]:
        from dunnage.policy.verdicts import Checker

        nodes = tuple(each for each in plan.nodes if policy.covers(each.node))
        if policy.scope and not nodes:
            return
        checker = Checker(self._session.policies.conftest_for(policy), policy)
        if policy.scope is None and not checker.has_rules_for("whole-plan"):
            yield from (_unseen(each, policy) for each in nodes if _is_opaque(each))
        real = {part: Native(format=e.format, content=e.real) for part, e in forms.items()}
        whole = with_forms(plan.model_copy(update={"nodes": nodes}), real)
        own = [(e.node, forms[part_of(e)]) for e in nodes if part_of(e) in forms]
        yield from checker.check(whole, own, only)


def with_forms(plan: Plan, forms: Mapping[Part, Native]) -> Plan:
    nodes = (each.model_copy(update={"native": forms.get(part_of(each))}) for each in plan.nodes)
    return plan.model_copy(update={"nodes": tuple(nodes)})


def no_native_form(plan: NodePlan) -> Problem:
    return Problem(
        "its plan came with no native form, so no policy can check it",
        remedy="Plan again. In a pod, the kit image must be of this version of dunnage.",
        node=plan.node,
    )


def _is_opaque(plan: NodePlan) -> bool:
    """Whether a plugin is going to change things that it has no native form of."""
    return bool(plan.changes and plugin_behind(plan.kind)) and not has_native_form(plan)


def _unseen(plan: NodePlan, policy: Policy) -> Problem:
    return Problem(
        f"no rule of the policy {policy.name} can check it: '{plan.kind}' has no native form",
        "Only a rule on the whole plan, in the Rego package dunnage, sees its changes.",
        node=plan.node,
    )


def _remedy(plan: Plan, only: str | None) -> str:
    if only:
        return "This part was not applied. Change it or the policy, and run the command again."
    if plan.destroy or plan.correction:
        return "Nothing was changed. --policy or --forget-policies changes which policies hold."
    return "Nothing was changed. Change the package, its inputs or the policy."
