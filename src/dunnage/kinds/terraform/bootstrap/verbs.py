"""Plan, apply and the other verbs for a root module that creates its own backend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from dunnage.definition.resolve import NotKnownYet
from dunnage.errors import DunnageError
from dunnage.kinds.terraform import encryption
from dunnage.kinds.terraform.bootstrap import migrate
from dunnage.kinds.terraform.bootstrap.bucket import check_bucket_stays, clear_copies
from dunnage.kinds.terraform.bootstrap.location import (
    ITEM,
    THE_STORE,
    Backend,
    BackendLocation,
    active_backend,
    address_of,
    filled_backend,
    location_of,
    read_location,
    run_at,
    uses_own_outputs,
    with_backend,
    written_backend,
)
from dunnage.kinds.terraform.bootstrap.migrate import delete_safety_copy
from dunnage.kinds.terraform.run import apply, drift, native
from dunnage.kinds.terraform.run import plan as planning
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.run.working_dir import WorkingDir
from dunnage.kinds.terraform.tfstate import import_state
from dunnage.kinds.terraform.tfstate.bucket_objects import holder_fact
from dunnage.kinds.terraform.tfstate.file import TerraformState
from dunnage.protocol.changes import Change
from dunnage.protocol.native import NativeForm
from dunnage.protocol.steps import Applied, Observed, Planned, Run, StateImport
from dunnage.state.drift import Finding
from dunnage.state.records import Output
from dunnage.state.stores.base import overwrite

_ADDRESS, _TYPE = "(its state)", "state"
_RECOVERY = Change(
    address=_ADDRESS,
    type=_TYPE,
    action="import",
    reason="the backend no longer holds it, so it is recovered from the safety copy",
)


class _Unlocked(WorkingDir):
    """A working directory that takes no state lock, since a lock leaves versions in a bucket."""

    plan_flags = ("-lock=false",)


@dataclass(frozen=True)
class _Found:
    backend: Backend
    """To run the engine with."""
    place: BackendLocation | None = None
    state: TerraformState | None = None
    """What `place` holds."""

    @property
    def vanished(self) -> BackendLocation | None:
        return None if self.state else self.place


def plan_root(run: Run) -> Planned:
    destroy = run.step.verb == "plan-destroy"
    with _reading(run) as found:
        here = _coming_from_elsewhere(run) or run_at(run, found.backend)
        planned = planning.plan_root(here, _Unlocked if destroy else WorkingDir)
    plan, place = planned.plan, found.place if found.state else None
    if plan.deferred:
        return planned
    first, last = [_RECOVERY] if found.vanished else [], []
    if destroy and place:
        first.append(_move(f"from {place.name} back to dunnage's store, first"))
    elif not destroy:
        if place and found.state:
            check_bucket_stays(run, plan, place, found.state)
        last += _move_after(run, planned, place)
    first, last = ([_masked(run, each) for each in moves] for moves in (first, last))
    plan = plan.model_copy(update={"changes": (*first, *plan.changes, *last)})
    return planned.model_copy(update={"plan": plan})


def apply_root(run: Run) -> Applied:
    planned, destroy = run.step.planned, run.step.verb == "destroy"
    assert planned is not None
    found = _take(run)
    moved = bool(found.vanished) or _RECOVERY in planned.plan.changes
    backend = found.backend
    if destroy:
        if found.state:
            migrate.move_back(run, backend)
        clear_copies(run, removing=True)
        backend, moved = THE_STORE, moved or bool(found.state)
    elif not found.place:
        location_of(run).save(run)  # it is a bootstrap now, whatever version comes next
    # The engine's saved plan is bound to the backend that it was made with.
    applied = apply.apply_root(run_at(run, backend), replan=moved)
    if destroy:
        moves = (each for each in planned.plan.changes if each.address == _ADDRESS)
        rest = (each for each in applied.done if each.address != _ADDRESS)
        return applied.model_copy(update={"done": (*moves, *rest)})
    try:
        if applied.outputs is not None and not applied.problems:
            facts = _settle(run, backend, applied.outputs)
            return applied.model_copy(update={"facts": applied.facts | facts})
        if found.state:
            with suppress(DunnageError):  # what went wrong before matters more
                migrate.confirm(run, backend)
    except DunnageError as error:
        done = tuple(each for each in applied.done if each.address != _ADDRESS)
        return applied.model_copy(update={"problems": error.problems, "done": done})
    return applied


def observe_root(run: Run) -> Observed:
    with _reading(run) as found:
        observed = drift.observe_root(run_at(run, found.backend))
    if found.state:
        return observed
    reason = _RECOVERY.reason if found.vanished else "it is in dunnage's store, not in its backend"
    missing = Finding(address=_ADDRESS, type=_TYPE, state="missing", reason=reason)
    return observed.model_copy(update={"findings": (missing, *observed.findings)})


def read_outputs(run: Run) -> Applied:
    with _reading(run) as found:
        return encryption.read_outputs(run_at(run, found.backend))


def native_form(run: Run) -> NativeForm:
    with _reading(run) as found:
        return native.show_plan(run_at(run, found.backend))


def state_version(run: Run) -> str:
    found = _find(run)
    if found.place:
        return "/".join((found.place.address, *(found.state.marks if found.state else ())))
    return planning.state_version(run_at(run, THE_STORE))


def execute_in_root(run: Run, arguments: Sequence[str]) -> tuple[int, Applied]:
    found = _take(run)
    code, applied = apply.execute_in_root(run_at(run, found.backend), arguments)
    if found.state and not applied.problems and not run.stop.requested:
        migrate.confirm(run, found.backend)
    return code, applied


def adopt_state(adoption: StateImport) -> Applied | None:
    """Import a state, or return None if not bootstrapped. Only `--force` reactivates the store."""
    record, key = adoption.record, adoption.key(ITEM)
    where = read_location(adoption.store, key)
    if not record or not (where or uses_own_outputs(written_backend(record.desired))):
        return None
    if where and where.current and not adoption.force:
        raise DunnageError(
            f"its state lives in {where.current.name}, not in dunnage's store",
            remedy=f"Use `dunnage exec NAME COMPONENT -- state push {adoption.file.resolve()}`. "
            "If that place has vanished, add --force.",
        )
    record = record.model_copy(update={"desired": with_backend(record.desired, THE_STORE)})
    applied = import_state.adopt_state(replace(adoption, record=record))
    if applied and where and where.current:
        overwrite(adoption.store, key, where.with_copy(where.current).model_dump_json().encode())
    return applied


def _find(run: Run) -> _Found:
    place = location_of(run).current
    if place is None:
        return _Found(THE_STORE)
    backend = active_backend(run, place)
    state = migrate.read_active_state(run, place, backend)
    return _Found(backend if state else THE_STORE, place, state)


@contextmanager
def _reading(run: Run) -> Iterator[_Found]:
    """Find the state for a read-only step. The safety copy is restored only for its duration."""
    found = _find(run)
    try:
        if found.vanished:
            migrate.restore(run, found.vanished)
        yield found
    finally:
        if found.vanished and not run.stop.abandoned:
            migrate.delete_plaintext(run)


def _take(run: Run) -> _Found:
    found = _find(run)
    if found.vanished:
        migrate.recover(run, found.vanished)
    return found


def _coming_from_elsewhere(run: Run) -> Run | None:
    """If the last version had an ordinary backend, its state moves to the store as any would."""
    step = run.step
    if not step.previous or uses_own_outputs(written_backend(step.previous.desired)):
        return None
    if run.store.get(step.key(ITEM)):
        return None
    desired = with_backend(step.desired, THE_STORE)
    return replace(run, step=step.model_copy(update={"desired": desired}))


def _move_after(run: Run, planned: Planned, place: BackendLocation | None) -> list[Change]:
    desired = run.step.desired
    try:
        wanted = filled_backend(desired, planned.outputs, planned.unknown_outputs)
    except NotKnownYet:
        name = Root(desired).backend_type
        condition = ", if its outputs then name another place" if place else ""
        return [_move(f"to the {name} backend, once this is applied{condition}")]
    if address_of(desired, wanted) == (place and place.address):
        return []
    home = Root(with_backend(desired, wanted)).state_home_name
    return [_move(f"from {place.name if place else 'the store'} to {home}, once this is applied")]


def _move(reason: str) -> Change:
    return Change(address=_ADDRESS, type=_TYPE, action="move", reason=reason)


def _masked(run: Run, move: Change) -> Change:
    return move.model_copy(update={"reason": run.redactor.text(move.reason)})


def _settle(run: Run, backend: Backend, outputs: dict[str, Output]) -> dict[str, Any]:
    """Put the state where this version wants it, always by way of the store. Return new facts."""
    wanted, facts = filled_backend(run.step.desired, outputs), {}
    for_the_store = address_of(run.step.desired, wanted) is None
    in_backend = location_of(run).current is not None
    if in_backend:
        migrate.confirm(run, backend)
    if not in_backend or wanted != backend:
        if in_backend:
            migrate.move_back(run, backend)
        if for_the_store:
            with migrate.opened_at(run, wanted) as opened:
                facts = opened.facts(opened.read_state())
        else:
            facts = migrate.move_out(run, wanted)
    clear_copies(run, removing=False)
    if (place := location_of(run).current) and place.backend["type"] == "s3":
        facts[holder_fact(place.backend["config"]["bucket"])] = True
    if for_the_store:
        delete_safety_copy(run)
        overwrite(run.store, run.step.key(ITEM), None)
    return facts
