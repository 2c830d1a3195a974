"""Encrypting an engine's plan before it leaves a pod, since it holds the values of secrets."""

from __future__ import annotations

import secrets
from contextlib import suppress

from dunnage.errors import DunnageError
from dunnage.protocol.steps import Planned
from dunnage.state.stores.base import POD_PLAN_KEY, Conflict, Store

_MARK, _NONCE_BYTES = b"sealed by dunnage\n", 12
_SEALED = {"artifact", "products", "secrets"}
_PLAN_AGAIN = "Nothing was changed. Plan again, with the runner that is to apply it."


def seal(planned: Planned, store: Store) -> Planned:
    """Encrypt the plan. The key stays in `store`, which is that of the pod's namespace."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    if not planned.artifact:
        return planned
    _make_key(store)
    nonce = secrets.token_bytes(_NONCE_BYTES)
    clear = planned.model_dump_json(include={"plan", *_SEALED}).encode()
    artifact = _MARK + nonce + AESGCM(_key_in(store)).encrypt(nonce, clear, None)
    native = planned.native and planned.native.without_secrets()
    update: dict[str, object] = {
        "artifact": artifact,
        "products": {},
        "secrets": (),
        "native": native,
    }
    return planned.model_copy(update=update)


def unseal(planned: Planned, store: Store) -> Planned:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    if not planned.artifact.startswith(_MARK):
        return planned
    body = planned.artifact.removeprefix(_MARK)
    try:
        clear = AESGCM(_key_in(store)).decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], None)
    except (InvalidTag, ValueError) as error:
        raise _no_key(store) from error
    inner = Planned.model_validate_json(clear)
    return planned.model_copy(update={name: getattr(inner, name) for name in _SEALED})


def check_unsealed(planned: Planned | None) -> None:
    if planned and planned.artifact.startswith(_MARK):
        summary = "its plan was made in a pod with credentials, and only a pod can open it"
        raise DunnageError(summary, remedy=_PLAN_AGAIN)


def lend_key(store: Store, copy: Store) -> None:
    """Copy the key for a pod that cannot read the store of its namespace."""
    _make_key(store)
    copy.put(POD_PLAN_KEY, _key_in(store).hex().encode(), expected=None)


def _make_key(store: Store) -> None:
    if not store.get(POD_PLAN_KEY):
        with suppress(Conflict):  # another pod came first
            store.put(POD_PLAN_KEY, secrets.token_hex(32).encode(), expected=None)


def _key_in(store: Store) -> bytes:
    if not (stored := store.get(POD_PLAN_KEY)):
        raise _no_key(store)
    return bytes.fromhex(stored.data.decode())


def _no_key(store: Store) -> DunnageError:
    return DunnageError(
        f"its plan was sealed with a key that {store.label} lacks", remedy=_PLAN_AGAIN
    )
