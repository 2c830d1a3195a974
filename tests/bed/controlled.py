"""The controller as a process beside a cluster, with the rights that its pods have and no more."""

import json
import re
import signal
import urllib.request
from contextlib import contextmanager

import yaml

from dunnage.cluster.port_forward import registry_address
from dunnage.cluster.zarf.state import load_state
from dunnage.crd import install, names, rbac, schema
from tests.bed.cli import wait_until
from tests.bed.cluster import _obstacle, place_for_cluster
from tests.bed.prepared import PreparedCluster
from tests.bed.programs import CLUSTER, Programs

_RBAC = "rbac.authorization.k8s.io"


@contextmanager
def own_cluster(kind=PreparedCluster):
    """Prepared, and with no other controller, nor anyone whom an outage would disturb."""
    assert not _obstacle(), f"the cluster needs {_obstacle()}"
    Programs().require(*CLUSTER)
    with place_for_cluster() as place:
        cluster = kind(place.folder)
        cluster.start()
        cluster.prepare()
        yield cluster


def namespace_object(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def package_object(namespace, name, url, **spec):
    metadata = {"name": name, "namespace": namespace}
    spec = {"source": {"url": url}} | spec
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": spec}


def publish(cluster, cli, archive, folder):
    """To the cluster's own registry, by a port-forward. Returns the nodes' address, and the tag."""
    with cluster.inside():
        state = load_state(client := cluster.client())
        registry = state.registry
        login = {"username": registry.push_username, "password": registry.push_password}
        with registry_address(client, state) as address:
            (folder / "logins.json").write_text(json.dumps({"auths": {address: login}}))
            pushing = cli.with_env(REGISTRY_AUTH_FILE=folder / "logins.json")
            done = pushing("publish", archive, f"oci://{address}/packages", "--plain-http")
    url = re.search(r"oci://[^\s@]+:\d+\.\d+\.\d+", done.text)[0]
    return url.replace(address, registry.address)


def condition(package, kind=names.READY):
    found = (package or {}).get("status", {}).get("conditions", ())
    return next((each for each in found if each["type"] == kind), {})


def is_ready(package):
    ready = condition(package)
    return (ready.get("status"), ready.get("observedGeneration")) == (
        "True",
        package["metadata"]["generation"],
    )


class Controllers:
    def __init__(self, cluster, folder, image):
        self.cluster, self.folder, self.image, self.started = cluster, folder, image, []
        homes = map(namespace_object, (names.NAMESPACE, "zarf"))
        rights = [each for each in install.surroundings() if each["kind"] != "Service"]
        cluster.apply(*homes, schema.definition(), *rights)
        cluster.kubectl("wait", "--for=condition=Established", f"crd/{names.DEFINITION}")
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        token = cluster.kubectl(
            "create", "token", names.CONTROLLER, "-n", names.NAMESPACE, "--duration=6h"
        )
        config["users"][0]["user"] = {"token": token.strip()}
        (folder / "controller.kubeconfig").write_text(yaml.safe_dump(config))
        self._cli = cluster.cli(folder, KUBECONFIG=folder / "controller.kubeconfig")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self.started:
            each.process.kill()
            each.process.wait()

    def start(self, *flags, lease=names.NAMESPACE):
        """Two with their Leases in different namespaces both believe that they lead."""
        if lease != names.NAMESPACE:
            self._allow_lease(lease)
        log = self.folder / f"controller-{len(self.started)}.log"
        place = (f"--namespace={lease}", "--address=127.0.0.1", "--port=0")
        with log.open("w") as stream:
            process = self._cli.start(
                "controller",
                "run",
                f"--image={self.image}",
                *place,
                *flags,
                stdout=stream,
                stderr=stream,
            )
        self.started.append(Running(self.cluster, process, log))
        return self.started[-1]

    def _allow_lease(self, namespace):
        metadata = {"name": "lease", "namespace": namespace}
        common = {"apiVersion": f"{_RBAC}/v1", "metadata": metadata}
        account = {"kind": "ServiceAccount", "name": names.CONTROLLER, "namespace": names.NAMESPACE}
        role = {"apiGroup": _RBAC, "kind": "Role", "name": "lease"}
        self.cluster.apply(
            common | {"kind": "Role", "rules": rbac.AT_HOME},
            common | {"kind": "RoleBinding", "roleRef": role, "subjects": [account]},
        )


class Running:
    def __init__(self, cluster, process, log):
        self._cluster, self.process, self._log = cluster, process, log

    @property
    def log(self):
        return self._log.read_text()

    def says(self, pattern):
        def said():
            assert self.process.poll() is None, self.log
            return re.search(pattern, self.log)

        return wait_until(said, f"the controller says {pattern}")

    def get(self, path):
        port = self.says(r"Serving on port (\d+)")[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with self._cluster.inside(), direct.open(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()

    def metrics(self):
        rows = (line.rpartition(" ") for line in self.get("/metrics").splitlines())
        return {name: float(value) for name, _, value in rows if not name.startswith("#")}

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait() == 0, self.log
