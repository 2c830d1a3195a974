"""Installing and removing the controller."""

from __future__ import annotations

from collections.abc import Sequence

from dunnage.cluster import system_workloads
from dunnage.cluster.client import Cluster, Object, address_of, new_object
from dunnage.cluster.pods import has_ended
from dunnage.cluster.pods.namespace import KIT_ARCHITECTURE, kit_architecture
from dunnage.cluster.wait import wait_ready
from dunnage.cluster.zarf.state import ZarfState
from dunnage.cluster_init.objects import apply_all, select_architecture
from dunnage.crd import install, names, rbac, schema
from dunnage.crd.client import check_served
from dunnage.crd.names import CONTROLLER, NAMESPACE
from dunnage.errors import DunnageError
from dunnage.events import Emit, Note
from dunnage.process.retry import poll
from dunnage.process.stop import Stop


def controller_objects(
    cluster: Cluster,
    image: str,
    replicas: int | None = None,
    concurrency: int | None = None,
    architecture: str = "",
    policies: str | None = None,
) -> list[Object]:
    """Build the objects in apply order. Numbers and policies not given keep their live values.

    `architecture` is the image's, by default the one that `init` recorded.
    """
    check_served(cluster)
    if running := cluster.get("apps/v1", "Deployment", CONTROLLER, NAMESPACE):
        replicas = running["spec"]["replicas"] if replicas is None else replicas
        concurrency = concurrency or install.concurrency_of(running)
        policies = install.flag_of(running, "--policies") if policies is None else policies
    replicas = 1 if replicas is None else replicas
    deployment = install.deployment(image, replicas, concurrency, policies or "")
    architecture = architecture or kit_architecture(cluster, image)
    if selected := select_architecture(cluster, deployment, architecture):
        [container] = deployment["spec"]["template"]["spec"]["containers"]
        container["env"].append({"name": KIT_ARCHITECTURE, "value": selected})
    return [schema.definition(), *install.surroundings(), deployment]


def install_controller(
    cluster: Cluster,
    state: ZarfState,
    objects: Sequence[Object],
    timeout: float,
    emit: Emit,
    stop: Stop,
) -> None:
    """Install the controller and wait until it is ready. It is safe to repeat."""
    emit(Note(text="starting the controller"))
    definition, *others = objects
    cluster.apply(definition, force=True, manager="dunnage")
    wait_ready(cluster, [definition], timeout=timeout, stop=stop)
    system_workloads.prepare_namespace(cluster, state)
    apply_all(cluster, others, timeout, stop)


def installed_objects(cluster: Cluster) -> list[Object]:
    """Return the controller's objects that exist, in the order of their removal."""
    objects = [
        install.deployment(""),
        *cluster.list(names.API_VERSION, names.KIND),
        schema.definition(),
        new_object("coordination.k8s.io/v1", "Lease", rbac.LEASE, NAMESPACE),
        *reversed(install.surroundings()),
    ]
    return [o for o in objects if o["kind"] == names.KIND or cluster.get(*address_of(o))]


def remove_controller(cluster: Cluster, timeout: float, stop: Stop) -> None:
    """Remove the controller first, so that deleting a Package destroys nothing."""
    cluster.delete(*address_of(install.deployment("")))
    selector = ",".join(map("=".join, install.SERVER.selector.items()))
    if all(cluster.list("v1", "Pod", NAMESPACE, selector) for _ in poll(timeout, stop)):
        raise _unfinished("the controller's pods have not ended", timeout)
    for each in installed_objects(cluster):
        if each["kind"] == names.KIND:
            _orphan(cluster, each)
        else:
            cluster.delete(*address_of(each))
    for pod in cluster.list("v1", "Pod", selector=names.PACKAGE_LABEL):  # nobody awaits a Report
        others = [f for f in pod["metadata"].get("finalizers", ()) if f != names.POD_FINALIZER]
        cluster.patch(*address_of(pod), {"metadata": {"finalizers": others}})
        if has_ended(pod) or pod["spec"].get("schedulingGates"):  # nobody will lift the gate
            cluster.delete(*address_of(pod))
    definition = address_of(schema.definition())
    if all(cluster.get(*definition) for _ in poll(timeout, stop)):
        raise _unfinished("some Packages still have another controller's finalizer", timeout)


def _orphan(cluster: Cluster, package: Object) -> None:
    """Delete a Package, but let its running pod finish, and keep its outputs Secret."""
    metadata = package["metadata"]
    others = [each for each in metadata.get("finalizers", ()) if each != names.FINALIZER]
    patch = {"metadata": {"finalizers": others}, "spec": {"deletionPolicy": "orphan"}}
    cluster.patch(*address_of(package), patch)
    path = names.packages_path(metadata["namespace"], metadata["name"])
    cluster.api.unless_missing("DELETE", path, query={"propagationPolicy": "Orphan"})


def _unfinished(summary: str, timeout: float) -> DunnageError:
    return DunnageError(
        f"{summary} after {timeout:g} s",
        remedy="Run the command again, which resumes from here.",
    )
