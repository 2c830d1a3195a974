import shutil
import tarfile
from pathlib import Path

import pytest

from tests.bed.cli import package, root, write
from tests.e2e.roots import ECHO, FILE

pytestmark = pytest.mark.slow


def test_the_same_inputs_give_the_same_bytes(project, cli, tmp_path):
    source = project(root("a"), root("b"), files={"a/main.tf": FILE, "b/main.tf": FILE})
    copy = shutil.copytree(source, tmp_path / "elsewhere" / "copy")
    cli = cli.with_env(SOURCE_DATE_EPOCH="1700000000")
    first = Path(cli.json("create", "src", "-o", "one")["path"])
    cold = cli.with_env(DUNNAGE_CACHE=tmp_path / "cold")
    second = Path(cold.json("create", copy, "-o", "two", "--parallel", "1")["path"])
    assert first.name == "zarf-package-demo-amd64-1.0.0.tar.zst"
    assert (tmp_path / first).read_bytes() == (tmp_path / second).read_bytes()

    found = cli.json("inspect", first)
    assert found["definition"]["build"]["versionRequirements"][0]["version"] == "v999.0.0"
    assert [each["role"] for each in found["programs"]] == ["engine", "provider"]
    assert cli("inspect", "digest", first).out.strip() == found["package"]["digest"]
    assert "components/a.tar" in cli("inspect", "contents", first).out


def test_the_lock_file(project, cli):
    def source_with(constraint):
        required = f'null = {{ source = "hashicorp/null", version = "{constraint}" }}'
        code = f"terraform {{\nrequired_providers {{\n{required}\n}}\n}}"
        (source / "a/main.tf").write_text(code)
        return source

    def packed(*flags):
        return cli.json("inspect", cli.json("create", *flags)["path"])["programs"][1]["version"]

    source = project(root("a"), files={"a/main.tf": ""})
    assert packed(source_with("3.2.3")) == "3.2.3"
    assert packed(source_with(">= 3.2"), "--locked") == "3.2.3"
    assert "differs from the lock" in cli("create", source_with("3.2.4"), "--locked", code=1).err
    assert packed(source_with(">= 3.2"), "--upgrade") == "3.3.0"


def test_templates_are_filled_and_secret_defaults_are_masked(project, cli, tmp_path):
    plain = {
        "metadata": {"name": "demo", "version": "###ZARF_PKG_TMPL_V###", "uncompressed": True},
        "variables": [{"name": "TOKEN", "default": "hunter2", "sensitive": True}],
    }
    source = project(root("a"), files={"a/main.tf": ECHO}, **plain)
    assert "--set V=" in cli("create", source, code=1).err
    assert "packed in clear" in cli("create", source, "--set", "v=1.10", code=1).err
    write(source, {"dunnage.yaml": package({"name": "a"}, **plain)})
    archive = tmp_path / cli.json("package", "create", source, "--set", "v=1.10")["path"]
    with tarfile.open(archive) as opened:
        assert 'version: "1.10"' in opened.extractfile("zarf.yaml").read().decode()
    for part in ([], ["definition"], ["inputs"], ["--json"]):
        assert "hunter2" not in cli("inspect", *part, archive).out
