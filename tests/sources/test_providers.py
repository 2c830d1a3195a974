import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.sources.providers import Requirement, fetch_provider
from tests.bed.registry import Reply, sha256, zip_of

HERE = host.this_platform()
TARGET = HERE.replace("/", "_")
NULL = "registry.opentofu.org/hashicorp/null"
OTHER_H1 = "h1:" + "A" * 43 + "="


def fetch(build, address, *mirrors, platform=HERE, **wanted):
    requirement, listed = Requirement(address, **wanted), [str(each) for each in mirrors]
    return fetch_provider(requirement, platform=platform, mirrors=listed, fetcher=build.fetcher)


def package(version):
    return {f"terraform-provider-toy_v{version}": version, "docs/LICENSE": "free"}


@pytest.fixture
def toy(registry):
    """Publish a version of a made-up provider, in the registry and its network mirror."""
    return lambda version, **more: registry.add_provider(
        "acme/toy", version, package(version), **more
    )


@pytest.fixture(params=["registry", "network mirror"])
def server(request, registry):
    return "registry" if request.param == "registry" else registry.mirror_url


def test_the_engine_agrees_about_h1(build, programs, engine_name, tmp_path):
    fetched = fetch(build, NULL, programs.provider_mirror, constraints="~> 3.2.0")
    (tmp_path / "main.tf").write_text(
        f'terraform {{\n required_providers {{\n null = {{ source = "{NULL}", version = "3.2.4" }}'
        "\n}\n}\n"
    )
    command = [programs.engine(engine_name), "init", f"-plugin-dir={programs.provider_mirror}"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    assert fetched.carried.version == "3.2.4"
    assert fetched.h1 in (tmp_path / ".terraform.lock.hcl").read_text()


def test_the_modules_lock_file_decides(build, toy, server):
    old, _ = toy("3.1.0"), toy("3.2.0")
    locked = {"locked_version": "3.1.0", "locked_hashes": (OTHER_H1, old.zh)}

    fetched = fetch(build, old.address, server, constraints="~> 3.0", **locked)

    assert (fetched.carried.version, fetched.h1) == ("3.1.0", old.h1)
    assert set(fetched.carried.files) == set(package("3.1.0"))
    with pytest.raises(DunnageError, match="init -upgrade"):
        fetch(build, old.address, server, constraints=">= 3.2", **locked)


def test_the_pin_holds_and_a_warm_cache_needs_no_server(build, registry, toy, server):
    address = toy("1.0.0").address
    toy("2.0.0-beta1")
    first = fetch(build, address, server)
    toy("1.1.0")
    registry.requests.clear()

    build.again()
    assert fetch(build, address, server) == first
    assert (registry.requests, build.events, build.differences) == ([], [], [])
    disk.remove_tree(build.cache)
    build.again()
    assert fetch(build, address, server) == first
    build.again(upgrade=True)
    assert fetch(build, address, server).carried.version == "1.1.0"


def test_other_bytes_than_the_locked_ones_are_refused_even_when_cached(build, toy, server):
    address = toy("1.0.0").address
    fetch(build, address, server)
    build.again()
    with pytest.raises(DunnageError, match="not the package that was locked"):
        fetch(build, address, server, locked_version="1.0.0", locked_hashes=("zh:" + "0" * 64,))


def test_a_server_must_keep_to_its_own_hashes(build, registry, toy, server):
    published = toy("1.0.0")
    registry.add_file(published.path, zip_of(package("6.6.6")))
    with pytest.raises(DunnageError, match=r"is wrong|does not match the hashes"):
        fetch(build, published.address, server)


def test_the_registry_must_agree_with_the_checksum_file(build, registry, toy):
    address = toy("1.0.0").address
    registry.add_checksums("/files/acme/toy/terraform-provider-toy_1.0.0_SHA256SUMS", "")
    with pytest.raises(DunnageError, match="disagree"):
        fetch(build, address)


def test_a_token_opens_a_private_server(build, registry, toy, server, monkeypatch):
    published, registry.token = toy("1.0.0"), "sesame"
    variable = "TF_TOKEN_" + registry.host.replace(".", "_")
    with pytest.raises(DunnageError, match=f"Set {variable}"):
        fetch(build, published.address, server)

    monkeypatch.setenv(variable, "sesame")
    assert fetch(build, published.address, server).h1 == published.h1
    if server == "registry":
        assert (published.path, None) in registry.requests


def test_what_is_missing_is_explained(build, toy, server):
    address = toy("1.0.0").address
    with pytest.raises(DunnageError, match=r"has 1\.0\.0\."):
        fetch(build, address, server, constraints=">= 2")
    with pytest.raises(DunnageError, match="for other platforms"):
        fetch(build, address, server, platform="windows/arm64")
    with pytest.raises(DunnageError, match="has no version"):
        fetch(build, address + "s", server)


def test_a_login_page_is_not_a_registry(build, registry, toy):
    address = toy("1.0.0").address
    registry.replies["/.well-known/terraform.json"] = Reply(b"<html>Sign in</html>")
    with pytest.raises(DunnageError, match="does not answer as a provider registry"):
        fetch(build, address)


def test_threads_share_one_download(build, registry, toy):
    published = toy("1.0.0")
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(
            lambda n: fetch(build, published.address, constraints=f"< {n}"), range(2, 6)
        )
    assert {each.h1 for each in found} == {published.h1}
    assert registry.requests.count((published.path, None)) == 1


def test_mirrors_serve_both_default_hosts(build, registry, toy, tmp_path):
    published = toy("1.0.0", origin="registry.terraform.io")
    data = zip_of(package("1.0.0"))
    name = f"registry.terraform.io/Acme/toy/terraform-provider-toy_1.0.0_{TARGET}.zip"
    disk.write_private(tmp_path / name, data)
    locked = {"locked_version": "1.0.0", "locked_hashes": (f"zh:{sha256(data)}",)}

    for mirror in (tmp_path, registry.mirror_url):
        assert fetch(build, "registry.opentofu.org/acme/toy", mirror, **locked).h1 == published.h1
        with pytest.raises(DunnageError, match="cannot find"):
            fetch(build, "example.com/acme/toy", mirror)


def test_an_unpacked_mirror_is_read_again_only_when_it_changes(build, tmp_path):
    address = "example.com/acme/toy"
    program = tmp_path / address / "1.0.0" / TARGET / "terraform-provider-toy"
    disk.write_private(program, b"one")
    first = fetch(build, address, tmp_path)

    build.again()
    assert fetch(build, address, tmp_path) == first
    assert build.events == []

    before = program.stat()
    disk.write_private(program, b"two")
    os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))
    build.again()
    with pytest.raises(DunnageError, match="differs from the lock file"):
        fetch(build, address, tmp_path)
    build.again(upgrade=True)
    assert fetch(build, address, tmp_path).h1 != first.h1
    with pytest.raises(DunnageError, match=f"providers lock -platform={TARGET}"):
        fetch(build, address, tmp_path, locked_version="1.0.0", locked_hashes=(first.h1,))


def test_the_first_source_with_the_version_supplies_it(build, registry, toy, tmp_path):
    address = toy("1.0.0").address
    toy("2.0.0")
    disk.write_private(tmp_path / address / "1.0.0" / TARGET / "terraform-provider-toy", b"mine")

    assert fetch(build, address, tmp_path, "registry", constraints="1.0.0").carried.size == 4
    assert registry.requests == []
    assert fetch(build, address, tmp_path, "registry").carried.version == "2.0.0"


def test_conda_forge_keeps_the_locked_version_and_warns_of_the_hashes(build, programs):
    locked = {"locked_version": "3.2.3", "locked_hashes": (OTHER_H1,)}
    for _ in ("cold", "warm"):
        fetched = fetch(build, NULL, "conda-forge", **locked)
        assert list(fetched.carried.files) == ["terraform-provider-null_v3.2.3"]
        assert ["conda-forge's build" in warning for warning in build.warnings] == [True]
        build.again()


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("registry.opentofu.org/acme/null", "not built from acme"),
        ("example.com/hashicorp/null", "find"),
    ],
)
def test_conda_forge_does_not_stand_in_for_a_namesake(build, programs, address, message):
    with pytest.raises(DunnageError, match=message):
        fetch(build, address, "conda-forge")


@pytest.mark.parametrize("mirror", ["condaforge", "http://ada:hunter2@127.0.0.1/mirror"])
def test_bad_mirrors(build, mirror):
    with pytest.raises(DunnageError, match="A mirror is a directory") as caught:
        fetch(build, NULL, mirror)
    assert "hunter2" not in str(caught.value)
