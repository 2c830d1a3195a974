"""Packing the dependencies of a chart's dependencies, with real Helm."""

import os
import subprocess

import pytest

import dunnage
from dunnage.errors import DunnageError
from dunnage.kinds.helm.chart_files import read_chart, with_subcharts
from tests.bed.cli import Cli, write
from tests.bed.programs import HELM
from tests.kinds.helm.charts import chart
from tests.kinds.helm.test_pack import component_files, define

pytestmark = pytest.mark.slow
TOP = {"name": "top", "namespace": "shop", "localPath": "top"}


@pytest.fixture(autouse=True)
def _helm_on_path(programs, monkeypatch, tmp_path):
    programs.require(HELM)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"HELM_{name}_HOME", str(tmp_path / "helm" / name))


def needing(folder, **paths):
    needs = [
        {"name": name, "version": "1.0.0", "repository": path and f"file://{path}"}
        for name, path in paths.items()
    ]
    return chart({}, folder, dependencies=needs)


def test_dependencies_are_packed_at_every_depth(tmp_path):
    far = tmp_path / "src" / "far"
    files = needing("top", mid="../mid", inside="", far=far) | needing("mid", low="../low")
    files |= needing("low", leaf="../leaf") | needing("far", leaf="../leaf") | chart({}, "leaf")
    files |= needing("top/charts/inside", leaf="../../../leaf", whole="../../../whole")
    # It holds its dependency already, so nothing has to be fetched from where that came from.
    files |= needing("whole", held="../gone") | chart({}, "whole/charts/held")
    source = define(tmp_path, files, charts=[TOP])

    archive = component_files(dunnage.create(source, output=tmp_path))["charts/top.tgz"]

    names = (name for name, _ in with_subcharts(read_chart(archive, "top")))
    assert {"/".join(n.split("/")[:-1:2]) for n in names if n.endswith("/Chart.yaml")} == {
        *("top", "top/mid", "top/mid/low", "top/mid/low/leaf", "top/far", "top/far/leaf"),
        *("top/inside", "top/inside/leaf", "top/inside/whole", "top/inside/whole/held"),
    }
    assert not (source / "mid" / "charts").exists()


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        ({"leaf": "../absent"}, "cannot fetch the dependencies of the chart top/mid"),
        ({"top": "../top"}, "the chart top depends on itself, through mid/top"),
    ],
)
def test_a_nested_dependency_that_cannot_be_packed_stops_create(tmp_path, needs, message):
    source = define(tmp_path, needing("top", mid="../mid") | needing("mid", **needs), charts=[TOP])
    with pytest.raises(DunnageError, match=message):
        dunnage.create(source, output=tmp_path)


def test_what_a_finished_archive_lacks_is_named(tmp_path):
    write(tmp_path, needing("top", mid="") | needing("top/charts/mid", leaf="../leaf"))
    source = define(tmp_path, {}, charts=[TOP | {"localPath": "top-1.0.0.tgz"}])
    subprocess.run(["helm", "package", "../top"], cwd=source, check=True, capture_output=True)

    assert "top/charts/mid lacks its dependency leaf" in Cli(source)("create", ".").err
