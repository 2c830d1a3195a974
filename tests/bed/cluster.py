"""One real Kubernetes node, shared by every test and every xdist worker.

The first test that needs it starts it, and it ends with the session. To keep one between runs,
set DUNNAGE_TEST_CLUSTER to a short path. `python -m tests.bed.cluster packages|up|down` installs
Debian's part of it, or starts or ends the kept one.
"""

import ctypes
import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from dunnage import disk
from tests.bed.cli import Cli
from tests.bed.programs import CLUSTER, Programs, start_rattler
from tests.bed.sshd import unpack_sshd
from tests.bed.warm import thrift

_SCRIPT = Path(__file__).with_suffix(".sh")
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_CLONE_NEWNET = 0x40000000
_DEBIAN = {
    "busybox-static": "busybox",
    "containerd": "containerd",
    "containernetworking-plugins": "/usr/lib/cni/bridge",
    "curl": "curl",
    "docker-registry": "docker-registry",
    "iproute2": "ip",
    "iptables": "iptables",
    "openssl": "openssl",
    "procps": "sysctl",
    "runc": "runc",
    "skopeo": "skopeo",
}


class TestCluster:
    __test__ = False

    registry = "127.0.0.1:31999"
    image = "testbed.local/busybox:1"
    """Already on the node."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.kubeconfig = self.folder / "kubeconfig"
        self.image_rootfs = self.folder / "busybox"

    def cli(self, cwd, **env):
        """dunnage on the cluster's network, which has no route out."""
        path = f"{Programs.bin}{os.pathsep}{os.environ['PATH']}"
        return Cli(cwd, {"PATH": path, "KUBECONFIG": self.kubeconfig} | env, self.prefix)

    @property
    def prefix(self):
        return (shutil.which("nsenter", path=_SYSTEM_PATH), f"--net={self._network}")

    @contextmanager
    def inside(self):
        """Put this thread, and the threads and programs that it starts, on that network."""
        start_rattler()  # its threads last, and would stay on the network where they began
        with Path("/proc/thread-self/ns/net").open() as outside, self._network.open() as network:
            _enter(network)
            try:
                yield
            finally:
                _enter(outside)

    def kubectl(self, *arguments, stdin=None):
        return self._run("kubectl", *arguments, stdin=stdin)

    def helm(self, *arguments):
        return self._run("helm", *arguments)

    def apply(self, *objects):
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--server-side", "--filename=-", stdin=json.dumps(items))

    def namespace(self):
        """A name that no other test has. The namespace is not made."""
        return f"test-{secrets.token_hex(4)}"

    def initialise(self, **state):
        """Write a `zarf-state` for the node's registry. Keywords replace its keys."""
        registry = {"address": self.registry, "port": 31999, "registryMode": "external"}
        registry |= {"pushUsername": "zarf-push", "pushPassword": "registry-push-password"}
        registry |= {"pullUsername": "zarf-pull", "pullPassword": "registry-pull-password"}
        state = {"distro": "testbed", "storageClass": "", "registryInfo": registry} | state
        self.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "zarf"}},
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": "zarf-state", "namespace": "zarf"},
                "stringData": {"state": json.dumps(state)},
            },
        )

    def start(self, mode="node"):
        with disk.locked(self.folder.with_suffix(".lock")):
            if (self.folder / "ready").exists() and self._script("exec", "true").returncode == 0:
                return
            self._script("down")
            done = self._script("up", mode)
            assert done.returncode == 0, done.stdout + done.stderr

    def prepare(self):
        """What follows every start, whoever made the cluster."""

    def summary(self):
        return f"KUBECONFIG={self.kubeconfig}"

    def start_beside(self, cli, mode, **settings):
        """In the `private_network` where `cli` runs. `settings` are the script's variables."""
        env = _script_environment(self.folder) | {"NETWORK": "caller"} | settings
        return cli.finish(cli.with_env(**env).spawn(_SCRIPT, "up", mode), code=None)

    @property
    def _network(self):
        return Path("/proc", (self.folder / "pid").read_text().split()[0], "ns", "net")

    def _run(self, program, *arguments, stdin=None):
        command = [*self.prefix, Programs.bin / program, *map(str, arguments)]
        env = {"KUBECONFIG": self.kubeconfig, "HOME": self.folder / "home", **thrift.SETTINGS}
        done = subprocess.run(command, env=env, input=stdin or "", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _script(self, *arguments):
        env = _script_environment(self.folder)
        return subprocess.run([_SCRIPT, *arguments], env=env, capture_output=True, text=True)


def _script_environment(folder):
    return {"STATE": str(folder), "K8S_BIN": str(Programs.bin), "PATH": _SYSTEM_PATH}


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


def _missing_packages():
    return [name for name, file in _DEBIAN.items() if not shutil.which(file, path=_SYSTEM_PATH)]


def _obstacle():
    if sys.platform != "linux" or os.geteuid() != 0:
        return "root on Linux"
    if not Path("/sys/fs/cgroup/memory").is_dir():
        return "cgroup v1"
    if missing := _missing_packages():
        return f"Debian's {', '.join(missing)}"
    return None


def _require():
    if obstacle := _obstacle():
        pytest.skip(f"the test cluster needs {obstacle}")
    Programs().require(*CLUSTER)


class SessionCluster:
    """Where one kind of cluster is for all of a session's workers, and when it ends."""

    def __init__(self, kind, variable):
        self._kind, self._variable, self._of_session = kind, variable, f"PYTEST_{variable}"
        self._kept = os.environ.get(variable)  # read before the tests hide it

    def reserve(self, config):
        """Name it for the workers, and see that it ends even if pytest is killed."""
        if self._kept or hasattr(config, "workerinput") or _obstacle():
            return
        folder = os.environ[self._of_session] = _new_folder()
        config.add_cleanup(_reaper(folder).communicate)

    def running(self):
        _require()
        cluster = self._kind(self._kept or os.environ[self._of_session])
        cluster.start()
        cluster.prepare()
        return cluster

    def end_early(self):
        """An idle cluster still takes CPU from the tests that are left."""
        if not self._kept and self._of_session in os.environ:
            _reaper(os.environ[self._of_session]).communicate()

    def main(self, verb):
        if not self._kept:
            sys.exit(f"Set {self._variable} to the cluster's folder.")
        elif verb == "up":
            print(self.running().summary())
        else:
            subprocess.run([_SCRIPT, verb], env=_script_environment(self._kept), check=True)


SHARED = SessionCluster(TestCluster, "DUNNAGE_TEST_CLUSTER")


@contextmanager
def private_network():
    """Yield the prefix that enters a new network, where the script allows NETWORK=caller."""
    _require()
    command = [_SCRIPT, "network", "sh", "-c", "echo ready; read -r _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "cannot make a network"
        yield (shutil.which("nsenter", path=_SYSTEM_PATH), f"--target={holder.pid}", "--net")


@contextmanager
def place_for_cluster():
    """Yield a cluster that is not started. Whoever starts it, it ends, even if pytest is killed."""
    cluster = TestCluster(_new_folder())
    with _reaper(cluster.folder):
        yield cluster


def _new_folder():
    return f"/tmp/dunnage-cluster-{secrets.token_hex(4)}"


def _reaper(folder):
    at_end = 'read -r _; flock "$STATE.lock" "$0" down; rm -f "$STATE.lock" "$STATE.turn"'
    return subprocess.Popen(
        ["/bin/sh", "-c", at_end, _SCRIPT],
        env=_script_environment(folder),
        stdin=subprocess.PIPE,
        start_new_session=True,
    )


def _install_packages():
    """Where this cannot be done, the tests that need a cluster are skipped and say why."""
    missing = _missing_packages() + ["chromium"] * (not shutil.which("chromium"))  # for the page
    missing += ["openssh-client"] * (not shutil.which("ssh"))
    for target in ("x86_64-linux-gnu", "aarch64-linux-gnu"):  # to check the seed programs
        missing += [f"binutils-{target.replace('_', '-')}"] * (not shutil.which(f"{target}-as"))
    if missing and os.geteuid() == 0 and shutil.which("apt-get"):
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for arguments in (["update"], ["install", "--yes", "--no-install-recommends", *missing]):
            subprocess.run(["apt-get", "-qq", *arguments], env=env, check=False)
    unpack_sshd()


if __name__ == "__main__":
    if sys.argv[1:] == ["packages"]:
        _install_packages()
    else:
        SHARED.main(*sys.argv[1:])
