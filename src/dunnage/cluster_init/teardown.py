"""Undoing `init`, dunnage's or Zarf's, as tasks in order. Each is safe to repeat."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from dunnage.cluster.client import Cluster, Object, address_of
from dunnage.cluster.names import MANAGED_BY_DUNNAGE, REGISTRY_SECRET
from dunnage.cluster.objects import dig, label, name_of, namespace_of
from dunnage.cluster.pods.namespace import INIT_RECORD
from dunnage.cluster.zarf.state import MANAGED_BY_ZARF, NAMESPACE, ZarfState
from dunnage.cluster_init import controller, webhook
from dunnage.cluster_init.objects import change_to
from dunnage.cluster_init.storage import NODE_FOLDER
from dunnage.cluster_init.tasks import Task
from dunnage.crd import names as crd_names
from dunnage.errors import DunnageError
from dunnage.events import Emit, Note
from dunnage.process.capture import capture
from dunnage.process.retry import poll
from dunnage.process.stop import Stop
from dunnage.protocol.changes import Change
from dunnage.sources.builtin_tools import find_helper, missing_helper
from dunnage.webhook import names

_PULL_SECRETS = {
    **dict.fromkeys((names.REGISTRY_SECRET, names.GIT_SECRET), MANAGED_BY_ZARF),
    names.CLIENT_TLS_SECRET: MANAGED_BY_ZARF,
    REGISTRY_SECRET: MANAGED_BY_DUNNAGE,
}


def teardown(
    cluster: Cluster, *, all_releases: bool, timeout: float, emit: Emit, stop: Stop
) -> Iterator[Task]:
    """Plan the tasks. The namespace `dunnage` stays, since it holds a store."""
    yield from _releases(cluster, all_releases, timeout, emit)
    orphaned = "what it deployed stays, with its state"
    if installed := controller.installed_objects(cluster):
        changes = [
            change_to(each, "delete", reason=orphaned if each["kind"] == crd_names.KIND else "")
            for each in installed
        ]
        yield Task(changes, partial(controller.remove_controller, cluster, timeout, stop))
    hooks = (
        each for each in webhook.webhook_objects(ZarfState(), "") if cluster.get(*address_of(each))
    )
    changes = [change_to(each, "delete") for each in hooks]
    yield Task(changes, partial(webhook.remove_webhook, cluster, emit))
    yield from _in_other_namespaces(cluster)
    if record := cluster.get("v1", "ConfigMap", *INIT_RECORD):
        yield _deleting(cluster, record)
    for name in (names.NAMESPACE, NAMESPACE):
        if found := cluster.get("v1", "Namespace", name):
            reason = "with its servers, their data, and the record of what is deployed"
            change = change_to(found, "delete", reason=reason if name == NAMESPACE else "")
            yield Task([change], partial(_delete_and_wait, cluster, found, timeout, stop))
    for each in cluster.list("v1", "PersistentVolume", selector=_selector(MANAGED_BY_DUNNAGE)):
        if dig(each, "spec", "claimRef", "namespace") == NAMESPACE:
            note = f"The servers' files stay on their node, in {NODE_FOLDER}."
            yield _deleting(cluster, each, note)


def _releases(cluster: Cluster, everywhere: bool, timeout: float, emit: Emit) -> Iterator[Task]:
    """Uninstall the releases whose names start with `zarf-`, the newest first, as Zarf does."""
    records = cluster.list("v1", "Secret", "" if everywhere else NAMESPACE, "owner=helm")
    records.sort(key=lambda each: each["metadata"]["creationTimestamp"], reverse=True)
    releases = dict.fromkeys((namespace_of(each), str(label(each, "name"))) for each in records)
    for namespace, name in (each for each in releases if each[1].startswith("zarf-")):
        if not (helm := find_helper("helm")):
            raise missing_helper("helm")
        flags = [f"--namespace={namespace}", "--ignore-not-found", f"--timeout={timeout:g}s"]
        command = [str(helm), *cluster.helm_flags(), "uninstall", name, *flags]
        change = Change(address=f"release {namespace}/{name}", type="release", action="delete")
        yield Task([change], partial(_uninstall, cluster, command, change, emit))


def _uninstall(cluster: Cluster, command: list[str], change: Change, emit: Emit) -> None:
    emit(Note(text=f"uninstalling the {change.address}"))
    env = {name: text for name, text in os.environ.items() if not name.startswith("HELM_")}
    if (done := capture(command, env=env | cluster.environment())).code:
        raise DunnageError(
            f"cannot uninstall the {change.address}",
            detail=done.stderr.strip(),
            remedy="Fix that and run the command again, which resumes from here.",
        )


def _in_other_namespaces(cluster: Cluster) -> Iterator[Task]:
    """Take away the pull Secrets and the webhook's label."""
    going = (names.NAMESPACE, NAMESPACE)
    for name, labels in _PULL_SECRETS.items():
        found = cluster.list("v1", "Secret", "", _selector(labels), f"metadata.name={name}")
        yield from (_deleting(cluster, each) for each in found if namespace_of(each) not in going)
    unlabel = {"metadata": {"labels": {names.AGENT: None}}}
    for each in cluster.list("v1", "Namespace", selector=names.AGENT):
        if name_of(each) not in going:
            change = change_to(each, "update", reason=f"it loses the label {names.AGENT}")
            yield Task([change], partial(cluster.patch, *address_of(each), unlabel))


def _deleting(cluster: Cluster, obj: Object, note: str = "") -> Task:
    return Task([change_to(obj, "delete")], partial(cluster.delete, *address_of(obj)), note)


def _delete_and_wait(cluster: Cluster, namespace: Object, timeout: float, stop: Stop) -> None:
    cluster.delete(*address_of(namespace))
    if all(cluster.get(*address_of(namespace)) for _ in poll(timeout, stop)):
        raise DunnageError(
            f"the namespace {name_of(namespace)} is still terminating after {timeout:g} s",
            remedy=f"See `kubectl describe namespace {name_of(namespace)}`, and run this again.",
        )


def _selector(labels: dict[str, str]) -> str:
    return ",".join(map("=".join, labels.items()))
