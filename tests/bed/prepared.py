"""A third cluster, which `dunnage init` has prepared, for the tests that run dunnage in pods.

Tests share it, each in namespaces of its own, and it ends with the session. To keep one between
runs, set DUNNAGE_TEST_PREPARED_CLUSTER to a short path, and start or end it with
`python -m tests.bed.prepared up|down`.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from dunnage import disk
from dunnage.archive.content import ContentStore
from dunnage.cluster.access import connect, locate
from dunnage.cluster.zarf_state import load_state
from dunnage.kinds.cluster.init import images
from dunnage.process.stop import Stop
from tests.bed.bare import BareCluster
from tests.bed.cluster import _SCRIPT, _obstacle, _reaper, _script_environment
from tests.bed.init_images import registry_image
from tests.bed.kit_image import kit_image
from tests.bed.programs import CLUSTER, Programs

_KEPT, _OF_SESSION = "DUNNAGE_TEST_PREPARED_CLUSTER", "PYTEST_DUNNAGE_PREPARED_CLUSTER"
_KEPT_FOLDER = os.environ.get(_KEPT)  # read before the tests hide it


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

    def _push(self, archive, content):
        image = images.read_archive(archive, content)
        with self.inside():
            client = self.client()
            return images.push(image, client, load_state(client), content, lambda _: None, Stop())


def prepared_cluster():
    if obstacle := _obstacle():
        pytest.skip(f"the test cluster needs {obstacle}")
    Programs().require(*CLUSTER)
    cluster = PreparedCluster(_KEPT_FOLDER or os.environ[_OF_SESSION])
    cluster.start()
    cluster.prepare()
    return cluster


def reserve_prepared_cluster(config):
    """Name it for the workers, and see that it ends even if pytest is killed."""
    if _KEPT_FOLDER or hasattr(config, "workerinput") or _obstacle():
        return
    folder = os.environ[_OF_SESSION] = f"/tmp/dunnage-prepared-{secrets.token_hex(4)}"
    config.add_cleanup(_reaper(folder).communicate)


def main(verb):
    if not _KEPT_FOLDER:
        sys.exit(f"Set {_KEPT} to the cluster's folder.")
    elif verb == "up":
        cluster = prepared_cluster()
        print(f"KUBECONFIG={cluster.kubeconfig}\nimage: {cluster.kit}")
    else:
        subprocess.run([_SCRIPT, verb], env=_script_environment(_KEPT_FOLDER), check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
