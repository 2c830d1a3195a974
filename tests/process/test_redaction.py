import base64
import json
from urllib.parse import quote

import pytest

from dunnage.process.redaction import MASK, Redactor, without_url_secrets
from dunnage.protocol.changes import Versions, attribute_changes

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


@pytest.mark.parametrize("lead", ["", "u:", "user:1:"])
def test_a_secret_is_masked_within_longer_base64(lead):
    encoded = base64.b64encode(f"{lead}{SECRET}, and more".encode()).decode()
    before, _, after = Redactor([SECRET]).text(encoded).partition(MASK)
    assert len(before + after) < len(encoded) - len(SECRET)


def test_a_secret_is_masked_as_go_and_hcl_escape_it():
    assert Redactor(["a<b>&${c}"]).text(r"a\u003cb\u003e\u0026${c} a<b>&$${c}") == f"{MASK} {MASK}"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("url: https://me@a.test:p@ss@b.test/c?ref=v1&token=x", "url: https://b.test/c?ref=v1"),
        ("- me:pass@registry.test:5000/app:1", "- registry.test:5000/app:1"),
        *((same, same) for same in ("- nginx:1.27@sha256:ab", "ssh://git@a.test:22/b.git@v1")),
        *((same, same) for same in ("git@a.test:b/c.git", "https://a.test:8443/b.git@refs/c")),
    ],
)
def test_an_address_loses_only_its_secrets(written, shown):
    assert without_url_secrets(written) == shown
