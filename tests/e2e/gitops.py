"""The webhook at work, in a cluster that `init` has just given a registry and a Gitea.

Initialising takes a while, so the test of `init` calls this, and no second cluster is needed.
"""

import base64
import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from dunnage.webhook import certificates
from tests.bed.cli import package, wait_until, write
from tests.bed.cluster_objects import named
from tests.bed.git import commit_all
from tests.bed.images import MANIFEST, push_busybox

ORIGIN = "https://git.example/platform/shop.git"
IMAGE = "images.example/gitops/hello:1"
CHART = "images.example/gitops/chart"
HELM_CONFIG = "application/vnd.cncf.helm.config.v1+json"
HELM_CONTENT = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
FLUX = "source.toolkit.fluxcd.io"
WEBHOOK = ("--namespace=dunnage-system", "deployment/dunnage-webhook")


def check_webhook(cluster, cli, oci_registry, init_again):
    """`cli` runs on this machine's network. `init_again` repeats the init that was run."""
    story = Story(cluster, cli)
    story.deploy(oci_registry)
    story.original_names_work()
    story.rights_are_few()
    with story.outage():
        story.only_what_needs_it_is_blocked()
        story.age_the_certificate()
        init_again()
    story.certificate_was_renewed()
    story.gives_way_to_zarf()


def definition(kind, plural):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": FLUX, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [version]
    return named(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{FLUX}", spec=spec
    )


def source(kind, namespace=None, name="shop", **spec):
    return named(f"{FLUX}/v1", kind, name, namespace, spec=spec or {"url": ORIGIN})


def pod(name, namespace, image, labels=None):
    spec = {"containers": [{"name": "main", "image": image, "command": ["sleep", "3600"]}]}
    made = named("v1", "Pod", name, namespace, spec=spec | {"terminationGracePeriodSeconds": 0})
    made["metadata"]["labels"] = labels or {}
    return made


class Story:
    def __init__(self, cluster, cli):
        self.cluster, self.cli, self.far = cluster, cli, cluster.cli(cli.cwd)
        self.released, self.online, self.by_flux = (cluster.namespace() for _ in range(3))

    def get(self, *arguments):
        return json.loads(self.cluster.kubectl("get", *arguments, "--output=json"))

    def dry_run(self, obj):
        flags = ("--dry-run=server", "--output=json", "--filename=-")
        return json.loads(self.cluster.kubectl("create", *flags, stdin=json.dumps(obj)))

    def secret(self, namespace, name):
        data = self.get("secret", name, "-n", namespace)["data"]
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def deploy(self, oci_registry):
        """A chart with sources in it neither drifts nor plans again, and --connected is spared."""
        folder = self.cli.cwd / "gitops"
        local = commit_all(write(folder / "repository", {"README": "carried across\n"}))
        push_busybox(oci_registry, "gitops/hello", "1")
        config = oci_registry.put_blob("gitops/chart", HELM_CONFIG, b"{}")
        content = oci_registry.put_blob("gitops/chart", HELM_CONTENT, b"a chart")
        oci_registry.put_manifest("gitops/chart", "1", MANIFEST, config=config, layers=[content])
        sources = {
            "chart": source("OCIRepository", name="chart", url=f"oci://{CHART}", ref={"tag": "1"}),
            "git": source("GitRepository"),
            "oci": source(
                "OCIRepository", url="oci://images.example/gitops/hello", ref={"tag": "1"}
            ),
        }
        files = {f"chart/templates/{name}.yaml": each for name, each in sources.items()}
        files["chart/Chart.yaml"] = {"apiVersion": "v2", "name": "sources", "version": "1.0.0"}
        files["chart/crds/git.yaml"] = definition("GitRepository", "gitrepositories")
        files["chart/crds/oci.yaml"] = definition("OCIRepository", "ocirepositories")
        chart = {"name": "sources", "namespace": "unused", "localPath": "chart", "version": "1.0.0"}
        app = {"name": "app", "required": True, "images": [IMAGE, f"{CHART}:1"], "repos": [ORIGIN]}
        write(folder, files | {"zarf.yaml": package(app | {"charts": [chart]}, name="gitops")})
        builder = self.cli.with_env(
            GIT_CONFIG_COUNT=1, GIT_CONFIG_KEY_0=f"url.{local}.insteadOf", GIT_CONFIG_VALUE_0=ORIGIN
        )
        override = f"--registry-override=images.example={oci_registry.host}"
        archive = builder.json("create", folder, "-o", folder / "out", override)["path"]

        self.far("deploy", archive, "--confirm", "--namespace", self.released)
        self.far("drift", f"gitops-override-{self.released}")
        assert self.far.json("plan", archive, "--namespace", self.released)["total"] == {}
        spec = self.get("ocirepository", "shop", "-n", self.released)["spec"]
        assert spec["url"] == "oci://zarf-docker-registry.zarf.svc.cluster.local:5000/gitops/hello"
        assert spec["ref"]["tag"].startswith("1-zarf-")
        assert self.get("ocirepository", "chart", "-n", self.released)["spec"]["ref"]["tag"] == "1"

        self.far("deploy", archive, "--confirm", "--connected", "--namespace", self.online)
        assert self.get("gitrepository", "shop", "-n", self.online)["spec"] == {"url": ORIGIN}

    def original_names_work(self):
        """In a namespace that dunnage did not make, as Flux's are."""
        cluster, namespace = self.cluster, self.by_flux
        cluster.apply(named("v1", "Namespace", namespace))
        wait_until(lambda: cluster.kubectl("get", "sa", "-n", namespace), "pods may be made")
        self.dry_run(pod("hello", namespace, IMAGE))
        assert self.get("secrets", "-n", namespace)["items"] == []
        cluster.apply(pod("hello", namespace, IMAGE))
        cluster.kubectl(
            "wait", "pod/hello", "-n", namespace, "--for=condition=Ready", "--timeout=5m"
        )
        cluster.kubectl("debug", "hello", "-n", namespace, f"--image={IMAGE}", "--", "true")
        spec = self.get("pod", "hello", "-n", namespace)["spec"]
        assert spec["ephemeralContainers"][0]["image"] == spec["containers"][0]["image"] != IMAGE

        cluster.apply(source("GitRepository", namespace))
        spec = self.get("gitrepository", "shop", "-n", namespace)["spec"]
        assert spec == self.get("gitrepository", "shop", "-n", self.released)["spec"]
        login = self.secret(namespace, spec["secretRef"]["name"])
        basic = base64.b64encode(f"{login['username']}:{login['password']}".encode()).decode()
        # The node does not use the cluster's DNS, so a pod is asked where the name leads.
        host, port = spec["url"].split("/")[2].split(":")
        said = cluster.kubectl(
            "exec", "hello", "-n", namespace, "-c", "main", "--", "nslookup", "-type=a", host
        )
        settings = {
            "http.curloptResolve": f"{host}:{port}:{said.split()[-1]}",
            "http.extraHeader": f"Authorization: Basic {basic}",
        }
        env = {"GIT_CONFIG_COUNT": len(settings), "no_proxy": "*"}
        for index, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        git = self.far.with_env(**env)
        git.finish(git.spawn("git", "clone", spec["url"], "clone"))
        assert (git.cwd / "clone" / "README").read_text() == "carried across\n"

        older = self.dry_run(pod("hello", "default", IMAGE))
        assert older["spec"]["containers"][0]["image"] == IMAGE

    def rights_are_few(self):
        account = "--as=system:serviceaccount:dunnage-system:dunnage-webhook"
        for asked in (("get", "secrets"), ("create", "secret", "generic", "other")):
            with pytest.raises(AssertionError, match="forbidden"):
                self.cluster.kubectl(*asked, "-n", self.by_flux, account)

    @contextmanager
    def outage(self):
        self.cluster.kubectl("scale", *WEBHOOK, "--replicas=0")
        own = ("pods", "-n", "dunnage-system", "--selector=app.kubernetes.io/name=dunnage-webhook")
        self.cluster.kubectl("delete", *own, "--now")  # left alone, they would linger
        yield

    def only_what_needs_it_is_blocked(self):
        on_node, runner = self.cluster.image, {"app.kubernetes.io/managed-by": "dunnage"}
        exempt = ("kube-system", "dunnage", "dunnage-system", "zarf")
        spared = [pod("spared", each, on_node) for each in exempt]
        spared.append(pod("runner", self.by_flux, on_node, runner))
        spared.append(pod("deployed", self.by_flux, on_node, {"zarf-agent": "patched"}))
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": spared})
        said = self.cluster.kubectl("create", "--dry-run=server", "--filename=-", stdin=items)
        assert said.count(" created") == len(spared)
        for blocked in (
            pod("new", self.by_flux, IMAGE),
            source("GitRepository", self.by_flux, "new"),
        ):
            with pytest.raises(AssertionError, match="failed calling webhook"):
                self.dry_run(blocked)

    def age_the_certificate(self):
        files = certificates.issue(datetime.now(UTC) - timedelta(days=5 * 365 - 30))
        patch = json.dumps({"stringData": {name: text.decode() for name, text in files.items()}})
        path = write(self.cli.cwd, {"aged.json": patch}) / "aged.json"
        self.cluster.kubectl(
            "patch", "secret", "dunnage-webhook", "-n", "dunnage-system", "--patch-file", path
        )

    def certificate_was_renewed(self):
        files = {k: v.encode() for k, v in self.secret("dunnage-system", "dunnage-webhook").items()}
        assert not certificates.is_due(files, datetime.now(UTC))
        # The second init has not taken this namespace for one that was there before the first.
        assert self.is_rewriting()

    def is_rewriting(self):
        return self.dry_run(source("GitRepository", self.by_flux, "new"))["spec"]["url"] != ORIGIN

    def gives_way_to_zarf(self):
        agent = named("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "zarf")
        self.cluster.apply(agent)
        wait_until(lambda: not self.is_rewriting(), "the webhook gives way")
        self.cluster.kubectl("delete", "mutatingwebhookconfiguration", "zarf")
        self.cluster.kubectl("delete", "namespace", self.by_flux, "--wait=false")
