"""One sequence's namespace, read and edited through the API server without dunnage's client."""

import base64
import ssl
from contextlib import closing
from copy import deepcopy

import httpx
import yaml

_PATHS = {
    "ConfigMap": "api/v1/{}/configmaps",
    "Secret": "api/v1/{}/secrets",
    "PersistentVolumeClaim": "api/v1/{}/persistentvolumeclaims",
    "Service": "api/v1/{}/services",
    "Pod": "api/v1/{}/pods",
    "Deployment": "apis/apps/v1/{}/deployments",
    "StatefulSet": "apis/apps/v1/{}/statefulsets",
    "Job": "apis/batch/v1/{}/jobs",
    "HorizontalPodAutoscaler": "apis/autoscaling/v2/{}/horizontalpodautoscalers",
    "Role": "apis/rbac.authorization.k8s.io/v1/{}/roles",
}
_NOT_OF_A_CHART = ("kube-root-ca.crt", "sh.helm.release.", "private-registry", "private-git-server")
_BY_CONTROLLERS = ("deployment.kubernetes.io/",)
_MERGE = {"Content-Type": "application/merge-patch+json"}


class Namespace:
    def __init__(self, kubeconfig, name):
        config = yaml.safe_load(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.name = name
        self._client = httpx.Client(
            base_url=cluster["server"],
            verify=ssl.create_default_context(cadata=authority),
            headers={"Authorization": f"Bearer {user['token']}", "User-Agent": "kubectl-edit"},
            timeout=60,
            trust_env=False,
        )

    def __enter__(self):
        self._call("POST", "api/v1/namespaces", json={"metadata": {"name": self.name}})
        return self

    def __exit__(self, *_):
        with closing(self._client):
            self._call("DELETE", f"api/v1/namespaces/{self.name}")

    def list(self, kind, **query):
        items = self._call("GET", self._path(kind), params=query)["items"]
        return [each for each in items if "deletionTimestamp" not in each["metadata"]]

    def objects(self):
        """All that a chart may have made, by kind and name."""
        return {
            (kind, each["metadata"]["name"]): each
            for kind in _PATHS
            for each in self.list(kind)
            if is_of_a_chart(kind, each["metadata"]["name"])
        }

    def create(self, manifest):
        path = self._path(manifest["kind"]).replace("autoscaling/v2", manifest["apiVersion"])
        return self._call("POST", path, json=manifest)

    def patch(self, kind, name, patch):
        self._call("PATCH", f"{self._path(kind)}/{name}", json=patch, headers=_MERGE)

    def delete(self, kind, name):
        at_once = {"propagationPolicy": "Background"}
        self._call("DELETE", f"{self._path(kind)}/{name}", params=at_once)

    def _path(self, kind):
        return _PATHS[kind].format(f"namespaces/{self.name}")

    def _call(self, method, path, **options):
        response = self._client.request(method, path, **options)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json()


def is_of_a_chart(kind, name):
    """The namespace itself, Helm's records and the pull Secrets are not compared."""
    return kind in _PATHS and not name.startswith(_NOT_OF_A_CHART)


def content(obj):
    """An object without what the server and the controllers write."""
    found = {key: deepcopy(value) for key, value in obj.items() if key != "status"}
    metadata = found.pop("metadata")
    notes = metadata.get("annotations", {}).items()
    found["annotations"] = {k: v for k, v in notes if not k.startswith(_BY_CONTROLLERS)}
    found["labels"] = metadata.get("labels", {})
    return found


def uid(obj):
    return obj["metadata"]["uid"]


def is_kept(obj):
    return obj["metadata"].get("annotations", {}).get("helm.sh/resource-policy") == "keep"
