"""The software in `files` and `dataInjections`, in our SBOM and in Zarf's layout."""

import json
import os
import shutil
import subprocess

import pytest

import dunnage
from dunnage.kinds.shared import payload_sbom
from tests.bed.cli import package, write
from tests.bed.images import layer_of
from tests.bed.programs import SYFT
from tests.e2e.test_sbom import valid


@pytest.mark.slow
def test_it_lists_the_software_in_files_and_data(programs, tmp_path, monkeypatch):
    programs.require(SYFT)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    target = {"namespace": "a", "selector": "a=b", "container": "c", "path": "/seed"}
    component = {
        "name": "a",
        "files": [{"source": "app", "target": "app"}, {"source": "t.tar.gz", "target": "t.tar.gz"}],
        "dataInjections": [{"source": "seed", "target": target}],
    }
    needs = {"app/lib/requirements.txt": "flask==2.0.0", "seed/requirements.txt": "numpy==1.0"}
    write(tmp_path, {"zarf.yaml": package(component), **needs})
    (tmp_path / "t.tar.gz").write_bytes(layer_of({"requirements.txt": b"click==8.0.0"}))
    archive = dunnage.create(tmp_path, output=tmp_path, sbom_output=tmp_path / "out")

    found = valid(dunnage.sbom(archive))
    for name, software in (("app", "flask"), ("t.tar.gz", "click"), ("seed", "numpy")):
        assert [each["name"] for each in found["file", name]["components"]] == [software]
    text = (tmp_path / "out/demo/zarf-component-a.json").read_text()
    assert {each["name"] for each in json.loads(text)["artifacts"]} == {"flask", "click", "numpy"}
    assert str(tmp_path) not in text
    assert (
        "<td>numpy<td>1.0" in (tmp_path / "out/demo/sbom-viewer-zarf-component-a.html").read_text()
    )
    shutil.rmtree(os.environ["DUNNAGE_CACHE"])
    assert dunnage.create(tmp_path, output=tmp_path / "again").read_bytes() == archive.read_bytes()


@pytest.mark.slow
def test_plain_data_is_not_scanned_and_syft_reads_its_report(programs, tmp_path, monkeypatch):
    programs.require(SYFT)
    monkeypatch.setattr(payload_sbom, "_LARGEST_LISTING", 100)
    monkeypatch.setattr(payload_sbom, "scan", lambda *_: pytest.fail("syft was started"))
    component = {"name": "a", "files": [{"source": "data", "target": "data"}]}
    files = {"zarf.yaml": package(component), "data/disk.img": "0" * 101, "data/notes.md": "hi"}
    dunnage.create(write(tmp_path, files), output=tmp_path, sbom_output=tmp_path)
    command = [programs.bin / "syft", "convert", tmp_path / "demo/zarf-component-a.json"]
    env = {"HOME": str(tmp_path), "SYFT_CHECK_FOR_APP_UPDATE": "false"}
    assert b"No packages" in subprocess.check_output(command, env=env)
