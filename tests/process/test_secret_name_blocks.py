"""Which values count as secret within blocks whose own names say something else."""

from dunnage.secret_names import named_secrets, named_secrets_at


def test_a_secret_is_found_below_any_key():
    values = {
        "existingDatabase": {"password": "1"},
        "existingPassword": "2",
        "prefs": {"token": "3"},
        "imagePullSecrets": [{"name": "registry", "password": "4"}],
        "pullSecret": "5",
        "tls": {"name": "web", "key": "six\n=="},
        "settings": [{"key": "DB_PASSWORD", "value": "7"}],
    }
    assert list(named_secrets(values)) == ["1", "2", "3", "4", "5", "six\n==", "7"]


def test_what_describes_a_secret_is_none():
    values = {
        "credentials": {"provider": "aws", "profile": "default", "labels": {"app": "shop"}},
        "externalSecrets": {"refreshInterval": "1h", "secretStoreRef": {"kind": "Store"}},
        "existingSecret": {"name": "db", "passwordKey": "password"},
        "secretKeyRef": {"name": "db", "key": "password"},
        "imagePullSecret": "registry",
    }
    assert list(named_secrets(values)) == []


def test_a_value_is_judged_by_the_keys_that_it_was_taken_from():
    assert list(named_secrets_at(("secrets", "smtp", 0), "a")) == ["a"]
    assert list(named_secrets_at(("db",), {"host": "a", "password": "b"})) == ["b"]
