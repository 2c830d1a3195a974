"""Backend settings that use the root's own outputs, and so get their values only after an apply."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dunnage.definition.references import Reference, split_text, texts_with_references, with_part
from dunnage.definition.resolve import Found, NotKnownYet, ReferenceResolver, Scope, as_text
from dunnage.errors import DunnageError, Location, raise_errors, suggest
from dunnage.state.records import Desired, Output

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
