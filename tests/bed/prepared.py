"""A third cluster, which `dunnage init` has prepared, for the tests that run dunnage in pods.

Tests take turns, each in namespaces of its own. To keep one between runs, set
DUNNAGE_TEST_PREPARED_CLUSTER to a short path, and start or end it with
`python -m tests.bed.prepared up|down`.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from dunnage import disk
from dunnage.archive.content_store import ContentStore
from dunnage.cluster.connect import connect, locate
from dunnage.cluster.zarf.state import load_state
from dunnage.cluster_init import images
from dunnage.cluster_init.registry.manifests import ROLE
from dunnage.process.stop import Stop
from tests.bed.bare import BareCluster
from tests.bed.cluster import SessionCluster
from tests.bed.init_images import registry_image
from tests.bed.kit_image import kit_image


class PreparedCluster(BareCluster):
    kit = ""
    """This checkout's kit image, by digest. Name it: the one that init recorded may be older."""

    def client(self):
        """For use within `inside()`."""
        return connect(locate([str(self.kubeconfig)], None))

    def new_namespace(self):
        """Made, and held to the Pod Security Standard `restricted`."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": self.namespace(), "labels": labels}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return metadata["name"]

    def registry_bytes_sent(self):
        """All that the pod of its registry has sent, by the counter of its network interface."""
        uids = self.kubectl(
            "get", "pods", "-nzarf", f"-l{ROLE}=server", "-ojsonpath={..metadata.uid}"
        )
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if uids.split()[0] in (process / "cgroup").read_text():
                    return int((process / "net/dev").read_text().partition("eth0:")[2].split()[8])
        raise AssertionError("the registry is not running")

    def prepare(self):
        archive = kit_image()
        with disk.locked(self.folder / "preparing"), tempfile.TemporaryDirectory() as scratch:
            if not (self.folder / "prepared").exists():
                far = self.cli(Path(scratch), DUNNAGE_HOME=scratch, DUNNAGE_CACHE=scratch)
                far("init", "--confirm", "--image", archive, "--registry-image", registry_image())
                (self.folder / "prepared").touch()
            pushed = self.folder / f"kit-{archive.stem}"
            if not pushed.exists():
                pushed.write_text(self._push(archive, ContentStore(Path(scratch) / "content")))
            self.kit = pushed.read_text()

    def summary(self):
        return f"{super().summary()}\nimage: {self.kit}"

    def _push(self, archive, content):
        image = images.read_archive(archive, content)
        with self.inside():
            client = self.client()
            return images.push(image, client, load_state(client), content, lambda _: None, Stop())


PREPARED = SessionCluster(PreparedCluster, "DUNNAGE_TEST_PREPARED_CLUSTER")

if __name__ == "__main__":
    PREPARED.main(*sys.argv[1:])
