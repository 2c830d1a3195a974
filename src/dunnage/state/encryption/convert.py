"""Encrypting a store's values, or giving them a new data key, in steps that can be repeated.

The new keyring is written first, and accepts the old form too. Then each value is replaced. A last
write ends that acceptance. Every value is therefore readable after any interruption.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from dunnage.errors import DunnageError
from dunnage.state.stores.base import CLEAR, POD_PLAN_KEY, POD_RUNS, Conflict, NoKey, Store
from dunnage.state.stores.encrypting import decrypt_value, key_id_of

if TYPE_CHECKING:
    from dunnage.state.encryption.keyring import Keyring


def convert(
    store: Store,
    old: Keyring | None,
    recipients: Collection[str],
    *,
    rekey: bool,
    force: bool = False,
) -> int:
    """Encrypt the store to exactly these recipients. Return how many values were rewritten.

    `old` is its keyring, which stays unless `rekey` is given. `force` takes in values that the
    store refuses because they are in clear or have an earlier key.
    """
    _check_values(store, force=force)
    keyring = old if old and not rekey else _new_keyring(store, old, recipients)
    store.prepare_encryption()
    if keyring is not old:
        store.save_keyring(keyring, replacing=old)
    store.stop_clear_writes()
    rewritten = sum(_rewrite(store, key, keyring, force=force) for key in _own_keys(store, force))
    if keyring.is_unfinished:
        store.save_keyring(keyring.finished(), replacing=keyring)
    return rewritten


def keep_encrypted(source: Store, target: Store, *, write: bool = True) -> None:
    """Call this before data goes from one store to another, so that it never ends up in clear."""
    if keyring := source.keyring():
        require_encryption(target, keyring.recipients, f"the store {source.label}", write=write)


def require_encryption(
    target: Store, recipients: Collection[str], origin: str, *, write: bool = True
) -> None:
    """Encrypt `target` if it is unused. One in clear that is in use is refused."""
    keyring = target.keyring(fresh=True)
    if keyring and not keyring.is_unfinished:
        return
    if all(key.endswith("/moved-to") for key in target.keys("deployments")):
        if write:
            convert(target, keyring, recipients, rekey=False)
    elif keyring is None:  # encrypting it unasked could lock its other users out
        raise DunnageError(
            f"{origin} is encrypted, and the store {target.label} would hold its data in clear",
            remedy=f"Encrypt that store too: {encrypt_command(target.address, recipients)}",
        )


def encrypt_command(address: str, recipients: Collection[str]) -> str:
    flags = [part for each in recipients for part in ("--recipient", each)]
    return shlex.join(["dunnage", "state", "encrypt", "--store", address, *flags])


def _new_keyring(store: Store, old: Keyring | None, recipients: Collection[str]) -> Keyring:
    from dunnage.state.encryption.keyring import Keyring

    keyring = Keyring.succeeding(old, recipients, store.aws_profile)
    try:
        return Keyring.unlock(keyring.stored_form(), "it", store.aws_profile)
    except NoKey as error:
        raise DunnageError(
            f"you would be locked out of the store {store.label}, so it was not changed",
            detail=error.problems[0].detail,
            remedy=f"Prove that one of its recipients works. {error.problems[0].remedy}",
        ) from error


def _own_keys(store: Store, with_pods: bool) -> list[str]:
    """The keys to convert. A directory or bucket may also hold files that are not dunnage's."""
    keys = store.keys("deployments")
    if store.label.startswith("kubernetes://"):
        keys += [POD_PLAN_KEY, *store.keys("plans"), *(_clear_pod_keys(store) if with_pods else ())]
    return keys


def _clear_pod_keys(store: Store) -> list[str]:
    """What step pods have in clear. What is encrypted there has a key of that one run."""
    keys = store.keys(POD_RUNS) if store.label.startswith("kubernetes://") else []
    found = zip(keys, store.get_many_raw(keys), strict=True)
    return [key for key, raw in found if raw and key_id_of(raw.data, key) == CLEAR]


def _check_values(store: Store, *, force: bool) -> None:
    """Refuse, before the first write, a store with a value that could not be converted."""
    if not force and (keys := _clear_pod_keys(store)):
        raise DunnageError(
            f"a step pod is using the store {store.label}, or its result has not been recovered",
            detail=f"Its data is below {'/'.join(keys[0].split('/')[:2])}.",
            remedy="Wait for it, or run a plan of its deployment. If it has ended, add --force.",
        )
    keyring, keys = store.keyring(), _own_keys(store, force)
    for key, raw in zip(keys, store.get_many_raw(keys), strict=True):
        if raw:
            decrypt_value(store.label, key, raw.data, keyring, lenient=force)


def _rewrite(store: Store, key: str, keyring: Keyring, *, force: bool) -> bool:
    """Give one value the current data key. A writer that comes between is not overwritten."""
    while (raw := store.get_raw(key)) and key_id_of(raw.data, key) != keyring.current.id:
        data = decrypt_value(store.label, key, raw.data, keyring, lenient=force)
        with suppress(Conflict):
            store.put_raw(key, keyring.current.encrypt(key, data), expected=raw.version)
            return True
    return False
