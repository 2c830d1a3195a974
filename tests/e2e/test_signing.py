"""Signatures, against the real cosign and an archive that Zarf signed."""

import os
import pty
import random
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

import dunnage
from dunnage import disk
from dunnage.archive import frames, index
from dunnage.archive.content_store import ContentStore
from dunnage.archive.reader import Archive
from dunnage.archive.writer import ArchiveEntry, write_archive
from dunnage.cli import main
from dunnage.errors import DunnageError
from dunnage.events import ignore
from tests.bed.cli import CHECKOUT, Cli, Done, package, write
from tests.bed.offline import network_namespace
from tests.bed.programs import COSIGN

ZARF = CHECKOUT / "tests/fixtures/zarf"
SIGNED = ZARF / "zarf-package-signed-image-amd64-1.0.0.tar.zst"
SAMPLER = ZARF / "zarf-package-sampler-amd64-1.0.0.tar.zst"
PASSWORD = "correct hørse"
SIGNING = ("--signing-key", "cosign.key")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """In this process, in a folder that has a pair of keys."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COSIGN_PASSWORD", PASSWORD)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments, code=0):
        done = Done(main(list(map(str, arguments))), *capfd.readouterr())
        assert done.code == code, done.text
        assert PASSWORD not in done.text
        return done

    run("tools", "gen-key")
    return run


def placing(name, **keys):
    """A package that places the file `placed/NAME`, and says so in the file `log`."""
    component = {
        "name": name,
        "required": True,
        "files": [{"source": "cargo", "target": f"placed/{name}"}],
        "actions": {"onDeploy": {"before": [{"cmd": f"echo {name} >> log"}]}},
    }
    definition = package(component, name=name)
    definition["metadata"] |= keys
    return write(Path(name), {"dunnage.yaml": definition, "cargo": f"cargo of {name}\n"})


def rewritten(archive, target, **signatures):
    """A copy with these signatures in place of its own."""
    store = ContentStore(Path("store").absolute())
    with Archive(Path(archive)) as opened:
        blobs = {name: store.add_bytes(opened.read(name)) for name in opened.checksums}
        definition = signatures.pop("definition", opened.definition)
    names = {"bundle": "zarf.bundle.sig", "legacy": "zarf.yaml.sig"}
    blobs |= {names[key]: store.add_bytes(data) for key, data in signatures.items()}
    entries = {name: ArchiveEntry(store.path(blob.digest), blob) for name, blob in blobs.items()}
    write_archive(
        Path(target), definition=definition, entries=entries, frame_cache=None, emit=ignore
    )
    return target


@pytest.mark.slow
def test_cosign_and_dunnage_take_each_others_keys_and_signatures(run, programs):
    programs.require(COSIGN)
    with network_namespace() as prefix:

        def cosign(*arguments, code=0):
            command = [*prefix, programs.bin / "cosign", *arguments]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == code, done.stderr

        cosign("generate-key-pair", "--output-key-prefix", "theirs")
        subprocess.run(["openssl", "genrsa", "-out", "rsa.pem", "2048"], check=True)
        cosign("import-key-pair", "--key", "rsa.pem", "--output-key-prefix", "rsa")
        archive = run("create", placing("one")).out.strip()
        checking = ("verify-blob", "--bundle", "zarf.bundle.sig", "--insecure-ignore-tlog")
        for key in ("rsa", "cosign", "theirs"):
            run("package", "sign", archive, "--signing-key", f"{key}.key", "--overwrite")
            subprocess.run(["tar", f"-I{programs.bin}/zstd", "-xf", archive], check=True)
            cosign(*checking, "--key", f"{key}.pub", "zarf.yaml")
            run("verify", archive, "--key", f"{key}.pub")
        cosign(*checking, "--key", "cosign.pub", "zarf.yaml", code=1)

        signing = ("sign-blob", "--key=cosign.key", "--use-signing-config=false", "--tlog-upload=0")
        cosign(*signing, "--bundle=bundle", "zarf.yaml")
        cosign(*signing, "--new-bundle-format=false", "--output-signature=legacy", "zarf.yaml")
    for form in ("bundle", "legacy"):
        copy = rewritten(archive, f"{form}.tar", **{form: Path(form).read_bytes()})
        run("verify", copy, "-k", "cosign.pub")
        assert "does not match" in run("verify", copy, "-k", "theirs.pub", code=1).err


def test_zarfs_archives_are_verified_and_signed(run):
    found = run("package", "verify", SIGNED, "-k", ZARF / "signed-image.pub", "--json").json
    assert (found["package"]["name"], found["entries"]) == ("signed-image", 5)
    assert "does not match" in run("verify", SIGNED, "-k", "cosign.pub", code=1).err
    assert "signed already" in run("sign", SIGNED, *SIGNING, "-o", "out", code=1).err
    for archive in (SIGNED, SAMPLER):
        ours = run("sign", archive, *SIGNING, "-o", "out", "--overwrite").out.strip()
        run("verify", ours, "-k", "cosign.pub")
        before, after = (dunnage.inspect(each).definition for each in (archive, ours))
        assert before | {"build": after["build"]} == after
        assert after["build"]["signed"]
        assert after["build"]["provenanceFiles"] == ["checksums.txt", "zarf.bundle.sig"]
        assert [each["version"] for each in after["build"]["versionRequirements"]].count(
            "v0.71.0"
        ) == 1


def test_a_key_keeps_out_all_that_it_did_not_sign(run, monkeypatch):
    unsigned = run("create", placing("one")).out.strip()
    signed = run("create", "one", *SIGNING, "-o", "signed").out.strip()
    with Archive(Path(signed)) as opened:
        bundle, definition = opened.provenance("zarf.bundle.sig"), opened.definition
    altered = definition.replace(b"echo one", b"echo two")
    keyless = bundle.replace(b'"publicKey"', b'"certificate"')
    key = ("--key", "cosign.pub")
    for arguments, said in (
        ((unsigned, *key), "is not signed"),
        ((rewritten(signed, "stripped.tar"), *key), "is not signed"),
        ((rewritten(signed, "altered.tar", bundle=bundle, definition=altered), *key), "not match"),
        ((rewritten(signed, "cut.tar", bundle=bundle[:50]), *key), "is damaged"),
        ((rewritten(signed, "keyless.tar", bundle=keyless), *key), "keyless"),
        ((signed, "--key", ZARF / "signed-image.pub"), "does not match"),
        ((signed, "--key", "cosign.key"), "is a private key"),
        ((signed, "--key", "http://127.0.0.1:1/a"), "keys at http://"),
        ((signed, "--key", ""), "it is empty"),
        (("one", *key), "no signature"),
        (("--verify", signed), "no key was given"),
        ((unsigned, "--verify", "always"), "it is not signed"),
    ):
        assert said in run("deploy", "-c", *arguments, code=1).err
    for command in ("plan", "inspect", "inspect sbom", "package inspect images", "p d", "remove"):
        assert "is not signed" in run(*command.split(), unsigned, *key, code=1).err
    Path("zarf-config.toml").write_text("[package]\npublic_key = 'cosign.pub'\nverify = true\n")
    assert "is not signed" in run("package", "deploy", unsigned, "-c", code=1).err
    assert not Path("log").exists()

    assert "signature matches" in run("package", "deploy", signed, "-c").err
    assert Path("placed/one").read_text() == "cargo of one\n"
    assert "was not checked" in run("plan", unsigned, "--skip-signature-validation").err
    run("sign", unsigned, *SIGNING)
    Path("zarf-config.toml").write_text("[package]\nverify = 'never'\n")
    run("plan", "stripped.tar", *key, code=1)
    Path("zarf-config.toml").unlink()
    assert "the key that one remembers" in run("plan", signed).err
    monkeypatch.setenv("PUBLIC", Path("cosign.pub").read_text())
    run("verify", unsigned, "-k", "env://PUBLIC")


def test_no_spelling_gets_around_a_key(run):
    unsigned = run("create", placing("one")).out.strip()
    Path("zarf-config.toml").write_text("[package]\npublic_key = 'cosign.pub'\nverify = true\n")
    assert "is not signed" in run("dev", "deploy", unsigned, code=1).err
    assert not Path("log").exists()
    run("dev", "deploy", "one")
    for command in ("remove -c", "package remove -c", "plan --destroy"):
        assert "no signature" in run(*command.split(), "./one", "-k", "cosign.pub", code=1).err
    run("remove", "./one", "-c")


def test_inputs_are_not_overwritten_and_urls_are_no_folders(run):
    (placing("one") / "cargo").write_bytes(random.Random(2).randbytes(1_500_000))
    first = run("create", "one", *SIGNING, "-m", "1").out.strip()
    second, key = first.replace("part000", "part001"), ("-k", "cosign.pub")
    for flag in ("--out", "--html"):
        for target in (first, second, "cosign.pub"):
            assert "would overwrite" in run("plan", first, *key, flag, target, code=1).err
    run("deploy", first, *key, "-c")
    assert "Removed one" in run("remove", second, *key, "-c").text
    nowhere = "127.0.0.1:1/one:1"
    assert "a directory" in run("pull", f"oci://{nowhere}", "-o", f"oci://{nowhere}", code=1).err
    assert "a directory" in run("create", "one", "-o", f"https://{nowhere}", code=1).err
    said = run("create", "one", "--differential", f"https://{nowhere}", code=1).err
    assert "dunnage pull" in said


def test_the_architecture_that_was_asked_for_is_the_one_checked(run, oci_registry, monkeypatch):
    place, key = f"oci://{oci_registry.host}/team", ("-k", "cosign.pub")
    run("create", placing("one"), "-a", "amd64", *SIGNING, "-o", place)
    run("create", "one", "-a", "arm64", "-o", place)
    source = f"{place}/one:1.0.0"
    run("verify", source, "-a", "amd64", *key)
    for command in ("verify", "package inspect sbom", "package inspect documentation"):
        assert "is not signed" in run(*command.split(), source, "-a", "arm64", *key, code=1).err
    monkeypatch.setenv("ZARF_ARCHITECTURE", "arm64")
    assert "is not signed" in run("verify", source, *key, code=1).err
    assert "arm64" in run("pull", source).out
    assert "checksum" in run("verify", SIGNED, *key, "--shasum", "0" * 64, code=1).err


def test_passwords_and_key_files(run, monkeypatch):
    assert Path("cosign.key").stat().st_mode & 0o077 == 0
    assert "exists already" in run("tools", "gen-key", code=1).err
    monkeypatch.setenv("COSIGN_PASSWORD", "wrong")
    assert "does not open" in run("create", placing("one"), *SIGNING, code=1).err
    assert "cosign's format" in run("create", "one", "--signing-key=cosign.pub", code=1).err
    assert not list(Path().glob("*.zst"))
    archive = run("create", "one", *SIGNING, "--signing-key-pass", PASSWORD).out.strip()
    monkeypatch.delenv("COSIGN_PASSWORD")
    assert "COSIGN_PASSWORD" in run("tools", "gen-key", "--overwrite", code=1).err
    dunnage.sign(archive, signing_key="cosign.key", password=lambda: PASSWORD, overwrite=True)
    assert dunnage.verify(archive, key="cosign.pub").package.name == "one"


def test_signing_compresses_only_the_end_and_is_reproducible(run, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    (placing("big") / "cargo").write_bytes(random.Random(1).randbytes(9 << 20))
    archive = Path(run("create", "big").out.strip())
    at_once = Path(run("create", "big", *SIGNING, "-o", "signed").out.strip())
    compressed, compress = [], frames.compress
    monkeypatch.setattr(frames, "compress", lambda d: compressed.append(len(d)) or compress(d))
    run("sign", archive, *SIGNING)
    assert 0 < sum(compressed) < 50_000
    with archive.open("rb") as file:
        assert "zarf.bundle.sig" in index.load(file.fileno()).places
    verified = [dunnage.verify(each, key="cosign.pub") for each in (archive, at_once)]
    assert verified[0] == verified[1]

    small = run("create", "big", "--differential", archive, "-o", "small").out.strip()
    run("sign", small, *SIGNING)
    assert Path(small).stat().st_size < 10_000
    run("deploy", small, "-c", "-k", "cosign.pub")
    assert Path("placed/big").stat().st_size == 9 << 20


def test_create_checks_the_key_of_a_nested_package(run):
    def nesting(source):
        held = {"name": "held", "package": {"source": f"../{source}", "key": "../cosign.pub"}}
        return write(Path("outer"), {"dunnage.yaml": package(held)})

    archive = run("create", placing("inner")).out.strip()
    for source in (archive, "inner"):
        said = run("create", nesting(source), code=1).err
        assert "is not signed" in said
        assert "dunnage.yaml:" in said
    run("sign", archive, *SIGNING)
    run("create", nesting(archive))


@pytest.mark.slow
@pytest.mark.parametrize("uncompressed", [True, False])
def test_a_changed_byte_is_refused_or_has_no_effect(run, monkeypatch, uncompressed):
    inner = {"name": "held", "required": True, "package": {"source": f"../{placing('inner')}"}}
    outer = placing("outer", uncompressed=uncompressed)
    definition = dunnage.inspect(outer).definition
    definition = package(*definition["components"], inner, name="outer")
    definition["metadata"]["uncompressed"] = uncompressed
    write(outer, {"dunnage.yaml": definition})
    archive = dunnage.create(outer, signing_key="cosign.key")
    whole, chance = archive.read_bytes(), random.Random(6)
    if uncompressed:
        with Archive(archive) as opened:
            places = opened._catalog.places.values()
        spans = [s for p in places for s in ((p.header, p.content), *[(p.content, p.end)] * 8)]
    else:
        start = len(whole) - int.from_bytes(whole[-16:-12], "little")
        spans = [(0, start)] * 40 + [(start, len(whole))] * 20

    def outcome(data):
        """On a machine that has seen no other copy."""
        for made in ("log", "placed", "machine"):
            disk.remove_tree(Path(made))
        for name in ("DUNNAGE_HOME", "DUNNAGE_CACHE"):
            monkeypatch.setenv(name, str(Path.cwd() / "machine" / name))
        archive.write_bytes(data)
        try:
            dunnage.deploy(archive, key="cosign.pub", confirm=True)
        except DunnageError:
            assert not Path("log").exists()
            assert not Path("placed").exists()
            return None
        return {str(each): each.read_text() for each in (Path("log"), *Path("placed").iterdir())}

    expected = outcome(whole)
    assert expected["placed/inner"] == "cargo of inner\n"
    assert sorted(expected["log"].split()) == ["inner", "outer"]
    outcomes = []
    for span in spans:
        changed = bytearray(whole)
        changed[chance.randrange(*span)] ^= chance.randrange(1, 256)
        outcomes.append(outcome(changed))
        if not uncompressed and span[0]:
            # A careful forger corrects the index's own checksum.
            changed[-12:-8] = zlib.crc32(changed[start:-16]).to_bytes(4, "little")
            outcomes.append(outcome(changed))
    assert all(each in (None, expected) for each in outcomes)
    assert None in outcomes
    assert expected in outcomes


def test_a_signature_travels_through_registries_and_parts(run, oci_registry):
    (placing("one") / "cargo").write_bytes(random.Random(2).randbytes(1_500_000))
    unsigned, key = run("create", "one").out.strip(), ("-k", "cosign.pub")
    place = (f"oci://{oci_registry.host}/team", "--plain-http")
    plain = run("publish", unsigned, *place, "--tag", "plain").out.strip()
    signed = run("publish", unsigned, *place, *SIGNING).out.strip()
    for command in ("pull", "plan"):
        assert "is not signed" in run(command, plain, "--plain-http", *key, code=1).err
    run("verify", signed, "--plain-http", *key)
    run("verify", run("pull", signed, "--plain-http", "-o", "pulled", *key).out.strip(), *key)
    first_part = run("create", "one", *SIGNING, "-m", "1", "-o", "parts").out.strip()
    assert first_part.endswith(".part000")
    run("verify", first_part, *key)


@pytest.mark.slow
def test_passwords_are_asked_for_and_not_echoed(tmp_path):
    def typing(*arguments, prompts):
        ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stderr"), theirs)
        cli = Cli(tmp_path, {"COSIGN_PASSWORD": None})
        process, shown = cli.start(*arguments, **streams), b""
        os.close(theirs)
        for prompt in prompts:
            while prompt not in shown:
                shown += os.read(ours, 4096)
            os.write(ours, b"hunter2\n")
        with suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
        os.close(ours)
        assert b"hunter2" not in shown
        return cli.finish(process).out.strip()

    typing("tools", "gen-key", prompts=(b"new key", b"Again"))
    archive = typing("sign", SAMPLER, *SIGNING, "-o", tmp_path, prompts=(b"signing key",))
    assert dunnage.verify(archive, key=tmp_path / "cosign.pub").package.name == "sampler"
