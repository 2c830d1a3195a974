"""The cluster's store keeps whole values, however they are cut up and wherever a writer dies."""

import base64
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dunnage.errors import DunnageError
from dunnage.state.stores import kubernetes
from dunnage.state.stores.base import overwrite
from tests.archive.samples import noise
from tests.properties.in_memory import Killed, Secrets
from tests.properties.seeded import examples

KEYS = ["deployments/dev/nodes/a/state.tfstate", "deployments/dev/nodes/b/state.tfstate"]
# gzip adds 23 bytes to noise, so 41 and 105 fill their last chunk exactly.
SIZES = st.sampled_from([0, 40, 41, 42, 105, 106]) | st.integers(0, 400)
VALUES = st.builds(noise, SIZES, st.integers(0, 3))
CHANGES = st.tuples(st.sampled_from(KEYS), VALUES | st.none(), st.none() | st.integers(0, 9))


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(kubernetes, "CHUNK_BYTES", 64)


def value_of(secrets, key):
    stored = secrets.store().get(key)
    return stored and stored.data


@examples(60)
@given(st.lists(CHANGES, min_size=1, max_size=8))
def test_a_value_is_the_old_or_the_new_and_no_chunk_is_left_over(history):
    secrets, expected = Secrets(), dict.fromkeys(KEYS)
    for key, value, dies_after in history:
        allowed, secrets.changes_left = [value], dies_after
        try:
            overwrite(secrets.store(), key, value)
        except Killed:
            allowed.append(expected[key])
        secrets.changes_left, expected[key] = None, value_of(secrets, key)
        assert expected[key] in allowed

    secrets.store()._tidy("deployments/dev")  # as taking the lock does
    assert {key: value_of(secrets, key) for key in KEYS} == expected
    assert secrets.store().keys() == [key for key in KEYS if expected[key] is not None]
    heads = [each["metadata"]["annotations"] for each in secrets.parts("head")]
    needed = sum(int(each["store.dunnage.dev/chunks"]) - 1 for each in heads)
    assert (len(secrets.parts("chunk")), secrets.parts("reserved")) == (needed, [])


@examples(60)
@given(VALUES, st.data())
def test_a_damaged_or_missing_chunk_is_noticed_or_harmless(value, data):
    secrets = Secrets()
    secrets.store().put(KEYS[0], value, expected=None)
    parts = [*secrets.parts("head"), *secrets.parts("chunk")]
    part = parts[data.draw(st.integers(0, len(parts) - 1))]
    content = bytearray(base64.b64decode(part["data"]["gzip"]))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    part["data"]["gzip"] = base64.b64encode(content).decode()
    if part is not parts[0] and data.draw(st.booleans()):
        secrets.delete(part["metadata"]["name"])
    with suppress(DunnageError):
        assert value_of(secrets, KEYS[0]) == value
