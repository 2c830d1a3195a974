"""Builds examples/full-stack as it is written, with stand-ins for Docker Hub's images.

`python -m tests.bed.full_stack FOLDER` prints the archive's path, for the example's demo.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dunnage.cluster_init.fetch_images import DEFAULT_IMAGES
from tests.bed.cli import CHECKOUT, Cli
from tests.bed.images import OciRegistry, installed, push_busybox
from tests.bed.init_images import registry_image
from tests.bed.kit_image import CACHE
from tests.bed.programs import AWS, CLUSTER, KIT, USUAL, Programs

_EXAMPLE, _SCRIPT = "examples/full-stack", "tests/bed/cluster.sh"


def create_full_stack(output, **streams):
    Programs().require(*USUAL, *KIT, *CLUSTER, AWS)
    with tempfile.TemporaryDirectory() as folder, OciRegistry(Path(folder, "hub")) as hub:
        # A copy, so that no lock file in the checkout pins the stand-ins.
        ignore = shutil.ignore_patterns("dunnage.lock")
        shutil.copytree(CHECKOUT / _EXAMPLE, Path(folder, _EXAMPLE), ignore=ignore)
        Path(folder, _SCRIPT).parent.mkdir(parents=True)
        shutil.copy(CHECKOUT / _SCRIPT, Path(folder, _SCRIPT))

        push_busybox(hub, "library/busybox", "1.36")
        name = DEFAULT_IMAGES["registry"].replace("docker.io", hub.host)
        copy = (installed("skopeo", "skopeo"), "copy", "--quiet", "--dest-tls-verify=false")
        subprocess.run([*copy, f"oci-archive:{registry_image()}", f"docker://{name}"], check=True)

        cli = Cli(Path(folder), {"DUNNAGE_CACHE": CACHE, "DUNNAGE_CONDA_CHANNEL": Programs.channel})
        flags = ("-o", output, f"--registry-override=docker.io={hub.host}")
        return Path(cli.finish(cli.start("create", _EXAMPLE, *flags, **streams)).out.strip())


if __name__ == "__main__":
    print(create_full_stack(Path(sys.argv[1]).resolve(), stderr=None))
