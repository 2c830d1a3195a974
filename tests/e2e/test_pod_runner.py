"""`--runner pod`, with real pods. Each costs seconds, so one scenario follows on from another."""

import hashlib
import json
import secrets
import signal
import sys
import time
from dataclasses import replace
from functools import partial

import pytest

from dunnage import host
from dunnage.state.stores.open import open_store
from tests.bed.cli import root, wait_until, write
from tests.e2e.roots import addresses

pytestmark = pytest.mark.slow

NAMES = ("CLIENT_ID", "CLIENT_SECRET", "TENANT_ID", "SUBSCRIPTION_ID")
CREDENTIALS = {name: f"only-the-cluster-knows-{index}" for index, name in enumerate(NAMES)}
FROM_SECRET = {f"TF_VAR_{n}": {"secretKeyRef": {"name": "cloud", "key": n}} for n in NAMES}
LOGIN = (
    "".join(f'variable "{name}" {{}}\n' for name in NAMES)
    + """
variable "large" {}
data "external" "bundle" { program = ["sh", "-c", "echo planned > bundle.txt; echo {}"] }
resource "terraform_data" "login" {
  input = sha256(join(",", [var.CLIENT_ID, var.CLIENT_SECRET, var.TENANT_ID, var.SUBSCRIPTION_ID]))
  provisioner "local-exec" { command = "cat bundle.txt && echo $TF_VAR_CLIENT_SECRET" }
}
output "proof" { value = terraform_data.login.output }
output "place" { value = abspath(path.root) }
output "size" { value = length(var.large) }
"""
)
GATED = """
resource "terraform_data" "first" {}
resource "terraform_data" "second" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" {
    command = "while [ -n \\"$HOLD\\" ] && [ ! -e /tmp/open ]; do sleep 0.1; done"
  }
}
resource "terraform_data" "third" { depends_on = [terraform_data.second] }
output "first" { value = terraform_data.first.id }
"""
ALL = [f"terraform_data.{name}" for name in ("first", "second", "third")]


class Site:
    """A namespace for the pods, and a command line whose config file names it."""

    def __init__(self, cluster, folder, cache):
        self.cluster, self.namespace, self.folder = cluster, cluster.new_namespace(), folder
        self.cli = cluster.cli(folder, DUNNAGE_CACHE=cache)
        self.kubectl = partial(cluster.kubectl, f"--namespace={self.namespace}")
        self.address = f"kubernetes://{self.namespace}"
        self.said = folder / "said"
        runner = {"namespace": self.namespace, "image": cluster.kit}
        write(folder, {"zarf-config.yaml": {"runner": runner}})

    def create(self, source):
        return self.cli.json("create", source, "-o", "out")["path"]

    def pods(self, *flags):
        return json.loads(self.kubectl("get", "pods", "--output=json", *flags))["items"]

    def contents(self, address=None):
        with self.cluster.inside():
            store = open_store(address or self.address, kubeconfig=self.cluster.kubeconfig)
            found = {key: store.get(key) for key in store.keys("")}
            return {key: each.data.decode() for key, each in found.items() if each}

    def state(self, address=None):
        state = json.loads(self.contents(address)["deployments/demo/nodes/slow/state.tfstate"])
        return {each["name"]: each["instances"][0] for each in state["resources"]}

    def held_apply(self, cli, archive):
        """A deploy and its pod, once the engine waits in the second resource."""
        process = cli.with_env(HOLD="1").start("deploy", archive, "--confirm", "--pass-env=HOLD")

        def waiting():
            assert process.poll() is None, process.communicate()
            for pod in self.pods("--selector=dunnage.dev/purpose=apply"):
                running = pod["status"]["phase"] == "Running"
                if running and '"action":"create","stage":"started"' in "".join(
                    line for line in self.log(pod).splitlines() if "terraform_data.second" in line
                ):
                    return pod
            time.sleep(0.5)  # kubectl would take the processor from the pod
            return None

        return process, wait_until(waiting, "the engine waits")

    def after_the_pod(self, cli, *arguments):
        """A command, once it waits for an earlier pod. Its progress goes to `said`."""
        with self.said.open("w") as stream:
            process = cli.start(*arguments, stderr=stream)
        wait_until(lambda: "waiting for the pod" in self.said.read_text(), "the next run waits")
        return process

    def log(self, pod):
        return self.kubectl("logs", pod["metadata"]["name"])

    def assert_tidy(self, address=None):
        assert self.kubectl("get", "leases", "--output=name") == ""
        kept = [*self.contents(), *self.contents(address)]
        assert [key for key in kept if key.startswith("runs/") or "/pods/" in key] == []
        wait_until(lambda: not self.pods(), "the pods are gone")


@pytest.fixture
def site(prepared, tmp_path, shared_cache):
    made = Site(prepared, tmp_path, shared_cache)
    yield made
    prepared.kubectl("delete", "namespace", made.namespace, "--wait=false")


def test_a_deployment_lives_its_life_in_pods_with_credentials_that_stay_there(site, project):

    block = {"env": FROM_SECRET, "passEnv": ["DEMO_*"]}
    variables = [{"name": "LARGE", "type": "file"}]
    source = project(root("login", block), files={"login/main.tf": LOGIN}, variables=variables)
    archive, cli = site.create(source), site.cli.with_env(DUNNAGE_STORE=site.address)
    (site.folder / "large").write_text(secrets.token_hex(800_000))  # more than a Secret holds
    deploy = ("deploy", archive, "--set=LARGE=large", "--confirm")

    assert f"no Secret cloud in the namespace {site.namespace}" in cli(*deploy, code=1).err
    assert (site.pods(), site.contents()) == ([], {})
    literals = (f"--from-literal={name}={value}" for name, value in CREDENTIALS.items())
    site.kubectl("create", "secret", "generic", "cloud", *literals)

    process, specs, logs = cli.with_env(DEMO_TOKEN="local").start(*deploy), {}, {}
    while process.poll() is None:
        for pod in site.pods():
            specs[purpose := pod["metadata"]["labels"]["dunnage.dev/purpose"]] = pod
            if purpose not in logs and pod["status"]["phase"] == "Running":
                name = pod["metadata"]["name"]
                logs[purpose] = cli.spawn("kubectl", "-n", site.namespace, "logs", "-f", name)
        time.sleep(0.3)
    done = cli.finish(process)
    logs = {purpose: cli.finish(each, code=None).out for purpose, each in logs.items()}
    assert specs.keys() == {"plan", "apply"}
    assert "terraform_data.login" in logs["apply"]
    assert "terraform_data.login" in done.err
    assert done.err.count("passEnv names DEMO_TOKEN") == 1
    variables = {each["name"]: each for each in specs["apply"]["spec"]["containers"][0]["env"]}
    assert {name: variables[name]["valueFrom"] for name in FROM_SECRET} == FROM_SECRET
    outputs = cli.json("output", "demo", "login")
    assert outputs["proof"] == hashlib.sha256(",".join(CREDENTIALS.values()).encode()).hexdigest()
    assert outputs["place"].startswith("/home/dunnage/state/workspaces/demo/login/")
    assert outputs["size"] == 1_600_000
    shown = [specs, logs, done.text, site.contents(), cli.json("status", "demo")]
    assert "only-the-cluster-knows" not in json.dumps(shown)

    # The record says where it runs. No engine has ever started on this machine.
    (site.folder / "zarf-config.yaml").unlink()
    assert cli.json("drift", "demo")["status"] == "in-sync"
    assert "pushing code" not in cli("remove", "demo", "--confirm").err
    assert list(host.home_folder().rglob("engine.tfrc")) == []
    assert list(site.contents()) == ["keys/plans"]
    site.assert_tidy()


def test_a_pod_that_is_deleted_runs_out_of_time_or_is_killed_loses_nothing(site, project):
    archive = site.create(project(root("slow"), files={"slow/main.tf": GATED}))
    cli = site.cli.with_env(DUNNAGE_STORE=site.address)

    process, pod = site.held_apply(cli, archive)
    site.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false")
    said = cli.finish(process, code=1).err
    assert "was deleted" in said
    assert "its state is saved" in said
    assert "--pass-env sends HOLD" in said
    first = site.state()["first"]
    assert site.state()["second"]["status"] == "tainted"
    site.assert_tidy()

    process, pod = site.held_apply(cli, archive)
    sooner = json.dumps({"spec": {"activeDeadlineSeconds": 1}})
    site.kubectl("patch", "pod", pod["metadata"]["name"], "--patch", sooner)
    assert "passed its deadline" in cli.finish(process, code=1).err
    assert addresses(cli, "demo", "slow") == ALL[:2]
    site.assert_tidy()

    process, pod = site.held_apply(cli, archive)
    process.kill()
    process.communicate()
    assert pod["metadata"]["name"] in cli("state", "unlock", "demo", "--confirm", code=1).err
    wait_until(lambda: "second" in "".join(journal(site.contents())), "the journal is stored")
    later = site.after_the_pod(cli, "deploy", archive, "--confirm", "--runner=local")
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    site.cluster.on_node("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", container)
    assert "terraform_data.second  was being created, and may exist" in cli.finish(later).out
    assert "ended with no result" in site.said.read_text()
    assert addresses(cli, "demo", "slow") == ALL
    assert site.state()["first"]["attributes"] == first["attributes"]
    site.assert_tidy()


def journal(contents):
    return [text for key, text in contents.items() if key.endswith("journal-0.json")]


def test_state_comes_home_to_a_folder_whatever_becomes_of_the_command(site, project):
    archive = site.create(project(root("slow"), files={"slow/main.tf": GATED}))
    home = site.folder / "store"
    cli = site.cli.with_env(DUNNAGE_STORE=home)

    process, pod = site.held_apply(cli, archive)
    process.send_signal(signal.SIGINT)
    assert "its state is saved" in cli.finish(process, code=1).err
    first = site.state(home)["first"]["attributes"]["id"]
    site.assert_tidy(home)

    process, pod = site.held_apply(cli, archive)
    process.kill()
    process.communicate()
    later = site.after_the_pod(cli, "plan", archive, "--runner=local", "--detailed-exitcode")
    site.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/tmp/open")
    cli.finish(later)
    assert "took up the result of the apply" in site.said.read_text()
    assert cli.json("output", "demo", "slow") == {"first": first}
    assert list(site.state(home)) == ["first", "second", "third"]
    site.assert_tidy(home)

    newer = "import dunnage.version as v; v.__version__ = '99.0'; import dunnage.__main__"
    newer = replace(cli, command=(sys.executable, "-c", newer))
    before = site.contents(home)
    assert "and this is 99.0" in newer("plan", archive, code=1).err
    assert site.contents(home) == before
    site.assert_tidy(home)


def test_a_terragrunt_unit_runs_in_a_pod_of_the_cluster_that_the_package_provides(site, project):
    maker = f'output "config" {{\n value = file("{site.cluster.kubeconfig}")\n sensitive = true\n}}'
    unit = """
    variable "greeting" {}
    resource "terraform_data" "this" {
      input = "${var.greeting} from ${abspath(path.root)}"
      provisioner "local-exec" { command = "kubectl get namespace default" }
    }
    output "said" { value = terraform_data.this.output }
    """
    source = project(
        root("cluster", providesCluster={"kubeconfig": "${{ outputs.cluster.config }}"}),
        {"name": "live", "required": True, "terragrunt": {"source": "live"}},
        files={
            "cluster/main.tf": maker,
            "live/web/main.tf": unit,
            "live/web/terragrunt.hcl": 'inputs = { greeting = "hello" }',
        },
    )
    archive, cli = site.create(source), site.cli.with_env(KUBECONFIG=None)
    done = cli("deploy", archive, "--runner=pod", "--no-move-in", "--confirm")
    assert "cluster: runs on this machine" in done.err
    assert cli.json("output", "demo", "live/web")["said"].startswith("hello from /home/dunnage/")
    site.assert_tidy()
