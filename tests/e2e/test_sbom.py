"""The SBOM, against CycloneDX's schema and the real syft."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

import dunnage
from dunnage.archive.assemble import Assembly
from dunnage.archive.content_store import ContentStore
from dunnage.archive.cyclonedx import property_of
from dunnage.archive.reader import Archive
from dunnage.archive.rewrite import vouching_for
from dunnage.cli import main
from dunnage.errors import DunnageError
from dunnage.events import ignore
from dunnage.kinds.terraform.pack.module_graph import Download
from dunnage.kinds.terraform.pack.sbom import module_ingredient
from tests.bed.cli import CHECKOUT, package, root, write
from tests.bed.git import commit_all
from tests.bed.images import layer_of
from tests.bed.programs import HELM, SYFT

ZARF = CHECKOUT / "tests/fixtures/zarf"
SAMPLER = ZARF / "zarf-package-sampler-amd64-1.0.0.tar.zst"


def everything(holder):
    for each in holder.get("components", ()):
        yield each
        yield from everything(each)


def valid(document):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(json.dumps(document)) is None
    references = [each["bom-ref"] for each in everything(document)]
    assert len(references) == len(set(references))
    for each in everything(document):
        if property_of(each, "role"):
            assert PackageURL.from_string(each["purl"]).name
    return {(property_of(each, "role"), each["name"]): each for each in everything(document)}


def hash_of(component):
    return component["hashes"][0]["content"]


@pytest.mark.slow
def test_it_lists_all_that_a_package_carries(cli, programs, project, oci_registry, tmp_path):
    programs.require(SYFT, HELM)
    libraries = {
        f"usr/lib/python3/site-packages/lib{n}-1.{n}.dist-info/METADATA": (
            f"Name: lib{n}\nVersion: 1.{n}\nLicense: MIT\n".encode()
        )
        for n in range(300)
    }
    image = oci_registry.put_image("team/app", "2.0", layer_of(libraries))
    module = write(tmp_path / "network", {"main.tf": 'resource "null_resource" "a" {}'})
    url = commit_all(module)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=module, text=True).strip()
    chart = {"name": "web", "namespace": "web", "localPath": "chart"}
    source = project(
        root("infra"),
        {
            "name": "app",
            "images": [f"{oci_registry.host}/team/app:2.0"],
            "charts": [chart],
            "repos": [f"{url}@v1"],
        },
        {"name": "held", "package": {"source": str(SAMPLER)}},
        files={
            "infra/main.tf": f'module "net" {{ source = "git::{url}?ref=v1" }}',
            "chart/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 3.1.0\n",
        },
    )
    cli = cli.with_env(SOURCE_DATE_EPOCH=1700000000)
    archive = cli("create", source, "--plain-http", "--sbom-out", "made").out.strip()
    document = cli.json("inspect", "sbom", archive)
    assert json.loads((tmp_path / "made/demo/sbom.cdx.json").read_text()) == document
    found = valid(document)

    engine = programs.engine("opentofu").read_bytes()
    assert hash_of(found["engine", "opentofu"]) == hashlib.sha256(engine).hexdigest()
    provider = found["provider", "registry.opentofu.org/hashicorp/null"]
    binary = next(programs.provider("null", provider["version"]).iterdir()).read_bytes()
    assert hash_of(provider) == hashlib.sha256(binary).hexdigest()
    assert property_of(provider, "component") == "infra"
    for role in ("module", "repo"):
        assert found[role, "network"]["pedigree"] == {"commits": [{"uid": commit}]}
    assert found["chart", "shop"]["version"] == "3.1.0"
    assert all(
        map(hash_of, (found["chart", "shop"], found["tool", "helm"], found["module", "network"]))
    )
    app = found["image", f"{oci_registry.host}/team/app"]
    assert PackageURL.from_string(app["purl"]).version == image["digest"]
    assert "pkg:pypi/lib7@1.7" in [each["purl"] for each in app["components"]]
    held = found["package", "sampler"]
    assert f"sha256:{hash_of(held)}" == dunnage.inspect(SAMPLER).package.digest
    assert {"chart", "file"} <= {property_of(each, "role") for each in held["components"]}
    assert str(tmp_path) not in json.dumps(document)
    assert "300 packages inside" in cli("inspect", "sbom", archive).out

    shutil.rmtree(Path(cli.env["DUNNAGE_CACHE"], "syft"))
    again = cli.json("create", source, "--plain-http", "--differential", archive, "-o", "again")
    assert again["size"] < 10_000
    assert cli.json("inspect", "sbom", again["path"]) == document
    cli("inspect", "sbom", again["path"], "--output", "later")
    name = f"{oci_registry.host}/team/app:2.0".replace(":", "_").replace("/", "_")
    report = (tmp_path / f"later/demo/{name}.json").read_text()
    assert report == (tmp_path / f"made/demo/{name}.json").read_text()
    assert len(json.loads(report)["artifacts"]) == 300
    assert "lib7" in (tmp_path / f"later/demo/sbom-viewer-{name}.html").read_text()


def test_a_plain_package_keeps_it_where_zarf_expects_one(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    component = {"name": "a", "files": [{"source": "a file", "target": "a file.txt"}]}
    write(tmp_path, {"zarf.yaml": package(component), "a file": "text"})
    archive = dunnage.create()
    assert dunnage.create(output="again").read_bytes() == archive.read_bytes()
    with Archive(archive) as opened:
        assert set(opened.checksums) == {"components/a.tar", "sboms.tar"}
    document = dunnage.sbom(archive)
    assert hash_of(valid(document)["file", "a file.txt"]) == hashlib.sha256(b"text").hexdigest()
    assert main(["package", "inspect", "sbom", str(archive), "--output", "out"]) == 0
    ours, *zarfs = map(Path, capfd.readouterr().out.split())
    assert json.loads(ours.read_text()) == document
    names = ["zarf-component-a.json", "sbom-viewer-zarf-component-a.html"]
    assert [each.name for each in zarfs] == names
    with pytest.raises(DunnageError, match="has no SBOM"):
        dunnage.sbom(dunnage.create(skip_sbom=True))


def test_an_image_that_syft_cannot_read_is_still_listed(
    tmp_path, monkeypatch, programs, oci_registry
):
    programs.require(SYFT)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    oci_registry.put_image("odd", "1", b"no tar at all" * 100)
    write(tmp_path, {"zarf.yaml": package({"name": "a", "images": [f"{oci_registry.host}/odd:1"]})})
    events = []
    archive = dunnage.create(tmp_path, output=tmp_path, plain_http=True, on_event=events.append)
    assert "syft could not list" in str(events)
    assert list(valid(dunnage.sbom(archive))) == [("image", f"{oci_registry.host}/odd")]


def test_zarfs_own_sboms_are_written_out(tmp_path):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        for name in ("nginx_1.27.json", "../sbom-viewer-nginx_1.27.html"):
            header = tarfile.TarInfo(name)
            header.size = 2
            tar.addfile(header, io.BytesIO(b"{}"))
    store = ContentStore(tmp_path / "store")
    with Archive(SAMPLER) as opened:
        blobs = {name: store.add_bytes(opened.read(name)) for name in opened.checksums}
    blobs["sboms.tar"] = store.add_bytes(stream.getvalue())
    theirs = Assembly("theirs.tar", vouching_for(opened.definition, blobs), blobs, store)
    archive = theirs.write(tmp_path, frame_cache=tmp_path / "frames", emit=ignore)
    assert dunnage.export_sbom(archive, tmp_path) == [
        tmp_path / "sampler/nginx_1.27.json",
        tmp_path / "sampler/sbom-viewer-nginx_1.27.html",
    ]
    with pytest.raises(DunnageError, match="Zarf's SBOMs"):
        dunnage.sbom(archive)


@pytest.mark.parametrize(
    ("source", "purl"),
    [
        ("git::https://me:hunter2@github.com/Team/net.git//vpc?ref=v1", "pkg:github/team/net@c0de"),
        ("git::ssh://git@github.com/team/net?sshkey=hunter2", "pkg:github/team/net@c0de"),
        (
            "git::https://hunter2@git.example/net.git?ref=v1",
            "pkg:generic/git.example/net@v1?vcs_url=git%2Bhttps:%2F%2Fgit.example%2Fnet.git%40c0de",
        ),
    ],
)
def test_a_module_is_named_without_its_credentials(source, purl):
    module = module_ingredient(Download(source, "", Path(), "."), "sha256:" + "0" * 64, "c0de")
    assert module.purl == purl
    assert "hunter2" not in module.model_dump_json()
