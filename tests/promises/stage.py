"""The machine that the fixtures were written on: alice@example, with everything below /srv.

Records and plans hold absolute paths, so that is rebuilt in a namespace for each test. A fixture
carries a script of two lines in the engine's place, which starts the real one.
"""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from dunnage import formats, host
from dunnage.crd import names
from dunnage.state.stores.open import open_store
from tests.bed.cli import CHECKOUT, Cli
from tests.bed.programs import ROOT
from tests.promises.forks import forks

FIXTURES = CHECKOUT / "tests" / "fixtures" / "formats"
ENGINE_VERSION = "1.11.5"
"""An engine applies only the plans that its own version saved."""
TODAY = {
    name.lower().replace("_", "-"): str(version)
    for name, version in vars(formats).items()
    if name.isupper() and type(version) is int
} | {"resource": names.VERSION}
_ENTER = 'hostname example && mount --bind "$0" /srv && cd /srv && exec "$@"'


def versions_of(family):
    return pytest.mark.parametrize(
        "kept", sorted((FIXTURES / family).iterdir()), ids=lambda p: p.name
    )


@contextmanager
def stage(folder, programs):
    """Yield the commands of a machine whose /srv is `folder`."""
    unshare = [
        shutil.which("unshare"),
        "--mount",
        "--uts",
        *["--map-root-user"] * bool(os.getuid()),
    ]
    prefix = (*unshare, "sh", "-c", _ENTER, str(folder))
    if host.this_platform() != "linux/amd64" or CHECKOUT.is_relative_to("/srv"):
        pytest.skip("the fixtures run on linux/amd64, from a checkout outside /srv")
    if not unshare[0] or subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("a mount namespace needs unshare, and the right to use it")
    programs.require(f"opentofu=={ENGINE_VERSION}")
    (folder / "engine").symlink_to(
        ROOT / "prefixes" / f"opentofu-{ENGINE_VERSION}" / "bin" / "tofu"
    )
    env = {"DUNNAGE_HOME": "/srv/home", "DUNNAGE_CACHE": "/srv/cache", "LOGNAME": "alice"}
    with forks(Cli(folder, env, prefix)) as commands:
        yield commands


def load_bucket(kept, s3_server, bucket):
    for each in json.loads((kept / "s3.json").read_text()):
        s3_server.call("s3", "put_object", Bucket=bucket, **each)
    return open_store(f"s3://{bucket}/team")


def load_namespace(kept, cluster, namespace):
    objects = json.loads((kept / "cluster.json").read_text())
    for each in objects:
        each["metadata"]["namespace"] = namespace
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}, *objects
    )
    return open_store(f"kubernetes://{namespace}")
