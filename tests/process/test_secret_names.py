"""The one rule for secret-like names, and the masking that rests on it."""

import pytest

from dunnage.process.redaction import MASK, Redactor, without_assigned_secrets
from dunnage.protocol.changes import AttributeChange, Change, NodePlan, Versions, attribute_changes
from dunnage.protocol.steps import Planned, StepResult
from dunnage.runners.masking import NameMasker
from dunnage.secret_names import is_secret_name, named_secrets

SECRET = """password db_passwd PASSPHRASE adminToken client_secret secret_id credentials creds
conn_str connectionString Authorization apiKey private_key_pem access_key customer_key tls.key
TLS_KEY sshkey sig X-Amz-Signature password_hash"""
ORDINARY = """region secretName imagePullSecrets existingSecret secret_suffix secretKeyRef
public_key hash_key cpu_credits http_tokens topologyKey kms_key_id keyboard design"""


def test_which_names_are_secret():
    assert [name for name in SECRET.split() if not is_secret_name(name)] == []
    assert [name for name in ORDINARY.split() if is_secret_name(name)] == []


def test_secrets_are_found_at_any_depth_and_selectors_are_not():
    values = {
        "db": {"user": "shop", "password": "one"},
        "secrets": {"create": True, "name": "shop", "smtp": ["two"]},
        "env": [{"name": "API_TOKEN", "value": "three"}, {"name": "MODE", "value": "fast"}],
        "tls": {"cert": "public", "key": "four"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
    }
    assert list(named_secrets(values)) == ["one", "two", "three", "four"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("user=a\npassword=x y\nport=1\n", f"user=a\npassword={MASK}\nport=1\n"),
        ('{"host": "h", "token": "a\\"b", "n": 1}', f'{{"host": "h", "token": "{MASK}", "n": 1}}'),
        ("db:\n  password: x\nuse_token: true\n", f"db:\n  password: {MASK}\nuse_token: true\n"),
        ("private_key: |\n  a\n  b\nnext: 1", f"private_key: {MASK}\nnext: 1"),
        ("run --mode=a --api-key=x", f"run --mode=a --api-key={MASK}"),
    ],
)
def test_assignments_in_a_files_text_are_masked(text, shown):
    assert without_assigned_secrets(text) == shown


def test_a_plan_shows_no_value_of_a_secret_like_key():
    def pod(word):
        env = [{"name": "DB_PASSWORD", "value": word}, {"name": "MODE", "value": word.upper()}]
        return {"env": env, "data": {"tls.key": word, "url": f"https://a:{word}@h/"}}

    attributes = attribute_changes(
        Versions(pod("old"), pod("new"), False, False, False), Redactor()
    )
    attributes += (AttributeChange(path="env[2]", after={"name": "TOKEN", "value": "new"}),)
    change = Change(address="a", type="Pod", action="update", attributes=attributes)
    result = StepResult(planned=Planned(plan=NodePlan(node="a", kind="k", changes=(change,))))
    [masked] = NameMasker(Redactor()).result(result).planned.plan.changes
    assert {each.path: each.after for each in masked.attributes} == {
        'data["tls.key"]': MASK,
        "data.url": "https://h/",
        "env[0].value": MASK,
        "env[1].value": "NEW",
        "env[2]": {"name": "TOKEN", "value": MASK},
    }
