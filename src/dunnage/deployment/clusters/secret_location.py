"""In which cluster and namespace a node's `secretKeyRef`s are read."""

from __future__ import annotations

from dunnage.cluster.connect import connect
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.pods import NAMESPACE
from dunnage.deployment.graph import Node
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.protocol.secret_env import in_pod, own_place, references_in
from dunnage.state.records import Desired, RunsOn, SecretPlace


def reads_secrets(node: Node) -> bool:
    """Whether the node reads Secrets from a cluster that must be found. A pod uses its own."""
    return bool(references_in(node.part.settings)) and not in_pod()


def secret_place(
    node: Node, cluster: ClusterTarget | None, runner: RunsOn | None
) -> SecretPlace | None:
    if not references_in(node.part.settings):
        return None
    if in_pod():
        return own_place()
    namespace = runner.settings.get("namespace", NAMESPACE) if runner else NAMESPACE
    return SecretPlace(cluster=cluster, namespace=namespace) if cluster else None


def check_secrets(node: Node, desired: Desired) -> None:
    """Check that the Secrets exist before any change, since a deferred node is planned late."""
    if not (place := desired.secret_place):
        return
    from dunnage.cluster.pods.diagnose import lack_of

    cluster = connect(place.cluster)
    problems: list[Problem] = []
    for name, reference in references_in(desired.settings).items():
        if problem := lack_of(cluster, place.namespace, reference):
            location = desired.locations.get(f"{node.kind}.env.{name}")
            problems += DunnageError.of([problem]).about(location=location).problems
    raise_errors(problems)
