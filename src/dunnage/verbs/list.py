"""Every deployment, as a bare `status` lists them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Unpack

from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import Moving, stores_by_name, visible_packages
from dunnage.deployment.stores.read import ledger_in
from dunnage.deployment.suggested_commands import access_to_store
from dunnage.deployment.zarf.follow import follow_to_read
from dunnage.deployment.zarf.locate import ClusterLookups, located_as_recorded
from dunnage.errors import DunnageError, Interrupted
from dunnage.formats import NewerFormat
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.deployments import deployment_names
from dunnage.state.records import DeploymentRecord, PackageId
from dunnage.state.stores.base import RECORD, Forbidden, Store, StoreUnreachable, read_stored
from dunnage.verbs.status import DeploymentStatus, status_of, with_real_result, without_records


@explaining_os_errors()
def deployments(*, ambient: bool = False, **options: Unpack[Options]) -> list[DeploymentStatus]:
    """List deployments. `ambient` adds those whose records or Packages are in KUBECONFIG's."""
    settings = RunSettings.of(options)
    places = {(name, s.label): s for name, s in stores_by_name(settings, ambient=ambient).items()}
    recorded: dict[str, set[str]] = {}
    found: list[DeploymentStatus | None] = []
    try:
        packages = visible_packages(settings, ambient=ambient)
    except NewerFormat as error:
        packages = []
        settings.warn(error.problems[0])
    for store, listed in packages:
        if store.label not in recorded:
            recorded[store.label] = set()
            with suppress(Forbidden):  # seeing a Package takes less than reading its state
                recorded[store.label].update(deployment_names(store))
        if (name := listed.name) in recorded[store.label]:
            places.setdefault((name, store.label), store)
        elif (name, store.label) not in places:
            try:
                found.append(without_records(store, listed.read()))
            except DunnageError as error:
                found.append(_unreadable(store, name, error))
    lookups = ClusterLookups(settings.cluster)
    found += (_listed_status(store, name, settings, lookups) for (name, _), store in places.items())
    return sorted(filter(None, found), key=lambda each: each.name)


def _listed_status(
    store: Store, name: str, settings: RunSettings, lookups: ClusterLookups
) -> DeploymentStatus | None:
    """A deployment's status for a list. One that cannot be read does not hide the others."""
    try:
        with explaining_os_errors():
            located = located_as_recorded(store, name, settings, lookups)
            return status_of(follow_to_read(ledger_in(store, name, settings), located), settings)
    except (Interrupted, StoreUnreachable):  # each of the others would wait for that store again
        raise
    except DunnageError as error:
        return _unreadable(store, name, error)


def _unreadable(store: Store, name: str, error: DunnageError) -> DeploymentStatus:
    record = holder = None
    with suppress(DunnageError, OSError, ValueError):
        holder = store.holder(name)
        record = read_stored(store, f"deployments/{name}/{RECORD}", DeploymentRecord)
    return DeploymentStatus(
        name=name,
        package=record.package if record else PackageId(name="", digest=""),
        status="moving" if isinstance(error, Moving) else "unreadable",
        locked_by=holder,
        store=store.label,
        access=access_to_store(store, {}),
        problems=tuple(replace(each, severity="warning") for each in error.problems),
        last=with_real_result(record.history[-1], holder) if record and record.history else None,
    )
