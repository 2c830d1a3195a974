"""The key that a deployment remembers, and the machine's demand for signatures."""

import json
import os
from pathlib import Path

import pytest

import dunnage
from dunnage.archive.reader import Archive
from dunnage.errors import DunnageError
from tests.bed.cli import package, write
from tests.e2e.test_signing import SIGNING, placing, rewritten, run  # noqa: F401

# ruff: noqa: F811

OURS, THEIRS = ("--key", "cosign.pub"), ("--key", "other/cosign.pub")


def build(version, key=None):
    """Version `version` of the package `one`, signed with the key in the folder `key`."""
    signing_key = key and f"{key}/cosign.key"
    return dunnage.create(placing("one", version=version), output="media", signing_key=signing_key)


def altered(archive):
    with Archive(archive) as opened:
        bundle, definition = opened.provenance("zarf.bundle.sig"), opened.definition
    definition = definition.replace(b"echo one", b"echo two")
    return rewritten(archive, "altered.tar", bundle=bundle, definition=definition)


def runs():
    return len(Path("log").read_text().split()) if Path("log").exists() else 0


@pytest.fixture
def other_key(run):
    Path("other").mkdir()
    dunnage.generate_key("other")


def test_a_signed_package_needs_its_key_where_it_would_run(run):
    signed = build("1", ".")
    for command in ("plan", "deploy -c", "deploy -c --verify if-possible"):
        assert "no key was given" in run(*command.split(), signed, code=1).err
    with pytest.raises(DunnageError, match="no key was given"):
        dunnage.deploy(signed, confirm=True)
    for command in ("deploy -c", "package deploy -c", "sign --overwrite --signing-key cosign.key"):
        assert "altered after" in run(*command.split(), altered(signed), code=1).err
    for command in ("inspect", "inspect sbom", "explain"):
        run(*command.split(), signed)
    assert runs() == 0

    run("deploy", signed, "-c", "--verify", "never")
    run("deploy", signed, "-c", code=1)
    assert "was not checked" in run("package", "deploy", signed, "-c").err
    extended = write(Path("extended"), {"dunnage.yaml": package({"name": "a"}, layers=["top"])})
    archive = run("create", extended, *SIGNING).out.strip()
    assert "no key was given" in run("package", "deploy", archive, "-c", code=1).err


def test_a_deployment_remembers_its_key(run, other_key):
    first, second, theirs = build("1", "."), build("2", "."), build("3", "other")
    unsigned = build("4")
    run("deploy", first, "-c", *OURS)
    assert "remembers" in run("deploy", second, "-c").err
    run("rollback", "one", "-c")
    Path("placed/one").unlink()
    run("drift", "one", "--fix", "-c")
    before = runs()
    for source in (unsigned, theirs, "./one", altered(second)):
        for command in ("plan", "deploy -c", "package deploy -c", "dev deploy"):
            assert "verified with a key" in run(*command.split(), source, code=1).err
    for config, source in (("verify = 'never'", unsigned), (f"public_key = '{THEIRS[1]}'", theirs)):
        Path("zarf-config.toml").write_text(f"[package]\n{config}\n")
        assert "verified with a key" in run("deploy", source, "-c", code=1).err
    Path("zarf-config.toml").unlink()
    assert runs() == before

    run("deploy", unsigned, "-c", "--verify", "never")
    run("deploy", unsigned, "-c", code=1)
    run("deploy", theirs, "-c", *THEIRS)
    run("plan", theirs)
    run("plan", second, code=1)
    run("remove", "one", "-c")
    run("deploy", unsigned, "-c")


def test_a_record_with_no_verdict_still_plans_its_own_package(run):
    first, second = build("1", "."), build("2", ".")
    run("deploy", first, "-c", "--verify", "never")
    records = Path(os.environ["DUNNAGE_HOME"]).rglob("*.json")
    (record,) = (each for each in records if "verifiedBy" in each.read_text())
    data = json.loads(record.read_text())
    del data["verifiedBy"]
    record.write_text(json.dumps(data))
    for command in ("deploy -c", "plan"):
        assert "was not checked" in run(*command.split(), first).err
    run("plan", second, code=1)


def test_the_machines_demand_holds_in_any_folder(run, other_key, monkeypatch):
    signed, theirs, unsigned = build("1", "."), build("2", "other"), build("3")
    machine = "[package]\npublic_key = 'cosign.pub'\nverify = 'always'\n"
    key = Path("cosign.pub").read_text()
    write(Path("home/.zarf"), {"zarf-config.toml": machine, "cosign.pub": key})
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    Path("other/cosign.pub").replace("cosign.pub")
    for own in (None, "verify = 'never'", "public_key = './cosign.pub'", "deploy.retries = 1"):
        if own:
            Path("zarf-config.toml").write_text(f"[package]\n{own}\n")
        for source, said in (
            (unsigned, "not signed"),
            (theirs, "match"),
            ("./one", "no signature"),
        ):
            for command in ("deploy -c", "package deploy -c", "dev deploy"):
                assert said in run(*command.split(), source, code=1).err
    monkeypatch.setenv("ZARF_CONFIG", "zarf-config.toml")
    assert "no signature" in run("plan", "./one", code=1).err
    assert runs() == 0
    run("plan", "./one", "--verify", "never")
    assert "signature matches" in run("deploy", signed, "-c").err

    for misspelt in ("[package]\nverfy = 'always'", "verify = true", "[package]\npublickey = 'a'"):
        Path("home/.zarf/zarf-config.toml").write_text(misspelt)
        assert "Did you mean package." in run("plan", signed, code=1).err


def test_a_signed_nested_package_needs_its_key(run):
    def nesting(**keys):
        held = {"name": "held", "package": {"source": str(signed.absolute()), **keys}}
        return write(Path("outer"), {"dunnage.yaml": package(held)})

    signed = build("1", ".")
    assert "no key was given" in run("create", nesting(), code=1).err
    assert "contradicts" in run("create", nesting(verify="never", key="../cosign.pub"), code=1).err
    run("create", nesting(verify="never"))
