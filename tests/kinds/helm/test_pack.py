"""Packing from every kind of source, with real Helm, kubectl and git."""

import hashlib
import io
import os
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import dunnage
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError
from dunnage.kinds.helm.chart_files import read_chart
from tests.bed.cli import Cli, package, write
from tests.bed.images import OciRegistry
from tests.bed.programs import HELM, KUBECTL
from tests.kinds.helm.charts import chart, config_map, deployment, job

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _helm_on_path(programs, monkeypatch, tmp_path):
    programs.require(HELM, KUBECTL)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"HELM_{name}_HOME", str(tmp_path / "helm" / name))


@pytest.fixture
def served(tmp_path):
    """The URL of the folder `www`."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


def component_files(path):
    with Archive(path) as archive:
        data = archive.read("components/app.tar")
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {m.name.removeprefix("app/"): tar.extractfile(m).read() for m in tar if m.isfile()}


def define(folder, files, *, top=None, **blocks):
    definition = package({"name": "app", **blocks}, **(top or {}))
    return write(folder / "src", {"zarf.yaml": definition, **files})


def test_every_source_is_laid_out_as_zarf_does_and_the_same_each_time(tmp_path, served):
    settings = config_map("settings", a="b")
    write(tmp_path, chart({}, "published") | chart({}, "repo/deep/tagged") | {"www/m": settings})
    run("helm", "package", "published", "-d", "www", cwd=tmp_path)
    run("helm", "repo", "index", "www", cwd=tmp_path)
    git = ("git", "-c", "user.name=a", "-c", "user.email=a@example.com")
    for command in (["init"], ["add", "."], ["commit", "-m", "one"], ["tag", "v1"]):
        run(*git, *command, cwd=tmp_path / "repo")
    run(*git, "clone", "--bare", "repo", "charts.git", cwd=tmp_path)
    needs = [
        {"name": "common", "version": "1.0.0", "repository": "file://../common"},
        {"name": "published", "version": "1.x", "repository": served},
    ]
    files = (
        chart({}, dependencies=needs) | chart({}, "common") | {"v.yaml": "a: 1", "m.yaml": settings}
    )
    files["k/kustomization.yaml"] = {"resources": ["../m.yaml"], "namePrefix": "built-"}
    pinned = f"{served}/m@{hashlib.sha256(settings.encode()).hexdigest()}"
    manifest = {"name": "m", "files": ["m.yaml", pinned], "kustomizations": ["k"]}

    with OciRegistry(tmp_path / "registry") as registry:
        oci = f"oci://{registry.host}/charts"
        run("helm", "push", "www/published-1.0.0.tgz", oci, "--plain-http", cwd=tmp_path)
        values = {"valuesFiles": ["v.yaml"], "templatedValuesFiles": [f"{served}/m"]}
        charts = [
            {"name": "local", "localPath": "chart", **values},
            {"name": "repo", "url": served, "repoName": "published", "version": "1.0.0"},
            {"name": "oci", "url": f"{oci}/published", "version": "1.0.0"},
            {
                "name": "git",
                "url": f"file://{tmp_path}/charts.git",
                "version": "v1",
                "gitPath": "deep/tagged",
            },
        ]
        source = define(
            tmp_path,
            files,
            charts=[each | {"namespace": "shop"} for each in charts],
            manifests=[manifest | {"kustomizeAllowAnyDirectory": True}],
        )
        packed, again = (
            component_files(dunnage.create(source, output=tmp_path / out, plain_http=True))
            for out in ("one", "two")
        )

    assert packed == again
    assert set(packed) == {
        *(f"charts/{name}.tgz" for name in ("local", "repo-1.0.0", "oci-1.0.0", "git-v1")),
        *("values/local-0", "values/local-1", "manifests/m-0.yaml", "manifests/m-1.yaml"),
        "manifests/kustomization-m-0.yaml",
    }
    local = read_chart(packed["charts/local.tgz"], "local")
    assert {"chart/charts/common/Chart.yaml", "chart/charts/published/Chart.yaml"} <= local.keys()
    assert "tagged/Chart.yaml" in read_chart(packed["charts/git-v1.tgz"], "git")
    assert packed["charts/oci-1.0.0.tgz"] == packed["charts/repo-1.0.0.tgz"]
    assert b"name: built-settings" in packed["manifests/kustomization-m-0.yaml"]
    assert not (source / "chart" / "charts").exists()

    define(tmp_path, {}, manifests=[manifest])
    with pytest.raises(DunnageError, match=r"(?s)zarf.yaml:\d+.*kustomizeAllowAnyDirectory"):
        dunnage.create(source, output=tmp_path)
    define(tmp_path, {}, charts=[charts[1] | {"namespace": "shop", "version": "9.9.9"}])
    with pytest.raises(DunnageError, match=r"zarf.yaml:\d+: cannot fetch the chart repo 9.9.9"):
        dunnage.create(source, output=tmp_path)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"localPath": "absent"}, "the chart absent does not exist"),
        ({"localPath": "chart", "valuesFiles": ["absent.yaml"]}, "there is no file absent.yaml"),
        ({"url": "https://example.com"}, "needs a 'version'"),
        ({}, "either 'url' or 'localPath'"),
        ({"localPath": "chart", "releaseName": "Shop"}, "cannot name a release"),
        ({"localPath": "chart", "serverSideApply": "maybe"}, "true, false or auto"),
    ],
)
def test_lint_names_the_fault_and_its_line(tmp_path, keys, message):
    source = define(tmp_path, chart({}), charts=[{"name": "shop", "namespace": "shop", **keys}])
    (problem,) = dunnage.lint(source)
    assert message in problem.summary
    assert problem.location.line


def test_images_are_found_without_a_cluster(tmp_path):
    listed = "- {image: 'listed:1'}\n- {image: 'off:1', condition: metrics.enabled}"
    templates = {
        "web.yaml": deployment("web", "{{ .Values.image }}"),
        "hook.yaml": job(
            "migrate", "example.com/migrate:###ZARF_VAR_TAG###", "", hook="pre-install"
        ),
        "test.yaml": job("test", "only-for-tests:1", "", hook="test"),
    }
    custom = {"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "db"}}
    files = chart(templates, annotations={"helm.sh/images": listed})
    files |= {"v.yaml": "image: web:2", "db.yaml": custom | {"spec": {"image": "a.b:5000/db:3"}}}
    source = define(
        tmp_path,
        files,
        top={"variables": [{"name": "TAG", "default": "1"}]},
        charts=[{"name": "a", "namespace": "a", "localPath": "chart", "valuesFiles": ["v.yaml"]}],
        manifests=[{"name": "db", "files": ["db.yaml"]}],
    )
    found = Cli(source).json(
        "dev", "find-images", "--skip-cosign", "--deploy-set-variables", "TAG=7"
    )
    assert found == {"app": ["a.b:5000/db:3", "example.com/migrate:7", "listed:1", "web:2"]}


def test_zarfs_spelling_leaves_downloaded_dependencies_in_the_chart(tmp_path, served):
    write(tmp_path, chart({}, "published") | chart({}, "mine"))
    for version in ("1.0.0", "2.0.0"):
        run("helm", "package", "published", "--version", version, "-d", "www", cwd=tmp_path)
    run("helm", "repo", "index", "www", cwd=tmp_path)

    def build(version):
        needs = [
            {"name": "common", "version": "1.0.0", "repository": "file://../common"},
            {"name": "published", "version": version, "repository": served},
        ]
        files = chart({}, dependencies=needs) | chart({}, "common")
        local = {"name": "local", "namespace": "shop", "localPath": "chart"}
        source = define(tmp_path, files, charts=[local])
        built = dunnage.create(source, output=tmp_path / "out", zarf_spelling=True, skip_sbom=True)
        held = sorted(each.name for each in (source / "chart/charts").iterdir())
        return held, component_files(built)

    first = build("1.0.0")
    assert (first[0], build("1.0.0")) == (["published-1.0.0.tgz"], first)
    run("helm", "package", "mine", "-d", "src/chart/charts", cwd=tmp_path)
    charts = tmp_path / "src/chart/charts"
    earlier, second = (charts / "published-1.0.0.tgz").read_bytes(), build("2.0.0")
    assert second[0] == [".replaced", "mine-1.0.0.tgz", "published-2.0.0.tgz"]
    assert [each.read_bytes() for each in charts.glob(".replaced/*/*")] == [earlier]
    assert build("2.0.0") == second
