"""Split archives and skeletons under Zarf's spellings, and what `inspect` can verify."""

import errno
import hashlib
import json
import os
import random
import tarfile
from dataclasses import replace

import pytest

import dunnage
from dunnage import disk
from dunnage.errors import DunnageError
from tests.bed.cli import package, write
from tests.bed.programs import HELM, KUBECTL
from tests.bed.zarf import ZARF

PAYLOAD = random.Random(0).randbytes(1_500_000)


@pytest.fixture
def split(tmp_path):
    """The first part of an archive, alone in its directory with the others."""
    files = [{"source": "big", "target": str(tmp_path / "placed")}]
    definition = package({"name": "a", "required": True, "files": files})
    source = write(tmp_path / "src", {"zarf.yaml": definition})
    (source / "big").write_bytes(PAYLOAD)
    return dunnage.create(source, output=tmp_path / "out", max_package_size=1, skip_sbom=True)


def beside(path):
    return {each.name: each.read_bytes() for each in path.parent.iterdir()}


def test_zarfs_deploy_replaces_the_parts_with_the_whole(split, tmp_path):
    parts, digest = beside(split), json.loads(split.read_text())["Sha256Sum"]
    dunnage.deploy(split, confirm=True)
    assert beside(split) == parts
    for _ in range(2):  # the same command can be repeated
        (tmp_path / "placed").unlink()
        dunnage.deploy(split, confirm=True, zarf_spelling=True, shasum=digest)
        assert (tmp_path / "placed").read_bytes() == PAYLOAD
        held = {name: hashlib.sha256(data).hexdigest() for name, data in beside(split).items()}
        assert held == {split.stem: digest}


@pytest.mark.parametrize("obstacle", ["read-only", "another file"])
def test_parts_that_cannot_be_joined_stay_and_are_deployed(obstacle, split, tmp_path, monkeypatch):
    def replacing(path, *, real=disk.replacing, **keys):
        if path.parent == split.parent:  # permissions would not stop root
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real(path, **keys)

    if obstacle == "read-only":
        monkeypatch.setattr(disk, "replacing", replacing)
    else:
        split.with_suffix("").write_text("mine")
    before = beside(split)
    dunnage.deploy(split, confirm=True, zarf_spelling=True)
    assert (beside(split), (tmp_path / "placed").read_bytes()) == (before, PAYLOAD)


def test_a_damaged_part_is_named_and_nothing_is_joined(split):
    last = split.with_suffix(".part002")
    last.write_bytes(last.read_bytes()[::-1])
    before = beside(split)
    with pytest.raises(DunnageError, match=r"part002.* damaged"):
        dunnage.deploy(split, confirm=True, zarf_spelling=True)
    assert beside(split) == before


def test_a_part_with_no_name_is_reported_as_missing(tmp_path):
    with pytest.raises(DunnageError, match=r"lacks \.part000"):
        dunnage.inspect(tmp_path / ".part000")


@pytest.mark.slow
def test_a_deployed_name_has_no_signature_to_check(cli, split):
    cli("deploy", split, "--confirm")
    write(cli.cwd, {"any.pub": "no key"})
    for command in (
        ("inspect", "demo", "--key=any.pub"),
        ("package", "inspect", "definition", "demo", "--verify=always"),
        ("package", "inspect", "digest", "demo", "--key=any.pub"),
    ):
        assert "has no signature to check" in cli(*command, code=1).err
    write(cli.cwd, {"zarf-config.yaml": {"package": {"public_key": "any.pub"}}})
    shown = cli("package", "inspect", "definition", "demo")
    assert ("name: demo" in shown.out, "key checks nothing" in shown.err) == (True, True)


def config_map(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}


def chart(name, **keys):
    return {"apiVersion": "v2", "name": name, "version": "1.0.0"} | keys


def files_in(tool, archive):
    """The files of each component's tar."""
    folder = tool.cwd / archive.stem
    tool("tools", "archiver", "decompress", archive, folder)
    found = {}
    for each in folder.glob("components/*.tar"):
        with tarfile.open(each) as tar:
            found |= {m.name: tar.extractfile(m).read() for m in tar if m.isfile()}
    return found


@pytest.mark.slow
@pytest.mark.parametrize("importer", ["dunnage", pytest.param("zarf", marks=pytest.mark.zarf)])
def test_a_skeleton_has_zarfs_layout_unless_an_import_would_break(
    importer, cli, oci_registry, programs
):
    programs.require(HELM, KUBECTL)

    def local(path):
        return {"name": path, "namespace": "a", "version": "1.0.0", "localPath": path}

    manifest = {"name": "m", "namespace": "a", "files": ["one.yaml"], "kustomizations": ["overlay"]}
    components = {
        "plain": {
            "files": [{"source": "text", "target": "etc/motd"}],
            "charts": [local("common") | {"valuesFiles": ["values.yaml"]}],
            "manifests": [manifest],
            "actions": {"onCreate": {"before": [{"cmd": "true", "dir": "../elsewhere"}]}},
        },
        "scripted": {
            "files": [{"source": "text", "target": "etc/motd"}],
            "actions": {"onCreate": {"before": [{"cmd": "echo new > text"}]}},
        },
        "dependent": {"charts": [local("top")]},
    }
    needs = [{"name": "common", "version": "1.0.0", "repository": "file://../common"}]
    listed = ({"name": name, "required": True} | each for name, each in components.items())
    files = {
        "zarf.yaml": package(*listed, version="1"),
        "text": "old\n",
        "values.yaml": {"a": 1},
        "one.yaml": config_map("one"),
        "overlay/kustomization.yaml": {"resources": ["../base"], "namePrefix": "built-"},
        "base/kustomization.yaml": {"resources": ["two.yaml"]},
        "base/two.yaml": config_map("two"),
        "common/Chart.yaml": chart("common"),
        "top/Chart.yaml": chart("top", dependencies=needs),
    }
    repository = f"oci://{oci_registry.host}/{importer}-layout"
    cli("package", "publish", write(cli.cwd / "src", files), repository, "--plain-http")
    cli("package", "pull", f"{repository}/demo:1", "-a", "skeleton", "--plain-http")
    assert files_in(cli, next(cli.cwd.glob("*-skeleton-1.tar.zst"))).keys() == {
        "plain/files/0/motd",
        "plain/charts/common-0/Chart.yaml",
        "plain/values/common-1.0.0-0",
        "plain/manifests/m-0.yaml",
        "plain/manifests/kustomization-m-0.yaml",
        "scripted/text",
        "dependent/top/Chart.yaml",
        "dependent/common/Chart.yaml",
    }

    imports = ({"name": name, "import": {"url": f"{repository}/demo:1"}} for name in components)
    source = write(cli.cwd / "user", {"zarf.yaml": package(*imports, name="user")})
    tool = cli if importer == "dunnage" else replace(cli, command=(ZARF,))
    tool("package", "create", source, "--confirm", "--skip-sbom", "--plain-http")
    built = files_in(cli, next(cli.cwd.glob("zarf-package-user-*")))
    assert (built["plain/files/0/motd"], built["scripted/files/0/motd"]) == (b"old\n", b"new\n")
    assert b"built-two" in built["plain/manifests/m-1.yaml"]
    assert {"plain/charts/common-1.0.0.tgz", "dependent/charts/top-1.0.0.tgz"} <= built.keys()


def test_an_older_whole_does_not_stand_in_for_a_missing_part(tmp_path):
    for name in ("demo.tar.zst", "demo.tar.zst.part001"):
        (tmp_path / name).write_text("")
    with pytest.raises(DunnageError, match=r"lacks demo\.tar\.zst\.part000"):
        dunnage.inspect(tmp_path / "demo.tar.zst.part000")
