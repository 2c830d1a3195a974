import threading

import pytest

from dunnage.errors import DunnageError
from dunnage.state.stores.base import Conflict, Forbidden
from dunnage.state.stores.open import open_store

pytestmark = pytest.mark.slow


@pytest.fixture
def kind():
    return "s3"


def dropping(header, method):
    def rule(request, forward):
        if request.command == method:
            del request.headers[header]
        return forward()

    return rule


def refusing(status, code):
    body = f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()
    return lambda request, _: (status, [], b"" if request.command == "HEAD" else body)


def test_a_server_that_ignores_conditions_is_refused(relayed, s3_server, bucket):
    relay, store = relayed
    for header in ("if-match", "if-none-match"):
        relay.rule = dropping(header, "PUT")
        with pytest.raises(DunnageError, match="does not honour conditional writes"):
            store.put("key", b"1", expected=None)
        with pytest.raises(DunnageError, match="does not honour"), store.lock("dev", "deploy"):
            pass
    assert s3_server.objects(bucket) == {}


def comparing_if_match(spelt):
    """A server on which a write's If-Match holds only if it is `spelt(the ETag)`."""

    def rule(request, forward):
        if request.command == "PUT" and (given := request.headers["if-match"]):
            quoted = '"{}"'.format(given.strip('"'))
            if given != spelt(quoted):
                return refusing(412, "PreconditionFailed")(request, forward)
            request.headers.replace_header("if-match", quoted)
        return forward()

    return rule


def test_a_server_that_wants_a_bare_etag_works_and_one_that_takes_none_is_refused(
    relayed, s3_server, bucket
):
    relay, store = relayed
    relay.rule = comparing_if_match(lambda tag: None)
    with pytest.raises(DunnageError, match="refused a write whose If-Match was right"):
        store.put("key", b"1", expected=None)
    assert s3_server.objects(bucket) == {}
    relay.rule = comparing_if_match(lambda tag: tag.strip('"'))
    for _ in range(2):
        with store.lock("dev", "deploy"):
            second = store.put("key", b"2", expected=store.put("key", b"1", expected=None))
            store.delete("key", expected=second)
    assert s3_server.objects(bucket) == {}


def test_where_a_delete_cannot_be_relied_on_a_marker_stays(relayed, s3_server, bucket):
    def never_deletes(request, forward):
        conditional = request.command == "DELETE" and request.headers["if-match"]
        return refusing(412, "PreconditionFailed")(request, forward) if conditional else forward()

    def writes_what_is_missing(request, forward):
        reply = forward()
        return dropping("if-match", "PUT")(request, forward) if reply[0] == 404 else reply

    relay, store = relayed
    for rule in (never_deletes, writes_what_is_missing):
        relay.rule, name = rule, rule.__name__
        own = open_store(f"{store.label}?endpoint={relay.url}&region={name.replace('_', '-')}")
        own.delete(name, expected=own.put(name, b"1", expected=None))
        assert own.get(name) is None
        assert s3_server.objects(bucket)[f"team/a/{name}"] == ""


def test_where_a_delete_has_no_condition_a_marker_stays(relayed, s3_server, bucket):
    relay, store = relayed
    relay.rule = dropping("if-match", "DELETE")
    for _ in range(2):
        with store.lock("dev", "deploy"):
            version = store.put("a/key", b"1", expected=None)
            store.delete("a/key", expected=version)
        assert (store.get("a/key"), store.children(""), store.holder("dev")) == (None, [], None)
    with pytest.raises(Conflict):
        store.put("a/key", b"2", expected=version)
    assert s3_server.objects(bucket) == {"team/a/a/key": "", "team/a/locks/dev": ""}


def test_objects_from_another_tool_are_read_and_damage_is_found(store, s3_server, bucket):
    s3_server.call("s3", "put_object", Bucket=bucket, Key="team/a/key", Body="copied")
    s3_server.call("s3", "put_object", Bucket=bucket, Key="team/ab/key", Body="a neighbour's")
    version = store.put("key", b"ours", expected=store.get("key").version)
    assert store.keys() == ["key"]
    notes = {"sha256": version}
    s3_server.call("s3", "put_object", Bucket=bucket, Key="team/a/key", Body="x", Metadata=notes)
    with pytest.raises(DunnageError, match="is damaged"):
        store.get("key")


def test_many_keys_are_read_side_by_side_and_outlast_an_outage(relayed):
    relay, store = relayed
    keys = ["a", "b", "c"]
    for key in keys:
        store.put(key, key.encode(), expected=None)
    together, refused = threading.Barrier(len(keys), timeout=60), []

    def rule(request, forward):
        if request.path.endswith("/b") and len(refused) < 2:  # botocore itself tries twice
            refused.append(request)
            if len(refused) == 1:
                together.wait()
            return refusing(503, "SlowDown")(request, forward)
        if not request.path.endswith("/b"):
            together.wait()
        return forward()

    relay.rule = rule
    assert [each.data for each in store.get_many(keys)] == [b"a", b"b", b"c"]
    assert not together.broken


def test_no_failure_reads_as_missing(relayed, bucket, monkeypatch, tmp_path):
    def assert_fails(store, error, words):
        uses = (lambda key: store.put(key, b"", expected=None), lambda key: store.get_many([key]))
        for use in (store.get, store.children, *uses):
            with pytest.raises(error, match=words):
                use("key")

    relay, store = relayed
    assert_fails(open_store("s3://no-such-bucket"), DunnageError, "no-such-bucket does not exist")
    relay.rule = refusing(403, "AccessDenied")
    assert_fails(store, Forbidden, "is denied")
    relay.rule = refusing(400, "ExpiredToken")
    assert_fails(store, DunnageError, "credentials .* were not accepted")
    assert_fails(open_store(f"s3://{bucket}?profile=nobody"), DunnageError, "nobody")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert_fails(open_store(f"s3://{bucket}"), Forbidden, "no AWS credentials")

    (tmp_path / "config").write_text("[profile ci]\naws_access_key_id=a\naws_secret_access_key=b")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    store = open_store(f"s3://{bucket}/?region=eu-north-1&profile=ci")
    assert open_store(store.address).get("key") is None
    assert store.identity == open_store(f"s3://{bucket}").identity
