"""Real engines, providers and tools from conda-forge, cached outside the checkout.

`python -m tests.bed.programs [--all]` installs them. To add one, add its pin below.
"""

import asyncio
import functools
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import platformdirs
import pytest

from dunnage import disk

ENGINE_VERSIONS = {"opentofu": "1.11.5", "terraform": "1.15.5"}
ENGINE_COMMANDS = {"opentofu": "tofu", "terraform": "terraform"}
USUAL = (
    *(f"{name}=={version}" for name, version in ENGINE_VERSIONS.items()),
    "go-yq==4.53.2",
    "jq==1.8.2",  # needs a shared library from another package
    "terraform-provider-external==2.4.0",
    "terraform-provider-local==2.9.0",
    "terraform-provider-null==3.2.3",
    "terraform-provider-null==3.2.4",
    "terraform-provider-null==3.3.0",
    "terraform-provider-random==3.9.0",
    "terraform-provider-time==0.14.0",
    "terraform-provider-tls==4.3.0",
    "zstd==1.5.7",
)
AWS = "terraform-provider-aws==6.46.0"
HELM, KUBECTL = "kubernetes-helm==4.2.0", "kubernetes-client==1.34.3"
CLUSTER = (
    *(HELM, KUBECTL, "kubernetes-server==1.34.3", "kubernetes-node==1.34.3"),
    *("coredns==1.8.4", "etcd==3.4.16"),
)
OPENSTACK = "terraform-provider-openstack==1.31.0"
KUBERNETES = "terraform-provider-kubernetes==3.1.0"
HELM_PROVIDER, HTTP = "terraform-provider-helm==3.1.2", "terraform-provider-http==3.6.0"
MINIO, SEAWEEDFS = "minio-server==2025.01.20.14.49.07", "seaweedfs==4.18"
GITEA, GIT_LFS = "gitea==1.25.5", "git-lfs==3.7.1"
CONFTEST = "conftest==0.68.0"
COSIGN, SYFT = "cosign==3.0.4", "syft==1.44.0"
TERRAGRUNT = "terragrunt==1.0.6"
OLDER_ENGINES = ("opentofu==1.9.1", "terraform==1.5.7")
OLDER_TERRAGRUNTS = ("terragrunt==0.67.16", "terragrunt==0.85.1")
NEWEST_PYTHON, GNUPG = "python==3.15.1", "gnupg==2.5.18"
OFF_PATH = (*OLDER_ENGINES, *OLDER_TERRAGRUNTS, NEWEST_PYTHON, GNUPG)
"""Second versions of a program. `Programs.beside` finds them."""
AGE, CRANE = "age==1.3.1", "crane==0.21.6"
# A kit's Python has the minor version of the one that builds it. None of these may reach PATH.
KIT = (
    *(f"python={sys.version_info.major}.{sys.version_info.minor}", "libstdcxx==16.2.0"),
    *("sysroot_linux-64==2.34", "bash==5.2.37", "coreutils==9.11", "grep==3.12", "sed==4.10"),
)
LARGE = (
    *(*KIT, COSIGN, SYFT, TERRAGRUNT, AWS, OPENSTACK, KUBERNETES, HELM_PROVIDER, HTTP),
    *(AGE, CONFTEST, CRANE, GIT_LFS, GITEA, MINIO, SEAWEEDFS, *CLUSTER, *OFF_PATH),
)
PROVIDER_HOSTS = ("registry.opentofu.org", "registry.terraform.io")

# Both are read on import, before the tests hide HOME and the proxy settings.
ROOT = Path(os.environ.get("DUNNAGE_TEST_PROGRAMS") or platformdirs.user_cache_dir("dunnage-tests"))
_AMBIENT = dict(os.environ)
_AT_ONCE = 4


class Programs:
    bin = ROOT / "bin"
    """Links to tofu, terraform, yq, jq and zstd."""
    provider_mirror = ROOT / "providers"
    """An unpacked mirror, with every provider under both engines' default hosts."""
    channel = ROOT / "channel"
    """A conda channel of the pinned packages and their dependencies."""

    def engine(self, name):
        return (self.bin / ENGINE_COMMANDS[name]).resolve()

    def beside(self, pin):
        """The `bin` directory of one pin, for a version that is not on PATH."""
        self.require(pin)
        return _prefix(pin) / "bin"

    def provider(self, name, version):
        """The unpacked package of one provider, for this machine."""
        return next(
            (self.provider_mirror / PROVIDER_HOSTS[0] / "hashicorp" / name / version).iterdir()
        )

    def require(self, *pins):
        if not (missing := [pin for pin in pins if not _marker(pin).exists()]):
            return
        done = subprocess.run(
            [sys.executable, "-m", "tests.bed.programs", *missing],
            cwd=Path(__file__).parents[2],
            env=_AMBIENT,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            pytest.skip(f"cannot install {', '.join(missing)}: {done.stderr.strip()[-300:]}")

    def require_aws(self):
        self.require(AWS)


def _prefix(pin):
    return ROOT / "prefixes" / pin.replace("==", "-")


def _marker(pin):
    return ROOT / "installed" / pin


@functools.cache
def start_rattler():
    """Any query starts its pool of threads."""
    from rattler import Gateway

    async def query_nothing():
        await Gateway(ROOT / "rattler").query([], [], [])

    asyncio.run(query_nothing())


async def _install_all(pins):
    """Side by side, so that one is unpacked while another downloads. Returns the failures."""
    from rattler import Gateway

    gateway, turns = Gateway(ROOT / "rattler"), asyncio.Semaphore(_AT_ONCE)
    locks = defaultdict(asyncio.Lock)

    async def attempt(pin):
        async with turns:
            print(f"Installing {pin} in {ROOT}", flush=True)
            try:
                await _install(pin, gateway, locks)
            except Exception as error:  # rattler's errors share no root
                return f"{pin}: {error}"
            return disk.write_private(_marker(pin), b"")

    return list(filter(None, await asyncio.gather(*map(attempt, pins))))


async def _install(pin, gateway, locks):
    from rattler import Gateway, VirtualPackage, install, solve

    cache, virtual = ROOT / "rattler", VirtualPackage.detect()
    channel = os.environ.get("DUNNAGE_CONDA_CHANNEL") or "conda-forge"
    for record in await solve([channel], [pin], gateway, virtual_packages=virtual):
        async with locks[record.file_name]:
            await _add_to_channel(record)
    local = [Programs.channel.as_uri()]
    records = await solve(local, [pin], Gateway(cache), virtual_packages=virtual)
    name = pin.partition("=")[0]
    prefix = _prefix(pin)
    disk.remove_tree(prefix)
    async with locks[cache]:  # two that share packages could each wait for the other's
        await install(records, prefix, cache_dir=cache, show_progress=False)
    if name.startswith("terraform-provider-"):
        _add_to_mirror(prefix)
    elif pin not in (*KIT, *OFF_PATH):
        _link_commands(prefix, name)


async def _add_to_channel(record):
    from rattler import Client
    from rattler.package_streaming import download_to_path

    for subdir in (record.subdir, "noarch"):
        index = Programs.channel / subdir / "repodata.json"
        if not index.exists():
            empty = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
            disk.write_private(index, json.dumps(empty).encode())
    folder = Programs.channel / record.subdir
    section = "packages.conda" if record.file_name.endswith(".conda") else "packages"
    if record.file_name in json.loads((folder / "repodata.json").read_text())[section]:
        return
    await download_to_path(Client.default_client(), record.url, folder / record.file_name)
    index = json.loads((folder / "repodata.json").read_text())  # others have added to it meanwhile
    fields = json.loads(record.to_json())
    index[section][record.file_name] = {
        k: fields[k] for k in fields.keys() - {"url", "channel", "fn"}
    }
    disk.write_private(folder / "repodata.json", json.dumps(index).encode())


def _add_to_mirror(prefix):
    binaries = list(prefix.glob("**/hashicorp/*/*/*/terraform-provider-*"))
    if not binaries:
        raise FileNotFoundError(f"no provider under {prefix}")
    for binary in binaries:
        for host in PROVIDER_HOSTS:
            # The engines refuse a host folder that is a symbolic link.
            target = Programs.provider_mirror.joinpath(host, *binary.parts[-5:])
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            target.hardlink_to(binary.resolve())


def _link_commands(prefix, name):
    Programs.bin.mkdir(exist_ok=True)
    for path in prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        for file in map(Path, record["files"] if record["name"] == name else ()):
            if file.parent == Path("bin"):
                (Programs.bin / file.name).unlink(missing_ok=True)
                (Programs.bin / file.name).symlink_to(prefix / file)


def main(arguments):
    pins = (*USUAL, *LARGE) if arguments == ["--all"] else arguments or USUAL
    failures = []
    if not all(_marker(pin).exists() for pin in pins):
        with disk.locked(disk.private_folder(ROOT) / "lock"):
            missing = [pin for pin in dict.fromkeys(pins) if not _marker(pin).exists()]
            missing.sort(key=lambda pin: pin != AWS)  # by far the largest
            failures = asyncio.run(_install_all(missing))
    # Tests that need a missing program are skipped, so only a named request fails here.
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures and pins is arguments else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
