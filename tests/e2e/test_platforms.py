import struct
from pathlib import Path

import pytest
import yaml

from dunnage import host
from tests.bed.cli import package, root, write
from tests.bed.programs import ENGINE_VERSIONS
from tests.bed.registry import sha256, zip_of

pytestmark = pytest.mark.slow

HERE = host.this_platform()
ALL = [f"{os}/{arch}" for os in ("linux", "darwin", "windows") for arch in ("amd64", "arm64")]
VERSION = ENGINE_VERSIONS["opentofu"]
MAIN = """
    terraform {
      required_providers {
        null = { source = "hashicorp/null", version = "3.2.4" }
      }
    }
    resource "null_resource" "one" {}
"""


def foreign(command, platform):
    """A file name, and the header of a program for a machine that cannot run here."""
    system, arm = platform.partition("/")[0], platform.endswith("arm64")
    header = {
        "linux": b"\x7fELF\x02\x01".ljust(18, b"\0") + struct.pack("<H", 183 if arm else 62),
        "darwin": b"\xcf\xfa\xed\xfe" + struct.pack("<I", 0x0100000C if arm else 0x01000007),
        "windows": b"MZ",
    }[system]
    name = command + ".exe" * (system == "windows")
    return {name: header.ljust(64, b"\0") + f"{command} for {platform}".encode()}


class Releases:
    def __init__(self, registry, programs, platforms):
        self.h1, self.shasums, self.files, sums = {}, {}, {}, ""
        for platform in platforms:
            suffix = platform.replace("/", "_")
            engine, tool = foreign("tofu", platform), foreign("hello", platform)
            provider = foreign("terraform-provider-null_v3.2.4", platform)
            if platform == HERE:
                engine = {"tofu": programs.engine("opentofu").read_bytes()}
                tool = {"hello": b"#!/bin/sh\necho hello from here\n"}
                (real,) = programs.provider("null", "3.2.4").iterdir()
                provider = {real.name: real.read_bytes()}
            self.files[platform] = {sha256(each) for each in (engine | tool | provider).values()}
            release, name = zip_of(engine), f"tofu_{VERSION}_{suffix}.zip"
            registry.add_file(f"/tofu/v{VERSION}/{name}", release)
            sums += f"{sha256(release)}  {name}\n"
            registry.add_file(f"/hello_{suffix}.zip", zip_of(tool))
            self.shasums[platform] = sha256(zip_of(tool))
            self.h1[platform] = registry.add_provider(
                "hashicorp/null",
                "3.2.4",
                provider,
                platform=platform,
                origin="registry.opentofu.org",
            ).h1
        registry.add_checksums(f"/tofu/v{VERSION}/tofu_{VERSION}_SHA256SUMS", sums, ".gpgsig")
        self._registry, self._platforms = registry, platforms

    def project(self, folder, said):
        url = self._registry.url
        definition = package(
            root("app", actions={"onDeploy": {"before": [{"cmd": f"hello > {said}"}]}}),
            platforms=self._platforms,
            engine={"name": "opentofu", "version": VERSION},
            providerMirrors=[self._registry.mirror_url],
            tools=[
                {"name": "hello", "source": url + "/hello_{os}_{arch}.zip", "shasum": self.shasums}
            ],
        )
        return write(folder, {"dunnage.yaml": definition, "app/main.tf": MAIN})


@pytest.fixture
def builder(cli, registry, path_without_engines):
    releases = f"{registry.url}/tofu"
    return cli.with_env(
        PATH=path_without_engines,
        DUNNAGE_OPENTOFU_RELEASES=releases,
        DUNNAGE_OPENTOFU_RELEASES_KEY=str(registry.public_key),
        DUNNAGE_CACHE=None,
    )


def test_one_package_for_six_platforms(builder, registry, programs, offline, tmp_path):
    releases, said = Releases(registry, programs, ALL), offline.cwd / "said"
    source = releases.project(tmp_path / "src", said)
    archive = builder.json("create", source, "-o", offline.cwd)["path"]

    pins = yaml.safe_load((source / "dunnage.lock").read_text())["fetched"]
    expected = [(role, each) for role in ("engine", "provider", "tool") for each in sorted(ALL)]
    assert sorted((pin["role"], pin["platform"]) for pin in pins) == expected
    assert len({pin["digest"] for pin in pins}) == len(expected)
    carried = offline.json("inspect", archive, "--verify")["programs"]
    assert sorted((each["role"], each["platform"]) for each in carried) == expected

    asked = len(registry.requests)
    builder("create", source, "--locked", "-o", tmp_path)
    assert len(registry.requests) == asked

    assert "1 created" in offline("deploy", archive, "--confirm").out
    assert said.read_text() == "hello from here\n"
    unpacked = {path.name for path in offline.cwd.rglob("sha256/*")}
    assert releases.files[HERE] <= unpacked
    assert [each for each in ALL if releases.files[each] & unpacked] == [HERE]
    # The packed lock file has every platform's hash. The staged one has none.
    blobs = (
        path.read_bytes() for path in offline.cwd.rglob("sha256/*") if path.stat().st_size < 1e6
    )
    [code] = (each for each in blobs if b".terraform.lock.hcl" in each)
    assert all(h1.encode() in code for h1 in releases.h1.values())


def test_an_unlisted_platform_changes_nothing(builder, registry, programs, offline, tmp_path):
    listed, said = ["darwin/arm64", "windows/amd64"], offline.cwd / "said"
    releases = Releases(registry, programs, listed)
    source = releases.project(tmp_path / "src", said)
    archive = Path(builder.json("create", source, "-o", offline.cwd)["path"])

    refused = " ".join(offline("deploy", archive, "--confirm", code=1).text.split())
    assert f"has programs for darwin/arm64, windows/amd64, and this is {HERE}" in refused
    assert not said.exists()
    assert list(offline.cwd.rglob("sha256/*")) == []
    assert offline.json("status") == {"deployments": []}

    # One platform's checksum does not vouch for another's file.
    releases.shasums["windows/amd64"] = releases.shasums["darwin/arm64"]
    assert "windows/amd64" in builder("create", releases.project(source, said), code=1).text
