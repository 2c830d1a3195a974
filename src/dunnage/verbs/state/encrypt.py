"""`state encrypt`, `state rekey` and `state decrypt`: a store's encryption and its keys."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Unpack

from dunnage import disk, host, limits
from dunnage.deployment.locks import lock_after_pods
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import named_store
from dunnage.deployment.stores.pivot import layers_apart
from dunnage.deployment.stores.working_copies import wipe_working_copies
from dunnage.errors import DunnageError, Problem
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, StrPath, explaining_os_errors
from dunnage.state.backup_file import clear_backup, is_backup
from dunnage.state.encryption.convert import convert, encrypt_command
from dunnage.state.encryption.envelope import fields_of, is_envelope
from dunnage.state.encryption.files import decrypt_file
from dunnage.state.encryption.keyring import Keyring
from dunnage.state.encryption.recipients import read_recipients
from dunnage.state.ledger import Ledger
from dunnage.state.placement.model import CLUSTER_STORE, in_own_cluster
from dunnage.state.stores.base import Store


class Encrypted(Frozen):
    store: str
    recipients: tuple[str, ...]
    rewritten: int
    """How many values this call encrypted."""
    other_stores: tuple[str, ...] = ()
    """The stores that its deployments also use. Each has its own encryption and keys."""


@explaining_os_errors()
def encrypt_state(
    recipients: Sequence[str] = (), *, force: bool = False, **options: Unpack[Options]
) -> Encrypted:
    """Encrypt a store, or finish an interrupted `encrypt_state` or `rekey_state`.

    `force` takes in values that were put there in clear, or with a key that has been replaced.
    """
    settings, wanted = RunSettings.of(options), read_recipients(recipients)
    store = named_store(settings)

    def choose(keyring: Keyring | None) -> tuple[Collection[str], bool]:
        if not (keyring or wanted):
            raise DunnageError(
                f"there is no recipient to encrypt the store {store.label} to",
                remedy="Name one with --recipient. `age-keygen -o key.txt` makes a key.",
            )
        if keyring and wanted and wanted != set(keyring.recipients):
            raise DunnageError(
                f"the store {store.label} is already encrypted, to other recipients",
                detail="\n".join(keyring.recipients),
                remedy="Change them with `dunnage state rekey --add KEY --remove KEY`.",
            )
        return wanted, False

    return _convert(store, settings, choose, force=force)


@explaining_os_errors()
def rekey_state(
    *, add: Sequence[str] = (), remove: Sequence[str] = (), **options: Unpack[Options]
) -> Encrypted:
    """Encrypt a store anew with a new data key. After an interruption, call it again."""
    settings, added, removed = RunSettings.of(options), *map(read_recipients, (add, remove))
    store = named_store(settings)

    def choose(keyring: Keyring | None) -> tuple[Collection[str], bool]:
        if keyring is None:
            raise DunnageError(
                f"the store {store.label} is not encrypted",
                remedy="Encrypt it with `dunnage state encrypt --recipient KEY`.",
            )
        known = {*keyring.recipients, *keyring.contents.removed}
        if unknown := sorted(removed - known):
            raise DunnageError(
                f"{unknown[0]} is not a recipient of the store {store.label}",
                remedy=f"Its recipients are {', '.join(keyring.recipients)}.",
            )
        if both := sorted(added & removed):
            raise DunnageError(f"{both[0]} is to be both added and removed", remedy="Choose one.")
        if not (wanted := {*keyring.recipients, *added} - removed):
            raise DunnageError(
                f"that would leave the store {store.label} with no recipient",
                remedy="Give another with --add.",
            )
        return wanted, True

    return _convert(store, settings, choose, force=False)


@explaining_os_errors()
def decrypt_state_file(file: StrPath, output: StrPath, **options: Unpack[Options]) -> Path:
    """Write a saved plan, a backup, or a copy of one of the store's values, in clear."""
    source, target = host.typed_path(file), host.typed_path(output).absolute()
    if target.exists() or not target.parent.is_dir():
        why = "it exists" if target.exists() else "its directory does not exist"
        raise DunnageError(f"cannot write {output}: {why}", remedy="Name another file with -o.")
    if is_backup(source):
        data = clear_backup(source)
    elif not is_envelope(raw := limits.read_file(source, 2 * limits.MAX_STATE)):
        data = None
    elif "keyring" in (fields := fields_of(raw, str(file))):
        data = decrypt_file(raw, str(file))
    else:
        store = named_store(RunSettings.of(options))
        if not (keyring := store.keyring()) or not (key := keyring.key(fields["key"])):
            raise DunnageError(
                f"{file} is not from the store {store.label}", remedy="Name its store with --store."
            )
        data = key.decrypt(None, fields["age"], str(file))
    if data is None:
        raise DunnageError(f"{file} is not a file that dunnage has encrypted")
    disk.write_private(target, data)
    return target


def _convert(
    store: Store,
    settings: RunSettings,
    choose: Callable[[Keyring | None], tuple[Collection[str], bool]],
    *,
    force: bool,
) -> Encrypted:
    """Convert with every deployment locked. `choose` gives the recipients, and whether to rekey."""
    before = store.keyring()
    recipients, rekey = choose(before)
    with ExitStack() as locks:
        for name in (names := store.children("deployments")):
            locks.enter_context(lock_after_pods(store, name, "dunnage state encrypt", settings))
        rewritten = convert(store, before, recipients, rekey=rekey, force=force)
        others: dict[str, None] = {}
        for name in names:
            with suppress(DunnageError):  # a damaged record is for other commands to report
                ledger = Ledger(store, name, settings.cluster.access)
                others |= dict.fromkeys(_other_stores(ledger))
                wipe_working_copies(ledger, settings)
    keyring = store.keyring()
    assert keyring is not None
    labels = {address.partition("?")[0]: address for address in others}
    for label, address in labels.items():
        remedy = f"If it is in clear, run: {encrypt_command(address, keyring.recipients)}"
        summary = f"deployments of this store also use {label}, which this did not change"
        settings.warn(Problem(summary, remedy="Rekey it separately." if rekey else remedy))
    if rewritten and (problem := _old_versions(store, rekey=rekey)):
        settings.warn(problem)
    return Encrypted(
        store=store.label,
        recipients=keyring.recipients,
        rewritten=rewritten,
        other_stores=tuple(labels),
    )


def _other_stores(ledger: Ledger) -> Iterator[str]:
    """Yield addresses. One in the deployment's own cluster says how that cluster is reached."""
    placement, homes = ledger.placement, [*filter(None, map(ledger.home_of, ledger.nodes))]
    cluster = placement.cluster if placement.phase == "forwarded" else None
    if cluster:
        apart = layers_apart(ledger).items()
        homes += [CLUSTER_STORE, *(each for layer, each in apart if layer not in placement.chosen)]
    for home in homes:
        if cluster and in_own_cluster(home):
            from dunnage.state.stores.kubernetes import ClusterStore

            yield ClusterStore(cluster, home.removeprefix("kubernetes://")).address
        else:
            yield ledger.open(home).address if in_own_cluster(home) else home


def _old_versions(store: Store, *, rekey: bool) -> Problem | None:
    if not store.label.startswith("s3://"):
        return None
    from dunnage.state.stores.s3 import S3Store

    if not (isinstance(store, S3Store) and store.may_keep_versions()):
        return None
    form = "readable with the earlier key" if rekey else "in clear"
    return Problem(
        f"versioning may keep the earlier objects of {store.label}, {form}",
        remedy="Delete the noncurrent versions below that prefix, for example by a lifecycle rule.",
    )
