"""The internet of a builder's machine: a chart repository, a file server and an OCI registry.

They have public names, since Go never proxies loopback. Only `env` reaches them.
"""

import json
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass

from dunnage.definition.document import dump_yaml
from tests.bed.images import MANIFEST, OciRegistry, push_busybox
from tests.bed.proxy import Proxy
from tests.bed.registry import Registry, sha256, tar_of

CHARTS, FILES, REGISTRY = (f"{each}.example.org" for each in ("charts", "files", "registry"))
HELM_PROVIDERS = """
terraform {
  required_providers {
    helm = { source = "hashicorp/helm" }
  }
}
provider "helm" {}
"""
_TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {db: "{{ .Values.db }}", version: "{{ .Chart.Version }}"}
{{- if .Values.image }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: {app: "{{ .Release.Name }}"}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: app, image: "{{ .Values.image }}"}]
{{- end }}
"""


@dataclass(frozen=True)
class Chart:
    metadata: dict
    archive: bytes


def chart(name, version, image="", replicas=1):
    """A ConfigMap with the value `db` and the chart's version, and a Deployment of any image."""
    metadata = {"apiVersion": "v2", "name": name, "version": version}
    files = {
        "Chart.yaml": dump_yaml(metadata),
        "values.yaml": dump_yaml({"db": "", "image": image, "replicas": replicas}),
        "templates/all.yaml": _TEMPLATE,
    }
    return Chart(metadata, tar_of({f"{name}/{path}": text for path, text in files.items()}))


class Origins(ExitStack):
    """They listen on the network of `cluster` if one is given, and are gone after the block."""

    def __init__(self, folder, cluster=None):
        super().__init__()
        self._folder, self._entries = folder / "origins", {}
        self._folder.mkdir(exist_ok=True)
        self.enter_context(cluster.inside() if cluster else nullcontext())
        self._web = Registry(self._folder, (CHARTS, FILES))
        self.callback(self._web.stop)
        self._proxy = self.enter_context(Proxy("http"))
        self._proxy.ports |= dict.fromkeys((CHARTS, FILES), int(self._web.host.partition(":")[2]))
        self._registry = None
        self.env = {"HTTPS_PROXY": self._proxy.url, **self._web.env}

    def add_file(self, path, data):
        self._web.add_file(path, data)
        return f"https://{FILES}/{path}"

    def add_chart(self, chart):
        name, version = chart.metadata["name"], chart.metadata["version"]
        url = self.add_file(f"releases/{name}-{version}.tgz", chart.archive)
        entry = chart.metadata | {"urls": [url], "digest": sha256(chart.archive)}
        self._entries.setdefault(name, []).append(entry)
        self._web.add_file("index.yaml", dump_yaml({"apiVersion": "v1", "entries": self._entries}))

    def add_oci_chart(self, chart):
        """Publish it below oci://REGISTRY/charts."""
        registry, name = self._started_registry(), f"charts/{chart.metadata['name']}"
        helm, metadata = "application/vnd.cncf.helm", json.dumps(chart.metadata).encode()
        config = registry.put_blob(name, f"{helm}.config.v1+json", metadata)
        layer = registry.put_blob(name, f"{helm}.chart.content.v1.tar+gzip", chart.archive)
        registry.put_manifest(
            name, chart.metadata["version"], MANIFEST, config=config, layers=[layer]
        )

    def add_image(self, name, tag):
        push_busybox(self._started_registry(), name, tag)
        return f"{REGISTRY}/{name}:{tag}"

    def _started_registry(self):
        """Return a plain registry, which shares its storage with the public one."""
        if self._registry is None:
            pem = self._folder / "registry.pem"
            issued = self._web.authority.issue_cert(REGISTRY)
            issued.private_key_and_cert_chain_pem.write_to_path(pem)
            self._registry = self.enter_context(OciRegistry(self._folder / "plain"))
            tls, storage = dict.fromkeys(("certificate", "key"), str(pem)), self._registry.storage
            public = OciRegistry(self._folder / "public", storage=storage, tls=tls)
            self._proxy.ports[REGISTRY] = self.enter_context(public).port
        return self._registry
