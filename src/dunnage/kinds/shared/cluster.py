"""The cluster that a step deploys to, for the kinds that need one."""

from __future__ import annotations

from dunnage.cluster.client import Cluster
from dunnage.cluster.connect import connect
from dunnage.cluster.zarf.state import ZarfState, load_state
from dunnage.definition.built_definition import built_document
from dunnage.errors import DunnageError
from dunnage.protocol.steps import Run


def cluster_of(run: Run) -> Cluster:
    if run.context.cluster is None:
        raise DunnageError("its record names no cluster", remedy="Give --kubeconfig or --context.")
    return connect(run.context.cluster)


def initialised_cluster(run: Run) -> tuple[Cluster, ZarfState]:
    target = run.context.cluster
    if not target or not (state := load_state(cluster := connect(target))):
        raise DunnageError(
            "the cluster has no zarf-state, so there is nowhere to push to",
            remedy="Run `dunnage init`, or deploy with --connected to push nothing.",
        )
    run.redactor.add(state.secrets())
    return cluster, state


def overridden_namespace(run: Run, namespace: str) -> str:
    """Apply `--namespace`, which replaces only the namespace of the charts and manifests."""
    context = run.context
    if not context.namespace:
        return namespace
    text = run.definition_text()
    own = {
        entry.get("namespace") or "default"
        for component in built_document(text, "zarf.yaml").data["components"]
        for key in ("charts", "manifests")
        for entry in component.get(key) or ()
    }
    return context.namespace if namespace in own else namespace
