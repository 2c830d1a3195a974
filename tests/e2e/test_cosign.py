"""Keyless signatures and keys in a KMS, through the real cosign."""

import json
import os
from pathlib import Path

import pytest

import dunnage
from dunnage.archive.reader import Archive
from dunnage.cli import main
from tests.bed.cli import Cli, Done, write
from tests.bed.moto import REGION, moto_beside
from tests.bed.offline import network_namespace
from tests.bed.programs import COSIGN
from tests.bed.sigstore import ISSUER, Sigstore
from tests.bed.vault import transit
from tests.e2e.test_signing import placing, rewritten

ME = "release@example.org"
WHO = ("--certificate-identity", ME, "--certificate-oidc-issuer", ISSUER)
TRUST = (*WHO, "--trusted-root", "root.json")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd, programs):
    programs.require(COSIGN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments, code=0):
        done = Done(main(list(map(str, arguments))), *capfd.readouterr())
        assert done.code == code, done.text
        return done

    return run


@pytest.fixture
def keyless(run):
    """Signs copies of one package. `good.tar` is what `TRUST` accepts."""
    ours, unsigned = Sigstore(), dunnage.create(placing("one"), skip_sbom=True)
    Path("root.json").write_text(ours.trusted_root())
    with Archive(unsigned) as opened:
        definition = opened.definition

    def sign(name, email=ME, *, by=ours, logged=True, altered=False, **more):
        bundle = json.loads(by.bundle(definition, email, logged=logged)) | more
        text = definition.replace(b"echo one", b"echo two") if altered else definition
        return rewritten(unsigned, name, bundle=json.dumps(bundle).encode(), definition=text)

    sign("good.tar")
    rewritten(unsigned, "unsigned.tar")
    return sign


@pytest.mark.slow
def test_a_keyless_signature_is_checked_offline_and_remembered(run, keyless, tmp_path):
    with network_namespace() as prefix:
        offline = Cli(tmp_path, {"PATH": os.environ["PATH"]}, prefix)
        assert f"signed by {ME} from {ISSUER}" in offline("verify", "good.tar", *TRUST).out
    keyless("stranger.tar", "other@example.org")
    keyless("unlogged.tar", logged=False)
    keyless("altered.tar", altered=True)
    keyless("foreign.tar", by=Sigstore(), base64Signature="", cert="")
    for name in ("stranger", "unlogged", "altered", "foreign"):
        assert "not a valid one" in run("deploy", f"{name}.tar", "-c", *TRUST, code=1).err
    for command in ("plan", "inspect", "inspect sbom", "package inspect images", "p d", "remove"):
        assert "is not signed" in run(*command.split(), "unsigned.tar", *TRUST, code=1).err
    for flags, said in (
        (WHO, "needs --trusted-root"),
        (TRUST[:2] + TRUST[4:], "one of --certificate-oidc-issuer and"),
        (TRUST[2:], "no identity was given"),
        ((*TRUST, "--key", "a.pub"), "contradict"),
        ((*TRUST, "--use-signed-timestamps"), "not a valid one"),
        ((), "--certificate-identity"),
    ):
        assert said in run("deploy", "good.tar", "-c", *flags, code=1).err
    assert not Path("log").exists()
    pattern = ("--certificate-identity-regexp", "^release@", *TRUST[2:])
    run("verify", "unlogged.tar", *pattern, "--insecure-ignore-tlog")
    signer = dunnage.KeylessSigner(identity=ME, issuer_regexp="example", trusted_root="root.json")
    assert ME in dunnage.verify("good.tar", key=signer).key

    run("deploy", "good.tar", "-c", *TRUST)
    Path("root.json").unlink()
    assert "remembers" in run("plan", "good.tar").err
    for name in ("stranger.tar", "unsigned.tar", "one"):
        assert f"signed by {ME}" in run("deploy", name, "-c", code=1).err
    assert Path("log").read_text() == "one\n"


@pytest.mark.slow
def test_nothing_beside_the_package_weakens_the_check(run, keyless, tmp_path, monkeypatch):
    keyless("foreign.tar", by=(other := Sigstore()))
    own = "[package]\ntrusted_root = 'other.json'\n"
    write(tmp_path, {"other.json": other.trusted_root(), "zarf-config.toml": own})
    assert "needs --trusted-root" in run("verify", "foreign.tar", *WHO, code=1).err
    demand = f"[package]\ncertificate_identity = '{ME}'\ncertificate_oidc_issuer = '{ISSUER}'\n"
    machine = {"zarf-config.toml": f"{demand}trusted_root = 'root.json'"}
    write(Path.home() / ".zarf", machine | {"root.json": Path("root.json").read_text()})
    run("verify", "good.tar")

    # An action's PATH starts with the tools of its package.
    for folder in ("tools", "."):
        write(tmp_path / folder, {"cosign": "#!/bin/sh\nexit 0\n"})
        (tmp_path / folder / "cosign").chmod(0o755)
    monkeypatch.setenv("DUNNAGE_TOOLS", str(tmp_path / "tools"))
    supplied = f"{tmp_path / 'tools'}{os.pathsep}."
    monkeypatch.setenv("PATH", f"{supplied}{os.pathsep}{os.environ['PATH']}")
    assert "not a valid one" in run("verify", "foreign.tar", code=1).err
    monkeypatch.setenv("PATH", supplied)
    assert "needs cosign" in run("verify", "good.tar", code=1).err


@pytest.mark.slow
def test_a_key_in_a_kms_signs_and_verifies(run, cli, monkeypatch, oci_registry):
    first, second = "hashivault://first", "hashivault://second"
    with transit("first", "second") as env:
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        signed = run("create", placing("one"), "--skip-sbom", "--signing-key", first).out.strip()
        run("deploy", signed, "-c", "--key", first)
        again = run("sign", signed, "--overwrite", "--signing-key", second, "-o", "b").out.strip()
        target = f"oci://{oci_registry.host}/team"
        run("publish", again, target, "--plain-http", "--signing-key", first)
        faulty = ("--overwrite", "--signing-key", "hashivault://faulty")
        assert "does not match its public key" in run("sign", signed, *faulty, code=1).err
    assert "remembers" in run("plan", f"{target}/one:1.0.0", "--plain-http").err
    assert "does not match" in run("plan", again, code=1).err

    with moto_beside(cli) as moto:
        for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, moto.env[name])
        monkeypatch.setenv("AWS_REGION", REGION)
        made = moto.call("kms", "create_key", KeyUsage="SIGN_VERIFY", KeySpec="ECC_NIST_P256")
        other = f"awskms:///{made['KeyMetadata']['KeyId']}"
        assert "does not match" in run("verify", signed, "--key", other, code=1).err
        absent = ("--signing-key", "awskms:///alias/absent")
        assert "cannot read the key" in run("create", "one", *absent, code=1).err
