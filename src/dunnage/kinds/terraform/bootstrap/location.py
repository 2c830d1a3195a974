"""Where a bootstrapped root module's active state is: in the store, or in its backend.

The node's record cannot say, since it is written only before and after a step. One item in the
store does: a move copies the state, checks the copy, changes that item, and only then tidies up.
"""

from __future__ import annotations

from dataclasses import replace

from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.kinds.terraform.bootstrap.own_outputs import (
    Backend,
    filled_backend,
    uses_own_outputs,
    with_backend,
    written_backend,
)
from dunnage.kinds.terraform.run.root import Root
from dunnage.protocol.steps import Run
from dunnage.state.records import Desired, digest_of
from dunnage.state.stores.base import Store, overwrite

ITEM = "bootstrap.json"
THE_STORE: Backend = {"type": "local", "config": {"path": "terraform.tfstate"}}
HOLDER_KEYS = ("bucket", "container_name", "storage_account_name", "namespace")
"""The settings of the engines' backends that name what holds a state."""
ADDRESS_KEYS = (
    *HOLDER_KEYS,
    *("key", "prefix", "workspace_key_prefix", "path", "address", "schema_name", "secret_suffix"),
)


class BackendLocation(Frozen):
    """A backend that was given the state. It may hold secrets."""

    backend: Backend
    """With all that the module declared, so that it works under a later version too."""
    workspace: str
    address: str
    """Equal for one place, whatever the credentials and other settings."""
    marks: tuple[str, ...] = ()
    """Tell the versions that were moved in or out from any other state."""

    @property
    def name(self) -> str:
        bucket = self.backend["config"].get("bucket")
        return f"the bucket {bucket}" if bucket else f"the {self.backend['type']} backend"


class StateLocation(Frozen):
    current: BackendLocation | None = None
    """None while the store is active."""
    copies: tuple[BackendLocation, ...] = ()
    """Places that may hold a copy, and are not active."""

    def save(self, run: Run) -> None:
        overwrite(run.store, run.step.key(ITEM), self.model_dump_json().encode())

    def with_copy(self, place: BackendLocation) -> StateLocation:
        """The location once the store is active, and `place` holds a stale copy."""
        return StateLocation(copies=(*self.copies_besides(place), place))

    def copies_besides(self, place: BackendLocation) -> tuple[BackendLocation, ...]:
        return tuple(each for each in self.copies if each.address != place.address)


def read_location(store: Store, key: str) -> StateLocation | None:
    stored = store.get(key)
    try:
        return StateLocation.model_validate_json(stored.data) if stored else None
    except ValueError as error:
        raise DunnageError(
            f"{key} in the store {store.address} is damaged",
            remedy="Restore it from a backup. Nothing was changed.",
        ) from error


def location_of(run: Run) -> StateLocation:
    return read_location(run.store, run.step.key(ITEM)) or StateLocation()


def is_bootstrap(run: Run) -> bool:
    """Whether the root module creates its backend, or did and still has its state there."""
    step = run.step
    versions = (step.desired, *([step.previous.desired] if step.previous else []))
    return any(uses_own_outputs(written_backend(each)) for each in versions) or bool(
        run.store.get(step.key(ITEM))
    )


def address_of(desired: Desired, backend: Backend) -> str | None:
    """None means the store."""
    root = Root(with_backend(desired, backend))
    named = {key: root.backend_config.get(key) for key in ADDRESS_KEYS}
    return None if root.kept_path else digest_of([root.backend_type, named, root.workspace_name])


def active_backend(run: Run, place: BackendLocation | None) -> Backend:
    """This version's settings if they name the same place, since they may hold new credentials."""
    step = run.step
    if place is None:
        return THE_STORE
    try:
        backend = filled_backend(step.desired, step.previous.outputs if step.previous else {})
    except DunnageError:
        return place.backend
    return backend if address_of(step.desired, backend) == place.address else place.backend


def run_at(run: Run, backend: Backend) -> Run:
    """The same step for an ordinary root module that has always had this backend."""
    step, previous = run.step, run.step.previous
    if previous:
        previous = previous.model_copy(update={"desired": with_backend(previous.desired, backend)})
    update = {"desired": with_backend(step.desired, backend), "previous": previous}
    return replace(run, step=step.model_copy(update=update))
