"""dunnage's pods, on a real node."""

import base64
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

import dunnage
from dunnage.cluster import pods
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.pods.run import create, wait_for_start
from dunnage.cluster.pods.spec import pod_manifest
from dunnage.cluster.zarf.rewrites import rewrite_image
from dunnage.definition.pods import PodSettings, SecretKeyRef
from dunnage.errors import DunnageError
from dunnage.process.stop import Stop
from dunnage.system.first_process import LISTENING
from tests.bed.cli import package, wait_until, write
from tests.bed.cluster_objects import named
from tests.bed.images import layer_of

pytestmark = pytest.mark.slow

TEXT = "$(HOME) $$ $$(HOME) $"
RBAC = "rbac.authorization.k8s.io"


class Bench:
    def __init__(self, prepared):
        self.client, self.namespace = prepared.client(), prepared.new_namespace()
        settings = PodSettings(namespace=self.namespace, image=prepared.kit)
        self.settings = pods.prepare(self.client, settings)

    def tuned(self, **keys):
        return PodSettings.model_validate(self.settings.model_dump() | keys)

    def secret(self, name, **data):
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        self.client.apply(named("v1", "Secret", name, self.namespace) | {"data": encoded})

    def shell(self, component, setup, script, **settings):
        """dunnage's pod, with a shell in its place, which starts sooner."""
        made = pod_manifest(order(component), self.tuned(**settings))
        made["spec"]["containers"][0]["command"] = [
            "/bin/sh",
            "-c",
            f"{setup}; >{LISTENING}; {script}",
        ]
        return self.client.write(made, new=True)

    def left(self):
        found = self.client.list("v1", "Pod", self.namespace, pods.selector("shop"))
        return [each for each in found if "deletionTimestamp" not in each["metadata"]]


@pytest.fixture
def bench(prepared):
    with prepared.inside():
        made = Bench(prepared)
        yield made
        made.client.delete("v1", "Namespace", made.namespace)


def order(component="net", **keys):
    return pods.PodOrder(package="shop", component=component, purpose="apply", **keys)


def reference(name, key):
    return {"TF_VAR_CLIENT_ID": SecretKeyRef(name=name, key=key)}


class Relay:
    """The way to the API server, which a test can break."""

    def __init__(self, port):
        self.listener, self.sockets, self.refusals = socket.create_server(("127.0.0.1", 0)), [], 0
        threading.Thread(target=self._serve, args=(port,), daemon=True).start()

    def cut(self, refusals):
        self.refusals = refusals
        for each in self.sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _serve(self, port):
        with suppress(OSError), self.listener:
            while near := self.listener.accept()[0]:
                if self.refusals:
                    self.refusals -= 1
                    near.close()
                    continue
                self.sockets += (near, far := socket.create_connection(("127.0.0.1", port)))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)


def test_a_pod_that_cannot_start_says_why_and_is_removed(bench):
    bench.secret("azure", CLIENT_ID=b"x")
    registry = bench.settings.image.partition("/")[0]

    def refused(wanted, **settings):
        with pytest.raises(DunnageError) as error:
            pods.start(bench.client, wanted, bench.tuned(**settings), Stop())
        return str(error.value)

    said = refused(order(secret_env=reference("azure", "client_id"), secret_files={"/a": "lost"}))
    assert "Did you mean 'CLIENT_ID'?" in said
    assert "there is no Secret lost" in said
    assert "no service account nobody" in refused(order(), serviceAccount="nobody")
    assert "no Secret dunnage-runner-token" in refused(order(), projectedToken=False)

    def told_by_the_cluster(case):
        pod = create(bench.client, case[0], bench.tuned(**case[1]))
        with pytest.raises(DunnageError) as error:
            wait_for_start(bench.client, pod, Stop(), patience=0)
        return str(error.value)

    cases = {
        "no Secret lost in": (order("a", secret_env=reference("lost", "k")), {}),
        "azure has no key k": (order("b", secret_env=reference("azure", "k")), {}),
        "no Secret absent in": (order("c", secret_files={"/a": "absent"}), {}),
        "cannot pull the image": (order("d"), {"image": f"{registry}/nothing:1"}),
        "no node can take": (order("ü/" * 99), {"nodeSelector": {"no": "such"}}),
    }
    with ThreadPoolExecutor(len(cases)) as pool:
        for words, said in zip(cases, pool.map(told_by_the_cluster, cases.values()), strict=True):
            assert words in said
    assert bench.left() == []

    # Removed while dunnage is still starting, it does not go on to work for ten minutes.
    waits = order(arguments=["tools", "wait-for", "tcp", "127.0.0.1:9", "--timeout=10m"])
    made = pod_manifest(waits, bench.settings)
    made["spec"]["containers"][0]["command"] = ["/bin/sh", "-c", 'sleep 4; exec dunnage "$@"', "-"]
    early = wait_for_start(bench.client, bench.client.write(made, new=True), Stop())
    pods.remove(bench.client, early)
    wait_until(lambda: not bench.client.get("v1", "Pod", waits.name, bench.namespace), "it is gone")

    quota = named("v1", "ResourceQuota", "none", bench.namespace) | {"spec": {"hard": {"pods": 0}}}
    bench.client.apply(quota)
    wait_until(lambda: bench.client.apply(quota).get("status"), "the quota counts")
    assert "fit the namespace's quota" in refused(order())


def test_following_across_outages_and_how_pods_end(bench, prepared, tmp_path):
    counts = 'n=0; while [ -z "$last" ]; do echo $((n+=1)); sleep .02; done'
    counter = bench.shell("net", "trap last=1 TERM", f'{counts}; printf "end $n"; exit 3')
    late = bench.shell("late", "trap 'exit 1' TERM", "sleep 999 & wait", deadlineSeconds=5)
    limit = {"limits": {"memory": "24Mi"}}
    greedy = bench.shell("greedy", "a=a", "while :; do a=$a$a; done", resources=limit)
    wait_for_start(bench.client, counter, Stop())
    impatient = bench.tuned(cleanupWaitSeconds=0)
    with pytest.raises(DunnageError, match="of an earlier run, has not ended"):
        pods.wait_for_earlier(bench.client, order(suffix="2"), impatient, Stop())

    relay, stop, lines = Relay(6443), Stop(), []
    text = prepared.kubeconfig.read_text().replace(":6443", f":{relay.listener.getsockname()[1]}")
    client = connect(locate([str(write(tmp_path, {"config": text}) / "config")], None))
    for line in pods.follow(client, counter, stop):
        lines.append(line)
        if line in ("20", "150"):
            relay.cut(refusals=3)
        elif line == "200":
            stop.request()
    relay.listener.shutdown(socket.SHUT_RDWR)
    relay.cut(0)
    assert lines == [*map(str, range(1, len(lines))), f"end {len(lines) - 1}"]

    endings = [pods.wait_for_end(bench.client, each, Stop()) for each in (counter, late, greedy)]
    assert [each.cause for each in endings] == ["deleted", "deadline", "out-of-memory"]
    assert "Its limit is 24Mi" in endings[2].problem.detail
    pods.wait_for_earlier(bench.client, order("late", suffix="2"), bench.settings, Stop())
    assert [each["metadata"]["name"] for each in bench.left()] == [greedy["metadata"]["name"]]


def test_dunnage_deploys_from_a_pod_with_only_the_pull_login(bench, prepared, tmp_path, request):
    name, client = bench.namespace, bench.client
    oci_registry = request.getfixturevalue("oci_registry")  # on the cluster's network
    oci_registry.put_image(f"{name}/app", "1", layer_of({"a": name.encode()}))
    image = f"{oci_registry.host}/{name}/app:1"
    template = {"metadata": {"labels": {"a": "b"}}}
    template["spec"] = {"containers": [{"name": "app", "image": image}]}
    spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": template}
    script = """
        orphan=$(sleep .1 >/dev/null & echo $!)
        while [ -e /proc/$orphan ]; do sleep .1; done
        touch /opt/file 2>&1 || echo "given $TEXT, $TF_VAR_CLIENT_ID, $ZARF_VAR_GIVEN."
        trap 'kill -TERM 1; sleep 1; echo tidied; exit' INT TERM
        echo reaped; while :; do sleep .1; done
    """
    definition = package(
        {"name": "images", "required": True, "images": [image]},
        {
            "name": "app",
            "manifests": [{"name": "app", "namespace": name, "files": ["app.yaml"]}],
            "actions": {"onDeploy": {"after": [{"cmd": script}]}},
        },
        name=name,
        variables=[{"name": "GIVEN"}],
    )
    app = named("apps/v1", "Deployment", "app", name) | {"spec": spec}
    source = write(tmp_path / "src", {"zarf.yaml": definition, "app.yaml": app})
    archive = prepared.cli(tmp_path).json("create", source, "-o", tmp_path)["path"]
    bench.secret("package", **{"it.tar.zst": Path(archive).read_bytes()}, CLIENT_ID=b"id $(HOME)")
    wanted = order(
        arguments=[
            *("deploy", "/package/it.tar.zst", "--confirm", "--components=app"),
            *(f"--store=kubernetes://{name}", f"--set=GIVEN={TEXT}"),
        ],
        env={"TEXT": TEXT},
        secret_env=reference("package", "CLIENT_ID"),
        secret_files={"/package": "package"},
    )
    rules = [{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["*"]}]
    rules += [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["patch"]}]
    client.apply(named(f"{RBAC}/v1", "Role", "app", name) | {"rules": rules})
    prepared.kubectl(
        *("create", "rolebinding", "app", "-n", name, "--role=app"),
        f"--serviceaccount={name}:dunnage-runner",
    )

    first = pods.start(client, wanted, bench.settings, Stop())
    said = " ".join(" ".join(pods.follow(client, first, Stop())).split())
    assert f"this pod may not push {image}" in said
    assert pods.wait_for_end(client, first, Stop()).exit_code == 1

    dunnage.deploy(archive, confirm=True, kubeconfig=prepared.kubeconfig, name=f"{name}-outside")
    token = named("v1", "Secret", "dunnage-runner-token", name)
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "dunnage-runner"}
    token["type"] = "kubernetes.io/service-account-token"
    wait_until(lambda: client.apply(token).get("data"), "the token is issued")
    stop, lines = Stop(), []
    second = pods.start(
        client, replace(wanted, suffix="2"), bench.tuned(projectedToken=False), stop
    )
    for line in pods.follow(client, second, stop):
        lines.append(line)
        if line.endswith("reaped"):
            stop.request()
    said = "\n".join(lines)
    assert f"given {TEXT}, id $(HOME), {TEXT}." in said, said
    assert "Read-only file system" in said
    assert "tidied" in said, said
    assert client.list("coordination.k8s.io/v1", "Lease", name) == []
    [container] = client.get("apps/v1", "Deployment", "app", name)["spec"]["template"]["spec"][
        "containers"
    ]
    assert container["image"] == rewrite_image(prepared.registry, image)
