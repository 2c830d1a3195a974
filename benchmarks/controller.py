"""What idle Packages cost the controller, and how long real ones take to converge.

Run it with `make bench-controller`. It starts a cluster of its own, which needs what the tests'
cluster needs, and ends it. docs/dev/benchmarks.md has the method.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from dunnage.cluster.pods.diagnose import Ending
from dunnage.controller.manager.cache import read_package
from dunnage.controller.manager.status import StatusDraft, record_end
from dunnage.crd import names
from dunnage.crd.package import PodRun
from dunnage.crd.protocol import JobReport
from tests.bed.cli import Cli, package, root, wait_until, write
from tests.bed.cluster import _SCRIPT, _script_environment
from tests.bed.controlled import (
    Controllers,
    condition,
    is_ready,
    namespace_object,
    own_cluster,
    package_object,
    publish,
)
from tests.bed.prepared import PreparedCluster
from tests.bed.programs import USUAL, Programs

ACCOUNT = f"system:serviceaccount:{names.NAMESPACE}:{names.CONTROLLER}"
NAMESPACES = 20
MAIN = """
variable "who" {}
resource "random_id" "thing" {
  count       = 3
  byte_length = 8
  prefix      = var.who
}
output "ids" { value = random_id.thing[*].hex }
"""


class AuditedCluster(PreparedCluster):
    def calls(self, since, until):
        """The controller's, by verb and resource, as the API server logged them."""
        found = Counter()
        for log in (self.folder / "log").glob("audit*.log"):
            with log.open() as lines:
                entries = [json.loads(n) for n in lines if ACCOUNT in n and n.endswith("\n")]
            for entry in entries:
                about = entry.get("objectRef", {"resource": "(discovery)"})
                resource = "/".join(filter(None, map(about.get, ("resource", "subresource"))))
                if (entry["stage"], entry["user"]["username"]) == (
                    "RequestReceived",
                    ACCOUNT,
                ) and since <= datetime.fromisoformat(entry["requestReceivedTimestamp"]) < until:
                    found[f"{entry['verb']} {resource}"] += 1
        listed = ", ".join(f"{count} {call}" for call, count in found.most_common())
        return f"{found.total()} ({listed})"

    def _script(self, *arguments):
        env = _script_environment(self.folder) | {"NO_REGISTRY": "1", "AUDIT": "1"}
        return subprocess.run([_SCRIPT, *arguments], env=env, capture_output=True, text=True)


def now():
    return datetime.now(UTC)


def show(what, value):
    print(f"  {what:<34}{value}", flush=True)


def peak_memory(controller):
    status = Path(f"/proc/{controller.process.pid}/status").read_text()
    return f"{int(status.partition('VmHWM:')[2].split()[0]) * 1024 / 1e6:.0f} MB"


def processor_seconds(controller):
    fields = Path(f"/proc/{controller.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def seed(cluster, count):
    """Packages with the status that a first deploy leaves, and a day until their next check."""
    digest = "sha256:" + "5" * 64
    report = JobReport(outcome="applied", version="1.0.0", digest=digest, outputs_digest=digest)

    def add(number):
        namespace, name = f"idle-{number % NAMESPACES}", f"package-{number}"
        inputs = {f"INPUT_{each}": f"value {each} of {name}" for each in range(10)}
        url = f"oci://registry.invalid/{name}:1.0.0"
        wanted = package_object(namespace, name, url, interval="24h", inputs=inputs)
        wanted["metadata"]["finalizers"] = [names.FINALIZER]
        made = api.json("POST", names.packages_path(namespace), body=wanted)
        draft = StatusDraft(read_package(made)[0], now())
        draft.set(observed_generation=1, runs=1)
        record_end(
            draft, PodRun(pod="", purpose="deploy"), Ending("succeeded", 0, report.encoded())
        )
        made["status"] = draft.status.written()
        api.json("PUT", f"{names.packages_path(namespace, name)}/status", body=made)

    cluster.apply(*(namespace_object(f"idle-{number}") for number in range(NAMESPACES)))
    with cluster.inside(), ThreadPoolExecutor(8) as pool:
        api = cluster.client().api
        list(pool.map(add, range(count)))


def measure_idle(cluster, controllers, options):
    print(f"{options.idle} idle Packages", flush=True)
    seed(cluster, options.idle)
    began = now()
    controller = controllers.start(f"--concurrency={options.concurrency}")
    controller.says("Leading")

    def has_looked_at_all():
        time.sleep(0.2)
        found = controller.metrics()
        ready = sum(value for name, value in found.items() if "package_ready" in name)
        return ready == options.idle and not found["dunnage_queue_depth"]

    wait_until(has_looked_at_all, "the controller has looked at every Package")
    settled, used = now(), processor_seconds(controller)
    time.sleep(options.seconds)
    show("start, until all are looked at", f"{(settled - began).total_seconds():.1f} s")
    show("API calls of the start", cluster.calls(began, settled))
    show(f"API calls in the next {options.seconds} s", cluster.calls(settled, now()))
    show("processor time in those", f"{processor_seconds(controller) - used:.2f} s")
    show("peak memory", f"{peak_memory(controller)} (target: under 250 MB)")
    return controller


def build(cluster, folder):
    programs = Programs()
    programs.require(*USUAL)
    mirrors = [str(programs.provider_mirror)]
    definition = package(root("base"), engine={"name": "opentofu"}, providerMirrors=mirrors)
    source = write(folder / "source", {"dunnage.yaml": definition, "base/main.tf": MAIN})
    own = {"DUNNAGE_HOME": folder / "home", "DUNNAGE_CACHE": folder / "cache"}
    local = {
        "PATH": f"{Programs.bin}{os.pathsep}{os.environ['PATH']}",
        "DUNNAGE_CONDA_CHANNEL": Programs.channel,
        "DUNNAGE_OPENTOFU_RELEASES": (folder / "no-releases").as_uri(),  # never the internet
        "CHECKPOINT_DISABLE": "1",
    }
    builder = Cli(folder, own | local)
    archive = builder.json("create", source, "-o", folder)["path"]
    return publish(cluster, cluster.cli(folder, **own), archive, folder)


def measure_convergence(cluster, controller, url, options):
    print(f"{options.real} real Packages beside them, {options.concurrency} at a time", flush=True)
    namespace, seconds, began = cluster.new_namespace(), {}, now()
    wanted = [f"real-{number}" for number in range(options.real)]
    cluster.apply(
        *(package_object(namespace, n, url, inputs={"who": n}, interval="24h") for n in wanted)
    )
    with cluster.inside():
        client = cluster.client()
        while len(seconds) < options.real:
            time.sleep(1)
            assert controller.process.poll() is None, controller.log
            found = client.list(names.API_VERSION, names.KIND, namespace)
            for each in found:
                assert not condition(each, names.STALLED), condition(each)["message"]
                if is_ready(each):
                    seconds.setdefault(each["metadata"]["name"], (now() - began).total_seconds())
    show("until all are Ready", f"{max(seconds.values()):.0f} s")
    show("until half are", f"{statistics.median(seconds.values()):.0f} s")
    show("pods", sum(each["status"]["runs"] for each in found))
    show("the controller's API calls", cluster.calls(began, now()))
    show("peak memory", peak_memory(controller))


def measure_checks(cluster, url):
    print("The checks of one Package with no change", flush=True)
    namespace, sent = cluster.new_namespace(), [cluster.registry_bytes_sent()]
    cluster.apply(package_object(namespace, "one", url, inputs={"who": "one"}, interval="10s"))

    def has_ended(number):
        found = json.loads(cluster.kubectl("get", "package/one", "-n", namespace, "-ojson"))
        status = found.get("status", {})
        assert not status.get("failures"), condition(found)["message"]
        return status.get("runs", 0) - ("run" in status) >= number

    for number, run in enumerate(("its deploy", "the first check", "the second", "the third"), 1):
        wait_until(partial(has_ended, number), f"{run} has ended")
        sent.append(cluster.registry_bytes_sent())
        show(f"pulled for {run}", f"{(sent[-1] - sent[-2]) / 1e6:.2f} MB")
    cluster.kubectl(
        "patch", "package/one", "-n", namespace, "--type=merge", '-p={"spec":{"suspend":true}}'
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--idle", type=int, default=2000, help="idle Packages")
    parser.add_argument("--seconds", type=int, default=120, help="how long they are watched")
    parser.add_argument("--real", type=int, default=50, help="Packages to converge")
    parser.add_argument("--concurrency", type=int, default=4, help="pods at once")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f}", flush=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        own_cluster(AuditedCluster) as cluster,
        Controllers(cluster, Path(scratch), cluster.kit) as controllers,
    ):
        controller = measure_idle(cluster, controllers, options)
        measure_checks(cluster, url := build(cluster, Path(scratch)))
        if options.real:
            measure_convergence(cluster, controller, url, options)
        controller.stop()


if __name__ == "__main__":
    main()
