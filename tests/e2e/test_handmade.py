"""Terraform wrapped by hand in a plain Zarf package."""

import re
import shutil
import zipfile

import pytest

from tests.bed.cli import EXAMPLES

pytestmark = pytest.mark.slow

EXAMPLE = EXAMPLES / "handmade-terraform"


def zipped(folder, program):
    path = folder / f"{program.name}.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(program, program.name)
    return path


def test_it_applies_and_destroys_across_the_gap(tmp_path, programs, registry, ship, offline):
    source = shutil.copytree(EXAMPLE, tmp_path / "src")
    definition = (source / "zarf.yaml").read_text()
    binaries = (programs.engine("terraform"), next(programs.provider("local", "2.9.0").iterdir()))
    # Only the host changes: a local server stands in for the maker's.
    for url, binary in zip(re.findall(r"https://\S+", definition), binaries, strict=True):
        served = registry.add_file("/" + url.rpartition("/")[2], zipped(tmp_path, binary))
        definition = definition.replace(url, served)
    (source / "zarf.yaml").write_text(definition)
    archive, page = ship(source), offline.cwd / "run/site/index.html"
    assert "v999" not in offline("inspect", "definition", archive).out

    done = offline("deploy", archive, "--confirm", "--set", "GREETING=good day")
    assert "Apply complete! Resources: 1 added" in done.err
    assert page.read_text() == "<h1>good day</h1>\n"

    # The variable has no default in main.tf, so `destroy` needs the deploy's value.
    (offline.cwd / archive).unlink()
    assert "Resources: 1 destroyed" in offline("remove", "handmade-terraform", "--confirm").err
    assert not page.exists()
    assert offline.json("status")["deployments"] == []


def test_the_page_shows_the_example_and_a_sound_native_form(tmp_path, cli):
    page = (EXAMPLE / "README.md").read_text()
    handmade, native = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert handmade in (EXAMPLE / "zarf.yaml").read_text()
    source = shutil.copytree(EXAMPLE, tmp_path / "src")
    (source / "zarf.yaml").write_text(native)
    assert cli.json("lint", source) == {"ok": True, "problems": []}
