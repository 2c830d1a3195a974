"""A Zarf user's commands, flags, config and archives, with no cluster."""

import hashlib
import io
import json
import os
import pty
import tarfile
from pathlib import Path

import pytest

from dunnage.archive.reader import Archive
from dunnage.cli import flag_parsers, main
from dunnage.definition import value_types
from dunnage.definition.document import dump_yaml, parse_document
from tests.bed.cli import CHECKOUT, Cli, Done, package, write

SAMPLER = CHECKOUT / "tests/fixtures/zarf/zarf-package-sampler-amd64-1.0.0.tar.zst"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """In this process, which is much quicker than starting one."""
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "DUNNAGE_HOME", "DUNNAGE_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments, code=0):
        done = Done(main(list(map(str, arguments))), *capfd.readouterr())
        assert done.code == code, done.text
        return done

    return run


def noting(name, text="", **keys):
    """A component that adds a line to the file `log` when it is deployed or removed."""
    actions = {
        "onDeploy": {"after": [{"cmd": f'echo "{name}{text}" >> log'}]},
        "onRemove": {"after": [{"cmd": f"echo removed {name} >> log"}]},
    }
    return {"name": name, "actions": actions, **keys}


def take_log():
    lines = Path("log").read_text().splitlines()
    Path("log").unlink()
    return lines


def as_zarf_builds(*documents):
    with tarfile.open("built.tar", "w") as tar:
        text = "---\n".join(map(dump_yaml, documents))
        for name, data in (("checksums.txt", b"\n"), ("zarf.yaml", text.encode())):
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return "built.tar"


def built(*components, **build):
    data = package(*components, build={"version": "v0.99.0", "architecture": "amd64", **build})
    data["metadata"]["aggregateChecksum"] = hashlib.sha256(b"\n").hexdigest()
    return data


def test_a_plain_package_from_create_to_remove(run, tmp_path):
    schema = {"properties": {"size": {"type": "integer"}}}
    definition = package(
        {"name": "core", "required": True, "import": {"path": "lib"}},
        noting("fat", required=True, only={"flavor": "fat"}),
        noting("extra"),
        values={"files": ["values.yaml"], "schema": "schema.json"},
        documentation={"top": "README.md", "lib": "lib/README.md", "news": "NEWS"},
    )
    core = noting("core", " ###ZARF_PKG_TMPL_T### $ZARF_VAR_A $ZARF_VAR_B", only={"flavor": "slim"})
    files = {"README.md": "top", "lib/README.md": "lib", "NEWS": "news", "values.yaml": {"size": 1}}
    files |= {"zarf.yaml": definition, "lib/zarf.yaml": package(core)}
    write(tmp_path, files | {"schema.json": json.dumps(schema)})

    flags = ["-f", "slim", "--set", "t=made,U=unused"]
    assert "No problems" in run("dev", "lint", *flags).out
    assert "core made" in run("dev", "inspect", "definition", *flags).out
    made = run("-a", "arm64", "p", "--no-color", "c", *flags, "--skip-sbom", "-o=out", "-l", "warn")
    archive = made.out.strip()
    assert archive == "out/zarf-package-demo-arm64-1.0.0-slim.tar.zst"
    with Archive(Path(archive)) as opened:
        assert set(opened.checksums) == {"documentation.tar", "values.schema.json", "values.yaml"}
    shown = parse_document(run("package", "inspect", "definition", archive).out, "").data
    assert [each["name"] for each in shown["components"]] == ["core", "extra"]
    assert (shown["build"]["flavor"], "versionRequirements" in shown["build"]) == ("slim", False)
    theirs = run("package", "inspect", "definition", SAMPLER, "--json").json["build"]
    for key in ("migrations", "provenanceFiles", "signed"):
        assert shown["build"][key] == theirs[key]

    run("package", "inspect", "documentation", archive, "--keys", "lib,news")
    extracted = {each.name: each.read_text() for each in Path("demo-documentation").iterdir()}
    assert extracted == {"lib-README.md": "lib", "NEWS": "news"}

    deploy = ["package", "deploy", archive, "--confirm=true", "--components="]
    refused = run(*deploy, "--set-values", "size=hunter2", code=1).text
    assert ("the value size" in refused, "hunter2" in refused) == (True, False)
    assert "checksum" in run(*deploy, "--shasum", "0" * 64, code=1).err
    assert "flavor 'slim'" in run(*deploy, "-f", "fat", code=1).err
    shasum = run("dev", "sha256sum", archive).out.strip()
    run(*deploy, "--set-variables", "a=1,b=2", "--set-values", "size=2", "--shasum", shasum)
    run("package", "rm", archive, "-c")
    assert take_log() == ["core made 1 2", "removed core"]


@pytest.mark.parametrize(
    "command", [["deploy", "."], ["package", "deploy", "."], ["dev", "deploy"]]
)
def test_a_flag_wins_over_the_environment_and_that_over_the_file(
    run, tmp_path, monkeypatch, command
):
    config = """
        log_level = 'info'
        [init.registry]
        url = 'for another command'
        [package.create.set]
        t = 7
        [package.deploy]
        components = 'one'
        timeout = '1h30m'
        retrys = 2
        [package.deploy.set]
        a = 'file'
        b = 'file'
    """
    text = " ###ZARF_PKG_TMPL_T### $ZARF_VAR_A $ZARF_VAR_B"
    definition = package(noting("one", text), noting("two", text), noting("three", text))
    write(tmp_path, {"zarf.yaml": definition, "zarf-config.toml": config})
    monkeypatch.setenv("ZARF_PACKAGE_DEPLOY_COMPONENTS", "two")
    flags = ["--deploy-set", "B=flag"] if "dev" in command else ["--set", "B=flag", "-c"]
    said = run(*command, *flags).err
    assert "Using the config file zarf-config.toml" in said
    assert ("zarf-config.toml:9" in said, "package.deploy.retries'?" in said) == (True, True)
    run(*command, *flags, "--components", "three")
    assert take_log() == ["two 7 file flag", "three 7 file flag"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "c.yaml",
            "package:\n  create:\n    sbom: true\n",
            "package.create.sbom\n  at c.yaml:3",
        ),
        ("c.toml", "[package.create]\nmax_package_size = 'x'\n", "whole number\n  at c.toml:2"),
        ("c.toml", "plain_http = 'maybe'\n", "plain_http is not valid: write true or false"),
        ("c.toml", "\npassword = hunter2\n", "c.toml:2"),
        ("c.yaml", "password: [hunter2\n  : x: y", "not valid YAML"),
        ("c.ini", "", "only as TOML or YAML"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(run, monkeypatch, name, text, message):
    Path(name).write_text(text)
    monkeypatch.setenv("ZARF_CONFIG", name)
    said = run("package", "create", code=1).err
    assert message in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("init zarf-init.tar.zst", "Zarf's init packages"),
        ("init --injector-port 5001", "--injector-port"),
        ("init --set REGISTRY_PVC_SIZE=1Gi", "init --set"),
        ("init --components k3s,git-server", "the component k3s"),
        ("package sign a.tar --keyless", "--keyless"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(run, line, named):
    assert f"does not support {named}\n" in run(*line.split(), code=1).err


def test_archives_of_a_newer_zarf(run):
    component = noting("core", required=True, novelty=["x"])
    component["actions"]["onDeploy"]["after"][0]["colour"] = "red"
    newer = {"apiVersion": "zarf.dev/v1beta1", "kind": "ZarfPackageConfig"}
    known = built(component, versionRequirements=[{"version": "v0.68.0"}])
    said = run("deploy", as_zarf_builds(known, newer), "-c").err
    assert ("components[0].novelty" in said, "after[0].colour" in said) == (True, True)
    assert take_log() == ["core"]

    needing = built(component, versionRequirements=[{"version": "v0.99.0", "reason": "novelty"}])
    assert "needs Zarf v0.99.0" in run("deploy", as_zarf_builds(needing), "-c", code=1).err
    run("package", "deploy", "built.tar", "-c", "--skip-version-check")
    assert take_log() == ["core"]
    assert "core" in run("inspect", "built.tar").out
    partial = as_zarf_builds(built(component, differential=True, differentialPackageVersion="0.9"))
    assert "images and repos of version 0.9" in run("deploy", partial, "-c").err
    assert take_log() == ["core"]


@pytest.mark.slow
def test_a_terminal_is_asked_for_templates_and_optional_components(run, tmp_path):
    components = [
        noting("core", " ###ZARF_PKG_TMPL_T###", required=True),
        noting("usual", default=True),
        noting("rare"),
        noting("red", group="colour", default=True),
        noting("blue", group="colour"),
    ]
    write(tmp_path, {"zarf.yaml": package(*components)})
    ours, theirs = pty.openpty()
    cli = Cli(tmp_path, {"TERM": "dumb"})
    process = cli.start("package", "deploy", ".", stdin=theirs, stderr=theirs)
    os.close(theirs)
    dialogue = [
        ("template T: ", "typed"),
        ("usual? [Y/n] ", "n"),
        ("rare? [y/N] ", "what"),
        ("rare? [y/N] ", "y"),
        ("colour? [red] ", "2"),
        ("[y/N] ", "y"),
    ]
    for question, answer in dialogue:
        seen = b""
        while question.encode() not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, f"{answer}\n".encode())
    cli.finish(process)
    os.close(ours)
    assert take_log() == ["core typed", "rare", "blue"]


def test_flags_take_zarfs_forms():
    assert [flag_parsers.duration(each) for each in ("1h30m", "1.5s", "500ms")] == [5400, 1.5, 0.5]
    assert flag_parsers.pairs("A=x,y") == {"A": "x,y"}
    assert flag_parsers.pairs('A=1,"B=x,y"') == {"A": "1", "B": "x,y"}
    given = {".a.b": "3", "a.c": "TRUE", "d": "0755", "e": "1.5", "f": "'7'", "g": "-2"}
    typed = {"a": {"b": 3, "c": True}, "d": "0755", "e": "1.5", "f": "7", "g": -2}
    assert value_types.typed(flag_parsers.typed_values(given)) == typed
    with pytest.raises(ValueError, match="units"):
        flag_parsers.duration("15")
