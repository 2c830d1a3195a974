"""What `init` refuses with no cluster, and what a package carries for it."""

import json

import pytest

import dunnage
from dunnage.cluster_init.fetch_images import DEFAULT_IMAGES
from dunnage.errors import DunnageError
from tests.bed.cli import package, write
from tests.bed.images import layer_of
from tests.bed.init_images import image_archive
from tests.bed.kit_image import CACHE, kit_image


def providing(folder, init):
    component = {"name": "cluster", "providesCluster": {"kubeconfig": "admin.yaml", "init": init}}
    return write(folder, {"dunnage.yaml": package(component | {"required": True})})


def images_in(archive):
    listed = json.dumps(dunnage.sbom(archive))
    return {
        name
        for name in ("library/dunnage", "library/registry", "gitea/gitea", "mine/kit")
        if name in listed
    }


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"registry": {"url": "ali:hunter2@example.org"}}, "registry.url is not valid"),
        ({"registry": {"url": "example.org", "port": 31000}}, "is for a server in the cluster"),
        (
            {"registry": {"url": "example.org", "pullPassword": "hunter2"}},
            "needs registry.pullUsername",
        ),
        ({"git": {"url": "https://git.example"}}, "needs git.pushUsername and git.pushPassword"),
        ({"git": {"size": "large"}}, "git.size is not valid"),
        ({"image": "${{ deployment.name }}"}, "cannot be a reference"),
        ({"registry": {"image": "Not An Image"}}, "For a file, start with ./"),
    ],
)
def test_bad_settings_are_named_before_any_work(tmp_path, settings, complaint):
    with pytest.raises(DunnageError, match=complaint) as packing:
        dunnage.create(providing(tmp_path, settings), output=tmp_path)
    with pytest.raises(DunnageError, match=complaint) as alone:
        dunnage.init(settings, kubeconfig=tmp_path / "none")
    assert packing.value.problems[0].location.line
    assert "hunter2" not in str(packing.value) + str(alone.value)


@pytest.mark.slow
def test_a_package_carries_what_its_mode_needs(tmp_path, oci_registry, monkeypatch):
    kit_image()
    monkeypatch.setenv("DUNNAGE_CACHE", str(CACHE))
    digests = []
    for role, name in DEFAULT_IMAGES.items():
        path, tag = name.removeprefix("docker.io/").split(":")
        digests.append(oci_registry.put_image(path, tag, layer_of({role: b"x"}))["digest"])
    options = {"output": tmp_path, "registry_overrides": {"docker.io": oci_registry.host}}

    source = providing(tmp_path / "whole", {"git": True})
    assert images_in(dunnage.create(source, **options)) == {
        "library/dunnage",
        "library/registry",
        "gitea/gitea",
    }
    lock = (source / "dunnage.lock").read_text()
    assert all(each.removeprefix("sha256:") in lock for each in digests)
    assert ("library/dunnage" in lock, oci_registry.host in lock) == (True, False)

    source = providing(tmp_path / "adopting", {"adopt": True, "image": "kit.tar"})
    layers = [layer_of({"a": b"a"})]
    (source / "kit.tar").write_bytes(image_archive("example.org/mine/kit:1", layers, {}))
    assert images_in(dunnage.create(source, **options)) == {"mine/kit"}
    (source / "kit.tar").write_bytes(image_archive("example.org/mine/kit:1", layers, {}, "s390x"))
    with pytest.raises(DunnageError, match="is built for s390x"):
        dunnage.create(source, **options)
