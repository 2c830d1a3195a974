"""An encrypted store: what it refuses, and conversion beside writers and under interruption."""

import itertools
import json
import random
import secrets
from contextlib import contextmanager, suppress

import botocore.session
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import dunnage
from dunnage.state.encryption import kms
from dunnage.state.encryption.identities import using
from dunnage.state.encryption.keyring import Keyring
from dunnage.state.stores.base import KEYRING, Conflict, Locked, NoKey, overwrite, version_of
from dunnage.state.stores.local import FolderStore
from dunnage.state.stores.open import open_store
from tests.state.keys import alice, bob, is_encrypted, raw_values, refusal  # noqa: F401

# ruff: noqa: F811
ONE, TWO = "deployments/a/one", "deployments/b/two"
SERVERS = [pytest.param(each, marks=pytest.mark.slow) for each in ("s3", "cluster")]


def afresh(store):
    return open_store(store.address)


def values(store):
    store = afresh(store)
    return {key: store.get(key).data for key in store.keys("deployments")}


def plant(store, key, data):
    found = store.get_raw(key)
    store.put_raw(key, data, expected=found and found.version)


class Cut(BaseException):
    pass


@contextmanager
def around_write(number, before=None, after=None):
    """Call these around a directory store's write. Yield a list that is empty until then."""
    real, counter, reached = FolderStore.put_raw, itertools.count(), []

    def put_raw(*arguments, **keywords):
        if next(counter) != number:
            return real(*arguments, **keywords)
        reached.append(number)
        before and before()
        version = real(*arguments, **keywords)
        after and after()
        return version

    with pytest.MonkeyPatch.context() as patch, suppress(Cut):
        patch.setattr(FolderStore, "put_raw", put_raw)
        yield reached


def cut():
    raise Cut


@pytest.mark.parametrize("kind", ["folder", *SERVERS])
def test_a_store_is_converted_under_a_command_that_began_earlier(store, alice, bob, monkeypatch):
    large, keyless = secrets.token_bytes(1_000_000), afresh(store)
    first, second = store.put(ONE, b"one", expected=None), store.put(TWO, large, expected=None)
    assert keyless.get(ONE).version == first
    assert dunnage.encrypt_state([alice.public], store=store.address).rewritten == 2
    assert is_encrypted(store)

    third = store.put(ONE, b"three", expected=first)
    store.put("deployments/c/new", b"", expected=None)
    assert third == version_of(b"three") != store.get_raw(ONE).version
    with pytest.raises(Conflict):
        store.put(ONE, b"lost", expected=first)
    dunnage.rekey_state(add=[bob.public], store=store.address)
    store.put(ONE, b"four", expected=third)
    store.delete(TWO, expected=second)
    assert is_encrypted(store)

    before = raw_values(store)
    monkeypatch.delenv("DUNNAGE_IDENTITY")
    for key, expected in ((ONE, first), ("deployments/d/new", None)):
        with pytest.raises(NoKey):
            keyless.put(key, b"clear", expected=expected)
    with pytest.raises(NoKey, match="no key was given"):
        afresh(store).get("deployments/absent/record.json")
    assert raw_values(store) == before
    with using(bob.file):
        assert values(store) == {ONE: b"four", "deployments/c/new": b""}


@pytest.mark.parametrize("kind", ["folder", *SERVERS])
@pytest.mark.parametrize("has_key", [True, False])
@pytest.mark.parametrize("is_new", [True, False])
def test_a_write_that_a_conversion_overtakes_is_never_in_clear(
    store, kind, alice, monkeypatch, has_key, is_new
):
    before = {} if is_new else {ONE: b"old"}
    expected = None if is_new else store.put(ONE, b"old", expected=None)
    last_step = "put_clear" if kind == "folder" else "_write"
    real, landed = getattr(store, last_step), []

    def overtaken(key, data, *arguments, **keywords):
        dunnage.encrypt_state([alice.public], store=store.address, identity=alice.file)
        try:
            return real(key, data, *arguments, **keywords)
        finally:
            landed.append(is_encrypted(store))

    monkeypatch.setattr(store, last_step, overtaken)
    if not has_key:
        monkeypatch.delenv("DUNNAGE_IDENTITY")
    with suppress(NoKey):
        store.put(ONE, b"one", expected=expected)
    assert set(landed) == {True}
    with using(alice.file):
        assert values(store) == ({ONE: b"one"} if has_key else before)


@pytest.mark.parametrize("kind", ["folder", *SERVERS])
def test_a_value_that_a_conversion_has_yet_to_reach_is_not_replaced_in_clear(store, alice):
    version = store.put(ONE, b"old", expected=None)
    afresh(store).save_keyring(Keyring.succeeding(None, [alice.public], ""), replacing=None)
    store.put(ONE, b"new", expected=version)
    assert is_encrypted(store)
    assert values(store) == {ONE: b"new"}


@pytest.mark.parametrize("kind", SERVERS)
def test_the_key_of_a_killed_writer_reads_as_missing(store, monkeypatch):
    killed = afresh(store)
    monkeypatch.setattr(killed, "_write", lambda *_: cut())
    with suppress(Cut):
        killed.put(ONE, b"lost", expected=None)
    assert (store.get(ONE), store.keys("deployments")) == (None, [])
    store.put(ONE, b"x" * 16, expected=None)
    assert values(store) == {ONE: b"x" * 16}


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("rekey", [False, True], ids=["encrypt", "rekey"])
def test_a_conversion_can_be_cut_at_any_write(tmp_path, alice, bob, monkeypatch, rekey, when):
    monkeypatch.delenv("DUNNAGE_IDENTITY")
    chance = random.Random(7)
    for number in itertools.count():
        store = open_store(tmp_path / str(number))
        held = {f"deployments/d{n % 2}/{n}": chance.randbytes(n * 40) for n in range(5)}
        for key, data in held.items():
            store.put(key, data, expected=None)
        options = {"store": store.address, "identity": [alice.file, bob.file]}

        def convert(options=options):
            if rekey:
                return dunnage.rekey_state(add=[bob.public], remove=[alice.public], **options)
            return dunnage.encrypt_state([bob.public], **options)

        if rekey:
            dunnage.encrypt_state([alice.public], **options)
        with around_write(number, **{when: cut}) as reached:
            convert()
        with using(options["identity"]):
            assert values(store) == held
            for key in (chance.choice(sorted(held)), "deployments/d0/later"):  # work goes on
                held[key] = chance.randbytes(9)
                overwrite(afresh(store), key, held[key])
        with around_write(chance.randrange(7), **{when: cut}):
            convert()
        assert convert().recipients == (bob.public,)
        with using(bob.file):
            assert values(store) == held
            assert not afresh(store).keyring().is_unfinished
        assert len({json.loads(each)["key"] for each in raw_values(store).values()}) == 1
        with using(alice.file), pytest.raises(NoKey, match="no key here opens it"):
            values(store)
        if not reached:
            break
    assert number == 7  # the keyring, five values, and the keyring


def test_a_write_during_a_conversion_is_kept(store, alice):
    store.put(ONE, b"old", expected=None)
    with around_write(1, before=lambda: overwrite(store, ONE, b"new")):
        dunnage.encrypt_state([alice.public], store=store.address)
    assert is_encrypted(store)
    assert values(store) == {ONE: b"new"}


def test_what_was_planted_is_refused(store, alice, bob, tmp_path):
    other = open_store(tmp_path / "other")
    for each in (store, other):
        each.put(ONE, b"one", expected=None)
        each.put(TWO, b"two", expected=None)
        dunnage.encrypt_state([alice.public], store=each.address)
    earlier = store.get_raw(ONE).data
    dunnage.rekey_state(store=store.address)
    good = raw_values(store)
    for data, reason, can_be_taken_in in (
        (b"one", "is in clear", True),
        (earlier, "a key that has been replaced", True),
        (good[TWO], f"It was written as {TWO}", False),
        (other.get_raw(ONE).data, "a key that the store does not have", False),
        (good[ONE][:-60] + b'"}', "is damaged", False),
        (good[ONE][:40], "is damaged", False),
        (good[ONE].replace(b'"encrypted":1', b'"encrypted":2'), "Upgrade dunnage", False),
    ):
        plant(store, ONE, data)
        assert reason in refusal(values, store)
        assert reason in refusal(dunnage.rekey_state, store=store.address)
        if can_be_taken_in:
            assert dunnage.encrypt_state(force=True, store=store.address).rewritten == 1
            assert values(store)[ONE] == b"one"
    plant(store, ONE, good[ONE])

    plant(store, KEYRING, good[KEYRING].replace(alice.public.encode(), bob.public.encode()))
    assert dunnage.rekey_state(store=store.address).recipients == (alice.public,)
    store.delete_raw(KEYRING, expected=store.get_raw(KEYRING).version)
    assert f"its {KEYRING} is missing" in refusal(values, store)
    assert "is missing" in refusal(dunnage.encrypt_state, [alice.public], store=store.address)


def test_nobody_locks_themselves_out_and_bad_keys_change_nothing(store, alice, bob):
    def encrypt(*recipients):
        return refusal(dunnage.encrypt_state, recipients, store=store.address)

    def rekey(**change):
        return refusal(dunnage.rekey_state, store=store.address, **change)

    store.put(ONE, b"one", expected=None)
    store.put("notes.txt", b"not dunnage's", expected=None)
    before, secret = raw_values(store), alice.file.read_text().split()[-1]
    assert "locked out" in encrypt(bob.public)
    assert "no recipient" in encrypt()
    assert "is not a recipient" in encrypt(alice.public, bob.public[:-1])
    for private in (secret, str(alice.file)):
        assert "a private key was given" in encrypt(private)
        assert secret not in encrypt(private)
    assert "not encrypted" in rekey()
    with store.lock("a", "dunnage deploy"), pytest.raises(Locked):
        dunnage.encrypt_state([alice.public], store=store.address)
    assert raw_values(store) == before

    dunnage.encrypt_state([alice.public], store=store.address)
    before = raw_values(store)
    assert before["notes.txt"] == b"not dunnage's"
    assert "already encrypted" in encrypt(alice.public, bob.public)
    assert "locked out" in rekey(add=[bob.public], remove=[alice.public])
    assert "no recipient" in rekey(remove=[alice.public])
    assert "is not a recipient of" in rekey(remove=[bob.public])
    assert raw_values(store) == before


def test_identities_are_files_or_text_of_age_or_ssh(store, alice, tmp_path, monkeypatch):
    ssh, form = Ed25519PrivateKey.generate(), serialization
    public = ssh.public_key().public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH)
    private = ssh.private_bytes(form.Encoding.PEM, form.PrivateFormat.OpenSSH, form.NoEncryption())
    (team := tmp_path / "team").write_text(f"# us\n{alice.public}\n{public.decode()} me@here\n")
    store.put(ONE, b"one", expected=None)
    assert len(dunnage.encrypt_state([str(team)], store=store.address).recipients) == 2
    for given in (private.decode(), alice.file.read_text(), f"{tmp_path}/absent:{alice.file}"):
        monkeypatch.setenv("DUNNAGE_IDENTITY", given)
        assert values(store) == {ONE: b"one"}
    monkeypatch.setenv("DUNNAGE_IDENTITY", alice.file.read_text()[:-4])
    assert "is not an age identity" in (said := refusal(values, store))
    assert "AGE-SECRET" not in said


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3"])
def test_kms_is_asked_once_and_old_versions_are_named(store, bucket, bob, monkeypatch):
    aws, calls, events = botocore.session.Session(), [], []
    service = aws.create_client("kms", "eu-north-1")
    arn = service.create_key()["KeyMetadata"]["Arn"]
    aws.create_client("s3", "us-east-1").put_bucket_versioning(
        Bucket=bucket, VersioningConfiguration={"Status": "Enabled"}
    )
    real = kms._call
    monkeypatch.setattr(kms, "_call", lambda *a, **k: calls.append(a[0]) or real(*a, **k))
    store.put(ONE, b"one", expected=None)
    assert "KMS did not encrypt" in refusal(dunnage.encrypt_state, [f"{arn}0"], store=store.address)
    calls.clear()
    dunnage.encrypt_state([arn, bob.public], store=store.address, on_event=events.append)
    assert "versioning may keep the earlier objects" in events[0].problem.summary
    for number in range(5):
        overwrite(afresh(store), TWO, b"%d" % number)
    assert (values(store), calls) == ({ONE: b"one", TWO: b"4"}, ["encrypt", "decrypt"])

    monkeypatch.setenv("AWS_ENDPOINT_URL_KMS", "not a URL")
    assert "KMS did not decrypt" in refusal(values, store)
    with using(bob.file):
        assert values(store)[ONE] == b"one"
