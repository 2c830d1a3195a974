"""Keys for tests of encrypted stores."""

from dataclasses import dataclass
from pathlib import Path

import pyrage
import pytest

from dunnage import DunnageError


@dataclass(frozen=True)
class Key:
    file: Path
    public: str


def new_key(folder, name):
    identity = pyrage.x25519.Identity.generate()
    (file := folder / f"{name}.key").write_text(f"# created: today\n{identity}\n")
    return Key(file, str(identity.to_public()))


@pytest.fixture
def alice(tmp_path, monkeypatch):
    """The key of whoever runs the test."""
    key = new_key(tmp_path, "alice")
    monkeypatch.setenv("DUNNAGE_IDENTITY", str(key.file))
    return key


@pytest.fixture
def bob(tmp_path):
    return new_key(tmp_path, "bob")


def raw_values(store):
    return {key: store.get_raw(key).data for key in store.keys()}  # noqa: SIM118


def is_encrypted(store):
    values = raw_values(store).values()
    return bool(values) and all(b'"age":"-----BEGIN AGE ENCRYPTED FILE' in each for each in values)


def refusal(call, *arguments, **options):
    with pytest.raises(DunnageError) as raised:
        call(*arguments, **options)
    return str(raised.value)
