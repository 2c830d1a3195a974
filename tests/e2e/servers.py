"""Servers of a test's own, made to look as if `zarf init` had put them in the shared cluster."""

import json
from contextlib import contextmanager

from dunnage.cluster.zarf.state import ZarfState
from dunnage.kinds.shared import cluster as shared


def use_state(monkeypatch, **state):
    """For this process alone, because other tests rely on the cluster's one `zarf-state`."""
    monkeypatch.setattr(shared, "load_state", lambda cluster: ZarfState.model_validate(state))


@contextmanager
def service_for(cluster, namespace, name, port, local_port):
    """A Service whose pod is on the node's network, so a port-forward reaches `local_port` there.

    Yields its node port.
    """
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name}}
    container = {"name": "idle", "image": cluster.image, "command": ["sleep", "3600"]}
    pod = {"hostNetwork": True, "terminationGracePeriodSeconds": 0, "containers": [container]}
    ports = [{"port": port, "targetPort": local_port}]
    service = {"type": "NodePort", "selector": {"app": name}, "ports": ports}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": pod | {"serviceAccountName": name},
        },
    )
    try:
        cluster.kubectl(
            "wait", "-n", namespace, f"pod/{name}", "--for=condition=Ready", "--timeout=5m"
        )
        found = json.loads(cluster.kubectl("get", "-n", namespace, f"service/{name}", "-ojson"))
        yield found["spec"]["ports"][0]["nodePort"]
    finally:
        cluster.kubectl("delete", "-n", namespace, "pod,service,serviceaccount", name)
