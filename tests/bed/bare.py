"""A second cluster, whose node has no registry, for the tests that initialise one.

It ends with the session. To keep one between runs, set DUNNAGE_TEST_BARE_CLUSTER to a short path,
and start or end it with `python -m tests.bed.bare up|down`.
"""

import subprocess
import sys
from contextlib import contextmanager

from dunnage import disk
from tests.bed.cluster import _SCRIPT, SessionCluster, TestCluster, _script_environment


class BareCluster(TestCluster):
    @contextmanager
    def alone(self):
        """A cluster is initialised only once, so tests take turns, and each finds it bare."""
        with disk.locked(self.folder.with_suffix(".turn")):
            self.clear()
            yield self

    def clear(self):
        """Undo `init`, down to the data and the images on the node."""
        ours = ("zarf", "dunnage", "dunnage-system")
        self.kubectl("delete", "mutatingwebhookconfigurations,storageclasses", "--all")
        present = self.kubectl("get", "namespaces", "--output=name").split()
        for name in (name for name in ours if f"namespace/{name}" in present):
            # Deleting the namespace itself would take many seconds longer.
            kinds = "deployments,daemonsets,replicasets,pods,services,secrets,configmaps,pvc"
            self.kubectl("delete", kinds, "--all", "-n", name, "--force", "--grace-period=0")
        self.kubectl("delete", "persistentvolumes", "--all")
        disk.remove_tree(self.folder / "var" / "lib" / "dunnage")
        self.forget_images()

    def on_node(self, *command):
        done = self._script("exec", *map(str, command))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def forget_images(self):
        """Take from the node all that it has pulled, but for the kit, which is slow to delete."""
        ctr = ("ctr", "--namespace=k8s.io", "images")
        rows = [line.split() for line in self.on_node(*ctr, "list").splitlines()[1:]]
        pulled = {
            digest
            for name, _, digest, *_ in rows
            if name.startswith("127.0.0.1:") and "/library/dunnage" not in name
        }
        if names := [name for name, _, digest, *_ in rows if digest in pulled]:
            self.on_node(*ctr, "remove", "--sync", *names)

    def _script(self, *arguments):
        env = _script_environment(self.folder) | {"NO_REGISTRY": "1"}
        return subprocess.run([_SCRIPT, *arguments], env=env, capture_output=True, text=True)


BARE = SessionCluster(BareCluster, "DUNNAGE_TEST_BARE_CLUSTER")

if __name__ == "__main__":
    BARE.main(*sys.argv[1:])
