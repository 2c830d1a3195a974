from datetime import UTC, datetime

import pytest

from dunnage.state.records import PackageId, Revision
from dunnage.verbs.rollback import default_target


def revision(number, text):
    """`<a` is a rollback to `a`, `a!` has failed, and `a@app` was for one layer."""
    return Revision(
        number=number,
        verb="rollback" if text.startswith("<") else "deploy",
        source=text.strip("<!"),
        result="failed" if text.endswith("!") else "succeeded",
        package=PackageId(name="demo", version="1", digest=""),
        who="me",
        started=datetime.now(UTC),
    )


def overlap(*sources):
    return len({each.partition("@")[2] for each in sources} - {""}) < 2


@pytest.mark.parametrize(
    ("history", "wanted"),
    [
        ("a", None),
        ("a b", 1),
        ("a b b", 1),
        ("a b c!", 2),
        ("a b! c!", 1),
        ("a b <a!", 1),
        ("a b <a! <a!", 1),
        ("a b c <a!", 1),
        ("a b! c <b!", 2),
        ("a b <a", None),
        ("a b <a a", None),
        ("a b c <b", 1),
        ("a b <a c!", 3),
        ("a b <a! c!", 1),
        ("a b <a b c", 4),
        ("a b <a <b", 3),
        ("a@infra a@app b@infra", 1),
        ("a@infra b@app", None),
    ],
)
def test_a_bare_rollback_resumes_and_never_returns_to_what_was_undone(history, wanted):
    deploys = [revision(*each) for each in enumerate(history.split(), start=1)]
    found = default_target(deploys, str.__eq__, overlap)
    assert (found and found.number) == wanted
