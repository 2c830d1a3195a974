"""What must stay in a cluster's registry: everything that deploys, runs or rolls back from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from dunnage.archive.zarf_versions import NEEDS_DUNNAGE, ZARF_VERSION
from dunnage.cluster.client import Cluster
from dunnage.cluster.objects import annotation, dig, list_at, name_of, namespace_of, pod_of
from dunnage.cluster.pods.namespace import INIT_RECORD
from dunnage.cluster.zarf.package_secret import STORE, PackageRecord, read_packages
from dunnage.cluster.zarf.rewrites import pushed_names
from dunnage.cluster.zarf.state import NAMESPACE, ZarfState
from dunnage.crd import names as crd_names
from dunnage.crd.client import check_served
from dunnage.definition.image_names import ImageName, images_listed, parse_image
from dunnage.deployment.revisions import kept_digests
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import named_store
from dunnage.deployment.stores.read import ledger_in
from dunnage.deployment.zarf_secret import zarf_packages
from dunnage.errors import DunnageError
from dunnage.packager.options import StrPath
from dunnage.state.deployments import deployment_names
from dunnage.state.stores.base import Store
from dunnage.state.stores.kubernetes import ClusterStore
from dunnage.state.stores.kubernetes_api import PREFIX
from dunnage.state.stores.open import open_store

_WORKLOADS = (
    ("v1", "Pod"), ("v1", "ReplicationController"), ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet"), ("apps/v1", "ReplicaSet"),
    ("apps/v1", "ControllerRevision"), ("batch/v1", "Job"), ("batch/v1", "CronJob"),
)  # fmt: skip
_CONTAINERS = ("containers", "initContainers", "ephemeralContainers")


@dataclass
class NeededImages:
    digests: set[str] = field(default_factory=set)
    names: set[ImageName] = field(default_factory=set)
    """As they are in the registry."""
    packages: set[str] = field(default_factory=set)
    """The repositories of the controller's packages, whose images are needed too."""
    definitions: set[str] = field(default_factory=set)
    """The digests of the deployed packages' zarf.yaml. A pod pulls one again to remove a part."""
    unread: list[str] = field(default_factory=list)
    """The packages that may need more images than were found, each with the reason."""


def needed_images(
    cluster: Cluster, state: ZarfState, stores: Sequence[StrPath], settings: RunSettings
) -> NeededImages:
    """Read the cluster and the stores. Raise if anything that may need an image cannot be read."""
    needed, address = NeededImages(), state.registry.address
    recorded = _read_stores(_stores(cluster, stores, settings), settings, needed)
    images = [*_of_packages(cluster, recorded, needed), *_of_workloads(cluster, needed)]
    images.append(dig(cluster.get("v1", "ConfigMap", *INIT_RECORD), "data", "kitImage") or "")
    _read_controller(cluster, state, needed)
    own_hosts = state.addresses_for_pods()
    for image in set(images):
        with suppress(DunnageError):  # nothing can pull by a name that is not valid
            name = parse_image(image)
            needed.names.update([name] if name.host in own_hosts else pushed_names(address, name))
    return needed


def stores_in(cluster: Cluster) -> list[ClusterStore]:
    """The `kubernetes://` stores of all namespaces."""
    secrets = cluster.list("v1", "Secret", selector=f"{PREFIX}key")
    return [ClusterStore(cluster.target, each) for each in sorted(set(map(namespace_of, secrets)))]


def _stores(cluster: Cluster, given: Sequence[StrPath], settings: RunSettings) -> list[Store]:
    named = (open_store(each, **settings.cluster.access) for each in given)
    return [named_store(settings), *named, *stores_in(cluster)]


def _read_stores(
    stores: Sequence[Store], settings: RunSettings, needed: NeededImages
) -> set[tuple[str, str]]:
    """Add the blobs of every record and kept revision, among which are their images' manifests.

    Return each store's label with the key of each Zarf Secret that its deployments write.
    """
    recorded = set[tuple[str, str]]()
    for store in stores:
        for name in deployment_names(store):
            ledger = ledger_in(store, name, settings)
            nodes = ledger.in_order()
            blobs = kept_digests(ledger).union(*(node.digests() for node in nodes))
            needed.digests.update(f"sha256:{each}" for each in blobs)
            needed.definitions.update(node.package.digest for node in nodes)
            keys = {name, *(each.key for each in zarf_packages(name, nodes))}
            recorded.update((each.label, key) for each in (store, ledger.store) for key in keys)
    return recorded


def _of_packages(
    cluster: Cluster, recorded: set[tuple[str, str]], needed: NeededImages
) -> Iterator[str]:
    """The images in Zarf's Secrets, which both tools write."""
    secrets = {name_of(each): each for each in cluster.list("v1", "Secret", NAMESPACE)}
    for key, record in read_packages(cluster).items():
        if isinstance(record, DunnageError):
            raise record
        yield from images_listed(record["data"])
        if _omits_images(record):
            needed.unread.append(f"{key}: it is differential, and lists only what has changed")
        store = annotation(secrets.get(f"zarf-package-{key}"), STORE)
        is_read = any(key == known and (not store or store == place) for place, known in recorded)
        if not is_read and (store or _is_from_first_release(record)):
            needed.unread.append(f"{key}: its store {store or 'is not recorded and'} was not read")


def _omits_images(record: PackageRecord) -> bool:
    """A differential package in Zarf's form. Ours lists every image, and needs dunnage."""
    build = dig(record, "data", "build") or {}
    needs = build.get("versionRequirements") or ()
    return bool(build.get("differential")) and NEEDS_DUNNAGE not in needs


def _is_from_first_release(record: PackageRecord) -> bool:
    """dunnage 0.1.0 named no store. Unlike Zarf of that version, it left the digest empty."""
    return record.get("cliVersion") == ZARF_VERSION and not record.get("digest")


def _of_workloads(cluster: Cluster, needed: NeededImages) -> Iterator[str]:
    """The images of pods, of the workloads that would start more, and of their `rollout undo`."""
    for each in (found for kind in _WORKLOADS for found in cluster.list(*kind)):
        # A ControllerRevision holds an earlier template of a StatefulSet or a DaemonSet.
        if not (pod := pod_of(each) or dig(each, "data", "spec", "template")):
            continue
        for key in _CONTAINERS:
            yield from (container.get("image", "") for container in list_at(pod, "spec", key))
            # A tag may have moved on from the build that a pod still runs.
            statuses = list_at(pod, "status", f"{key[:-1]}Statuses")
            needed.digests.update(s.get("imageID", "").rpartition("@")[2] for s in statuses)
        yield from (dig(v, "image", "reference") or "" for v in list_at(pod, "spec", "volumes"))


def _read_controller(cluster: Cluster, state: ZarfState, needed: NeededImages) -> None:
    """Note the controller's Packages, whose images are pushed before they are recorded."""
    check_served(cluster)
    hosts = (state.registry.address.partition("/")[0], *state.addresses_for_pods())
    for each in cluster.list(crd_names.API_VERSION, crd_names.KIND):
        source = parse_image(dig(each, "spec", "source", "url"))
        ready = any(
            (found["type"], found["status"]) == (crd_names.READY, "True")
            and dig(each, "status", "observedGeneration") == each["metadata"]["generation"]
            for found in list_at(each, "status", "conditions")
        )
        needed.packages.add(source.path)  # its host may be another name of this registry
        if pinned := dig(each, "spec", "source", "digest"):  # whose tag may have moved on
            source = replace(source, digest=pinned)
        needed.names.add(source)
        if not (ready or source.host in hosts):
            raise DunnageError(
                f"cannot tell which images the Package {namespace_of(each)}/{name_of(each)} needs",
                detail="Its source is in another registry, and it is not deployed yet.",
                remedy="Run this again when it is Ready. Nothing was deleted.",
            )
