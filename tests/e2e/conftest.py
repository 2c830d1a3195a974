import os

import pytest

from dunnage import disk
from tests.bed.cli import Cli, package, write
from tests.bed.kit_image import CACHE
from tests.bed.moto import moto_beside
from tests.bed.offline import far_side, network_namespace, plain_path


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """Spares each test the copying of an engine."""
    folder = tmp_path_factory.mktemp("cache")
    yield folder
    disk.remove_tree(folder)


@pytest.fixture(scope="session")
def path_without_engines(tmp_path_factory):
    return plain_path(tmp_path_factory.mktemp("path"))


@pytest.fixture
def cli(tmp_path, programs, shared_cache):
    """dunnage on a builder's machine, with the pinned engines on PATH."""
    path = f"{programs.bin}{os.pathsep}{os.environ['PATH']}"
    return Cli(tmp_path, {"PATH": path, "DUNNAGE_CACHE": shared_cache})


@pytest.fixture
def aws_cache(programs):
    """The full stack's cache, so that the AWS provider is copied and compressed once for all."""
    programs.require_aws()
    return CACHE


@pytest.fixture
def offline(tmp_path_factory, path_without_engines):
    """dunnage across the gap."""
    folder = tmp_path_factory.mktemp("far")
    with network_namespace() as prefix:
        yield far_side(folder, path_without_engines, prefix)
    for large in (folder / "state" / "content", folder / "cache", *folder.glob("*.tar.zst")):
        disk.remove_tree(large)


@pytest.fixture
def moto(offline):
    """AWS across the gap. `offline.with_env(**moto.env)` reaches it."""
    with moto_beside(offline) as server:
        yield server


@pytest.fixture
def project(tmp_path, programs):
    """Write `src/`: a definition with these components and keys, beside these files."""

    def write_project(*components, files, engine="opentofu", **keys):
        disk.remove_tree(tmp_path / "src")
        mirrors = [str(programs.provider_mirror)]
        definition = package(*components, engine={"name": engine}, providerMirrors=mirrors, **keys)
        return write(tmp_path / "src", {"dunnage.yaml": definition, **files})

    return write_project


@pytest.fixture
def ship(cli, offline):
    """Create the archive, carry it across the gap, and delete its source."""

    def create(source, *flags):
        archive = cli.json("create", source, "-o", offline.cwd, *flags)["path"]
        disk.remove_tree(source)
        return archive

    return create
