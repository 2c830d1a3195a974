"""Where a bootstrapped root module's active state is: in the store, or in its backend.

The node's record cannot say, since it is written only before and after a step. One item in the
store does: a move copies the state, checks the copy, changes that item, and only then tidies up.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dunnage.definition.references import Reference, split_text, texts_with_references, with_part
from dunnage.definition.resolve import Found, NotKnownYet, ReferenceResolver, Scope, as_text
from dunnage.errors import DunnageError, Location, raise_errors, suggest
from dunnage.frozen import Frozen
from dunnage.kinds.terraform.run.root import Root
from dunnage.protocol.steps import Run
from dunnage.state.records import Desired, Output, digest_of
from dunnage.state.stores.base import Store, overwrite

Backend = dict[str, Any]
"""A component's `backend` block, as data."""
_PIECES, _OWN = "$pieces", "$own"


def set_aside(backend: Backend, component: str) -> Backend:
    """Split each text that uses its own outputs, so that a deploy resolves only the rest of it."""
    for path, text in texts_with_references(backend.get("config", {}), ("config",)):
        pieces = [_piece(each, component) for each in split_text(text)]
        if any(isinstance(each, dict) for each in pieces):
            backend = with_part(backend, path, {text: {_PIECES: pieces}}.get)
    return backend


def written_backend(desired: Desired) -> Backend:
    return dict(desired.settings.get("backend") or {})


def uses_own_outputs(data: Any) -> bool:
    if isinstance(data, dict):
        return _PIECES in data or any(map(uses_own_outputs, data.values()))
    return isinstance(data, list) and any(map(uses_own_outputs, data))


def with_backend(desired: Desired, backend: Backend) -> Desired:
    return desired.model_copy(update={"settings": desired.settings | {"backend": backend}})


def filled_backend(
    desired: Desired,
    outputs: Mapping[str, Output],
    unknown: Mapping[str, Any] | None = None,
    *,
    gap: str | None = None,
) -> Backend:
    """Raises `NotKnownYet` if it needs what `unknown` masks. `gap` stands for any missing value."""
    location = desired.locations.get("terraform.backend") or Location("")

    def find(reference: Reference) -> Found:
        component, name = map(str, reference.path[:2])
        if name not in outputs:
            raise DunnageError(
                f"'{reference}' refers to nothing: {component} has no output '{name}'",
                remedy=suggest(name, outputs, noun="outputs"),
            )
        output, mask = outputs[name], (unknown or {}).get(name, False)
        return Found(output.value, reference.path[2:], output.sensitive, mask, component)

    def value_of(piece: Any) -> Any:
        value, name = piece, "a reference"
        if isinstance(piece, dict) and _OWN in piece:
            resolver, name = (
                ReferenceResolver(Scope("", {}, {}, {}, find), lambda _: location),
                piece[_OWN],
            )
            value = resolver.resolve(f"${{{{ {name} }}}}", ())
            if gap is None:
                raise_errors(resolver.problems)
                if resolver.waiting:
                    raise NotKnownYet(resolver.waiting[0])
        if value is None and gap is None:
            raise DunnageError(
                f"{name} is null, so it cannot configure the backend",
                remedy="Give it a value.",
                location=location,
            )
        return gap if value is None else value

    def fill(data: Any) -> Any:
        if isinstance(data, list):
            return list(map(fill, data))
        if not isinstance(data, dict):
            return data
        if _PIECES not in data:
            return {key: fill(each) for key, each in data.items()}
        values = list(map(value_of, data[_PIECES]))
        return values[0] if len(values) == 1 else "".join(map(as_text, values))

    return dict(fill(written_backend(desired)))


def _piece(piece: str | Reference, component: str) -> str | dict[str, str]:
    if isinstance(piece, str):
        return piece.replace("${{", "$${{")
    if piece.root == "outputs" and piece.path[0] == component:
        return {_OWN: piece.text}
    return f"${{{{ {piece} }}}}"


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
