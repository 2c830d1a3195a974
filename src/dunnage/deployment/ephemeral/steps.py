"""Giving a step the real values of its placeholders, and keeping them out of its result."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, cast

from dunnage import host
from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.placeholders import (
    Placeholder,
    as_placeholder,
    fill,
    fill_text,
    holds_placeholder,
    placeholders_in,
)
from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue
from dunnage.deployment.ephemeral.trace import Traced, as_variable, overlap
from dunnage.deployment.ephemeral.values import EphemeralValues, MissingValue
from dunnage.deployment.variable_mentions import mentions_in_settings, mentions_in_tar
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.process.redaction import MASK, Redactor
from dunnage.protocol.steps import Applied, Planned, Step, StepResult, Verb
from dunnage.state.leaves import from_leaves, leaves_of, only_leaves
from dunnage.state.records import Desired, NodeRecord, Output

if TYPE_CHECKING:
    from dunnage.deployment.session import Session

_IN_MEMORY = b"not stored; made by: "
_RESOLVED = ("settings", "inputs", "values")
_CHANGING = ("apply", "destroy", "failed-apply", "failed-destroy")
_NOT_GIVEN = "it needs a value that is never stored"
ValueOf = Callable[[Placeholder], Any]


def made_by(planned: Planned) -> Verb | None:
    """The verb that made a plan whose artifact may not be stored, or None for any other plan."""
    artifact = planned.artifact
    is_held = artifact.startswith(_IN_MEMORY)
    return cast("Verb", artifact.removeprefix(_IN_MEMORY).decode()) if is_held else None


class Revealer:
    """Fills in placeholders on the way to a runner, and restores them in its result."""

    def __init__(self, session: Session) -> None:
        self._session, self._values = session, session.ephemeral
        self._plans: dict[tuple[str, str], Planned] = {}
        """Those that may not be stored, by slot and effect."""

    def require(self, records: Iterable[NodeRecord]) -> None:
        """Get the values that steps on these records need, or raise for all that are missing."""
        problems: list[Problem] = []
        for record in self._session.ledger.load_records(records):
            try:
                self.desired(record.desired, record)
            except MissingValue as error:
                problems += error.problems
        raise_errors(dict.fromkeys(problems))

    def desired(self, desired: Desired, record: NodeRecord | None) -> Desired:
        """`desired`, with the real values of the placeholders that it reads."""
        if not holds_placeholder(desired):
            return desired
        return self._with_values(self._without_unread(desired, lambda _: False), record)

    def _with_values(self, desired: Desired, record: NodeRecord | None) -> Desired:
        """Fill in every placeholder, or raise one error for all that have no value."""
        missing: list[Problem] = []

        def value_of(placeholder: Placeholder) -> Any:
            try:
                return self._values.value_of(placeholder, record)
            except MissingValue as error:
                missing.extend(error.problems)
                return ""

        filled = self._filled(desired, value_of)
        if missing:
            raise MissingValue.of(dict.fromkeys(missing))
        return filled

    def run(self, step: Step, run: Callable[[Step], StepResult]) -> StepResult:
        try:
            revealed, used = self._revealed(step, everything=False)
            result = run(revealed)
            if result.planned and result.planned.plan.deferred == _NOT_GIVEN:
                revealed, used = self._revealed(step, everything=True)
                result = run(revealed)
            if result.planned and step.verb == "plan-destroy":
                self._require_unread(step, result.planned)
            if result.planned:
                return result.model_copy(update={"planned": self._planned(step, used, result)})
        except MissingValue as error:
            return StepResult(problems=error.problems)
        except DunnageError as error:
            return StepResult(problems=error.about(node=step.node).problems)
        if result.applied and step.previous and step.verb != "read-outputs":
            applied = self.concealed(step.previous, result.applied, step.planned)
            return result.model_copy(update={"applied": applied})
        return result

    def step(self, step: Step) -> Step:
        """The step with real values, for a caller that runs it without a runner."""
        return self._revealed(step, everything=False)[0]

    def concealed(
        self, record: NodeRecord, applied: Applied, planned: Planned | None = None
    ) -> Applied:
        """A step's result as it may be recorded."""
        update: dict[str, Any] = {}
        if applied.outputs is not None and not holds_placeholder(applied.outputs):
            foreseen = planned.outputs if planned else {}
            unknown = {name for name, each in foreseen.items() if not as_placeholder(each.value)}
            earlier = record.outputs | {n: each for n, each in foreseen.items() if n not in unknown}
            self._values.learn_outputs(record.slot, applied.outputs)
            secret = self._secret_outputs(applied.outputs, record.desired, applied.encrypted)
            update["outputs"] = self._outputs(
                record.slot, applied.outputs, secret, earlier, unknown
            )
        if applied.variables or applied.values:
            update |= _concealed_settings(self._values, record, applied)
        return applied.model_copy(update=update)

    def _revealed(self, step: Step, *, everything: bool) -> tuple[Step, Desired]:
        """The step to run, and the part of its `desired` that it gets, still with placeholders."""
        values, used, update = self._values, step.desired, dict[str, Any]()
        if holds_placeholder(step.desired):
            if step.verb == "explain":
                return step.model_copy(update={"desired": self._filled(used, lambda _: MASK)}), used
            if not everything:  # a script may read any variable, so it gets all that are at hand
                changing = step.verb in _CHANGING
                used = self._without_unread(
                    used, lambda each: changing and values.is_available(each)
                )
            update["desired"] = self._with_values(used, step.previous)
            left_out = step.desired.variables.keys() - used.variables.keys()
            update["unknown"] = dict.fromkeys(left_out, _NOT_GIVEN) | step.unknown
        if step.previous and holds_placeholder(step.previous):
            update["previous"] = self._as_far_as_known(step.previous)
        if step.planned and step.verb in (*_CHANGING, "native") and made_by(step.planned):
            if not (whole := self._plans.get((step.slot, step.planned.effect))):
                raise DunnageError(
                    "its plan no longer fits: what it reads has changed since the plan was made",
                    remedy="Plan again.",
                )
            update["planned"] = whole.model_copy(update={"plan": step.planned.plan})
        if values.masks:
            desired = update.get("desired", step.desired)
            secrets = (*desired.secrets, *values.masks)
            update["desired"] = desired.model_copy(update={"secrets": secrets})
        return step.model_copy(update=update), used

    def _require_unread(self, step: Step, planned: Planned) -> None:
        """Get the secrets that nothing names, since a script of the removal may read them."""
        if any(change.action == "run" for change in planned.plan.changes):
            for each in placeholders_in(list(step.desired.variables.values())):
                if each.origin == "variable" and not each.engine_name:
                    self._values.value_of(each, step.previous)

    def _planned(self, step: Step, used: Desired, result: StepResult) -> Planned:
        planned = whole = cast("Planned", result.planned)
        secret = self._secret_outputs(planned.outputs, used, planned.encrypted)
        if step.verb != "plan-destroy" and not planned.plan.deferred:
            changed = {re.split(r"[.\[]", each.path)[0] for each in planned.plan.outputs}
            earlier = step.previous.outputs if step.previous else {}
            if any(as_placeholder(earlier.get(n, Output()).value) for n in changed & secret):
                # The plans of its consumers show the old value.
                before = self._values.read_outputs(step.slot)
                self._values.mask(*(before[n].value for n in secret & before.keys()))
            self._values.learn_outputs(step.slot, planned.outputs)
            outputs = self._outputs(step.slot, planned.outputs, secret, earlier, changed)
        else:
            outputs = {name: each for name, each in planned.outputs.items() if name not in secret}
        left_out = {name.upper() for name in planned.ephemeral}
        named = (*used.inputs.items(), *used.variables.items())
        given = [value for name, value in named if name.upper() not in left_out]
        in_plan = holds_placeholder([used.settings, used.values, used.upstream, given])
        update: dict[str, Any] = {"outputs": outputs}
        if planned.encrypted or planned.holds_ephemeral or in_plan:
            self._plans[step.slot, planned.effect] = whole
            artifact = _IN_MEMORY + step.verb.encode() if planned.artifact else b""
            update |= {"artifact": artifact, "products": {}, "secrets": ()}
        elif left_out and planned.secrets:
            ephemeral = Redactor(self._values.masks)
            update["secrets"] = tuple(
                each for each in planned.secrets if not ephemeral.reveals(each)
            )
        return planned.model_copy(update=update)

    def _secret_outputs(
        self, outputs: dict[str, Output], desired: Desired, encrypted: bool
    ) -> set[str]:
        """The outputs that may not be stored: of encrypted state, or repeating such a value."""
        sensitive = {n: each for n, each in outputs.items() if each.sensitive}
        if encrypted or not sensitive:
            return {name for name, each in sensitive.items() if each.value is not None}
        given = filter(self._values.is_available, placeholders_in(desired))
        known = Redactor(map(self._values.value_of, given))
        return {name for name, each in sensitive.items() if known.reveals(each.value)}

    def _outputs(
        self,
        slot: str,
        outputs: dict[str, Output],
        secret: set[str],
        earlier: dict[str, Output],
        changed: Iterable[str],
    ) -> dict[str, Output]:
        concealed = dict(outputs)
        for name in secret:
            before = as_placeholder(earlier.get(name, Output()).value)
            version = before.version + (name in changed) if before else 0
            flag = re.sub(r"\W", "_", f"{slot}_{name}").upper()
            placeholder = Placeholder(
                "output", (self._session.name, slot, name), flag, version=version
            )
            concealed[name] = Output(value=str(placeholder), sensitive=True)
        return concealed

    def _without_unread(self, desired: Desired, wanted: Callable[[Placeholder], bool]) -> Desired:
        """Drop the ephemeral variables and values that a template does not name."""
        if desired.context is None:
            return desired
        named, content = mentions_in_settings(desired.settings), self._session.content
        if desired.content and content.has(desired.content.digest):
            named |= mentions_in_tar(content.path(desired.content.digest))

        def is_wanted(value: Any) -> bool:
            return all(map(wanted, placeholders_in(value)))

        def keeps_value(path: tuple[str, ...]) -> bool:
            leaf: Any = desired.values
            for key in path:
                leaf = leaf[key]
            return is_wanted(leaf) or any(overlap(path, each) for each in named.values)

        variables = {
            name: each
            for name, each in desired.variables.items()
            if named.has_variable(name) or is_wanted(each)
        }
        update = {
            "variables": variables,
            "inputs": {name: each for name, each in desired.inputs.items() if is_wanted(each)},
            "values": only_leaves(desired.values, keeps_value),
        }
        return desired.model_copy(update=update)

    def _filled(self, desired: Desired, value_of: ValueOf) -> Desired:
        update = {field: fill(getattr(desired, field), value_of) for field in _RESOLVED}
        for field in ("variables", "constants"):
            named: dict[str, VariableValue] = getattr(desired, field)
            update[field] = {name: self._variable(each, value_of) for name, each in named.items()}
        update["upstream"] = {
            need: _filled_outputs(outputs, value_of) for need, outputs in desired.upstream.items()
        }
        update["secrets"] = fill(desired.secrets, self._if_available)
        return desired.model_copy(update=update)

    def _variable(self, variable: VariableValue, value_of: ValueOf) -> VariableValue:
        update = {"value": fill_text(variable.value, value_of)}
        whole = as_placeholder(variable.value)
        if whole and whole.is_file and update["value"] and self._values.is_available(whole):
            update["path"] = str(host.typed_path(self._values.given_text(whole)).absolute())
        return variable.model_copy(update=update)

    def _as_far_as_known(self, record: NodeRecord) -> NodeRecord:
        desired = self._filled(record.desired, self._if_available)
        outputs = _filled_outputs(record.outputs, self._if_available)
        return record.model_copy(update={"desired": desired, "outputs": outputs})

    def _if_available(self, placeholder: Placeholder) -> Any:
        available = self._values.is_available(placeholder)
        return self._values.value_of(placeholder) if available else str(placeholder)


def _filled_outputs(outputs: dict[str, Output], value_of: ValueOf) -> dict[str, Output]:
    return {n: o.model_copy(update={"value": fill(o.value, value_of)}) for n, o in outputs.items()}


def _concealed_settings(
    known: EphemeralValues, record: NodeRecord, applied: Applied
) -> dict[str, Any]:
    """The fields of `applied` with placeholders for what feeds or repeats an ephemeral value."""
    traced = known.set_by.get(record.slot, Traced())
    given = filter(known.is_available, placeholders_in(record.desired))
    repeated = Redactor(each for each in map(known.value_of, given) if each in known.masks)
    variables, values = dict(applied.variables), {}
    for name, each in applied.variables.items():
        was = holds_placeholder(record.variables.get(name))
        is_ephemeral = name in traced.variables or was or repeated.reveals(each.value)
        if is_ephemeral and not holds_placeholder(each.value):
            key, feeds = (record.slot, name), traced.variables.get(name, "")
            placeholder = Placeholder("variable", key, name, feeds, is_file=bool(each.path))
            known.replace(placeholder, each.path or each.value)
            variables[name] = each.model_copy(update={"value": str(placeholder), "path": None})
    for path, value in leaves_of(applied.values):
        was = holds_placeholder(part_at(record.values, path, None))
        is_ephemeral = traced.covers_value(path) or was or repeated.reveals(value)
        if is_ephemeral and not holds_placeholder(value):
            feeds = traced.values.get(path, "")
            name = as_variable(feeds or "_".join(path))
            placeholder = Placeholder("variable", (record.slot, "values", *path), name, feeds)
            known.replace(placeholder, value)
            values[path] = str(placeholder)
    concealed = merge_values(applied.values, from_leaves(values.items()))
    return {"variables": variables, "values": concealed}
