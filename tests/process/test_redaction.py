import base64
import json
from urllib.parse import quote

import pytest

from dunnage.kinds.diff import Versions, attribute_changes
from dunnage.process.redaction import MASK, Redactor

SECRET = 'p@ss "wörd"/\nsecond line of the same secret'


@pytest.mark.parametrize(
    "form",
    [
        SECRET,
        json.dumps(SECRET)[1:-1],
        quote(SECRET, safe=""),
        base64.b64encode(SECRET.encode()).decode().rstrip("="),
        SECRET.splitlines()[1],
    ],
)
def test_a_secret_is_masked_in_its_usual_encodings(form):
    assert Redactor([{"nested": [SECRET]}]).text(f"<{form}>") == f"<{MASK}>"


def test_a_short_secret_is_masked_only_where_it_stands_alone():
    redactor = Redactor(["abc", 1234, True, ""])
    assert redactor.text("abc abcd true 1234") == f"{MASK} abcd true {MASK}"
    assert redactor.data({"pin": 1234, "port": 12345}) == {"pin": MASK, "port": 12345}


def test_a_difference_shows_that_a_secret_changed_and_no_more():
    before = {"rules": [{"port": 1, "key": "old"}], "tags": {"a.b": "x"}, "on": 1, "same": [1]}
    after = {"rules": [{"port": 1, "key": "new"}], "tags": {"a.b": "known-secret"}, "same": [1]}
    versions = Versions(before, after | {"on": True}, {"id": True}, {"rules": [{"key": True}]})
    changes = attribute_changes(versions, Redactor(["known-secret"]), [("tags",)])
    assert [(c.path, c.before, c.after, c.unknown, c.forces_replacement) for c in changes] == [
        ("id", None, None, True, False),
        ("on", 1, True, False, False),
        ("rules[0].key", MASK, MASK, False, False),
        ('tags["a.b"]', "x", MASK, False, True),
    ]
