"""What `new` makes of a UDS bundle, and what `create` checks of the keys that it writes."""

import os

import pytest

import dunnage
from dunnage.archive.package import BuiltPackage
from dunnage.archive.reader import Archive
from dunnage.controller.job.secrets import request_for
from dunnage.crd.package import PackageSpec
from dunnage.definition.document import read_document
from dunnage.errors import DunnageError
from dunnage.kinds.helm.override_values import with_value
from dunnage.kinds.helm.overrides import split_path
from dunnage.protocol.registry import block_models
from tests.bed.cli import package, write

DIGEST = "sha256:" + "ab" * 32


@pytest.fixture(autouse=True)
def no_uds_variables(monkeypatch):
    for name in [each for each in os.environ if each.startswith("UDS_")]:
        monkeypatch.delenv(name)


def bundle(*packages):
    return {"kind": "UDSBundle", "metadata": {"name": "all"}, "packages": list(packages)}


def remote(name, **keys):
    return {"name": name, "repository": f"example.test/{name}", "ref": "1.0"} | keys


def converted(folder, *packages, files=None):
    started = dunnage.new(write(folder, {"uds-bundle.yaml": bundle(*packages)} | (files or {})))
    components = read_document(started.path).data["components"]
    return started, {each["name"]: each for each in components}


@pytest.mark.parametrize(
    ("keys", "source"),
    [
        ({"ref": "1.0-amd64"}, "oci://example.test/a:1.0-amd64"),
        ({"ref": f"1.0@{DIGEST}", "flavor": "fips"}, f"oci://example.test/a:1.0-fips@{DIGEST}"),
        ({"ref": "1.0-fips", "flavor": "fips"}, "oci://example.test/a:1.0-fips"),
        ({"repository": "", "path": "in/b.tar.zst"}, "in/b.tar.zst"),
        (
            {"repository": "", "path": "../", "flavor": "fips"},
            "../zarf-package-a-###ZARF_PKG_ARCH###-1.0-fips.tar.zst",
        ),
    ],
)
def test_where_a_package_comes_from(tmp_path, keys, source):
    _, components = converted(tmp_path / "bundle", remote("a", **keys))
    assert components["a"]["package"]["source"] == source


def test_the_latest_export_is_taken_unless_another_is_imported(tmp_path):
    exports = {"exports": [{"name": "host"}]}
    last = remote("d", imports=[{"name": "HOST", "package": "a"}])
    started, found = converted(
        tmp_path, remote("a", **exports), remote("b", **exports), remote("c"), last
    )
    assert started.problems == ()
    taken = [each.get("inputs", {}).get("HOST") for each in found.values()]
    assert taken == [None, *(f"${{{{ outputs.{name}.HOST }}}}" for name in "aba")]


def test_all_that_is_left_out_is_named(tmp_path):
    init = remote("init", optionalComponents=["git-server"])
    config = {
        "options": {"insecure": True, "retries": 5},
        "variables": {"init": {"STORAGE": "x"}, "typo": {"LOST": 1}, "a": {"BLANK": None}},
    }
    files = {"uds-config.yaml": config, "infra/main.tf": 'provider "null" {}'}
    started, components = converted(tmp_path, init, remote("a", novel=1), files=files)
    assert list(components) == ["a"]
    assert list(started.passed_over) == ["infra"]
    for word in ("`dunnage init`", "git-server", "insecure", "STORAGE", "LOST", "BLANK", "novel"):
        assert word in " ".join(started.notes)
    assert "git-server" in started.path.read_text()
    assert read_document(tmp_path / "deployment.yaml").data == {"name": "all", "retries": 5}


def test_a_deployment_file_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("UDS_REGION", "hunter-0")
    variables = [{"name": "PIN", "path": "pin", "sensitive": True}]
    own = {
        "pin": "hunter-1",
        "db_password": "hunter-2",
        "url": "https://me:hunter-3@example.test",
        "apps": [{"name": "x", "apiToken": "hunter-4"}],
        "extra": "- name: S3_SECRETKEY\n  value: hunter-5\n",
        "region": "north",
        "use_password": True,
    }
    config = {"shared": {"db_password": "hunter-6"}, "variables": {"a": own}}
    only = remote("a", overrides={"c": {"d": {"variables": variables}}})
    started, _ = converted(tmp_path, only, files={"uds-config.yaml": config})
    texts = [path.read_text() for path in (started.path, *started.other_files)]
    assert "hunter" not in str([texts, started])
    written = read_document(tmp_path / "deployment.yaml").data["variables"]
    assert written["a.DB_PASSWORD"] == {"fromEnv": "UDS_A_DB_PASSWORD"}
    assert written["REGION"] == {"fromEnv": "UDS_REGION"}
    assert "a.REGION" not in written
    assert written["a.USE_PASSWORD"] == "true"


def test_a_bundle_beside_its_package_does_not_hide_that_definition(tmp_path):
    files = {"zarf.yaml": package({"name": "c", "required": True}, name="a")}
    local = {"name": "a", "path": ".", "ref": "1.0.0"}
    started, components = converted(tmp_path, local, files=files)
    assert started.path == tmp_path / "dunnage-bundle" / "dunnage.yaml"
    assert components["a"]["package"]["source"] == ".."
    assert dunnage.create(started.path.parent, output=tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("packages", "said"),
    [
        ([remote("a"), remote("a")], "two packages"),
        ([remote("a", path="x")], "either 'repository' or 'path'"),
        ([remote("a", imports=[{"name": "X", "package": "b"}]), remote("b")], "imports X from b"),
        ([remote("init")], "only an init package"),
        ([remote("a", exports="HOST")], "exports"),
    ],
)
def test_a_wrong_bundle_is_refused_and_nothing_is_written(tmp_path, packages, said):
    with pytest.raises(DunnageError, match=said):
        converted(tmp_path, *packages)
    assert [each.name for each in tmp_path.iterdir()] == ["uds-bundle.yaml"]


def test_paths_are_read_as_helm_reads_them():
    values = with_value({"a": [{"kept": 1}]}, split_path(r"a[0].b\.c/d[1]"), "x")
    assert values == {"a": [{"kept": 1, "b.c/d": [None, "x"]}]}
    with pytest.raises(ValueError, match="is no path"):
        split_path("a..b")


def test_create_refuses_what_the_inner_package_lacks(tmp_path):
    charts = [{"name": n, "namespace": n, "localPath": "chart"} for n in ("web", "db")]
    block = {
        "source": "inner",
        "namespace": "one",
        "exports": ["HOTS"],
        "overrides": {"ap": {"web": {}}, "app": {"webb": {}}},
    }
    files = {
        "dunnage.yaml": package({"name": "held", "package": block}),
        "inner/chart/Chart.yaml": {"apiVersion": "v2", "name": "c", "version": "1.0.0"},
        "inner/zarf.yaml": package(
            {"name": "app", "required": True, "charts": charts}, variables=[{"name": "HOST"}]
        ),
    }
    with pytest.raises(DunnageError) as caught:
        dunnage.create(write(tmp_path, files), output=tmp_path / "out")
    for words in ("no component 'ap'", "no chart 'webb'", "variable HOTS", "would merge db, web"):
        assert words in str(caught.value)


def test_the_controllers_pod_gets_a_file_that_was_given_to_one_package(tmp_path):
    variables = [{"name": "CA", "type": "file"}]
    write(tmp_path, {"zarf.yaml": package({"name": "a", "required": True}, variables=variables)})
    spec = PackageSpec.model_construct(inputs={})
    with Archive(dunnage.create(tmp_path, output=tmp_path / "out")) as archive:
        built = BuiltPackage(archive, blocks=block_models())
        request = request_for("demo", spec, built, {"A.CA": "its text"}, {})
    assert request.settled["A.CA"].value == "its text"
    assert request.settled["A.CA"].path
