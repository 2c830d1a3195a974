"""Merging kubeconfigs, and classifying the API server's errors."""

import json
import sys

import pytest
import yaml

from dunnage.cluster.api import ApiUnavailable, Cause, refusal_of
from dunnage.cluster.kubeconfig import Credentials
from dunnage.errors import DunnageError


def kubeconfigs(tmp_path, user):
    """The first file has the context, and the second its user. Both have the cluster."""
    first = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "http://127.0.0.1:1"}}],
    }
    second = {
        "clusters": [{"name": "a", "cluster": {"server": "http://127.0.0.1:2"}}],
        "users": [{"name": "a"} | user],
    }
    (tmp_path / "other").mkdir()
    files = tmp_path / "config", tmp_path / "other" / "config"
    for file, document in zip(files, (first, second), strict=True):
        file.write_text(json.dumps(document))
    return files


def test_the_first_entry_wins_and_paths_start_from_their_own_file(tmp_path):
    files = kubeconfigs(tmp_path, {"user": {"tokenFile": "token"}})
    (tmp_path / "other" / "token").write_text("from-file")
    found = Credentials(list(map(str, files)), None)
    assert found.server == "http://127.0.0.1:1"
    assert found.headers() == {"authorization": "Bearer from-file"}


def test_a_renewed_token_is_written_to_its_own_file_alone(tmp_path):
    script = tmp_path / "renew.py"
    answer = {"credential": {"access_token": "new", "token_expiry": "2999-01-01T00:00:00Z"}}
    script.write_text(f"print({json.dumps(answer)!r})")
    config = {"cmd-path": sys.executable, "cmd-args": str(script)}
    files = kubeconfigs(tmp_path, {"user": {"auth-provider": {"name": "gcp", "config": config}}})
    before = files[0].read_text()
    assert Credentials(list(map(str, files)), None).headers() == {"authorization": "Bearer new"}
    [user] = yaml.safe_load(files[1].read_text())["users"]
    assert user["user"]["auth-provider"]["config"]["access-token"] == "new"
    assert files[0].read_text() == before


def test_a_malformed_entry_is_not_quoted(tmp_path):
    files = kubeconfigs(tmp_path, {"token": "hunter2"})
    with pytest.raises(DunnageError, match="Expected key user") as raised:
        Credentials(list(map(str, files)), None)
    assert "hunter2" not in str(raised.value)


def test_the_api_servers_errors_are_told_apart_by_type_and_field():
    def error(status, message, **more):
        return refusal_of(status, json.dumps({"message": message, **more}).encode())

    assert error(403, 'User "a" cannot get resource "pods"').lacks_permission
    quota = error(403, 'pods "a" is forbidden: exceeded quota: small')
    assert (quota.lacks_permission, quota.causes) == (False, {Cause.QUOTA})
    busy = error(429, "Too many requests", details={"retryAfterSeconds": 60})
    assert (type(busy), busy.retry_after) == (ApiUnavailable, 10)
    assert not isinstance(quota, ApiUnavailable)
