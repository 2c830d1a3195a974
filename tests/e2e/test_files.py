import hashlib
import json
import os
from pathlib import Path

import pytest

from tests.bed.cli import CHECKOUT, package, write
from tests.bed.programs import HELM
from tests.bed.registry import tar_of

pytestmark = pytest.mark.slow

ZARF = CHECKOUT / "tests/fixtures/zarf"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def mode(path):
    return path.stat().st_mode & 0o777


def changes(plan):
    return {each["address"]: each for node in plan["nodes"] for each in node["changes"]}


def placing(*files, **keys):
    return {"name": "put", "required": True, "files": list(files), **keys}


def test_zarf_s_archive_gives_the_files_that_zarf_wrote(offline):
    archive = ZARF / "zarf-package-sampler-amd64-1.0.0.tar.zst"
    assert "###ZARF_VAR_NOT_DECLARED###" in offline("deploy", archive, "--confirm", code=1).err
    offline("package", "deploy", archive, "--confirm", "--set", "GREETING=good day")
    out = offline.cwd / "out"
    assert contents(out) == contents(ZARF / "sampler-deployed")
    assert (mode(out), mode(out / "motd.txt"), mode(out / "tool.sh")) == (0o700, 0o600, 0o700)


def test_every_kind_of_source_and_target(tmp_path, programs, cli, registry):
    programs.require(HELM)
    url = registry.add_file("/kit.tar.gz", tar_of({"kit/tool": "#!/bin/sh\n", "kit/other": ""}))
    shasum = hashlib.sha256(b"#!/bin/sh\n").hexdigest()
    tool = {"source": url, "extractPath": "kit/tool", "shasum": shasum, "executable": True}
    component = placing(
        {**tool, "target": "~/bin/tool"},
        {"source": "tree", "target": "out/tree", "symlinks": ["links/tree"]},
        {"source": "app.conf", "target": "out/app.conf"},
        {"source": "page.txt", "target": "out/page.txt", "template": True},
        {"source": "app.conf", "target": "###ZARF_TEMP###/app.conf"},
    )
    variables = [
        {"name": "WHO", "default": "###ZARF_VAR_KEY###"},
        {"name": "KEY", "sensitive": True},
    ]
    source = write(
        tmp_path / "src",
        {
            "zarf.yaml": package(component, variables=variables, values={"files": ["values.yaml"]}),
            "values.yaml": {"port": 8080000},
            "app.conf": "key=###ZARF_VAR_KEY###\nlevel=1\n",
            "page.txt": "{{ .Pkg.Metadata.Name }}:{{ .Values.port }} {{ .Variables.WHO }}",
            "tree/sub/run.sh": "#!/bin/sh\n",
        },
    )
    binary, long = b"\0###ZARF_VAR_WHO###\r\n", b"x" * 3_000_000
    (source / "tree/binary").write_bytes(binary)
    (source / "tree/long").write_bytes(b"\xe9\r\n" + long + b"###ZARF_VAR_WHO###")
    cli, out = cli.with_env(HOME=tmp_path / "home"), tmp_path / "out"
    archive = cli.json("create", source)["path"]

    done = cli("deploy", archive, "--confirm", "--set", "KEY=first-secret")
    assert "first-secret" not in done.text
    assert mode(tmp_path / "home/bin/tool") == mode(out / "tree") == 0o700
    assert (out / "page.txt").read_text() == "demo:8080000 ###ZARF_VAR_KEY###"
    assert (out / "tree/binary").read_bytes() == binary
    assert (out / "tree/long").read_bytes() == b"\xe9\r\n" + long + b"###ZARF_VAR_KEY###"
    assert mode(tmp_path / "links/tree/sub/run.sh") == 0o755
    [record] = (
        f for f in Path(os.environ["DUNNAGE_HOME"]).rglob("*.json") if b'"facts"' in f.read_bytes()
    )
    recorded = json.loads(record.read_bytes())["facts"]["files"][str(tmp_path / "home/bin/tool")]
    assert (recorded["sha256"], recorded["mode"]) == (shasum, 0o700)
    cli("plan", archive, "--set", "KEY=first-secret", "--detailed-exitcode")

    # Neither the recorded secret nor one that somebody else wrote may show.
    (out / "app.conf").write_text("key=stranger-secret\n")
    (out / "page.txt").write_text("edited\n")
    (out / "tree/binary").chmod(0o777)
    plan = cli.json("plan", archive, "--set", "KEY=second-secret")
    assert "-secret" not in json.dumps(plan)
    found = changes(plan)
    assert set(found) == {
        "out/app.conf",
        "out/page.txt",
        "out/tree/binary",
        "###ZARF_TEMP###/app.conf",
    }
    assert found["out/page.txt"]["attributes"][0]["before"] == "edited\n"
    assert [each["path"] for each in found["out/tree/binary"]["attributes"]] == ["mode"]

    cli("remove", "demo", "--confirm")
    assert (out / "page.txt").read_text() == "edited\n"


def test_a_plan_hides_what_it_cannot_mask(tmp_path, programs, cli):
    programs.require(HELM)
    component = placing(
        {"source": "shouted", "target": "shouted", "template": True},
        {"source": "plain", "target": "theirs"},
    )
    variables = [{"name": "KEY", "sensitive": True}]
    files = {"shouted": "{{ upper .Variables.KEY }}", "plain": "ours"}
    source = write(
        tmp_path / "src", {"zarf.yaml": package(component, variables=variables), **files}
    )
    (tmp_path / "theirs").write_text("their-secret")
    shown = cli("deploy", source, "--confirm", "--set", "KEY=first-secret").text
    assert (tmp_path / "shouted").read_text() == "FIRST-SECRET"
    shown += cli("plan", source, "--set", "KEY=second-secret", "--detailed-exitcode", code=2).text
    assert "-secret" not in shown.lower()


def test_bad_entries_are_explained(tmp_path, cli):
    def project(*files):
        return write(tmp_path / "src", {"zarf.yaml": package(placing(*files)), "a": "text"})

    linted = cli(
        "lint", project({"source": "b", "target": "x"}, {"source": "a", "target": "x/"}), code=1
    )
    assert "the file b does not exist" in linted.text
    assert "the target x/ is a directory" in linted.text
    wrong = project({"source": "a", "target": "x", "shasum": "0" * 64})
    assert "the checksum of a is wrong" in cli("create", wrong, code=1).err
    blocked = cli("deploy", project({"source": "a", "target": "src"}), "--confirm", code=1)
    assert "something that is not a file is there" in blocked.err
    assert "zarf.yaml:" in blocked.err
