"""Installing, upgrading and repairing the registry in a cluster."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from dunnage.archive.content_store import ContentStore
from dunnage.cluster.api import Cause
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.kstatus import is_pod_ready
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.objects import annotation
from dunnage.cluster.zarf.state import NAMESPACE, ZarfState
from dunnage.cluster_init.images import StoredImage, push
from dunnage.cluster_init.registry.extract_binary import RegistryProgram
from dunnage.cluster_init.registry.manifests import NAME, RELOADED, ROLE, RegistryManifests
from dunnage.cluster_init.registry.node_ports import USE_EXTERNAL
from dunnage.cluster_init.registry.seed import clear_seed, require_permission, seed_registry
from dunnage.cluster_init.registry.wait import NoImage, Pods, version_of
from dunnage.cluster_init.storage import storage_for, usable_nodes
from dunnage.errors import DunnageError, Interrupted
from dunnage.events import Emit, Note
from dunnage.process.retry import poll, retry
from dunnage.process.stop import Stop

_PULL_PAUSES = (2, 2, 2)
_SEED_EXIT_SECONDS = 20


@dataclass(frozen=True)
class InstallOptions:
    """How the registry is installed. Its port and logins come from `zarf-state`."""

    storage_class: str = ""
    """By default the state's, and then the cluster's default."""
    size: str = "20Gi"
    timeout: float = 300


def installed_by_others(cluster: Cluster) -> bool:
    """Whether something else, such as Zarf, has installed a registry under the same name."""
    found = (
        cluster.get("v1", "Service", NAME, NAMESPACE),
        cluster.get("apps/v1", "Deployment", NAME, NAMESPACE),
    )
    labels = [each["metadata"].get("labels", {}) for each in found if each]
    return any(not MANAGED_BY_DUNNAGE.items() <= each.items() for each in labels)


def registry_objects(
    cluster: Cluster,
    state: ZarfState,
    image: StoredImage,
    options: InstallOptions,
    content: ContentStore,
) -> list[Object]:
    """Build what `install_registry` would apply: nothing, if Zarf installed it."""
    if installed_by_others(cluster):
        return []
    return _design(cluster, state, image, RegistryProgram(image, content), options).objects()


def install_registry(
    cluster: Cluster,
    state: ZarfState,
    image: StoredImage,
    options: InstallOptions,
    content: ContentStore,
    emit: Emit,
    stop: Stop,
) -> None:
    """Install, upgrade or repair the registry, and wait for it. Its namespace exists."""
    if installed_by_others(cluster):
        emit(Note(text=f"dunnage did not install {NAMESPACE}/{NAME}, and leaves it as it is"))
        return
    program = RegistryProgram(image, content)
    design = _design(cluster, state, image, program, options)
    pods = Pods(cluster, options.timeout, stop)
    _Installation(cluster, state, image, content, program, design, pods, emit).run()


def running_manifests(
    cluster: Cluster, state: ZarfState, options: InstallOptions
) -> RegistryManifests | None:
    """Build manifests with the image that runs now, or None if it is not dunnage's."""
    found = cluster.get("apps/v1", "Deployment", NAME, NAMESPACE)
    if not found or installed_by_others(cluster):
        return None
    pod = found["spec"]["template"]["spec"]
    container = next(each for each in pod["containers"] if each["name"] == "registry")
    architecture = pod["nodeSelector"]["kubernetes.io/arch"]
    storage = storage_for(cluster, NAME, size=options.size, architecture=architecture)
    image, program = container["image"], container["command"][0]
    return RegistryManifests(
        state.registry, storage, architecture, image, program, _reloaded(cluster)
    )


def restore_registry(
    cluster: Cluster, design: RegistryManifests, timeout: float, stop: Stop
) -> None:
    """Repair all but the image of a running registry, so that no image is needed."""
    for obj in design.objects():
        cluster.apply(obj, force=True, manager="dunnage")
    Pods(cluster, timeout, stop).wait("the registry's pod", design.server())


def _design(
    cluster: Cluster,
    state: ZarfState,
    image: StoredImage,
    program: RegistryProgram,
    options: InstallOptions,
) -> RegistryManifests:
    usable_nodes(cluster, program.architecture)
    storage = storage_for(
        cluster,
        NAME,
        size=options.size,
        storage_class=options.storage_class or state.storage_class,
        architecture=program.architecture,
    )
    reference = image.reference(state.registry.address)
    return RegistryManifests(
        state.registry, storage, program.architecture, reference, program.path, _reloaded(cluster)
    )


def _reloaded(cluster: Cluster) -> str:
    return str(annotation(cluster.get("apps/v1", "Deployment", NAME, NAMESPACE), RELOADED) or "")


@dataclass(frozen=True)
class _Installation:
    cluster: Cluster
    state: ZarfState
    image: StoredImage
    content: ContentStore
    program: RegistryProgram
    design: RegistryManifests
    pods: Pods
    emit: Emit

    def run(self) -> None:
        settings = self.design.settings()
        require_permission(self.cluster, "portforward", "to push images to the registry")
        clear_seed(self.cluster)
        self._claim_port()
        self._apply(self.design.push_service(), *settings)
        self.design.storage.apply(self.cluster, self.pods.stop)
        serving = next(filter(is_pod_ready, self.pods.of("server")), None)
        if serving and version_of(serving)[0] != self.design.image:
            self._upgrade(serving)
        elif self.cluster.get("apps/v1", "Deployment", NAME, NAMESPACE):
            self._start_or_seed()
        else:
            self._seed()
        self._push()
        self._apply(self.design.keeper())
        self.pods.replace_stuck("keeper")
        self._await_seed_gone()

    def _claim_port(self) -> None:
        port = self.state.registry.port
        try:
            self._apply(self.design.service())
        except ApiError as error:
            if error.status != 422 or Cause.NODE_PORT not in error.causes:
                raise
            said = error.problems[0].summary
            with suppress(ApiError):
                for service in self.cluster.list("v1", "Service"):
                    if any(p.get("nodePort") == port for p in service["spec"].get("ports", ())):
                        said = "The Service {namespace}/{name} has it.".format(
                            **service["metadata"]
                        )
            raise DunnageError(
                f"the registry cannot have the node port {port}",
                detail=said,
                remedy="Free it, or choose another with --registry-port.",
            ) from error

    def _upgrade(self, serving: Object) -> None:
        """Upgrade, having the node pull the new image while the old registry can still serve it."""
        self.emit(Note(text=f"upgrading the registry to {self.image.name}"))
        container = next(c for c in serving["spec"]["containers"] if c["name"] == "registry")
        before = replace(self.design, image=container["image"], program=container["command"][0])
        if version_of(serving)[1] != self.design.pod_version:
            self._start(before)  # it has yet to learn the logins with which dunnage pushes
        self._push()
        try:
            keeper = self.design.keeper()
            self._apply(keeper)
            with suppress(NoImage):  # then it takes a seed
                node = serving["spec"]["nodeName"]
                self.pods.wait("the pod that fetches the new image", keeper, node=node)
            self._start_or_seed()
        except Interrupted:
            raise
        except DunnageError:
            self.emit(Note(text="going back to the registry's previous image"))
            with suppress(DunnageError):
                self._apply(before.keeper())
                self._start(before)
            raise

    def _start_or_seed(self) -> None:
        try:
            self._start(self.design)
        except NoImage:
            self.emit(Note(text="the registry's node lacks its image"))
            self._seed()

    def _seed(self) -> None:
        with seed_registry(self.design, self.program.portable(), self.pods, self.emit):
            self._push()
            try:  # the node's port may not lead to the seed yet
                start = partial(self._start, self.design)
                retry(start, _PULL_PAUSES, self.pods.stop, when=lambda e: isinstance(e, NoImage))
            except NoImage as error:
                raise DunnageError(
                    f"the node cannot pull from {self.state.registry.address}",
                    detail=error.problems[0].detail,
                    remedy="It must reach node ports on its loopback address, by plain HTTP, "
                    f"which CRI-O allows only for an address listed as insecure. {USE_EXTERNAL}",
                ) from error

    def _start(self, design: RegistryManifests) -> None:
        server = design.server()
        self._apply(server)
        self.pods.replace_stuck("server")
        self.pods.wait("the registry's pod", server)

    def _await_seed_gone(self) -> None:
        """Wait for the seed to end, since a node's pull could still be sent to it."""
        for _ in poll(_SEED_EXIT_SECONDS, self.pods.stop):
            if not self.cluster.list("v1", "Pod", NAMESPACE, f"{ROLE}=seed"):
                return

    def _push(self) -> None:
        push(self.image, self.cluster, self.state, self.content, self.emit, self.pods.stop)

    def _apply(self, *objects: Object) -> None:
        for obj in objects:
            self.cluster.apply(obj, force=True, manager="dunnage")
