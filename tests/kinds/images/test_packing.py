import gzip
import json
import subprocess
import tarfile

import pytest

import dunnage
from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.events import Warned
from tests.bed.cli import package, write
from tests.bed.images import installed, layer_of


def define(folder, *components):
    definition = package(*components)
    definition["metadata"] |= {"uncompressed": True, "architecture": "arm64"}
    return write(folder / "src", {"zarf.yaml": definition})


def layout_of(archive):
    """Unpacks it, and returns the layout's folder and its digests by name."""
    folder = archive.parent / "unpacked"
    disk.remove_tree(folder)
    with tarfile.open(archive) as tar:
        tar.extractall(folder)
    listed = json.loads((folder / "images/index.json").read_text())["manifests"]
    names = {e["annotations"]["org.opencontainers.image.ref.name"]: e["digest"] for e in listed}
    return folder / "images", names


def skopeo(*arguments):
    command = [installed("skopeo", "skopeo"), "--insecure-policy", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_tags_take_one_platform_and_digests_take_all(tmp_path, oci_registry, monkeypatch):
    base = layer_of({"base": b"shared"})
    amd = oci_registry.put_image("library/app", None, base, architecture="amd64")
    arm = oci_registry.put_image("library/app", None, base, architecture="arm64")
    index = oci_registry.put_index("library/app", "1", amd, arm)["digest"]
    source = define(
        tmp_path,
        {"name": "one", "images": ["app:1", "docker.io/library/app:1"]},
        {"name": "two", "images": ["app:1", f"app@{index}"]},
    )
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    events = []
    options = {"registry_overrides": {"docker.io": oci_registry.host}, "on_event": events.append}

    archive = dunnage.create(source, output=tmp_path, **options)

    layout, names = layout_of(archive)
    app = "docker.io/library/app"
    assert names == {f"{app}:1": arm["digest"], f"{app}@{index}": index}
    skopeo("copy", "--all", f"oci:{layout}:{app}@{index}", f"dir:{tmp_path / 'copy'}")
    fetched = [
        path for verb, path, _ in oci_registry.requests() if verb == "GET" and "blobs" in path
    ]
    assert len(fetched) == len(set(fetched)) == 3
    lock = (source / "dunnage.lock").read_text()
    assert index in lock
    assert oci_registry.host not in lock

    first = archive.read_bytes()
    disk.remove_tree(host.cache_folder())
    assert dunnage.create(source, output=tmp_path, locked=True, **options).read_bytes() == first

    oci_registry.put_image("library/app", "1", layer_of({"new": b"1"}), architecture="amd64")
    for locked in (True, False):
        with pytest.raises(DunnageError, match="differs from the lock file") as refused:
            dunnage.create(source, output=tmp_path, locked=locked, **options)
        assert f"{app}:1@{index}" in refused.value.problems[0].remedy
    assert (source / "dunnage.lock").read_text() == lock
    dunnage.create(source, output=tmp_path, upgrade=True, **options)
    warnings = " ".join(each.problem.summary for each in events if isinstance(each, Warned))
    assert "built for amd64, and the package is for arm64" in warnings


def test_archives_of_each_form(tmp_path, oci_registry):
    image = oci_registry.put_image("app", "1", layer_of({"a": b"1"}), architecture="arm64")
    forms = {"oci.tar": "a.example/oci:1", "bare.tar": "a.example/bare:2", "old.tgz": "old:3"}
    archives = [{"path": path, "images": [name]} for path, name in forms.items()]
    pulled = f"{oci_registry.host}/app:1"
    source = define(tmp_path, {"name": "all", "imageArchives": archives, "images": [pulled]})
    for target in (
        f"oci-archive:{source}/oci.tar:a.example/oci:1",
        f"oci-archive:{source}/bare.tar:2",
        f"docker-archive:{source}/old.tar:old:3",
    ):
        skopeo("copy", "--src-tls-verify=false", f"docker://{pulled}", target)
    (source / "old.tgz").write_bytes(gzip.compress((source / "old.tar").read_bytes()))

    layout, names = layout_of(dunnage.create(source, output=tmp_path))

    assert names.pop("docker.io/library/old:3")
    assert names == dict.fromkeys(["a.example/oci:1", "a.example/bare:2", pulled], image["digest"])
    skopeo("copy", f"oci:{layout}:docker.io/library/old:3", f"dir:{tmp_path / 'copy'}")

    (source / "files.tar").write_bytes(layer_of({"a": b"1", "b": b"2"}))
    (source / "text.tar").write_text("not an archive")
    for path, name, message in [
        ("oci.tar", "a.example/oci:2", "does not hold it\nDid you mean 'a.example/oci:1'"),
        ("absent.tar", "a", "there is no file"),
        ("files.tar", "a", "holds no images"),
        ("text.tar", "a", "cannot unpack text.tar"),
    ]:
        define(tmp_path, {"name": "all", "imageArchives": [{"path": path, "images": [name]}]})
        with pytest.raises(DunnageError, match=message) as refused:
            dunnage.create(source, output=tmp_path)
        assert refused.value.problems[0].location.line

    define(
        tmp_path,
        {"name": "one", "imageArchives": [{"path": "old.tgz", "images": ["old:3"]}]},
        {"name": "two", "images": ["old:3"]},
    )
    overrides = {"docker.io/library/old:3": pulled}
    with pytest.raises(DunnageError, match="has another image of that name"):
        dunnage.create(source, output=tmp_path, registry_overrides=overrides)


def test_every_missing_image_is_reported_before_any_layer_is_fetched(tmp_path, oci_registry):
    oci_registry.put_image("app", "1", layer_of({"a": b"1"}))
    images = [f"{oci_registry.host}/{each}" for each in ("app:1", "app:2", "other:1")]

    with pytest.raises(DunnageError) as refused:
        dunnage.create(define(tmp_path, {"name": "one", "images": images}), output=tmp_path)

    assert [each.location.text.split()[-1] for each in refused.value.problems] == images[1:]
    assert all("404" in each.summary for each in refused.value.problems)
    assert not [
        path for verb, path, _ in oci_registry.requests() if verb == "GET" and "blob" in path
    ]
