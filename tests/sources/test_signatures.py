"""The signatures on providers and engine releases, and the hashes in a module's lock file."""

# ruff: noqa: F811

import json
import os
from dataclasses import replace

import pysequoia
import pytest

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.sources import gpg
from dunnage.sources.engines import PUBLISHERS
from dunnage.sources.lock import LockFile
from tests.bed.cli import CHECKOUT
from tests.bed.programs import GNUPG
from tests.bed.registry import Signer, zip_of
from tests.sources.test_logins import init
from tests.sources.test_programs import engine, path, publish  # noqa: F401 (fixtures)
from tests.sources.test_providers import HERE, OTHER_H1, TARGET, fetch, package, toy  # noqa: F401

SUMS = "/files/acme/toy/terraform-provider-toy_1.0.0_SHA256SUMS"


def list_keys(registry, *keys):
    place = f"/v1/providers/acme/toy/1.0.0/download/{HERE}"
    listed = {"gpg_public_keys": [{"ascii_armor": each} for each in keys]}
    registry.add_json(place, json.loads(registry.replies[place].body) | {"signing_keys": listed})


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda r: list_keys(r, Signer().public, r.signer.public), None),
        (lambda r: r.add_file(SUMS, r.replies[SUMS].body + b"\n"), "of other content"),
        (lambda r: list_keys(r, Signer().public), "signed by another key"),
        (lambda r: r.add_file(f"{SUMS}.sig", ""), "no signature that can be checked"),
        (lambda r: list_keys(r, "not a key"), "signed by another key"),
        (list_keys, "lists no signing key"),
    ],
)
def test_a_provider_is_refused_where_init_refuses_it(build, registry, toy, programs, change, fault):
    published = toy("1.0.0")
    change(registry)
    done = init(programs.engine("opentofu"), build.folder / "root", published.address)
    assert bool(done.returncode) == bool(fault)
    if fault:
        with pytest.raises(DunnageError, match=f"(?s)signature of .* is not valid.*{fault}"):
            fetch(build, published.address)
    else:
        assert (fetch(build, published.address).h1, build.warnings) == (published.h1, [])


def test_a_provider_that_nobody_signed(build, registry, toy, monkeypatch):
    address = toy("1.0.0").address
    list_keys(registry)
    registry.add_file(f"{SUMS}.sig", "")
    with monkeypatch.context() as patch:
        patch.setenv("OPENTOFU_ENFORCE_GPG_VALIDATION", "true")
        with pytest.raises(DunnageError, match="lists no signing key"):
            fetch(build, address)
    fetch(build, address)
    assert build.warnings == [f"{registry.host} lists no signing key for {address}"]


@pytest.mark.parametrize("name", ["expired", "renewed", "old"])
def test_keys_that_the_engines_still_accept(build, name):
    """One had expired when it signed, one was renewed later, and one is DSA with SHA-1."""
    stem = CHECKOUT / "tests" / "fixtures" / "pgp" / name
    key, signature = stem.with_suffix(".asc").read_text(), stem.with_suffix(".sig").read_bytes()
    assert gpg.signature_fault(b"sums\n", signature, [key], build.fetcher) is None
    assert gpg.signature_fault(b"other\n", signature, [key], build.fetcher)


def test_a_machine_with_no_gpgv_fetches_one(build, programs, monkeypatch):
    programs.require(GNUPG)
    monkeypatch.setenv("PATH", str(build.folder))
    monkeypatch.setattr(os, "defpath", "")
    signer = Signer()
    assert gpg.signature_fault(b"a", signer.sign("a"), [signer.public], build.fetcher) is None
    assert build.fetcher.lock.added == []


def test_a_release_must_be_signed_by_its_maker(build, registry, publish, engine_name, monkeypatch):
    archive = publish(engine_name, "1.9.0")
    monkeypatch.delenv(f"DUNNAGE_{engine_name.upper()}_RELEASES_KEY")
    maker = replace(PUBLISHERS[engine_name], key_url=f"{registry.url}/maker/key.asc")
    monkeypatch.setitem(PUBLISHERS, engine_name, maker)
    with pytest.raises(DunnageError, match=r"A mirror may hold it as key\.asc"):
        engine(build, name=engine_name)

    registry.add_file("/key.asc", registry.signer.public)
    with pytest.raises(DunnageError, match=r"(?s)Do not use this release.*signed by another key"):
        engine(build, name=engine_name)

    registry.replies["/maker/key.asc"] = registry.replies.pop("/key.asc")
    fingerprint = pysequoia.Cert.from_bytes(registry.signer.public.encode()).fingerprint.upper()
    monkeypatch.setitem(PUBLISHERS, engine_name, replace(maker, fingerprint=fingerprint))
    build.again()
    first = engine(build, name=engine_name)

    disk.remove_tree(build.cache)
    build.again(upgrade=True)
    for place in [each for each in registry.replies if each.endswith("sig")]:
        del registry.replies[place]
    with pytest.raises(DunnageError, match="signature is missing"):
        engine(build, name=engine_name)

    # The lock file vouches for the same bytes, so an older mirror goes on working.
    registry.requests.clear()
    build._start(LockFile.read(build.lock_file))
    assert engine(build, name=engine_name) == first
    assert (f"/{archive}", None) in registry.requests


@pytest.mark.parametrize(
    ("namespace", "mirrored_as", "refused"),
    [
        ("acme", "registry.opentofu.org", True),
        ("hashicorp", "registry.terraform.io", True),
        ("hashicorp", "registry.opentofu.org", False),  # OpenTofu's own build
    ],
)
def test_the_other_engines_lock_file(build, tmp_path, namespace, mirrored_as, refused):
    name = f"{mirrored_as}/{namespace}/toy/terraform-provider-toy_1.0.0_{TARGET}.zip"
    disk.write_private(tmp_path / name, zip_of(package("1.0.0")))
    locked = {"locked_hashes": (OTHER_H1,), "locked_under": "registry.terraform.io"}
    address = f"registry.opentofu.org/{namespace}/toy"
    if refused:
        with pytest.raises(DunnageError, match="matches no hash in the module's lock file"):
            fetch(build, address, tmp_path, **locked)
    else:
        assert fetch(build, address, tmp_path, **locked).carried.version == "1.0.0"
