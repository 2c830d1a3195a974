"""Running `dunnage controller job` as a pod would: an empty home, and a confined account."""

import base64
import json
import os

import yaml

import dunnage
from dunnage import disk
from dunnage.cluster.pods import runner_rbac
from dunnage.crd import names, schema
from dunnage.crd.protocol import JobReport, JobRequest
from tests.bed.controlled import namespace_object, package_object

CHART = {
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
    "chart/templates/settings.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: shop}
        data: {host: {{ .Values.host | quote }}}
    """,
    "values.yaml": 'host: "###ZARF_VAR_HOST###"',
}


def shop(namespace, **keys):
    """A chart that takes the output `host` of the component `base`."""
    chart = {"name": "shop", "namespace": namespace, "localPath": "chart", "version": "1.0.0"}
    return {
        "name": "shop",
        "required": True,
        "inputs": {"HOST": "${{ outputs.base.host }}"},
        "charts": [chart | {"valuesFiles": ["values.yaml"]}],
        **keys,
    }


def chart_rights(namespace):
    """What docs/controller.md tells an administrator to add for a chart."""
    metadata, group = {"name": "charts", "namespace": namespace}, "rbac.authorization.k8s.io"
    rules = [
        {"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]},
    ]
    role = {"apiVersion": f"{group}/v1", "kind": "Role", "metadata": metadata, "rules": rules}
    binding = {"apiVersion": f"{group}/v1", "kind": "RoleBinding", "metadata": metadata}
    binding["roleRef"] = {"apiGroup": group, "kind": "Role", "name": "charts"}
    binding["subjects"] = [{"kind": "ServiceAccount", "name": "dunnage-runner"}]
    return [role, binding]


class Tenant:
    """A namespace, as its administrator sees it."""

    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    def kubectl(self, *arguments):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments)

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-ojson") or "null")

    def put_secret(self, name, **data):
        metadata = {"name": name, "namespace": self.namespace}
        self.cluster.apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}
        )

    def secret(self, name):
        data = self.get("secret", name).get("data", {})
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def settings(self, name):
        found = self.get("configmap", name)
        return found and found["data"]

    def tamper(self, name, **data):
        self.kubectl("patch", "configmap", name, "--type=merge", "-p", json.dumps({"data": data}))

    def stored_keys(self):
        found = json.loads(self.kubectl("get", "secrets", "-ojson"))["items"]
        notes = (each["metadata"].get("annotations", {}) for each in found)
        return sorted(v for each in notes for k, v in each.items() if k.endswith("/key"))


class Jobs(Tenant):
    flags = ()
    """What the controller adds to the command."""

    def __init__(self, cluster, registry, folder):
        super().__init__(cluster, cluster.namespace())
        self.registry, self.folder, self.spec, self.log = registry, folder, {}, ""
        rights = (*runner_rbac(self.namespace), *chart_rights(self.namespace))
        cluster.apply(schema.definition(), namespace_object(self.namespace), *rights)
        cluster.kubectl("wait", "--for=condition=Established", f"crd/{names.DEFINITION}")
        # Only an owner that exists keeps its Secret from being collected.
        cluster.apply(package_object(self.namespace, "demo", "oci://unused/demo", suspend=True))
        self.uid, self.home = self.get("package", "demo")["metadata"]["uid"], folder / "pod"
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        token = self.kubectl("create", "token", "dunnage-runner").strip()
        config["users"] = [
            {"name": each["name"], "user": {"token": token}} for each in config["users"]
        ]
        self.kubeconfig = folder / "confined"
        self.kubeconfig.write_text(yaml.safe_dump(config))
        self.cli = cluster.cli(
            folder,
            KUBECONFIG=self.kubeconfig,
            PATH=os.defpath,
            DUNNAGE_HOME=self.home / "state",
            DUNNAGE_CACHE=self.home / "cache",
        )

    def publish(self, builder, source, *flags):
        """Under one tag, which moves. Returns the manifest's digest."""
        archive = builder.json("create", source, "-o", self.folder, *flags)["path"]
        repository = f"oci://{self.registry.host}/{self.namespace}"
        with self.cluster.inside():
            url, _, digest = dunnage.publish(archive, repository, tag="latest").partition("@")
        self.spec.setdefault("source", {"url": url})
        return digest

    def start(
        self, purpose, approved=None, *, namespace=None, requested_at=None, forked=False, **spec
    ):
        request = JobRequest(
            name="demo",
            namespace=namespace or self.namespace,
            uid=self.uid,
            spec=self.spec | spec,
            purpose=purpose,
            approved=approved,
            requested_at=requested_at,
        )
        (self.folder / "report").unlink(missing_ok=True)
        pod = self.cli.with_env(**{names.REQUEST_VARIABLE: request.encoded()})
        flags = ("--report", self.folder / "report", *self.flags)
        return pod.start("controller", "job", *flags, forked=forked)

    def finish(self, process, outcome):
        done = self.cli.finish(process, code=None)
        self.log, message = done.text, (self.folder / "report").read_text()
        report = JobReport.decoded(message)
        assert report.outcome == outcome, done.text
        assert done.code == (outcome in ("failed", "interrupted", "locked"))
        self.log += message
        return report

    def __call__(self, purpose, outcome, approved=None, **spec):
        disk.remove_tree(self.home)
        return self.finish(self.start(purpose, approved, forked=True, **spec), outcome)
