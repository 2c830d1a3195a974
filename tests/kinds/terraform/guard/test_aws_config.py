"""AWS's shared files, as the SDK for Go reads them, and a target that can no longer be told."""

from types import SimpleNamespace

import pytest

from dunnage.errors import DunnageError
from dunnage.kinds.terraform.guard.check import guard
from dunnage.process.redaction import Redactor
from dunnage.state.records import Target
from tests.kinds.terraform.guard.bench import ACCOUNT_A, ACCOUNT_B, KEY_A, KEY_B, block, read
from tests.kinds.terraform.guard.test_guard import AWS, Deployments

ROLE_A = f"arn:aws:iam::{ACCOUNT_A}:role/x"
KEYS_B = f"aws_access_key_id = {KEY_B}\naws_secret_access_key = s\n"
SERVICES = """[default]
services = lab
endpoint_url = https://all
[services lab]
s3 =
  endpoint_url = https://s3
STS =
\tendpoint_url = "https://sts"
"""
ONLY_S3 = "[default]\nservices = lab\n[services lab]\ns3 =\n  endpoint_url = https://s3\n"
IGNORING = SERVICES.replace("\n", "\nignore_configured_endpoint_urls = TRUE\n", 1)


def place(folder, config, credentials="", **env):
    (folder / ".aws").mkdir()
    (folder / ".aws/config").write_bytes(config.encode())
    (folder / ".aws/credentials").write_text(credentials)
    [target] = read(folder, block("aws"), env).targets
    return {name: value for name, value in target.place.items() if name != "profile"}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            f"[default]\nrole_arn = \"{ROLE_A}\"\nregion = 'r'",
            {"account": ACCOUNT_A, "region": "r"},
        ),
        (f'[default]\naws_access_key_id = "{KEY_A}" # ours', {"account": ACCOUNT_A}),
        (f"[default]\nregion=r\n  role_arn = {ROLE_A} ; x", {"account": ACCOUNT_A, "region": "r"}),
        ("x = 1\nrubbish\n [ default ]#c\r\nREGION: r\r\n#region = s\r\n", {"region": "r"}),
        ("[default]\nregion = r\ns3 =\n  region = nested", {"region": "r"}),
        ("[default]\nregion = r\n[profile b]\n[default]\nregion = s", {"region": "s"}),
        (f"[profile  default]\nregion = r\n[default]\nrole_arn = {ROLE_A}", {"region": "r"}),
        ("[DEFAULT]\nregion = r\n[default]\nendpoint_url = e#1", {"endpoint": "e#1"}),
        (f"[default]\naws_access_key_id = AKIAOLD\nsso_account_id = {ACCOUNT_A}", {}),
        (SERVICES, {"endpoint": "https://sts"}),
        (SERVICES.replace("= lab", "= other"), {"endpoint": "https://all"}),
        (ONLY_S3, {"endpoint": "https://s3"}),
        (IGNORING, {}),
    ],
)
def test_the_config_file(tmp_path, config, expected):
    assert place(tmp_path, config) == expected


@pytest.mark.parametrize(
    ("config", "env", "expected"),
    [
        (SERVICES, {"AWS_ENDPOINT_URL": "e"}, {"endpoint": "e"}),
        (SERVICES, {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}, {}),
        (IGNORING, {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false"}, {"endpoint": "https://sts"}),
        ("", {"AWS_STS_ENDPOINT": "e"}, {"endpoint": "e"}),
        (f"[default]\n{KEYS_B}", {"AWS_ACCESS_KEY_ID": KEY_A}, {"account": ACCOUNT_B}),
        (
            f"[default]\n{KEYS_B}",
            {"AWS_ACCESS_KEY_ID": KEY_A, "AWS_SECRET_ACCESS_KEY": "s"},
            {"account": ACCOUNT_A},
        ),
    ],
)
def test_the_environment_and_the_file(tmp_path, config, env, expected):
    assert place(tmp_path, config, **env) == expected


def test_the_credentials_file_adds_no_endpoint_to_a_configured_profile(tmp_path):
    credentials = f"[default]\n{KEYS_B}region = s\nendpoint_url = e\n[profile default]\nregion = t"
    found = place(tmp_path, "[default]\nregion = r", credentials)
    assert found == {"account": ACCOUNT_B, "region": "s"}


def test_what_the_first_release_misread_is_no_change(tmp_path):
    deploy = Deployments(tmp_path)
    misread = {"account": f'"{ACCOUNT_A}"', "profile": "default", "region": "'r'\noutput = json"}
    target = Target(provider="aws", cloud="aws", place=misread)
    deploy.record = SimpleNamespace(targets=[target], resources=[])
    settings = f"[default]\nsso_account_id = \"{ACCOUNT_A}\"\nregion = 'r'\n  output = json\n"
    with_services = {".aws/config": settings + ONLY_S3}
    deploy(block("aws"), files=with_services)

    deploy(block("aws"), files={".aws/config": settings}, retarget=True)
    with pytest.raises(DunnageError, match=r"https://s3 \(~/.aws/config \[services\]\)"):
        deploy(block("aws"), files=with_services)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (block("aws", 'profile = "p"'), block("aws", 'profile = "p"')),
        (block("aws", 'profile = "p"'), block("aws", 'alias = "renamed"')),
        (block("aws", 'profile = "p"'), block("aws", "assume_role { role_arn = a.b.arn }")),
        (
            block("azurerm", 'subscription_id = "s"', 'tenant_id = "t"'),
            block("azurerm", 'tenant_id = "t"'),
        ),
        (block("google", 'project = "p"'), block("google")),
    ],
)
def test_an_account_that_can_no_longer_be_told(tmp_path, before, after):
    deploy = Deployments(tmp_path)
    planned = deploy(before, files={".aws/config": f"[profile p]\nsso_account_id = {ACCOUNT_A}"})
    with pytest.raises(DunnageError, match="nothing here tells"):
        deploy(after, files={".aws/config": "[profile p]\ncredential_process = vault"})
    if "renamed" not in after:
        saved = SimpleNamespace(plan=SimpleNamespace(targets=planned))
        step = SimpleNamespace(planned=saved, previous=None)
        with pytest.raises(DunnageError, match="the target that the plan was made for"):
            guard(SimpleNamespace(step=step, redactor=Redactor()), read(tmp_path, after))

    deploy(after, retarget=True)
    deploy(after)
    assert deploy.warnings == []


def test_an_account_that_was_never_known_stops_nothing(tmp_path):
    deploy = Deployments(tmp_path)
    deploy(AWS)
    assert deploy(AWS, AWS_ACCESS_KEY_ID=KEY_A)[0].place["account"] == ACCOUNT_A
